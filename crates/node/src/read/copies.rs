//! What this server has stored of other hosts.

use super::reader::Reader;
use crate::{
    access::Requester,
    base::{Error, Result},
    engine::{ACCOUNTS, SERVERS},
};

const MAX_LISTED_SERVERS: usize = 1024;

impl Reader {
    /// The discovery documents of the home servers of the entities that are held here, as a JSON array.
    pub async fn known_servers(&self) -> Result<Vec<u8>> {
        let rows = SERVERS.page(&mut *self.database.raw_snapshot().await?, "", MAX_LISTED_SERVERS).await?;
        let documents: Vec<String> = rows.into_iter().map(|(_, document)| document).collect();
        Ok(format!("[{}]", documents.join(",")).into())
    }

    /// The Policy Document that this server applies for `url`, fetched if need be. Only its residents may ask, who can
    /// have any URL fetched by a commit too.
    pub async fn policy_document(&self, requester: &Requester, url: &str) -> Result<String> {
        if self.database.get(&ACCOUNTS, requester.ccid()?).await?.is_none() {
            return Err(Error::Refused("only a resident of this server may ask".into()));
        }
        if url.len() > precast_policy::MAX_URL_BYTES {
            return Err(Error::invalid("url", format!("more than {} bytes", precast_policy::MAX_URL_BYTES)));
        }
        let fetched = Error::tolerate(self.database.remote.policy_document(url).await)?;
        fetched.map_err(|problem| Error::NotFound(format!("this server cannot use that policy: {problem}")))
    }
}
