//! A resident's account: reading it, changing it and closing it.

use precast_store::{Effect, Shelf, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, Node, Requester, Result,
    commit::{Submission, withdraw_all},
    notes,
    view::View,
    writer::{Decision, Write},
};

/// `meta` holds the answers to a sign-up form.
const MAX_META_BYTES: usize = 16_384;

/// What is kept of a resident besides its documents.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inviter: Option<String>,
    pub(crate) meta: Value,
}

pub(crate) enum Change {
    Meta(Value),
    Close(Requester),
}

impl Account {
    async fn read(snapshot: &mut dyn Snapshot, ccid: &str) -> Result<Self> {
        let text = snapshot.note(Shelf::Registration, ccid).await?.ok_or(Error::NotRegistered)?;
        serde_json::from_str(&text).map_err(Error::internal)
    }

    pub(crate) fn store(&self, ccid: &str) -> Result<Effect> {
        let text = Some(serde_json::to_string(self).map_err(Error::internal)?);
        Ok(Effect::Note { shelf: Shelf::Registration, name: ccid.to_owned(), text })
    }
}

pub(crate) fn meta_in(body: &Value) -> Result<Value> {
    if body["meta"].to_string().len() > MAX_META_BYTES {
        return Err(Error::invalid("meta", format!("more than {MAX_META_BYTES} bytes")));
    }
    Ok(body["meta"].clone())
}

impl Node {
    /// The requester's `ccid`, `inviter` and `meta`.
    pub async fn account(&self, requester: &Requester) -> Result<Value> {
        let ccid = requester.ccid()?;
        let mut account = json!(Account::read(&mut *self.core.store.snapshot().await?, ccid).await?);
        account["ccid"] = ccid.into();
        Ok(account)
    }

    /// Replaces the requester's `meta` with that of the body.
    pub async fn update_account(&self, requester: &Requester, body: &[u8]) -> Result<()> {
        let (ccid, body) = (requester.ccid()?.to_owned(), Submission::parse_body(body)?);
        body.get("meta").ok_or_else(|| Error::invalid("meta", "missing; it may be null"))?;
        self.write_one(Write::Account(ccid, Change::Meta(meta_in(&body)?))).await.map(drop)
    }

    /// Closes the requester's account, if it has one, and withdraws everything in its namespace.
    pub async fn close_account(&self, requester: &Requester) -> Result<()> {
        self.write_one(Write::Account(requester.ccid()?.to_owned(), Change::Close(requester.clone())))
            .await
            .map(drop)
    }
}

pub(crate) async fn decide(view: &mut View<'_>, ccid: &str, change: &Change) -> Result<Decision> {
    match change {
        Change::Meta(meta) => {
            let account = Account { meta: meta.clone(), ..Account::read(&mut *view.snapshot, ccid).await? };
            Ok(Decision::apply(vec![account.store(ccid)?]))
        }
        Change::Close(requester) if view.is_registered(ccid).await? => close(view, ccid, requester).await,
        Change::Close(_) => Ok(Decision::default()),
    }
}

async fn close(view: &mut View<'_>, ccid: &str, requester: &Requester) -> Result<Decision> {
    let mut decision = withdraw_all(view, ccid, requester).await?;
    decision.effects.push(notes::removal(Shelf::Registration, ccid));
    Ok(decision)
}
