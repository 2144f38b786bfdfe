//! Sends signed records, and tells the user what became of them.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use precast_client::{Client, Committed, Expected, Request};
use precast_protocol::{Draft, SignedDocument, Warning};

use crate::output::terminal;

/// Prints the server's warnings. Each is printed once, however many records of a file cause it.
#[derive(Default)]
pub(super) struct Warnings(HashSet<(String, String)>);

impl Warnings {
    pub(super) fn print(&mut self, warnings: &[Warning]) {
        for Warning { code, destination, message, .. } in warnings {
            if self.0.insert((code.clone(), destination.clone())) {
                terminal::warn(match code.as_str() {
                    Warning::REFUSED => {
                        format!("the timeline {destination} has refused the record: {message}")
                    }
                    Warning::POLICY_REPLACED => format!("{destination}: {message}"),
                    _ => format!("the timeline {destination}: {message}"),
                });
            }
        }
    }
}

/// Commits one record, and gives it with its addresses.
pub(super) async fn store(client: &Client, signed: &SignedDocument) -> Result<SignedDocument> {
    send(client, Request::commit_with_warnings(signed)).await
}

/// Signs a draft, with what its key has to hold.
pub(super) async fn request(
    client: &Client,
    draft: &Draft,
    expected: Option<Expected>,
) -> Result<Request<Committed>> {
    Ok(match expected {
        Some(expected) => {
            Request::commit_with_warnings(&client.sign_if(draft, expected).await?).only_if(expected)
        }
        None => Request::commit_with_warnings(&client.sign(draft).await?),
    })
}

pub(super) async fn send(client: &Client, request: Request<Committed>) -> Result<SignedDocument> {
    let Committed { signed, warnings, .. } = client.send(request).await?;
    Warnings::default().print(&warnings);
    confirm(client, signed).await
}

/// Commits a document of any kind, and gives the answer as it is.
pub(super) async fn send_any(client: &Client, signed: &SignedDocument) -> Result<SignedDocument> {
    let Committed { mut signed, warnings, .. } = client.send(Request::commit_with_warnings(signed)).await?;
    // The user has not named these, and a user who has never opened the app has none.
    let (unreached, others): (Vec<_>, Vec<_>) =
        warnings.into_iter().partition(|it| it.destination.ends_with("/notify-timeline"));
    if !unreached.is_empty() {
        terminal::note(
            "They get no notification of it, since their notifications are not set up or are closed to you.",
        );
    }
    Warnings::default().print(&others);
    signed.references.clear();
    Ok(signed)
}

/// A no-op is a success without addresses (CIP-3 §3.3). It is harmless only if it was a repeat.
pub(super) async fn confirm(client: &Client, mut answer: SignedDocument) -> Result<SignedDocument> {
    answer.references.clear();
    if answer.ccfs.is_some() {
        return Ok(answer);
    }
    let key = answer.parse()?.key.context("the server answered with another document")?;
    let held = client.resolve_itself(key.as_str()).await?;
    ensure!(
        held.document == answer.document,
        "not stored: {key} holds a newer document; check this machine's clock"
    );
    Ok(held)
}
