//! A resident's account: reading it, changing it and closing it.

use precast_protocol::Ccid;
use precast_store::{Effect, Entity};
use serde_json::{Value, json};

use super::erasure;
use crate::{
    access::{AccessControl, BLOCKED, FILE_QUOTA, RECORD_QUOTA, Requester, Subject, TAGS, tag_key},
    base::{Error, Result},
    commit::{CleanupWorker, Decision, Remarks, Submission, withdraw_namespace},
    engine::{
        ACCOUNTS, Account, CLOSED_ACCOUNTS, ClosedAccount, Database, Mutation, Plan, RemovalScope, View,
    },
};

/// `meta` holds the answers to a sign-up form.
const MAX_META_BYTES: usize = 16_384;

/// The accounts on this server.
pub struct Accounts {
    pub(super) access: AccessControl,
    pub(super) database: Database,
}

impl Accounts {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self { database: access.database.clone(), access }
    }

    /// The requester's `ccid`, `inviter` and `meta`.
    pub async fn get(&self, requester: &Requester) -> Result<Value> {
        let ccid = requester.ccid()?;
        let mut account = json!(self.database.get(&ACCOUNTS, ccid).await?.ok_or(Error::NotRegistered)?);
        account["ccid"] = ccid.into();
        Ok(account)
    }

    /// Replaces the requester's `meta` with that of the body.
    pub async fn update(&self, requester: &Requester, body: &[u8]) -> Result<()> {
        let (ccid, body) = (requester.ccid()?.to_owned(), Submission::parse_body(body)?);
        body.get("meta").ok_or_else(|| Error::invalid("meta", "missing; it may be null"))?;
        self.database.write(ReplaceMeta { ccid, meta: meta_in(&body)? }).await.map(drop)
    }

    /// Closes the requester's account, if it has one, and withdraws everything in its namespace.
    pub async fn close(&self, requester: &Requester) -> Result<()> {
        let close = CloseAccount {
            access: self.access.clone(),
            requester: requester.clone(),
            closing: Closing::ByOwner,
        };
        self.database.write(close).await.map(drop)
    }

    /// Closes it, and also removes its files, its follows, and what it has written in other namespaces. It may be closed already.
    pub async fn erase(&self, requester: &Requester) -> Result<()> {
        let close = CloseAccount {
            access: self.access.clone(),
            requester: requester.clone(),
            closing: Closing::Erasure,
        };
        self.database.write(close).await.map(drop)
    }

    /// Closes an account, and returns once all its documents are gone. Its files go too, even if it has moved away or is
    /// closed already. Fails if nothing is left to remove.
    pub async fn remove(&self, ccid: &Ccid) -> Result<()> {
        let entity = Entity { domain: self.database.server.settings.domain.to_string(), alias: None };
        let close = CloseAccount {
            access: self.access.clone(),
            requester: Requester::entity(ccid.as_str(), &entity, None),
            closing: Closing::ByOperator,
        };
        if !self.database.write(close).await?.is_applied {
            return Err(Error::NotRegistered);
        }
        // No server may be running to do the job.
        let (worker, scope) = (CleanupWorker(self.access.clone()), RemovalScope::Namespace(ccid.to_string()));
        while worker.step(&scope).await? {}
        Ok(())
    }
}

pub(super) fn meta_in(body: &Value) -> Result<Value> {
    if body["meta"].to_string().len() > MAX_META_BYTES {
        return Err(Error::invalid("meta", format!("more than {MAX_META_BYTES} bytes")));
    }
    Ok(body["meta"].clone())
}

struct ReplaceMeta {
    ccid: String,
    meta: Value,
}

impl Mutation for ReplaceMeta {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let account = ACCOUNTS.get(&mut *view.snapshot, &self.ccid).await?.ok_or(Error::NotRegistered)?;
        Ok(Plan::apply(vec![ACCOUNTS.put(&self.ccid, &Account { meta: self.meta.clone(), ..account })]))
    }
}

struct CloseAccount {
    access: AccessControl,
    requester: Requester,
    closing: Closing,
}

#[derive(Clone, Copy, PartialEq)]
enum Closing {
    ByOwner,
    ByOperator,
    Erasure,
}

impl Mutation for CloseAccount {
    type Output = Remarks;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Remarks>> {
        let (mut view, ccid) = (self.access.view(view), self.requester.ccid()?);
        let (keeps_files, is_erasure) = (self.closing == Closing::ByOwner, self.closing == Closing::Erasure);
        let closed = ClosedAccount { closed_at_nanos: view.now.unix_nanos(), keeps_files };
        let mut decision = Decision::default();
        if view.is_registered(ccid).await? {
            decision = withdraw_namespace(&mut view, ccid, &self.requester).await?;
            decision.effects.extend([ACCOUNTS.remove(ccid), CLOSED_ACCOUNTS.put(ccid, &closed)]);
            decision.effects.extend(drop_roles(&mut view, ccid).await?);
        } else {
            let earlier = CLOSED_ACCOUNTS.get(&mut *view.snapshot, ccid).await?;
            if is_erasure && earlier.is_none() && !view.names_us(ccid).await? {
                return Err(Error::NotRegistered);
            }
            let loses_files = earlier.is_some_and(|earlier| earlier.keeps_files && !keeps_files);
            decision.effects.extend(loses_files.then(|| CLOSED_ACCOUNTS.put(ccid, &closed)));
        }
        if is_erasure && !Subject::ErasedUser(ccid.into()).is_hidden(&mut *view.snapshot).await? {
            decision.effects.extend(erasure::begin(ccid, view.now));
        }
        Ok(decision.into_plan())
    }
}

/// Whoever has the key may come back, and the operator has to trust them anew. Blocks and quotas stay.
pub(super) async fn drop_roles(view: &mut View<'_>, ccid: &str) -> Result<Option<Effect>> {
    let Some(tags) = TAGS.get(&mut *view.snapshot, ccid).await? else { return Ok(None) };
    let kept = Vec::from_iter(
        tags.split(',').filter(|tag| [BLOCKED, FILE_QUOTA, RECORD_QUOTA].contains(&tag_key(tag))),
    );
    Ok(Some(if kept.is_empty() { TAGS.remove(ccid) } else { TAGS.put(ccid, &kept.join(",")) }))
}
