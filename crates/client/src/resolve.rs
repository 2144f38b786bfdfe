//! Resolve, with its redirects (CIP-0 §9.3.3, CIP-6 §4).

use http::{Method, header::LOCATION};
use precast_protocol::{Document, Owner, Resource, SignedDocument, Uri};

use crate::{Client, Error, Result, transport::json};

/// A Reference to a document on a server that has moved takes two.
const MAX_REDIRECTS: usize = 5;

/// A document whose proof holds, and which is the one that was asked for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verified {
    /// As the server sent it.
    pub signed: SignedDocument,
    /// Its members.
    pub document: Document,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    AtReference,
    AtTarget,
}

impl Client {
    /// The document at a cckv or ccfs URI. A Reference leads to its target, unless that is no CCURI.
    ///
    /// Fails with [`Error::Unverified`] unless the document, and each Reference on the way, has a proof that
    /// holds and is what its URI names.
    pub async fn resolve(&self, uri: &str) -> Result<Verified> {
        let mut last = None;
        for (uri, signed) in self.follow(uri, Stop::AtTarget).await? {
            let document = self.verify(&signed).await?;
            check_name(&document, uri)?;
            last = Some(Verified { signed, document });
        }
        Ok(last.expect("a chain ends with a document"))
    }

    /// [`Self::resolve`] on the server's word alone, for documents such as migrated ones that have no proof.
    pub async fn resolve_unverified(&self, uri: &str) -> Result<SignedDocument> {
        let mut chain = self.follow(uri, Stop::AtTarget).await?;
        Ok(chain.pop().expect("a chain ends with a document").1)
    }

    /// [`Self::resolve_unverified`] that gives a Reference as itself.
    pub async fn resolve_itself(&self, uri: &str) -> Result<SignedDocument> {
        Ok(self.follow(uri, Stop::AtReference).await?.remove(0).1)
    }

    /// The URL at which this server answers for a URI.
    pub async fn address_of(&self, uri: &str) -> Result<String> {
        Ok(self.resolve_url(&uri.parse().map_err(Error::invalid)?).await?.into())
    }

    /// The References on the way, and then the document, each with the URI that led to it.
    async fn follow(&self, uri: &str, stop: Stop) -> Result<Vec<(Uri, SignedDocument)>> {
        let mut uri: Uri = uri.parse().map_err(Error::invalid)?;
        let mut url = self.resolve_url(&uri).await?;
        let mut chain = Vec::new();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange(Method::GET, &url, None, true).await?;
            let location =
                response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                chain.push((uri, json(response)?));
                return Ok(chain);
            };
            if let Ok(reference) = serde_json::from_slice::<SignedDocument>(response.body()) {
                let target = reference.parse().ok().and_then(|document| document.href()?.parse().ok());
                chain.push((uri, reference));
                let Some(target) = target.filter(|_| stop == Stop::AtTarget) else { return Ok(chain) };
                uri = target;
            }
            url = self.locate(location).await;
        }
        Err(Error::Malformed(format!("more than {MAX_REDIRECTS} redirects")))
    }
}

pub(crate) fn check_name(document: &Document, mut uri: Uri) -> Result<()> {
    // Only DNS can say whose an alias is, so that much rests on the server.
    if matches!(uri.owner, Owner::Alias(_)) {
        uri.owner = document.owner().parse().map_err(Error::unverified)?;
    }
    // No key ends in a slash, so a server may answer as if it were not there.
    if let Resource::Record(key) = &mut uri.resource
        && key.ends_with('/')
    {
        key.pop();
    }
    if !document.is_named_by(&uri) {
        return Err(Error::Unverified(format!("the server gave another document than {uri}")));
    }
    Ok(())
}
