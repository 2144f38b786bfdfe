//! Tagging and blocking users and servers.

use std::collections::BTreeMap;

use crate::{
    access::{FILE_QUOTA, RECORD_QUOTA, TAGS, size_in_tag, tag_key},
    base::{Error, Result},
    engine::{Database, Mutation, Plan, View},
    fanout::resend_held_back,
};

const MAX_TAGS_BYTES: usize = 1024;

/// The operator's tags.
pub struct Tags(Database);

impl Tags {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Gives a CCID or a domain these tags, each `key` or `key:value`, in place of any with the same key. Says
    /// whether that changed anything.
    pub async fn add(&self, name: &str, tags: &[String]) -> Result<bool> {
        let is_word =
            |text: &str| !text.is_empty() && !text.contains([',', ':']) && !text.contains(char::is_control);
        if let Some(odd) = tags.iter().find(|tag| !tag.splitn(2, ':').all(is_word)) {
            return Err(Error::Invalid(format!(
                "{odd:?} is no tag; write key or key:value, with no other , or :"
            )));
        }
        for quota in [FILE_QUOTA, RECORD_QUOTA] {
            let is_meant =
                |tag: &str| tag.split([':', '=']).next().is_some_and(|key| key.eq_ignore_ascii_case(quota));
            if let Some(odd) = tags.iter().find(|tag| is_meant(tag) && size_in_tag(tag, quota).is_none()) {
                return Err(Error::Invalid(format!(
                    "{odd:?} sets no quota; write {quota}:5GiB, or a number of bytes"
                )));
            }
        }
        let change = ChangeTags { name: name.to_owned(), tags: tags.to_vec(), are_added: true };
        Ok(self.0.write(change).await?.is_applied)
    }

    /// Takes the tags with these keys off a CCID or a domain, and says whether it had any of them.
    pub async fn remove(&self, name: &str, tags: &[String]) -> Result<bool> {
        let change = ChangeTags { name: name.to_owned(), tags: tags.to_vec(), are_added: false };
        let is_changed = self.0.write(change).await?.is_applied;
        resend_held_back(&self.0, name).await?;
        Ok(is_changed)
    }
}

struct ChangeTags {
    name: String,
    tags: Vec<String>,
    are_added: bool,
}

impl ChangeTags {
    fn applied_to(&self, before: &str) -> String {
        let mut by_key: BTreeMap<&str, &str> =
            before.split_terminator(',').map(|tag| (tag_key(tag), tag)).collect();
        for tag in &self.tags {
            _ = if self.are_added { by_key.insert(tag_key(tag), tag) } else { by_key.remove(tag_key(tag)) };
        }
        Vec::from_iter(by_key.into_values()).join(",")
    }
}

impl Mutation for ChangeTags {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        if view.server.is_named(&self.name) {
            return Err(Error::Invalid(format!("{} is this server", self.name)));
        }
        let before = TAGS.get(&mut *view.snapshot, &self.name).await?.unwrap_or_default();
        let after = self.applied_to(&before);
        if after.len() > MAX_TAGS_BYTES {
            return Err(Error::Invalid(format!("the tags would have more than {MAX_TAGS_BYTES} bytes")));
        }
        Ok(match after {
            _ if after == before => Plan::default(),
            _ if after.is_empty() => Plan::apply(vec![TAGS.remove(&self.name)]),
            _ => Plan::apply(vec![TAGS.put(&self.name, &after)]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_replaces_or_removes_the_one_with_its_key() {
        let change =
            |tag: &str, are_added| ChangeTags { name: String::new(), tags: vec![tag.into()], are_added };
        assert_eq!(change("role:admin", true).applied_to("a,role:guest"), "a,role:admin");
        assert_eq!(change("role", false).applied_to("a,role:guest"), "a");
        assert_eq!(change("b", true).applied_to(""), "b");
    }
}
