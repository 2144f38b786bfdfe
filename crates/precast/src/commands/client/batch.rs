use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use http::Method;
use precast_client::{Error, Request};
use precast_protocol::batch::MAX_PARTS;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::{files::text_file, output::Rows};

/// Percent-encoding can treble this, and a URL has to stay under 64 KiB.
const MAX_PATH_BYTES: usize = 16_384;

/// Send the requests in a file as a batch (CIP-14), and print each answer as `id`, `status` and `body`.
#[derive(Args, Debug)]
#[command(after_help = r#"Example:
  echo '{"id": "new", "path": "/api/v2/query?prefix=cckv://&limit=1"}' | precast batch"#)]
pub(crate) struct BatchCommand {
    /// JSON Lines of `path`, and optionally `id` (else the line number), `method` (else GET, or POST with a
    /// body) and `body` (JSON, or a string to send as it is)
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Exit with a failure if any answer has a status of 400 or more
    #[arg(long)]
    fail: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: Option<Value>,
    method: Option<String>,
    path: String,
    body: Option<Value>,
}

impl BatchCommand {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (mut lines_by_id, mut has_read) = (HashMap::new(), false);
        let requests = text_file::read_json_lines(&self.file, |number, mut line: Line| {
            let id = line.id.take().unwrap_or(number.into());
            if let Some(earlier) = lines_by_id.insert(id.to_string(), number) {
                bail!("the id {id} is also that of line {earlier}");
            }
            has_read |= line.is_read();
            Ok((id, line.into_request()?))
        })?;

        let client = connection.client()?;
        let mut rows = Rows::new(connection.format(), &["id", "status", "body"]);
        let progress = connection.progress_beside_rows("requests", Some(requests.len()));
        let (mut refused, mut unanswered, mut output) = (0, None, Ok(()));
        for piece in requests.chunks(MAX_PARTS) {
            for ((id, _), answer) in
                piece.iter().zip(client.run_all(piece.iter().map(|(_, request)| request.clone())).await)
            {
                match answer {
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
            progress.inc(piece.len() as u64);
        }
        progress.finish_and_clear();
        output = output.and_then(|()| rows.finish());
        unanswered.unwrap_or(Ok(()))?;
        // The client fails a batch of reads by itself, but never one that has a write.
        if let Some(cause) = client.ignored_token().filter(|_| has_read) {
            return Err(Error::TokenIgnored(cause)).context("the reads were answered as a guest's");
        }
        ensure!(!self.fail || refused == 0, "{refused} of {} requests were refused", requests.len());
        output
    }
}

impl Line {
    fn method(&self) -> String {
        let usual = if self.body.is_some() { "POST" } else { "GET" };
        self.method.as_deref().unwrap_or(usual).trim().to_ascii_uppercase()
    }

    fn is_read(&self) -> bool {
        ["GET", "HEAD"].contains(&self.method().as_str())
    }

    fn into_request(self) -> Result<Request<http::Response<bytes::Bytes>>> {
        let method = self.method();
        ensure!(
            ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str()),
            "method: {method:?} is no HTTP method"
        );
        let path = self.path.trim();
        ensure!(path.starts_with('/'), "path: must start with /, as in /api/v2/resolve?uri=...");
        ensure!(!path.contains(char::is_control), "path: percent-encode its control characters");
        ensure!(path.len() <= MAX_PATH_BYTES, "path: more than {MAX_PATH_BYTES} bytes");
        let body = self.body.map(|body| if let Value::String(text) = body { text } else { body.to_string() });
        Ok(Request::raw(method.parse::<Method>()?, path, body.map(Into::into)))
    }
}
