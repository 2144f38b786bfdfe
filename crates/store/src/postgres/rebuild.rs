//! Makes the indexes again while replicas go on reading.

use std::time::Duration;

use deadpool_postgres::Pool;

use super::{
    session::{Parameters, Session},
    writer::Writer,
};
use crate::{Result, Transaction};

const TABLES: [&str; 5] = ["entries", "notes", "ancestry", "directories", "counts"];
const TIMEOUT: Duration = Duration::from_hours(24);

/// PostgreSQL's own indexes come first, since ours are made by way of them.
pub(super) async fn run(pool: &Pool, report: &mut dyn FnMut(u64)) -> Result<()> {
    let session = Session::take(pool, TIMEOUT).await?;
    for table in TABLES {
        // An interrupted REINDEX leaves its unfinished indexes behind.
        let unfinished = format!(
            "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = '{table}'::regclass \
             AND NOT indisvalid AND indexrelid::regclass::text ~ '_cc(new|old)[0-9]*$'"
        );
        for index in session.query(&unfinished, Parameters::default()).await? {
            session.run(&format!("DROP INDEX CONCURRENTLY {}", index.try_get::<_, &str>(0)?)).await?;
        }
        // A plain REINDEX would lock readers out. This kind cannot run inside a transaction.
        session.run(&format!("REINDEX TABLE CONCURRENTLY {table}")).await?;
    }

    let mut writer = Box::new(Writer::begin(session).await?);
    writer.reindex(report).await?;
    writer.commit().await?;
    Session::take(pool, TIMEOUT)
        .await?
        .run("VACUUM (ANALYZE, TRUNCATE false) ancestry, directories, counts")
        .await
}
