//! Users as the operator sees them.

use std::collections::BTreeMap;

use precast_protocol::{Ccid, Order, Resource, Uri, key};
use precast_store::{Entity, Listing, Name, Role, Set, Shelf};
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
    /// `active`, `moved` to another server, `blocked`, or `none` for someone without an account here.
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
                    if user.account == "active" && entity.domain != self.core.settings.domain.as_str() {
                        user.account = "moved";
                    }
                    (user.domain, user.alias) = (Some(entity.domain), entity.alias);
                }
            }
        }
        Ok(users)
    }

    /// Who wrote the document at a URI, if the store still has it: held, or deleted lately.
    pub async fn author_of(&self, uri: &Uri) -> Result<Option<String>> {
        let key = uri.without_hint().to_string();
        let names = match &uri.resource {
            Resource::Owner => vec![Name::Entity(key::owner(&key))],
            Resource::Document(cdid) => vec![Name::Cdid(*cdid)],
            _ => vec![Name::Record(&key), Name::Deleted(&key)],
        };
        let found = self.core.store.snapshot().await?.entries(&names).await?;
        Ok(found.into_iter().flatten().next().map(|entry| entry.author))
    }

    /// Withdraws what an earlier release went on showing of users who have moved away.
    pub(crate) async fn withdraw_moved_users(&self) -> Result<()> {
        let domain = self.core.settings.domain.as_str();
        for user in self
            .users()
            .await?
            .iter()
            .filter(|user| user.domain.as_deref().is_some_and(|home| home != domain))
        {
            let namespace = format!("{}{}/", key::SCHEME, user.ccid);
            let any_record = Listing::first(Set::Prefix(&namespace), Order::Asc, 1);
            let has_records = !self.core.store.snapshot().await?.list(&any_record).await?.is_empty();
            if has_records {
                self.write_one(Write::Moved(user.ccid.clone())).await?;
            }
        }
        Ok(())
    }

    /// Closes an account as its owner would. Fails if there is none.
    pub async fn remove_user(&self, ccid: &Ccid) -> Result<()> {
        let entity = Entity { domain: self.core.settings.domain.to_string(), alias: None };
        let close = Change::Close(Requester::entity(ccid.as_str(), &entity, None));
        let outcome = self.write_one(Write::Account(ccid.to_string(), close)).await?;
        outcome.is_applied.then_some(()).ok_or(Error::NotRegistered)
    }
}
