//! Users as the operator sees them.

use std::collections::BTreeMap;

use precast_protocol::Ccid;
use precast_store::{Entity, Name, Role, Shelf};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Error, Node, Requester, Result,
    account::{Account, Change},
    tags::is_blocked,
    writer::Write,
};

const ENTRIES_PER_READ: usize = 256;

/// A resident, or anyone else who has tags, as the operator sees them.
#[derive(Debug, Serialize)]
pub struct User {
    ccid: String,
    /// `None` if no Entity Document is held.
    domain: Option<String>,
    alias: Option<String>,
    /// `active`, `blocked`, or `none` for someone without an account here.
    account: &'static str,
    tags: Option<String>,
    meta: Value,
}

impl Node {
    /// Every resident, and everyone else who has tags.
    pub async fn users(&self) -> Result<Vec<User>> {
        let mut users: BTreeMap<String, User> = BTreeMap::new();
        for shelf in [Shelf::Registration, Shelf::Tags] {
            self.visit_notes(shelf, "con1", |ccid, text| {
                let unknown = || User {
                    ccid: ccid.into(),
                    domain: None,
                    alias: None,
                    account: "none",
                    tags: None,
                    meta: Value::Null,
                };
                if shelf == Shelf::Registration {
                    let Account { meta, .. } = serde_json::from_str(text).map_err(Error::internal)?;
                    users.insert(ccid.into(), User { account: "active", meta, ..unknown() });
                } else if ccid.parse::<Ccid>().is_ok() {
                    let user = users.entry(ccid.into()).or_insert_with(unknown);
                    user.account = if is_blocked(Some(text)) { "blocked" } else { user.account };
                    user.tags = Some(text.into());
                }
                Ok(Vec::new())
            })
            .await?;
        }
        let (mut users, mut snapshot) =
            (Vec::from_iter(users.into_values()), self.core.store.snapshot().await?);
        for users in users.chunks_mut(ENTRIES_PER_READ) {
            let entities =
                snapshot.entries(&Vec::from_iter(users.iter().map(|user| Name::Entity(&user.ccid)))).await?;
            for (user, entry) in users.iter_mut().zip(entities) {
                if let Some(Role::Entity(entity)) = entry.map(|entry| entry.role) {
                    (user.domain, user.alias) = (Some(entity.domain), entity.alias);
                }
            }
        }
        Ok(users)
    }

    /// Closes an account as its owner would. Fails if there is none.
    pub async fn remove_user(&self, ccid: &Ccid) -> Result<()> {
        let entity = Entity { domain: self.core.settings.domain.to_string(), alias: None };
        let close = Change::Close(Requester::entity(ccid.as_str(), &entity, None));
        let outcome = self.write_one(Write::Account(ccid.to_string(), close)).await?;
        outcome.is_applied.then_some(()).ok_or(Error::NotRegistered)
    }
}
