//! Finding the server that holds a namespace.

use precast_protocol::{Discovery, Host, Owner, Resource, SignedDocument, Uri};

use crate::{Client, Error, Request, Result, request::Target, resolve::check_name, transport::json};

impl Client {
    /// A client, with the same signer, of the server that holds `uri`. A like, or a read of what is private, has to go there.
    ///
    /// This server has to know the owner, unless that is a domain or the URI has a hint, as in `cckv://<CCID>@<domain>/…`.
    pub async fn home_of(&self, uri: &str) -> Result<Self> {
        let domain = self.domain_holding(&uri.parse().map_err(Error::invalid)?).await?;
        if self.discovery().await?.domain == domain.as_str() {
            return Ok(self.clone());
        }
        let mut account = self.0.account.as_ref().map(|account| account.parts());
        // That server may never have heard of the signer.
        if let Some((signer, entity @ None)) = &mut account {
            let found = self.resolve_itself(&format!("cckv://{}", signer.ccid())).await?;
            *entity = Some(SignedDocument::new(found.document, found.proof));
        }
        let home = self.signed_in_at(&domain, account)?;
        // CIP-0 §9.1. A token is signed for the domain that a server claims.
        if home.domain().await? != domain || home.discovery().await?.layer != self.discovery().await?.layer {
            return Err(Error::Invalid(format!(
                "the server at {domain} has another name, or is on another layer"
            )));
        }
        Ok(home)
    }

    async fn domain_holding(&self, uri: &Uri) -> Result<Host> {
        let mut root = uri.clone();
        root.resource = Resource::Owner;
        let domain = match &uri.owner {
            Owner::Domain(domain) => return Ok(domain.clone()),
            Owner::Server(_) => {
                let request = Request::new(
                    http::Method::GET,
                    Target::Resolve(root.to_string()),
                    None,
                    json::<Discovery>,
                );
                self.send(request).await?.domain
            }
            Owner::Entity(_) | Owner::Alias(_) => {
                let entity = self.resolve_itself(&root.to_string()).await?;
                // One from the older protocol has no proof, and then rests on this server's word.
                let entity = if matches!(entity.proof, precast_protocol::Proof::Other(_)) {
                    entity.parse()
                } else {
                    entity.verify_direct()
                };
                let entity = entity.map_err(Error::unverified)?;
                check_name(&entity, root)?;
                entity.value["domain"].as_str().unwrap_or_default().to_owned()
            }
        };
        domain.parse().map_err(Error::malformed)
    }
}
