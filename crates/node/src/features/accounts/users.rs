//! Users as the operator sees them.

use std::collections::BTreeSet;

use precast_protocol::{Ccid, Order, Time, key};
use precast_store::{Listing, Name, Role, Set};
use serde::Serialize;
use serde_json::Value;

use super::account::Accounts;
use crate::{
    access::{AccessControl, HIDDEN, TAGS, is_blocked},
    base::Result,
    commit::withdraw_if_moved,
    engine::{ACCOUNTS, CLOSED_ACCOUNTS, ClosedAccount, Mutation, Plan, View, WITHDRAWN_KEPT_FOR},
};

const ENTRIES_PER_READ: usize = 256;

/// A resident, or anyone else who has tags, as the operator sees them.
#[derive(Debug, Serialize)]
pub struct User {
    /// Its id.
    pub ccid: String,
    /// Its home. `None` if no Entity Document is held.
    pub domain: Option<String>,
    /// A domain name of its own.
    pub alias: Option<String>,
    /// `active`, `moved` to another server, `blocked`, `closed` while it can come back as it was, or else `none`.
    pub account: &'static str,
    /// The operator's, joined by commas.
    pub tags: Option<String>,
    /// Its answers to the sign-up form.
    pub meta: Value,
}

impl Accounts {
    /// Every resident, every closed account that can still come back, and everyone else who has tags or is hidden.
    pub async fn users(&self) -> Result<Vec<User>> {
        let (database, mut ccids) = (&self.database, BTreeSet::new());
        database.for_each_row(&ACCOUNTS, "", |ccid, _| _ = ccids.insert(ccid.to_owned())).await?;
        let add_closed = |ccid: &str, closed| ccids.extend(self.can_return(&closed).then(|| ccid.to_owned()));
        database.for_each_row(&CLOSED_ACCOUNTS, "", add_closed).await?;
        database
            .for_each_row(&TAGS, "con1", |name, _| {
                ccids.extend(name.parse::<Ccid>().map(|_| name.to_owned()))
            })
            .await?;
        database
            .for_each_row(&HIDDEN, "user ", |_, hiding| _ = ccids.insert(hiding.subject.name().to_owned()))
            .await?;

        let mut users = Vec::new();
        for ccids in Vec::from_iter(ccids).chunks(ENTRIES_PER_READ) {
            users.extend(self.describe(ccids).await?);
        }
        Ok(users)
    }

    pub(crate) async fn describe(&self, ccids: &[String]) -> Result<Vec<User>> {
        let snapshot = &mut *self.database.snapshot().await?;
        let accounts = ACCOUNTS
            .get_all(snapshot, ccids)
            .await?
            .into_iter()
            .zip(CLOSED_ACCOUNTS.get_all(snapshot, ccids).await?);
        let entities = snapshot.entries(&Vec::from_iter(ccids.iter().map(|ccid| Name::Entity(ccid)))).await?;
        let rows = ccids.iter().zip(accounts).zip(entities).zip(TAGS.get_all(snapshot, ccids).await?);
        let mut users = Vec::new();
        for (((ccid, (account, closed)), entity), tags) in rows {
            let (domain, alias) = match entity.map(|entry| entry.role) {
                Some(Role::Entity(entity)) => (Some(entity.domain), entity.alias),
                _ => (None, None),
            };
            let has_moved =
                domain.as_ref().is_some_and(|domain| domain != self.database.server.settings.domain.as_str());
            let state = match (&account, closed) {
                _ if is_blocked(tags.as_deref()) => "blocked",
                (Some(_), _) if has_moved => "moved",
                (Some(_), _) => "active",
                (None, Some(closed)) if self.can_return(&closed) => "closed",
                (None, _) => "none",
            };
            let meta = account.map(|account| account.meta).unwrap_or_default();
            users.push(User { ccid: ccid.clone(), domain, alias, account: state, tags, meta });
        }
        Ok(users)
    }

    fn can_return(&self, closed: &ClosedAccount) -> bool {
        self.database.now() <= Time::from_unix_nanos(closed.closed_at_nanos) + WITHDRAWN_KEPT_FOR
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
