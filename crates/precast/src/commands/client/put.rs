use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::{Client, Expected};
use precast_protocol::{Draft, Signer, Time, batch::json::MAX_GROUP_PARTS, parse_strict_json};
use serde::Deserialize;
use serde_json::Value;

use super::{
    commits,
    connection::{Connection, absolute},
    policies,
    privacy::{Review, Wish, confirm_hidden},
    put_file::put_all,
    stacks::{Protection, Stacks},
};
use crate::{files::text_file, output::print_document};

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
    /// `distributes`, `onUpdate`, `ifMatch` and `ifAbsent` outrank the flags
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
    /// Write only if the key holds this version: its CDID or ccfs URI, or * for any
    #[arg(long, value_name = "CDID", conflicts_with = "if_absent")]
    if_match: Option<Expected>,

    /// Write only if the key holds no record
    #[arg(long)]
    if_absent: bool,

    /// Store all lines of --from or none. The most is 256
    #[arg(long, requires = "from")]
    atomic: bool,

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
    /// `null` is refused: it is what a script writes for a version that it has failed to find.
    #[serde(default, deserialize_with = "given")]
    if_match: Option<String>,
    if_absent: Option<bool>,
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
    expected: Option<Expected>,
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

        ensure!(
            !self.atomic || planned.len() <= MAX_GROUP_PARTS,
            "--atomic takes up to {MAX_GROUP_PARTS} records, and the file has {}",
            planned.len()
        );
        let wishes: Vec<&Wish> = planned.iter().map(|record| &record.wish).collect();
        let mut review = Review::begin(Stacks::new(&client).await?, &wishes, self.force).await?;
        let mut drafts = Vec::with_capacity(planned.len());
        for Planned { line, draft, expected, wish } in &planned {
            let protection = review.add(wish).await.map_err(|error| self.at_line(*line, error))?;
            drafts.push((*line, protected(draft.clone(), protection), *expected));
        }
        let stacks = review.finish().await?;

        let printed = match &drafts[..] {
            [(_, draft, expected)] if self.from.is_none() => {
                let request = commits::request(&client, draft, *expected).await?;
                print_document(connection.format(), &commits::send(&client, request).await?)
            }
            _ => put_all(connection, &client, &drafts, self.atomic).await?,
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
        let expected = match (line.if_match, line.if_absent) {
            (Some(_), Some(true)) => bail!("give ifMatch or ifAbsent, not both"),
            (Some(version), _) => Some(version.parse().context("ifMatch")?),
            (None, Some(true)) => Some(Expected::Absent),
            (None, Some(false)) => self.if_match,
            (None, None) => self.if_match.or(self.if_absent.then_some(Expected::Absent)),
        };
        Ok(Planned { line: number, draft, expected, wish: Wish { key, policy, distributes } })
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

fn given<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<String>, D::Error> {
    String::deserialize(member)
        .map(Some)
        .map_err(|_| serde::de::Error::custom("ifMatch: must be a CDID or a ccfs URI"))
}
