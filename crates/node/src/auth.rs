//! Who is asking (CIP-2).

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use precast_protocol::{Ccid, Claims, Owner, Resource, SecretKey, Signer, Time, Token, Uri};
use precast_store::Entity;
use serde_json::{Value, json};

use crate::{
    Error, Node, Result,
    view::{Read, View},
};

/// The official client uses a token up to its last second, and clocks differ.
pub(crate) const LEEWAY: Duration = Duration::from_secs(60);

const SYSTEM: &str = "system";

/// A guest, an entity that has proved who it is, or the operator's system account. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Requester {
    facts: Arc<Value>,
    is_system: bool,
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
        Self { facts: GUEST.clone(), is_system: false }
    }

    pub(crate) fn entity(ccid: &str, entity: &Entity) -> Self {
        let mut facts = json!({ "ccid": ccid, "domain": entity.domain });
        if let Some(alias) = &entity.alias {
            facts["alias"] = alias.as_str().into();
        }
        Self { facts: Arc::new(facts), is_system: false }
    }

    /// The `requester` of CIP-12 §4.2.6.
    pub(crate) fn facts(&self) -> &Value {
        &self.facts
    }

    /// The system account reads the whole log and imports anything. To policies it is a guest.
    pub fn is_system(&self) -> bool {
        self.is_system
    }

    pub(crate) fn is(&self, ccid: &str) -> bool {
        self.facts["ccid"] == ccid
    }

    /// The entity's CCID. Anyone else is refused (CIP-2 §5.2).
    pub fn ccid(&self) -> Result<&str> {
        let ccid = self.facts["ccid"].as_str().filter(|ccid| !ccid.is_empty());
        ccid.ok_or_else(|| Error::Refused("this needs a user's valid token".into()))
    }
}

impl Node {
    /// The requester that a bearer token stands for. A bad token is a guest's (CIP-2 §5.2), so this fails
    /// only when the server does.
    pub async fn authenticate(&self, token: &str) -> Result<Requester> {
        let checked = match self.parse_token(token) {
            Ok(token) => self.read(Authentication(&token)).await,
            Err(error) => Err(error),
        };
        Ok(Error::tolerate(checked)?.unwrap_or_else(|error| {
            tracing::debug!(reason = ?error.to_string(), "token ignored");
            Requester::guest()
        }))
    }

    fn parse_token(&self, text: &str) -> Result<Arc<Token>> {
        if let Some(token) = self.core.tokens.get(text) {
            return Ok(token);
        }
        let token: Arc<Token> = Arc::new(text.parse()?);
        self.core.tokens.insert(text.to_owned(), token.clone());
        Ok(token)
    }
}

struct Authentication<'a>(&'a Token);

impl Read for Authentication<'_> {
    type Answer = Requester;

    async fn run(&self, view: &mut View<'_>) -> Result<Requester> {
        let Token { claims, key, signer, .. } = self.0;
        if claims.expires_at.is_some_and(|expiry| expiry + LEEWAY < view.now) {
            return Err(Error::invalid("exp", "the token has expired"));
        }
        if claims.issuer == view.core.csid {
            let is_ours = *signer == view.core.key.address() && claims.audience == view.core.csid;
            return Ok(Requester { is_system: is_ours && claims.subject == SYSTEM, ..Requester::guest() });
        }
        if !view.is_this_server(&claims.audience.to_ascii_lowercase()) {
            return Err(Error::invalid("aud", "names another server"));
        }
        if claims.subject != Claims::USER {
            return Err(Error::invalid("sub", "is not concrnt"));
        }
        let issuer = issuer(&claims.issuer)?;
        let Some(entity) = view.entity(issuer.as_str()).await? else {
            return Err(Error::invalid("iss", "is not known here"));
        };
        let requester = Requester::entity(issuer.as_str(), entity);

        let expected = match key.as_deref().map(str::parse::<Uri>).transpose()? {
            Some(uri) if !matches!(&uri.owner, Owner::Entity(owner) if *owner == issuer) => {
                return Err(Error::invalid("kid", "is not the issuer's"));
            }
            Some(uri) if uri.resource != Resource::Owner => {
                let subkey = view.subkey(&uri).await?;
                // CIP-13 §7: only a subkey that is valid now.
                if subkey.revoked_at.is_some() || view.now + LEEWAY < subkey.enacted_at {
                    return Err(Error::invalid("kid", "the subkey is not in force"));
                }
                subkey.address
            }
            _ => issuer.address(),
        };
        if *signer != expected {
            return Err(Error::invalid("signature", "not made by the issuer's key"));
        }
        Ok(requester)
    }
}

/// The official client writes `cckv://<ccid>@<home server>` where the CIP has a bare CCID.
fn issuer(text: &str) -> Result<Ccid> {
    if !text.starts_with("cckv://") {
        return Ok(text.parse()?);
    }
    match text.parse()? {
        Uri { owner: Owner::Entity(ccid), resource: Resource::Owner, .. } => Ok(ccid),
        _ => Err(Error::invalid("iss", "names no entity")),
    }
}
