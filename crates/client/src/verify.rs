//! Proofs (CIP-1 §7).

use std::{collections::HashMap, time::Duration};

use precast_protocol::{Document, Host, Kind, Owner, Proof, SignedDocument, Subkey, Time, Uri};

use crate::{Client, Error, Result, resolve::check_name};

/// This is how long a revocation can go unnoticed (CIP-13 §8).
const SUBKEY_CACHED_FOR: Duration = Duration::from_mins(1);

/// A full cache is simply emptied.
const MAX_KNOWN: usize = 4096;

/// What verifying has fetched lately.
#[derive(Default)]
pub(crate) struct Known {
    subkeys: HashMap<String, (Subkey, Time)>,
    servers: HashMap<Host, Client>,
}

impl Client {
    /// Parses a document, and fails with [`Error::Unverified`] unless its proof holds and any `cckv` and
    /// `ccfs` beside it are its own.
    ///
    /// A subkey is fetched from its owner's home server, which may be another one. A generated Reference is
    /// checked against its target, which is fetched unless it is bundled; that proof shows who wrote the
    /// target, and not that the author chose the Reference's key or time (CIP-6 §5).
    pub async fn verify(&self, signed: &SignedDocument) -> Result<Document> {
        let document = match &signed.proof {
            Proof::Reference { href } => self.verify_generated(signed, href).await?,
            Proof::Derived { .. } => {
                self.verify_signature(&signed.original_ack().map_err(Error::unverified)?).await?;
                signed.parse().map_err(Error::unverified)?
            }
            _ => self.verify_signature(signed).await?,
        };
        for address in signed.cckv.iter().chain(&signed.ccfs) {
            check_name(&document, address.parse().map_err(Error::unverified)?)?;
        }
        Ok(document)
    }

    async fn verify_generated(&self, signed: &SignedDocument, href: &str) -> Result<Document> {
        let document = signed.parse().map_err(Error::unverified)?;
        if document.href() != Some(href) {
            return Err(Error::unverified("the proof's href is not the Reference's"));
        }
        let target = match signed.references.get(href) {
            Some(bundled) => self.verify_signature(bundled).await?,
            None => {
                self.verify_signature(&self.fetch_target(href).await.map_err(unavailable("target"))?).await?
            }
        };
        check_name(&target, href.parse().map_err(Error::unverified)?)?;
        if target.author != document.author {
            return Err(Error::unverified("the Reference's target has another author"));
        }
        Ok(document)
    }

    /// A timeline's server holds no post from another.
    async fn fetch_target(&self, href: &str) -> Result<SignedDocument> {
        match self.resolve_unverified(href).await {
            Err(missing @ Error::Status { status, .. }) if status == 404 => match self.home_of(href).await {
                Ok(home) => home.resolve_unverified(href).await,
                Err(_) => Err(missing),
            },
            other => other,
        }
    }

    async fn verify_signature(&self, signed: &SignedDocument) -> Result<Document> {
        let Proof::Subkey { key, .. } = &signed.proof else {
            return signed.verify_direct().map_err(Error::unverified);
        };
        let document = signed.parse().map_err(Error::unverified)?;
        let key = key.parse::<Uri>().map_err(Error::unverified)?.without_hint();
        if document.kind == Kind::Entity || key.owner != Owner::Entity(document.author.clone()) {
            return Err(Error::unverified("that subkey cannot sign this document"));
        }
        let signer = signed.signer().map_err(Error::unverified)?;
        self.subkey(&key).await?.vouch_for(&document, signer).map_err(Error::unverified)?;
        Ok(document)
    }

    /// CIP-13 §6: from the owner's home server, and never from a hint or a bundled copy.
    async fn subkey(&self, uri: &Uri) -> Result<Subkey> {
        let (key, now) = (uri.to_string(), (self.0.clock)());
        if let Some((subkey, _)) = self.known().subkeys.get(&key).filter(|(_, expiry)| now < *expiry) {
            return Ok(subkey.clone());
        }
        let enactment =
            self.home(&uri.owner).await?.resolve_itself(&key).await.map_err(unavailable("subkey"))?;
        let subkey = Subkey::from_document(&enactment).map_err(Error::unverified)?;
        if subkey.key.as_str() != key {
            return Err(Error::Unverified(format!("the server gave another document than {key}")));
        }
        remember(&mut self.known().subkeys, key, (subkey.clone(), now + SUBKEY_CACHED_FOR));
        Ok(subkey)
    }

    /// The server that an entity's own Entity Document names.
    async fn home(&self, owner: &Owner) -> Result<Self> {
        let uri = format!("cckv://{owner}");
        let entity = self.resolve_itself(&uri).await.map_err(unavailable("author's entity"))?;
        let entity = entity.verify_direct().map_err(Error::unverified)?;
        check_name(&entity, uri.parse().map_err(Error::unverified)?)?;
        let domain: Host =
            entity.value["domain"].as_str().unwrap_or_default().parse().map_err(Error::unverified)?;
        if self.domain().await.is_ok_and(|own| own == domain) {
            return Ok(self.clone());
        }
        if let Some(known) = self.known().servers.get(&domain) {
            return Ok(known.clone());
        }
        let server = self.guest_of(&domain)?;
        // CIP-0 §9.1.
        if server.discovery().await?.layer != self.discovery().await?.layer {
            return Err(Error::Unverified(format!("the author's server, {domain}, is on another layer")));
        }
        remember(&mut self.known().servers, domain, server.clone());
        Ok(server)
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.0.known.lock().expect("nothing panics under this lock")
    }
}

/// A refusal of something that a proof needs is the proof's failure, and not a 404 of the caller's document.
fn unavailable(what: &'static str) -> impl Fn(Error) -> Error {
    move |error| match error.status() {
        Some(status) if matches!(status.as_u16(), 403 | 404) => {
            Error::Unverified(format!("the {what} cannot be read: {status}"))
        }
        _ => error,
    }
}

fn remember<K: Eq + std::hash::Hash, V>(cache: &mut HashMap<K, V>, key: K, value: V) {
    if cache.len() >= MAX_KNOWN {
        cache.clear();
    }
    cache.insert(key, value);
}
