//! Makes room among the known servers. A stranger with many domains could fill that table, and blocking them undoes it.

use crate::{
    access::{TAGS, is_blocked},
    base::Result,
    engine::{Database, MAX_SERVERS, SERVER_DOMAINS, SERVERS},
};

pub(super) async fn forget_blocked_servers(database: &Database) -> Result<()> {
    let count = SERVERS.count(&mut *database.raw_snapshot().await?).await?;
    if count < MAX_SERVERS / 2 {
        return Ok(());
    }
    let mut blocked = std::collections::HashSet::new();
    let add = |name: &str, tags: String| blocked.extend(is_blocked(Some(&tags)).then(|| name.to_owned()));
    database.for_each_row(&TAGS, "", add).await?;

    let server = |domain: &str, _| Vec::from_iter(blocked.contains(domain).then(|| SERVERS.remove(domain)));
    database.update_rows(&SERVERS, "", server).await?;
    let claim = |csid: &str, domain: String| {
        Vec::from_iter(blocked.contains(&domain).then(|| SERVER_DOMAINS.remove(csid)))
    };
    database.update_rows(&SERVER_DOMAINS, "", claim).await.map(drop)
}
