//! Who is asking (CIP-2).

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use precast_protocol::{
    Address, Ccid, Claims, Host, Owner, Resource, SecretKey, Signer, Subkey, Time, Token, Uri,
};
use precast_store::Entity;
use serde_json::{Value, json};

use crate::{
    Core, Error, Node, Result,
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
    /// The server that its token gave as its home.
    hint: Option<Arc<Host>>,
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
        Self { facts: GUEST.clone(), is_system: false, hint: None }
    }

    pub(crate) fn entity(ccid: &str, entity: &Entity, tags: Option<String>) -> Self {
        let mut facts = json!({ "ccid": ccid, "domain": entity.domain });
        if let Some(alias) = &entity.alias {
            facts["alias"] = alias.as_str().into();
        }
        if let Some(tags) = tags {
            facts["tag"] = tags.into();
        }
        Self { facts: Arc::new(facts), is_system: false, hint: None }
    }

    /// The `requester` of CIP-12 §4.2.6.
    pub(crate) fn facts(&self) -> &Value {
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
        ccid.ok_or_else(|| Error::Refused("this needs a user's valid token".into()))
    }
}

impl Node {
    /// The requester that a bearer token stands for. A bad token is a guest's, and a blocked user's is refused
    /// (CIP-2 §5.2).
    pub async fn authenticate(&self, token: &str) -> Result<Requester> {
        let checked = async { self.read(&*self.credential(token)?).await }.await;
        Error::tolerate(checked)?.or_else(|error| {
            tracing::debug!(reason = ?error.to_string(), "token not taken");
            if matches!(error, Error::Refused(_)) { Err(error) } else { Ok(Requester::guest()) }
        })
    }

    fn credential(&self, token: &str) -> Result<Arc<Credential>> {
        if let Some(credential) = self.core.tokens.get(token) {
            return Ok(credential);
        }
        let credential = Arc::new(Credential::check(token.parse()?, &self.core)?);
        self.core.tokens.insert(token.to_owned(), credential.clone());
        Ok(credential)
    }
}

/// A token that has passed the checks that need neither the store nor the time.
pub(crate) struct Credential {
    expires_at: Option<Time>,
    bearer: Bearer,
}

enum Bearer {
    Service {
        is_system: bool,
    },
    /// The subkey is given by the key of its Enact Document, and by the address that signed.
    User {
        ccid: Ccid,
        hint: Option<Arc<Host>>,
        subkey: Option<(String, Address)>,
    },
}

impl Credential {
    fn check(Token { claims, key, signer, .. }: Token, core: &Core) -> Result<Self> {
        let expires_at = claims.expires_at;
        if claims.issuer == core.csid {
            let is_ours = signer == core.key.address() && claims.audience == core.csid;
            return Ok(Self {
                expires_at,
                bearer: Bearer::Service { is_system: is_ours && claims.subject == SYSTEM },
            });
        }
        if !core.is_this_server(&claims.audience.to_ascii_lowercase()) {
            return Err(Error::invalid("aud", "names another server"));
        }
        if claims.subject != Claims::USER {
            return Err(Error::invalid("sub", "is not concrnt"));
        }
        let (ccid, hint) = issuer(&claims.issuer)?;
        let subkey = match key.as_deref().map(str::parse::<Uri>).transpose()? {
            Some(uri) if !matches!(&uri.owner, Owner::Entity(owner) if *owner == ccid) => {
                return Err(Error::invalid("kid", "is not the issuer's"));
            }
            Some(uri) if uri.resource != Resource::Owner => Some((uri.without_hint().to_string(), signer)),
            _ if signer == ccid.address() => None,
            _ => return Err(Error::invalid("signature", "not made by the issuer's key")),
        };
        Ok(Self { expires_at, bearer: Bearer::User { ccid, hint: hint.map(Arc::new), subkey } })
    }
}

impl Read for &Credential {
    type Answer = Requester;

    async fn run(&self, view: &mut View<'_>) -> Result<Requester> {
        if self.expires_at.is_some_and(|expiry| expiry + LEEWAY < view.now) {
            return Err(Error::invalid("exp", "the token has expired"));
        }
        let (ccid, hint, subkey) = match &self.bearer {
            &Bearer::Service { is_system } => return Ok(Requester { is_system, ..Requester::guest() }),
            Bearer::User { ccid, hint, subkey } => (ccid.as_str(), hint, subkey),
        };
        // CIP-0 §8.5. A hint that differs from the home we know of may be news of a move.
        if let Some(hint) = hint
            && **hint != view.core.settings.domain
            && !view.names_us(ccid).await?
            && view.entity(ccid).await?.is_none_or(|entity| entity.domain != hint.as_str())
            && let Err(error) = view.seek_entity(ccid, hint)
            && view.entity(ccid).await?.is_none()
        {
            return Err(error.within("iss"));
        }
        let (name, generation) = (subkey.as_ref().map_or(ccid, |(key, _)| key), view.generation().await?);
        let (requester, enacted) = match view.core.requesters.get(generation, name) {
            Some((_, identity)) => identity,
            None => {
                let identity = identify(view, ccid, subkey.as_ref().map(|(key, _)| key.as_str())).await?;
                if view.names_us(ccid).await? {
                    view.core.requesters.insert(
                        generation,
                        name.into(),
                        identity.clone(),
                        1024 + 2 * name.len(),
                    );
                }
                identity
            }
        };
        if let Some(((_, signer), subkey)) = subkey.as_ref().zip(enacted) {
            if view.now + LEEWAY < subkey.enacted_at {
                return Err(Error::invalid("kid", "the subkey is not in force yet"));
            }
            if *signer != subkey.address {
                return Err(Error::invalid("signature", "not made by the subkey"));
            }
        }
        Ok(Requester { hint: hint.clone(), ..requester })
    }
}

/// An entity, with the subkey that it uses.
pub(crate) type Identity = (Requester, Option<Arc<Subkey>>);

async fn identify(view: &mut View<'_>, ccid: &str, subkey: Option<&str>) -> Result<Identity> {
    let entity = view.entity(ccid).await?.ok_or_else(|| Error::invalid("iss", "is not known here"))?.clone();
    let requester = view.requester(ccid, &entity).await?;
    let Some(key) = subkey else { return Ok((requester, None)) };
    let subkey = view.subkey(key).await?;
    // CIP-13 §7: only a subkey that is valid now.
    if subkey.revoked_at.is_some() {
        return Err(Error::invalid("kid", "the subkey is revoked"));
    }
    Ok((requester, Some(subkey)))
}

/// The official client writes `cckv://<ccid>@<home server>` where the CIP has a bare CCID.
fn issuer(text: &str) -> Result<(Ccid, Option<Host>)> {
    if !text.starts_with("cckv://") {
        return Ok((text.parse()?, None));
    }
    match text.parse()? {
        Uri { owner: Owner::Entity(ccid), resource: Resource::Owner, hint, .. } => Ok((ccid, hint)),
        _ => Err(Error::invalid("iss", "names no entity")),
    }
}
