//! Users as the operator sees them.

use std::collections::BTreeMap;

use precast_protocol::{Ccid, Order, key};
use precast_store::{Listing, Name, Role, Set};
use serde::Serialize;
use serde_json::Value;

use super::account::Accounts;
use crate::{
    access::{AccessControl, TAGS, is_blocked},
    base::Result,
    commit::withdraw_if_moved,
    engine::{ACCOUNTS, Account, Mutation, Plan, View},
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

impl User {
    fn unknown(ccid: &str) -> Self {
        Self { ccid: ccid.into(), domain: None, alias: None, account: "none", tags: None, meta: Value::Null }
    }
}

impl Accounts {
    /// Every resident, and everyone else who has tags.
    pub async fn users(&self) -> Result<Vec<User>> {
        let mut users: BTreeMap<String, User> = BTreeMap::new();
        let add_account = |ccid: &str, Account { meta, .. }| {
            users.insert(ccid.into(), User { account: "active", meta, ..User::unknown(ccid) });
        };
        self.database.for_each_row(&ACCOUNTS, "", add_account).await?;
        let add_tags = |name: &str, tags: String| {
            if name.parse::<Ccid>().is_ok() {
                let user = users.entry(name.into()).or_insert_with(|| User::unknown(name));
                user.account = if is_blocked(Some(&tags)) { "blocked" } else { user.account };
                user.tags = Some(tags);
            }
        };
        self.database.for_each_row(&TAGS, "con1", add_tags).await?;

        let mut users = Vec::from_iter(users.into_values());
        for users in users.chunks_mut(ENTRIES_PER_READ) {
            let names = Vec::from_iter(users.iter().map(|user| Name::Entity(&user.ccid)));
            let entities = self.database.snapshot().await?.entries(&names).await?;
            for (user, entry) in users.iter_mut().zip(entities) {
                let Some(Role::Entity(entity)) = entry.map(|entry| entry.role) else { continue };
                if user.account == "active" && entity.domain != self.database.server.settings.domain.as_str()
                {
                    user.account = "moved";
                }
                (user.domain, user.alias) = (Some(entity.domain), entity.alias);
            }
        }
        Ok(users)
    }

    /// Withdraws what the first release went on showing of users who have moved away.
    pub(crate) async fn withdraw_moved_users(&self) -> Result<()> {
        let domain = self.database.server.settings.domain.as_str();
        let mut users = self.users().await?;
        users.retain(|user| user.domain.as_deref().is_some_and(|home| home != domain));
        for User { ccid, .. } in users {
            let namespace = format!("{}{ccid}/", key::SCHEME);
            let any_record = Listing::first(Set::Prefix(&namespace), Order::Asc, 1);
            let has_records = !self.database.snapshot().await?.list(&any_record).await?.is_empty();
            if has_records {
                self.database.write(WithdrawIfMoved { access: self.access.clone(), ccid }).await?;
            }
        }
        Ok(())
    }
}

struct WithdrawIfMoved {
    access: AccessControl,
    ccid: String,
}

impl Mutation for WithdrawIfMoved {
    type Output = ();

    async fn decide(&self, view: View<'_>) -> Result<Plan> {
        withdraw_if_moved(&mut self.access.view(view), &self.ccid).await.map(Plan::apply)
    }
}
