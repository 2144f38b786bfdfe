//! Aliases (CIP-0 §8.3): the TXT records at `_concrnt.<alias>` hold `cckv://<ccid>@<home server>`.

use std::{borrow::Cow, sync::Arc};

use precast_protocol::{Host, Owner, Uri};

use super::{
    failures::host_failure,
    fetch_key::{Answer, FetchKey, Found, found},
    fetcher::Remote,
    lookups::Lookups,
};
use crate::base::{Error, Result};

impl Lookups {
    pub(crate) fn check_alias(&mut self, alias: &Host, ccid: &str) -> Result<()> {
        if !self.claimants(alias)?.iter().any(|uri| uri.owner.to_string() == ccid) {
            return Err(Error::Invalid(format!("no TXT record at _concrnt.{alias} names cckv://{ccid}")));
        }
        Ok(())
    }

    /// The same URI with the entity that DNS names in place of an alias.
    pub(crate) fn without_alias<'u>(&mut self, uri: &'u Uri) -> Result<Cow<'u, Uri>> {
        let Owner::Alias(alias) = &uri.owner else { return Ok(Cow::Borrowed(uri)) };
        let claimants = self.claimants(alias)?;
        if claimants.iter().any(|other| other.owner != claimants[0].owner) {
            return Err(Error::NotFound(format!(
                "the TXT records at _concrnt.{alias} name several entities"
            )));
        }
        let mut named = claimants[0].clone();
        named.resource = uri.resource.clone();
        Ok(Cow::Owned(named))
    }

    /// There is at least one.
    fn claimants(&mut self, alias: &Host) -> Result<Arc<[Uri]>> {
        Ok(found!(Alias, self.require(FetchKey::Alias(alias.clone()))?))
    }
}

impl Remote {
    pub(super) async fn fetch_alias(&self, alias: &Host) -> Option<Answer> {
        let name = format!("_concrnt.{alias}");
        let is_dns_name = name.len() <= 253 && alias.name() == alias.as_str();
        let texts = match if is_dns_name { self.outbound.texts_at(&name).await } else { Ok(Vec::new()) } {
            Ok(texts) => texts,
            Err(failure) => return host_failure("DNS", failure).map(Err),
        };
        // People paste the quotes of a zone file into their registrar's form.
        let uris = texts.iter().filter_map(|text| text.trim().trim_matches('"').parse::<Uri>().ok());
        let claimants: Arc<[Uri]> = uris.filter(|uri| matches!(uri.owner, Owner::Entity(_))).collect();
        Some(match claimants.is_empty() {
            true => Err(Error::NotFound(format!("no TXT record at {name} names an entity"))),
            false => Ok(Found::Alias(claimants)),
        })
    }
}
