//! Who a request is from (CIP-2).

use std::sync::{Arc, LazyLock};

use precast_protocol::{Claims, Host, SecretKey, Signer, Time};
use precast_store::Entity;
use serde_json::{Value, json};

use crate::base::{Error, Result};

pub(super) const SYSTEM: &str = "system";

/// A guest, an entity that has proved who it is, or the operator's system account. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Requester {
    facts: Arc<Value>,
    is_system: bool,
    /// The server that its token gave as its home.
    hint: Option<Arc<Host>>,
    /// Why it is a guest although it has sent a token.
    token_problem: Option<Arc<str>>,
}

/// Signs a token for the system account (CIP-2 §6) of the server whose key this is.
pub fn system_token(server_key: &SecretKey, expires_at: Time) -> String {
    service_token(server_key, SYSTEM, expires_at)
}

pub(crate) fn service_token(server_key: &SecretKey, subject: &str, expires_at: Time) -> String {
    let csid = server_key.address().csid();
    Signer::master(server_key.clone()).token(&Claims::new(&csid, subject, &csid, expires_at))
}

impl Requester {
    /// Whoever brings no valid token.
    pub fn guest() -> Self {
        static GUEST: LazyLock<Arc<Value>> = LazyLock::new(|| Arc::new(json!({ "ccid": "", "domain": "" })));
        Self { facts: GUEST.clone(), is_system: false, hint: None, token_problem: None }
    }

    /// The guest that a bad token stands for (CIP-2 §5.2).
    pub(crate) fn with_bad_token(problem: String) -> Self {
        Self { token_problem: Some(problem.into()), ..Self::guest() }
    }

    /// Why its token was ignored, if it was.
    pub fn token_problem(&self) -> Option<&str> {
        self.token_problem.as_deref()
    }

    pub(super) fn system() -> Self {
        Self { is_system: true, ..Self::guest() }
    }

    pub(super) fn with_hint(self, hint: Option<Arc<Host>>) -> Self {
        Self { hint, ..self }
    }

    /// The requester that [`Self::facts`] were stored of.
    pub(crate) fn from_facts(facts: Value) -> Self {
        Self { facts: Arc::new(facts), ..Self::guest() }
    }

    pub(crate) fn entity(ccid: &str, entity: &Entity, tags: Option<String>) -> Self {
        let mut facts = json!({ "ccid": ccid, "domain": entity.domain });
        if let Some(alias) = &entity.alias {
            facts["alias"] = alias.as_str().into();
        }
        if let Some(tags) = tags {
            facts["tag"] = tags.into();
        }
        Self { facts: Arc::new(facts), is_system: false, hint: None, token_problem: None }
    }

    /// The `requester` of CIP-12 §4.2.6.
    pub fn facts(&self) -> &Value {
        &self.facts
    }

    /// The system account reads the whole log and imports anything. To policies it is a guest.
    pub fn is_system(&self) -> bool {
        self.is_system
    }

    pub(crate) fn hint(&self) -> Option<&Host> {
        self.hint.as_deref()
    }

    /// Whether it sees only what everyone does.
    pub fn is_guest(&self) -> bool {
        !self.is_system && self.is("")
    }

    pub(crate) fn is(&self, ccid: &str) -> bool {
        self.facts["ccid"] == ccid
    }

    /// The entity's CCID. Anyone else is refused (CIP-2 §5.2).
    pub fn ccid(&self) -> Result<&str> {
        let ccid = self.facts["ccid"].as_str().filter(|ccid| !ccid.is_empty());
        ccid.ok_or_else(|| {
            let cause = self.token_problem().map(|problem| format!(", and this one was ignored: {problem}"));
            Error::Refused(format!("this needs a user's valid token{}", cause.unwrap_or_default()))
        })
    }
}
