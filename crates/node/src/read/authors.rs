//! For the operator, so no policy applies.

use precast_protocol::{Resource, Uri, key};
use precast_store::Name;

use super::reader::Reader;
use crate::base::Result;

impl Reader {
    /// Who wrote the document at a URI, if the store still has it: held, or deleted lately.
    pub async fn author_of(&self, uri: &Uri) -> Result<Option<String>> {
        let key = uri.to_string_without_hint();
        let names = match &uri.resource {
            Resource::Owner => vec![Name::Entity(key::owner(&key))],
            Resource::Document(cdid) => vec![Name::Cdid(*cdid)],
            _ => vec![Name::Record(&key), Name::Deleted(&key)],
        };
        let found = self.database.snapshot().await?.entries(&names).await?;
        Ok(found.into_iter().flatten().next().map(|entry| entry.author))
    }
}
