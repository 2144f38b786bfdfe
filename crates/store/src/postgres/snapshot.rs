use std::borrow::Borrow;

use async_trait::async_trait;
use precast_protocol::Cdid;

use super::{
    listings, migration, names,
    row::{ack_kind, read_cdid, read_text, using},
    session::{Parameters, Session, digest},
    tables,
};
use crate::{Child, Count, Entry, KeyListing, Listing, Name, Reach, Result, Set, Snapshot, TableId};

const STATE: &str = "SELECT cache_generation, format FROM state";

/// Another process may migrate the database at any time.
const STATE_IN_ANY_FORMAT: &str = "SELECT coalesce(s->'cache_generation', s->'generation')::bigint, \
    coalesce((s->'format')::bigint, 1) FROM state, to_jsonb(state) AS s";

/// A read-only transaction with a session of its own, or a look into the writer's.
pub(super) struct PostgresSnapshot<S> {
    pub(super) session: S,
    pub(super) generation: Option<u64>,
}

impl PostgresSnapshot<Session> {
    pub(super) async fn open(mut session: Session, is_upgraded: bool) -> Result<Self> {
        session.is_in_transaction = true;
        let text = if is_upgraded { STATE } else { STATE_IN_ANY_FORMAT };
        // The two share a round trip, and the second fixes what the transaction sees.
        let begin = session.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        let ((), state) = futures_util::try_join!(begin, session.query(text, Parameters::default()))?;
        migration::check(state[0].try_get(1)?)?;
        Ok(Self { generation: Some(state[0].try_get::<_, i64>(0)? as u64), session })
    }
}

/// What a set's rows in `counts` are found by.
pub(super) fn counted(set: Set<'_>) -> Option<Vec<u8>> {
    match set {
        Set::Associations(target, _) => Some(digest(&format!("association {target}"))),
        Set::Acks(side, holder) => Some(digest(&format!("{} {holder}", ack_kind(side)))),
        _ => None,
    }
}

#[async_trait]
impl<S: Borrow<Session> + Send> Snapshot for PostgresSnapshot<S> {
    async fn generation(&mut self) -> Result<Option<u64>> {
        Ok(self.generation)
    }

    async fn entries(&mut self, names: &[Name<'_>]) -> Result<Vec<Option<Entry>>> {
        names::entries(self.session.borrow(), names).await
    }

    async fn list(&mut self, listing: &Listing<'_>) -> Result<Vec<Entry>> {
        listings::by_time(self.session.borrow(), listing).await
    }

    async fn list_keys(&mut self, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
        listings::by_key(self.session.borrow(), listing).await
    }

    async fn counts(&mut self, set: Set<'_>) -> Result<Vec<Count>> {
        let mut parameters = Parameters::default();
        let text = format!(
            "SELECT schema, variant, count FROM counts WHERE subject = {}",
            parameters.bind(counted(set))
        );
        let rows = self.session.borrow().query(&text, parameters).await?;
        rows.iter()
            .map(|row| {
                Ok(Count {
                    schema: read_text(row, 0)?,
                    variant: read_text(row, 1)?,
                    count: row.try_get::<_, i64>(2)? as u64,
                })
            })
            .collect()
    }

    async fn versions(&mut self, key: &str, reach: Reach, limit: usize) -> Result<Vec<Cdid>> {
        let (mut parameters, descendants) = (Parameters::default(), using("descendants"));
        let retained = format!(
            "SELECT cdid FROM entries WHERE {} AND kind = 'record' AND standing = 'retained'",
            using("versions")
        );
        let (mut versions, text) = match reach {
            Reach::Key => {
                let current = self.entry(Name::Record(key)).await?.map(|entry| entry.cdid);
                (Vec::from_iter(current), format!("{retained} AND key = {}", parameters.bytes(key)))
            }
            Reach::Below => {
                let (ancestor, is_below) = (
                    parameters.bind(digest(key)),
                    listings::starts_with(&mut parameters, &format!("{key}/")),
                );
                (
                    Vec::new(),
                    format!(
                        "SELECT cdid FROM ancestry WHERE {descendants} AND ancestor = {ancestor} UNION ALL {retained} AND {is_below}"
                    ),
                )
            }
        };
        let text = format!("{text} LIMIT {}", parameters.bind(limit.saturating_sub(versions.len()) as i64));
        for row in self.session.borrow().query(&text, parameters).await? {
            versions.push(read_cdid(&row, 0)?);
        }
        Ok(versions)
    }

    async fn has_other_author_below(&mut self, key: &str, author: &str) -> Result<bool> {
        let mut parameters = Parameters::default();
        let (ancestor, author) = (parameters.bind(digest(key)), parameters.bind(digest(author)));
        let [lower, higher] = ["<", ">"].map(|side| {
            format!(
                "EXISTS (SELECT FROM ancestry WHERE ancestor = {ancestor} AND author {side} {author} AND {})",
                using("descendants_by_author")
            )
        });
        let text = format!("SELECT {lower} OR {higher}");
        Ok(self.session.borrow().query(&text, parameters).await?[0].try_get(0)?)
    }

    async fn row(&mut self, table: TableId, key: &str) -> Result<Option<String>> {
        tables::row(self.session.borrow(), table, key).await
    }

    async fn rows(&mut self, table: TableId, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        tables::rows(self.session.borrow(), table, after, limit).await
    }

    async fn rows_at(&mut self, table: TableId, keys: &[String]) -> Result<Vec<Option<String>>> {
        tables::rows_at(self.session.borrow(), table, keys).await
    }

    async fn last_key(&mut self, table: TableId) -> Result<Option<String>> {
        tables::last_key(self.session.borrow(), table).await
    }

    async fn row_count(&mut self, table: TableId) -> Result<u64> {
        tables::row_count(self.session.borrow(), table).await
    }
}
