//! `changes`. A page is printed before its token is saved, so after a kill some changes may come again, and none is lost.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::{Change, Changes, Error, Request};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    backoff::Backoff,
    connection::{Connection, absolute},
};
use crate::{
    files::{output_file, text_file},
    output::{print_json, print_line, summary, terminal},
};

const PAGE_SIZE: u32 = 1000;
/// Less than proxies wait for an answer.
const WAIT: Duration = Duration::from_secs(25);

/// Print the records below a prefix, and from then on what has changed. Only precast servers can.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast changes tasks/ --state tasks.state --follow")]
pub(crate) struct ChangesCommand {
    /// The start of a URI, with its whole owner. Without a scheme, it is in your own namespace
    prefix: String,

    /// Go on from where this file says, and keep it up to date. It is made if it does not exist
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,

    /// Keep running, and print changes as they happen
    #[arg(long)]
    follow: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    prefix: String,
    /// A CCID, or `guest`.
    reader: String,
    token: Option<String>,
}

impl ChangesCommand {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let reader = client.signer().map_or("guest", |signer| signer.ccid().as_str()).to_owned();
        let mut state = State { prefix: absolute(&client, &self.prefix)?, reader, token: None };
        let path = self.state.as_deref().map(output_file::destination).transpose()?;
        ensure!(!state.prefix.ends_with('*'), "a prefix has no *; leave it out");
        let mut needs_reset =
            path.as_deref().map(|path| state.load_token(path)).transpose()?.unwrap_or(false);

        let all = Changes::prefix(&state.prefix).limit(PAGE_SIZE);
        let (mut backoff, mut wait) = (Backoff::default(), Duration::ZERO);
        loop {
            let next = state.token.as_deref().into_iter().fold(all.clone().wait(wait), Changes::token);
            let page = match client.send(Request::changes(next)).await {
                Ok(page) => page,
                Err(error) if error.code() == Some("resync") && state.token.take().is_some() => {
                    terminal::note(format_args!("Starting again, after {error}"));
                    needs_reset = true;
                    continue;
                }
                Err(Error::Status { message, .. }) if message.starts_with("token:") => {
                    bail!(
                        "the state file is damaged, or is from another server; delete it, and empty your copy"
                    )
                }
                Err(error) => {
                    backoff.wait_after(error.into()).await?;
                    continue;
                }
            };
            if state.token.is_none() {
                // From now on the reader may hold records, which a run after a kill has to know.
                path.iter().try_for_each(|path| state.save(path))?;
            }
            if std::mem::take(&mut needs_reset) {
                print_reset(connection)?;
            }
            page.changes.iter().try_for_each(|change| print_change(connection, change))?;
            state.token = Some(page.token);
            path.iter().try_for_each(|path| state.save(path))?;
            match (self.follow, page.more) {
                (false, false) => return Ok(()),
                (false, true) => {}
                (true, _) => {
                    backoff.reset();
                    wait = WAIT;
                }
            }
        }
    }
}

impl State {
    /// Says whether an earlier run ended during its first page. Fails if the file could not be written later, or is
    /// something else that must not be replaced.
    fn load_token(&mut self, path: &Path) -> Result<bool> {
        output_file::stage(path)?;
        let (name, text) =
            (path.display(), if path.exists() { text_file::read(path)? } else { String::new() });
        if text.trim().is_empty() {
            return Ok(false);
        }
        // The parser's own message could quote a secret.
        let saved: Self = serde_json::from_str(&text)
            .ok()
            .with_context(|| format!("{name} is no state file of this command; choose another name"))?;
        ensure!(
            (&saved.prefix, &saved.reader) == (&self.prefix, &self.reader),
            "{name} is for {} as read by {}; give that prefix and identity, or another file",
            saved.prefix,
            saved.reader
        );
        self.token = saved.token;
        Ok(self.token.is_none())
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut file = output_file::stage(path)?;
        writeln!(file, "{}", serde_json::to_string(self)?)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn print_change(connection: &Connection, change: &Change) -> Result<()> {
    match change {
        _ if connection.wants_json() => print_json(change),
        Change::Put { uri, item } => print_line(&format!("put     {uri}  {}", summary(item)[2])),
        Change::Delete { uri } => print_line(&format!("delete  {uri}")),
    }
}

/// Tells whoever keeps a copy to empty it.
fn print_reset(connection: &Connection) -> Result<()> {
    if connection.wants_json() { print_json(&json!({ "type": "reset" })) } else { print_line("reset") }
}
