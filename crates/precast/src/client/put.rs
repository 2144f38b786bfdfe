use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::{Client, Request};
use precast_policy::Attachment;
use precast_protocol::{Draft, SignedDocument, Signer, Time, batch::MAX_PARTS, parse_strict_json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Connection, connection::absolute};
use crate::{
    output::{print_document, print_json},
    terminal, text_file,
};

const PUBLISHED_POLICIES: &str = "https://policy.concrnt.world/";

/// Sign and store a record, or one for each line of a file.
#[derive(Args, Debug)]
#[command(after_help = r#"Examples:
  precast put notes/hello '{"body": "Hello"}' --schema https://schema.concrnt.world/m/plaintext.json
  date | precast put notes/today --policy private
  precast put --from notes.jsonl    # lines such as {"key": "notes/1", "value": "one"}"#)]
pub(crate) struct Put {
    /// A cckv URI, or a key in your own namespace
    #[arg(required_unless_present = "from")]
    key: Option<String>,
    /// JSON, or else text [default: standard input]
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    /// JSON Lines of `key` and `value`, or - for standard input. A line's own `schema`, `policy`,
    /// `distributes` and `onUpdate` outrank the flags
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "text"])]
    from: Option<PathBuf>,
    /// Store the value as text even if it looks like JSON
    #[arg(long)]
    text: bool,
    /// The URL that describes the value
    #[arg(long, value_name = "URL")]
    schema: Option<String>,
    /// A policy's URL, the name of a published one such as `private`, or the JSON of a `policy` member
    #[arg(long, value_name = "POLICY")]
    policy: Option<String>,
    /// A timeline to appear in. May be repeated
    #[arg(long, value_name = "KEY")]
    distributes: Vec<String>,
    /// Keep this version readable by its ccfs URI once it is overwritten
    #[arg(long)]
    retain: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Line {
    key: String,
    value: Value,
    schema: Option<String>,
    policy: Option<Value>,
    distributes: Option<Vec<String>>,
    on_update: Option<OnUpdate>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnUpdate {
    Forget,
    Retain,
}

impl Put {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, signer) = connection.signing_client()?;
        if let Some(path) = &self.from {
            let check = |number: usize, line: Line| Ok((number, self.draft(&client, &signer, line)?));
            return put_all(connection, &client, &text_file::read_json_lines(path, check)?).await;
        }
        let text = match self.value.as_deref() {
            Some(given) if given != "-" => given.to_owned(),
            _ => text_file::read(Path::new("-"))?.trim_end_matches(['\r', '\n']).to_owned(),
        };
        let value = if self.text { text.into() } else { parse_value(text)? };
        let line = Line { key: self.key.clone().unwrap_or_default(), value, ..Line::default() };
        let signed = client.sign(&self.draft(&client, &signer, line)?).await?;
        let answer = client.send(Request::commit(&signed)).await?;
        print_document(connection, &confirm(&client, answer).await?)
    }

    fn draft(&self, client: &Client, signer: &Signer, line: Line) -> Result<Draft> {
        let mut draft = Draft::record(absolute(client, &line.key)?, line.value);
        if let Some(schema) = line.schema.as_ref().or(self.schema.as_ref()) {
            draft = draft.schema(schema);
        }
        if let Some(policy) = line.policy.or(self.policy.as_deref().map(Value::from)) {
            draft = draft.policy(parse_policy(policy).context("policy")?);
        }
        for destination in line.distributes.as_ref().unwrap_or(&self.distributes) {
            draft = draft.distribute(absolute(client, destination)?);
        }
        if line.on_update.map_or(self.retain, |choice| choice == OnUpdate::Retain) {
            draft = draft.retain();
        }
        // A trial signature, so that a bad line is found before any is sent.
        signer.sign(&draft, Time::from_unix_nanos(0)).parse()?;
        Ok(draft)
    }
}

fn parse_value(text: String) -> Result<Value> {
    match parse_strict_json(&text) {
        Ok(value) => text_file::check_numbers(&text).map(|()| value),
        Err(error) if text.trim_start().starts_with(['{', '[']) => {
            bail!("the value is {error}; --text stores it as it is")
        }
        Err(_) => Ok(text.into()),
    }
}

/// A mistyped name would attach a policy that never resolves, and protect nothing.
fn parse_policy(given: Value) -> Result<Value> {
    let policy = match given.as_str().map(str::trim) {
        Some(json) if json.starts_with('{') => parse_strict_json(json)?,
        Some(url) if url.starts_with("https://") => json!({ "entries": [{ "url": url }] }),
        Some(name) => match name.to_ascii_lowercase().as_str() {
            "private" => json!({ "entries": [{ "url": format!("{PUBLISHED_POLICIES}private.json") }] }),
            "write-public" => {
                json!({ "entries": [{ "url": format!("{PUBLISHED_POLICIES}t/write-public.json") }] })
            }
            _ => bail!("give private, write-public, an https URL, or the JSON of a policy member"),
        },
        None => given,
    };
    Attachment::parse_all(&policy.to_string()).map_err(|error| anyhow::anyhow!("{error}"))?;
    Ok(policy)
}

/// A no-op is a success without addresses (CIP-3 §3.3). It is harmless only if it was a repeat.
async fn confirm(client: &Client, mut answer: SignedDocument) -> Result<SignedDocument> {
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

async fn put_all(connection: &Connection, client: &Client, drafts: &[(usize, Draft)]) -> Result<()> {
    let progress = terminal::progress("records", Some(drafts.len()));
    let (mut stored, mut first_failure, mut output) = (0, None, Ok(()));
    for piece in drafts.chunks(MAX_PARTS) {
        let mut commits = Vec::with_capacity(piece.len());
        for (_, draft) in piece {
            commits.push(Request::commit(&client.sign(draft).await?));
            progress.inc(1);
        }
        let stored_before = stored;
        for ((number, _), answer) in piece.iter().zip(client.run_all(commits).await) {
            let outcome = async { confirm(client, answer?).await }.await;
            let line = match &outcome {
                Ok(signed) => json!({ "line": number, "cckv": signed.cckv, "ccfs": signed.ccfs }),
                Err(error) => json!({ "line": number, "error": format!("{error:#}") }),
            };
            // A reader that has left must not leave the file half written.
            if connection.wants_json() && output.is_ok() {
                output = progress.suspend(|| print_json(&line));
            }
            stored += usize::from(outcome.is_ok());
            first_failure = first_failure.or(outcome.with_context(|| format!("line {number}")).err());
        }
        if stored == stored_before {
            break;
        }
    }
    progress.finish_and_clear();
    if let Some(failure) = first_failure {
        return Err(failure.context(format!("only {stored} of {} records were stored", drafts.len())));
    }
    if !connection.wants_json() {
        terminal::note(format_args!("Stored {stored} records."));
    }
    output
}
