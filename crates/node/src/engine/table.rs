//! Typed tables, for all that is no document.

use precast_store::{Effect, Snapshot, TableId};
use serde::{Serialize, de::DeserializeOwned};

use crate::base::{Error, Result};

/// A table of `V`s with text keys, in the order of the keys' bytes. Declare it as a `const` beside the code that uses it.
///
/// Its number and its values' encoding are part of the stored format. A test checks that no number is used twice.
pub(crate) struct Table<V> {
    pub(super) id: TableId,
    name: &'static str,
    encode: fn(&V) -> String,
    decode: fn(String) -> serde_json::Result<V>,
}

impl Table<String> {
    /// Its values are stored as they are.
    pub(crate) const fn text(id: u8, name: &'static str) -> Self {
        Self { id: TableId(id), name, encode: String::clone, decode: Ok }
    }
}

impl<V: Serialize + DeserializeOwned> Table<V> {
    /// Its values are stored as JSON.
    pub(crate) const fn json(id: u8, name: &'static str) -> Self {
        let encode = |value: &V| serde_json::to_string(value).expect("a stored value has text keys");
        Self { id: TableId(id), name, encode, decode: |text| serde_json::from_str(&text) }
    }
}

impl<V> Table<V> {
    pub(crate) async fn get(&self, snapshot: &mut dyn Snapshot, key: &str) -> Result<Option<V>> {
        snapshot.row(self.id, key).await?.map(|text| self.decode(key, text)).transpose()
    }

    /// The value at each key, in one round trip.
    pub(crate) async fn get_all(
        &self,
        snapshot: &mut dyn Snapshot,
        keys: &[String],
    ) -> Result<Vec<Option<V>>> {
        let texts = if keys.is_empty() { Vec::new() } else { snapshot.rows_at(self.id, keys).await? };
        keys.iter()
            .zip(texts)
            .map(|(key, text)| text.map(|text| self.decode(key, text)).transpose())
            .collect()
    }

    pub(crate) async fn contains(&self, snapshot: &mut dyn Snapshot, key: &str) -> Result<bool> {
        Ok(snapshot.row(self.id, key).await?.is_some())
    }

    /// The first `limit` rows whose keys sort after `after`.
    pub(crate) async fn page(
        &self,
        snapshot: &mut dyn Snapshot,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, V)>> {
        let rows = snapshot.rows(self.id, after, limit).await?;
        rows.into_iter().map(|(key, text)| self.decode(&key, text).map(|value| (key, value))).collect()
    }

    /// As [`Self::page`], but only rows whose keys start with `prefix`, and with the keys and `after` given without that.
    pub(crate) async fn page_within(
        &self,
        snapshot: &mut dyn Snapshot,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, V)>> {
        let rows = snapshot.rows(self.id, &format!("{prefix}{after}"), limit).await?.into_iter();
        let rows = rows.map_while(|(key, text)| Some((key.strip_prefix(prefix)?.to_owned(), text)));
        rows.map(|(key, text)| self.decode(&key, text).map(|value| (key, value))).collect()
    }

    /// The store keeps this number, so it costs one read.
    pub(crate) async fn count(&self, snapshot: &mut dyn Snapshot) -> Result<u64> {
        Ok(snapshot.row_count(self.id).await?)
    }

    pub(crate) fn put(&self, key: &str, value: &V) -> Effect {
        Effect::SetRow { table: self.id, key: key.to_owned(), value: Some((self.encode)(value)) }
    }

    pub(crate) fn remove(&self, key: &str) -> Effect {
        Effect::SetRow { table: self.id, key: key.to_owned(), value: None }
    }

    /// The key that an effect writes in this table.
    pub(crate) fn key_put_by<'a>(&self, effect: &'a Effect) -> Option<&'a str> {
        match effect {
            Effect::SetRow { table, key, value: Some(_) } if *table == self.id => Some(key),
            _ => None,
        }
    }

    pub(super) fn decode(&self, key: &str, text: String) -> Result<V> {
        (self.decode)(text)
            .map_err(|error| Error::internal(format!("the row {key:?} of {}: {error}", self.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_stored_as_it_is_and_anything_else_as_json() {
        let stored =
            |effect| if let Effect::SetRow { value, .. } = effect { value.unwrap() } else { panic!() };
        let (texts, lists) = (Table::text(200, "texts"), Table::<Vec<String>>::json(201, "lists"));
        assert_eq!(stored(texts.put("k", &"a\"".into())), "a\"");
        assert_eq!(stored(lists.put("k", &vec!["a\"".into()])), r#"["a\""]"#);
        assert_eq!(texts.key_put_by(&lists.put("k", &Vec::new())), None);
        assert!(lists.decode("k", "{".into()).unwrap_err().to_string().contains(r#""k" of lists"#));
    }
}
