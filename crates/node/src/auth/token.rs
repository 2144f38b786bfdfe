//! From a bearer token to its requester (CIP-2 §5.2).

use std::{ops::RangeInclusive, sync::Arc};

use precast_protocol::{Address, Ccid, Claims, Host, Owner, Resource, Time, Token, Uri};

use super::{LEEWAY, Requester, SYSTEM};
use crate::{
    Core, Error, Node, Result,
    view::{Read, View},
};

impl Node {
    /// The requester that a bearer token stands for. A bad token is a guest's, and a blocked user's is refused
    /// (CIP-2 §5.2).
    pub async fn authenticate(&self, token: &str) -> Result<Requester> {
        let generation = self.core.store.snapshot().await?.generation().await?;
        if let Some((_, (requester, valid))) = self.core.requesters.get(generation, token)
            && valid.contains(&self.core.clock.now())
        {
            return Ok(requester);
        }
        let checked = Box::pin(async { self.read((token, &*self.credential(token)?)).await }).await;
        Error::tolerate(checked)?.or_else(|error| {
            tracing::debug!(reason = ?error.to_string(), "token not taken");
            if matches!(error, Error::Refused(_)) {
                Err(error)
            } else {
                Ok(Requester::with_bad_token(error.to_string()))
            }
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
    System,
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
            return match (
                signer == core.key.address(),
                claims.audience == core.csid,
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
        if !core.is_this_server(&claims.audience.to_ascii_lowercase()) {
            return Err(Error::invalid(
                "aud",
                format!("wrong audience; this server is {}", core.settings.domain),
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
            Some(uri) if uri.resource != Resource::Owner => Some((uri.without_hint().to_string(), signer)),
            _ if signer == ccid.address() => None,
            _ => return Err(Error::invalid("signature", "not made by the issuer's key")),
        };
        Ok(Self { expires_at, bearer: Bearer::User { ccid, hint: hint.map(Arc::new), subkey } })
    }
}

impl Read for (&str, &Credential) {
    type Answer = Requester;

    async fn run(&self, view: &mut View<'_>) -> Result<Requester> {
        let (token, credential) = *self;
        let valid_until = credential.expires_at.map_or(Time::MAX, |expiry| expiry + LEEWAY);
        if valid_until < view.now {
            return Err(Error::invalid(
                "exp",
                format!("the token has expired; the server's time is {}", view.now),
            ));
        }
        let (ccid, hint, subkey) = match &credential.bearer {
            Bearer::System => return Ok(Requester { is_system: true, ..Requester::guest() }),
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
            return Err(error.within("iss: unknown user"));
        }
        let entity = view
            .entity(ccid)
            .await?
            .ok_or_else(|| Error::invalid("iss", "unknown user; register here first"))?
            .clone();
        let requester = Requester { hint: hint.clone(), ..view.requester(ccid, &entity).await? };
        let valid_from = match subkey {
            Some((key, signer)) => check_subkey(view, key, *signer).await?,
            None => Time::MIN,
        };
        if view.names_us(ccid).await? {
            let identity = (requester.clone(), valid_from..=valid_until);
            view.core.requesters.insert(view.generation().await?, token.into(), identity, 1024 + token.len());
        }
        Ok(requester)
    }
}

/// A token's requester, and when the token is good.
pub(crate) type Identity = (Requester, RangeInclusive<Time>);

/// CIP-13 §7: only a subkey that is valid now. Gives since when it has been.
async fn check_subkey(view: &mut View<'_>, key: &str, signer: Address) -> Result<Time> {
    let subkey = view.subkey(key, "kid").await?;
    if subkey.revoked_at.is_some() {
        return Err(Error::invalid("kid", "the subkey is revoked"));
    }
    if view.now + LEEWAY < subkey.enacted_at {
        return Err(Error::invalid("kid", "the subkey is not in force yet"));
    }
    if signer != subkey.address {
        return Err(Error::invalid("signature", "not made by the subkey"));
    }
    Ok(subkey.enacted_at - LEEWAY)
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
