//! Sends the records of `put --from`, and reports on each line.

use anyhow::{Context, Result};
use precast_client::{Batch, Client, Error, Expected, Request};
use precast_protocol::{Draft, batch::MAX_PARTS};
use serde_json::json;

use super::{
    commits::{self, Warnings},
    connection::Connection,
};
use crate::output::{print_json, terminal};

/// The inner result is that of printing.
pub(super) async fn put_all(
    connection: &Connection,
    client: &Client,
    drafts: &[(usize, Draft, Option<Expected>)],
    is_atomic: bool,
) -> Result<Result<()>> {
    let mut warnings = Warnings::default();
    let progress = terminal::progress("records", Some(drafts.len()));
    let (mut stored, mut first_failure, mut output) = (0, None, Ok(()));
    for piece in drafts.chunks(MAX_PARTS) {
        let mut requests = Vec::with_capacity(piece.len());
        for (_, draft, expected) in piece {
            requests.push(match expected {
                Some(_) => commits::request(client, draft, *expected).await?,
                None => Request::commit_with_warnings(&client.sign_in_bulk(draft).await?),
            });
            progress.inc(1);
        }
        let stored_before = stored;
        let mut batch = Batch::new();
        let tickets = if is_atomic {
            batch.add_atomic(requests)
        } else {
            requests.into_iter().map(|request| batch.add(request)).collect()
        };
        let mut answers = client.run(batch).await;
        for ((number, ..), ticket) in piece.iter().zip(tickets) {
            let answer = answers.take(ticket);
            let is_cause = answer.as_ref().err().and_then(Error::code) != Some("failed-dependency");
            let outcome = match answer {
                Ok(answer) => {
                    progress.suspend(|| warnings.print(&answer.warnings));
                    commits::confirm(client, answer.signed).await
                }
                Err(error) => Err(error.into()),
            };
            let line = match &outcome {
                Ok(signed) => json!({ "line": number, "cckv": signed.cckv, "ccfs": signed.ccfs }),
                Err(error) => json!({ "line": number, "error": format!("{error:#}") }),
            };
            // A reader that has left must not leave the file half written.
            if connection.wants_json() && output.is_ok() {
                output = progress.suspend(|| print_json(&line));
            }
            stored += usize::from(outcome.is_ok());
            first_failure = first_failure
                .or(outcome.with_context(|| format!("line {number}")).err().filter(|_| is_cause));
        }
        if stored == stored_before {
            break;
        }
    }
    progress.finish_and_clear();
    if stored < drafts.len() {
        let failure =
            first_failure.unwrap_or_else(|| anyhow::anyhow!("the server did not say which line has failed"));
        return Err(failure.context(format!("only {stored} of {} records were stored", drafts.len())));
    }
    if !connection.wants_json() {
        terminal::note(format_args!("Stored {stored} records."));
    }
    Ok(output)
}
