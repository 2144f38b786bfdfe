use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::Error;
use serde_json::{Value, json};

use super::{batch_file::BatchFile, connection::Connection};
use crate::output::Rows;

/// Send the requests in a file as a batch (CIP-14), and print each answer as `id`, `status` and `body`.
#[derive(Args, Debug)]
#[command(after_help = r#"Example:
  echo '{"id": "new", "path": "/api/v2/query?prefix=cckv://&limit=1"}' | precast batch"#)]
pub(crate) struct BatchCommand {
    /// JSON Lines of `path`, and optionally `id` (else the line number), `method` (else GET, or POST with a
    /// body), `body` (JSON, or a string to send as it is), `headers`, `dependsOn` (ids or groups that must have
    /// succeeded) and `atomicityGroup` (adjacent commits that apply all or none)
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Exit with a failure if any answer has a status of 400 or more
    #[arg(long)]
    fail: bool,
}

impl BatchCommand {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let file = BatchFile::read(&self.file)?;
        let (count, has_read) = (file.len(), file.has_read());

        let client = connection.client()?;
        let mut rows = Rows::new(connection.format(), &["id", "status", "body"]);
        let progress = connection.progress_beside_rows("requests", Some(count));
        let (mut refused, mut unanswered, mut output) = (0, None, Ok(()));
        for (batch, tickets) in file.batches() {
            let (mut answers, sent) = (client.run(batch).await, tickets.len());
            for (id, ticket) in tickets {
                match answers.take(ticket) {
                    Ok(response) => {
                        let (status, bytes) = (response.status().as_u16(), response.body());
                        let body = serde_json::from_slice(bytes)
                            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(bytes)));
                        // Some requests write, so all are sent even if the reader has left.
                        output = output.and_then(|()| {
                            rows.add_object(&json!({ "id": id, "status": status, "body": body }))
                        });
                        refused += usize::from(status >= 400);
                    }
                    Err(error) => {
                        unanswered =
                            unanswered.or(Some(Err(error).with_context(|| format!("no answer for id {id}"))))
                    }
                }
            }
            if unanswered.is_some() {
                break;
            }
            progress.inc(sent as u64);
        }
        progress.finish_and_clear();
        output = output.and_then(|()| rows.finish());
        unanswered.unwrap_or(Ok(()))?;
        // The client fails a batch of reads by itself, but never one that has a write.
        if let Some(cause) = client.ignored_token().filter(|_| has_read) {
            return Err(Error::TokenIgnored(cause)).context("the reads were answered as a guest's");
        }
        ensure!(!self.fail || refused == 0, "{refused} of {count} requests were refused");
        output
    }
}
