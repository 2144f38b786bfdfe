//! From a bearer token to its requester (CIP-2 §5.2).

use std::{ops::RangeInclusive, sync::Arc};

use moka::sync::Cache;
use precast_protocol::{Address, Ccid, Claims, Host, Owner, Resource, Time, Token, Uri};

use super::{
    control::{AccessControl, AccessRead},
    requester::{Requester, SYSTEM},
    view::{AccessView, MAX_CACHED_KEYS},
};
use crate::{
    base::{CLOCK_LEEWAY, Error, Result, ThisServer},
    engine::{Revision, RevisionCache},
};

/// About four thousand tokens. The official app makes a new one every five minutes.
const RESIDENTS_CACHE_BYTES: usize = 8 << 20;
const REQUESTER_BYTES: usize = 1024;

/// Checks bearer tokens.
pub struct Authenticator {
    access: AccessControl,
    /// By token.
    credentials: Cache<String, Arc<Credential>, foldhash::quality::RandomState>,
    /// Local users by token, each with when the token is good.
    residents: RevisionCache<(Requester, RangeInclusive<Time>)>,
}

impl Authenticator {
    pub(crate) fn new(access: AccessControl) -> Self {
        let credentials =
            Cache::builder().max_capacity(MAX_CACHED_KEYS).build_with_hasher(Default::default());
        let residents = RevisionCache::new(access.database.revisions.clone(), RESIDENTS_CACHE_BYTES);
        Self { access, credentials, residents }
    }

    /// The requester that a bearer token stands for. A bad token is a guest's, and a blocked user's is refused
    /// (CIP-2 §5.2). `revision` is the store's, from some time since the request came.
    pub async fn authenticate(&self, token: &str, revision: Option<Revision>) -> Result<Requester> {
        if let Some((_, (requester, valid))) = self.residents.get(revision, token)
            && valid.contains(&self.access.database.now())
        {
            return Ok(requester);
        }
        let problem = match Error::tolerate(Box::pin(self.check(token)).await)? {
            Ok(requester) => return Ok(requester),
            Err(problem) => problem,
        };
        tracing::debug!(reason = ?problem.to_string(), "token not taken");
        match problem {
            Error::Refused(_) => Err(problem),
            _ => Ok(Requester::with_bad_token(problem.to_string())),
        }
    }

    async fn check(&self, token: &str) -> Result<Requester> {
        let credential = match self.credentials.get(token) {
            Some(credential) => credential,
            None => {
                let credential = Arc::new(Credential::check(token.parse()?, &self.access.database.server)?);
                self.credentials.insert(token.to_owned(), credential.clone());
                credential
            }
        };
        self.access.read(CheckToken { authenticator: self, token, credential: &credential }).await
    }
}

/// A token that has passed the checks that need neither the store nor the time.
struct Credential {
    expires_at: Option<Time>,
    bearer: Bearer,
}

enum Bearer {
    System,
    /// The subkey is given by the key of its Enact Document, and by the address that signed.
    User {
        ccid: Ccid,
        hint: Option<Arc<Host>>,
        subkey: Option<(String, Address)>,
    },
}

impl Credential {
    fn check(Token { claims, key, signer, .. }: Token, server: &ThisServer) -> Result<Self> {
        let expires_at = claims.expires_at;
        if claims.issuer == server.csid {
            return match (
                signer == server.key.address(),
                claims.audience == server.csid,
                claims.subject == SYSTEM,
            ) {
                (false, ..) => Err(Error::invalid("signature", "not made by the server key")),
                (_, false, _) => {
                    Err(Error::invalid("aud", "wrong audience; a system token is for the server's CSID"))
                }
                (.., false) => {
                    Err(Error::invalid("sub", "is not system; an invite goes into the body of register"))
                }
                _ => Ok(Self { expires_at, bearer: Bearer::System }),
            };
        }
        if !server.is_named(&claims.audience.to_ascii_lowercase()) {
            return Err(Error::invalid(
                "aud",
                format!("wrong audience; this server is {}", server.settings.domain),
            ));
        }
        if claims.subject != Claims::USER {
            return Err(Error::invalid("sub", "is not concrnt"));
        }
        let (ccid, hint) = issuer(&claims.issuer)?;
        let subkey = match key.as_deref().map(str::parse::<Uri>).transpose()? {
            Some(uri) if !matches!(&uri.owner, Owner::Entity(owner) if *owner == ccid) => {
                return Err(Error::invalid("kid", "is not the issuer's"));
            }
            Some(uri) if uri.resource != Resource::Owner => Some((uri.to_string_without_hint(), signer)),
            _ if signer == ccid.address() => None,
            _ => return Err(Error::invalid("signature", "not made by the issuer's key")),
        };
        Ok(Self { expires_at, bearer: Bearer::User { ccid, hint: hint.map(Arc::new), subkey } })
    }
}

struct CheckToken<'a> {
    authenticator: &'a Authenticator,
    token: &'a str,
    credential: &'a Credential,
}

impl AccessRead for CheckToken<'_> {
    type Answer = Requester;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Requester> {
        let Self { authenticator, token, credential } = *self;
        let valid_until = credential.expires_at.map_or(Time::MAX, |expiry| expiry + CLOCK_LEEWAY);
        if valid_until < view.now {
            return Err(Error::invalid(
                "exp",
                format!("the token has expired; the server's time is {}", view.now),
            ));
        }
        let (ccid, hint, subkey) = match &credential.bearer {
            Bearer::System => return Ok(Requester::system()),
            Bearer::User { ccid, hint, subkey } => (ccid.as_str(), hint, subkey),
        };
        view.record_reads();
        // CIP-0 §8.5. A hint that differs from the home we know of may be news of a move.
        if let Some(hint) = hint
            && **hint != view.server.settings.domain
            && !view.names_us(ccid).await?
            && view.entity(ccid).await?.is_none_or(|entity| entity.domain != hint.as_str())
            && let Err(error) = view.lookups.seek_entity(ccid, hint)
            && view.entity(ccid).await?.is_none()
        {
            return Err(error.within("iss: unknown user"));
        }
        let entity = view
            .entity(ccid)
            .await?
            .ok_or_else(|| Error::invalid("iss", "unknown user; register here first"))?
            .clone();
        let requester = view.requester(ccid, &entity).await?.with_hint(hint.clone());
        let valid_from = match subkey {
            Some((key, signer)) => check_subkey(view, key, *signer).await?,
            None => Time::MIN,
        };
        if view.names_us(ccid).await? {
            let identity = (requester.clone(), valid_from..=valid_until);
            authenticator.residents.insert(token.into(), identity, view.dependencies(), REQUESTER_BYTES);
        }
        Ok(requester)
    }
}

/// CIP-13 §7: only a subkey that is valid now. Gives since when it has been.
async fn check_subkey(view: &mut AccessView<'_>, key: &str, signer: Address) -> Result<Time> {
    let subkey = view.subkey(key, "kid").await?;
    if subkey.revoked_at.is_some() {
        return Err(Error::invalid("kid", "the subkey is revoked"));
    }
    if view.now + CLOCK_LEEWAY < subkey.enacted_at {
        return Err(Error::invalid("kid", "the subkey is not in force yet"));
    }
    if signer != subkey.address {
        return Err(Error::invalid("signature", "not made by the subkey"));
    }
    Ok(subkey.enacted_at - CLOCK_LEEWAY)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_is_a_ccid_or_its_uri_with_a_hint() {
        const CCID: &str = "con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3";
        let hint = |text: String| issuer(&text).map(|(_, hint)| hint.map(|hint| hint.to_string())).ok();
        assert_eq!(hint(CCID.into()), Some(None));
        assert_eq!(hint(format!("cckv://{CCID}@a.test")), Some(Some("a.test".into())));
        assert_eq!((hint(format!("cckv://{CCID}/key")), hint("cckv://a.test".into())), (None, None));
    }
}
