use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use precast_client::{Client, Request};
use precast_protocol::{Draft, Signer, Time, batch::MAX_PARTS, parse_strict_json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    commits::{self, Warnings},
    connection::{Connection, absolute},
    policies,
    privacy::{Review, Wish, confirm_hidden},
    stacks::{Protection, Stacks},
};
use crate::{
    files::text_file,
    output::{print_document, print_json, terminal},
};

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
    /// `private` (this record only; see `precast share`), `write-public`, a policy's URL, the JSON of a `policy`
    /// member, or `none` [default: keep the stored one]
    #[arg(long, value_name = "POLICY")]
    policy: Option<String>,
    /// A timeline to appear in. May be repeated
    #[arg(long, value_name = "KEY")]
    distributes: Vec<String>,
    /// Keep this version readable by its ccfs URI once it is overwritten
    #[arg(long)]
    retain: bool,
    /// Write even if the policy would not protect what it seems meant to
    #[arg(long)]
    force: bool,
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

/// A record that is still to get its policy and its timelines.
struct Planned {
    /// Its number in the file.
    line: usize,
    draft: Draft,
    wish: Wish,
}

impl Put {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, signer) = connection.signing_client()?;
        let plan = |number: usize, line: Line| self.plan(&client, &signer, number, line);
        let planned = match &self.from {
            Some(path) => text_file::read_json_lines(path, plan)?,
            None => vec![plan(1, self.only_line()?)?],
        };

        let wishes: Vec<&Wish> = planned.iter().map(|record| &record.wish).collect();
        let mut review = Review::begin(Stacks::new(&client).await?, &wishes, self.force).await?;
        let mut drafts = Vec::with_capacity(planned.len());
        for Planned { line, draft, wish } in &planned {
            let protection = review.add(wish).await.map_err(|error| self.at_line(*line, error))?;
            drafts.push((*line, protected(draft.clone(), protection)));
        }
        let stacks = review.finish().await?;

        let printed = match &drafts[..] {
            [(_, draft)] if self.from.is_none() => print_document(
                connection.format(),
                &commits::store(&client, &client.sign(draft).await?).await?,
            ),
            _ => put_all(connection, &client, &drafts).await?,
        };
        if let Some(hidden) = wishes.iter().find(|wish| !stacks.is_public(&wish.key)) {
            confirm_hidden(&stacks, &hidden.key).await?;
        }
        printed
    }

    fn only_line(&self) -> Result<Line> {
        let text = match self.value.as_deref() {
            Some(given) if given != "-" => given.to_owned(),
            _ => text_file::read(Path::new("-"))?.trim_end_matches(['\r', '\n']).to_owned(),
        };
        let value = if self.text { text.into() } else { parse_value(text)? };
        Ok(Line { key: self.key.clone().unwrap_or_default(), value, ..Line::default() })
    }

    fn plan(&self, client: &Client, signer: &Signer, number: usize, line: Line) -> Result<Planned> {
        let key = absolute(client, &line.key)?;
        let mut draft = Draft::record(&key, line.value);
        if let Some(schema) = line.schema.as_ref().or(self.schema.as_ref()) {
            draft = draft.schema(schema);
        }
        if line.on_update.map_or(self.retain, |choice| choice == OnUpdate::Retain) {
            draft = draft.retain();
        }
        let policy = line.policy.or(self.policy.as_deref().map(Value::from));
        let policy = policy.map(policies::parse).transpose().context("policy")?;
        let timelines = line.distributes.as_ref().unwrap_or(&self.distributes);
        let distributes: Vec<String> =
            timelines.iter().map(|timeline| absolute(client, timeline)).collect::<Result<_>>()?;

        // A trial signature, so that a bad line is found before any is sent.
        let given = Protection { policy: policy.clone().flatten(), distributes: distributes.clone() };
        signer.sign(&protected(draft.clone(), given), Time::from_unix_nanos(0)).parse()?;
        Ok(Planned { line: number, draft, wish: Wish { key, policy, distributes } })
    }

    fn at_line(&self, number: usize, error: anyhow::Error) -> anyhow::Error {
        if self.from.is_some() { error.context(format!("line {number}")) } else { error }
    }
}

fn protected(draft: Draft, Protection { policy, distributes }: Protection) -> Draft {
    let draft = distributes.into_iter().fold(draft, Draft::distribute);
    policy.into_iter().fold(draft, Draft::policy)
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

/// The inner result is that of printing.
async fn put_all(connection: &Connection, client: &Client, drafts: &[(usize, Draft)]) -> Result<Result<()>> {
    let mut warnings = Warnings::default();
    let progress = terminal::progress("records", Some(drafts.len()));
    let (mut stored, mut first_failure, mut output) = (0, None, Ok(()));
    for piece in drafts.chunks(MAX_PARTS) {
        let mut requests = Vec::with_capacity(piece.len());
        for (_, draft) in piece {
            requests.push(Request::commit_with_warnings(&client.sign(draft).await?));
            progress.inc(1);
        }
        let stored_before = stored;
        for ((number, _), answer) in piece.iter().zip(client.run_all(requests).await) {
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
    Ok(output)
}
