//! `export` and `import`.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{Write, stdout},
    os::fd::AsFd,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Args;
use futures_util::{Stream, StreamExt, TryStreamExt};
use precast_client::Client;
use precast_protocol::{Kind, SignedDocument, endpoint};
use serde_json::{Value, json};

use super::{connection::Connection, files::all_files, policy_holders::signed_policy_holder};
use crate::{
    files::{
        exported_files::ExportedFiles,
        output_file::{self, is_same_file},
        text_file,
    },
    output::{Rows, terminal},
};

/// As many as the official client sends at a time.
const LINES_PER_REQUEST: usize = 200;

/// Save every commit in your namespace as JSON Lines, private ones too.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast export backup.jsonl --identity me.json")]
pub(crate) struct Export {
    /// It gets mode 0600, and is replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,

    /// Add what you have written in other namespaces there, and save your uploads in a folder named FILE.files
    #[arg(long, requires = "file")]
    all: bool,
}

/// Commit the lines of an export, whatever their age. Register first. It can be run again.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast import backup.jsonl --identity me.json --server example.org")]
pub(crate) struct Import {
    /// The export, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Export {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let key_file = fs::metadata(connection.identity_path()?).ok();
        let standard_output = File::from(stdout().as_fd().try_clone_to_owned()?).metadata()?;
        let all = self.all;
        let path = self.file.filter(|path| path.as_os_str() != "-");
        let existing = path.as_ref().map_or(Some(standard_output.clone()), |path| fs::metadata(path).ok());
        ensure!(
            !key_file
                .zip(existing.as_ref())
                .is_some_and(|(key_file, output)| is_same_file(&key_file, output)),
            "the output is the key file itself, which is never overwritten; choose another name"
        );
        ensure!(
            !all || (path.is_some() && existing.as_ref().is_none_or(|output| output.is_file())),
            "--all needs an ordinary file, since the uploads are saved beside it"
        );
        let is_standard_output =
            existing.as_ref().is_some_and(|output| is_same_file(output, &standard_output));
        let Some(path) = path.filter(|_| !is_standard_output) else {
            return export(connection, all, &mut stdout()).await.map(drop);
        };
        // A pipe or a device is written to, and must not be replaced.
        if existing.is_some_and(|output| !output.is_file()) {
            let opened = File::options().write(true).open(&path);
            return export(
                connection,
                all,
                &mut opened.with_context(|| format!("cannot write {}", path.display()))?,
            )
            .await
            .map(drop);
        }
        ensure!(
            !path.as_os_str().as_encoded_bytes().ends_with(b"/"),
            "{} is a folder; name a file in it",
            path.display()
        );
        let destination = output_file::destination(&path)?;
        output_file::check_replaceable(&destination)?;
        let mut file = output_file::stage(&destination)?;
        let has_records = export(connection, all, &mut file).await?;
        let is_shorter =
            fs::metadata(&destination).map_or(0, |old| old.len()) > file.as_file().metadata()?.len();
        ensure!(
            has_records || !is_shorter,
            "this server holds no record of yours, so {} is left as it is; check --server",
            path.display()
        );
        if all {
            save_files(&connection.client()?, &ExportedFiles::beside(&destination)).await?;
        }
        file.as_file().sync_all()?;
        Ok(file.persist(&destination).map(drop)?)
    }
}

/// Says whether the export holds more than Entity Documents.
async fn export(connection: &Connection, all: bool, out: &mut impl Write) -> Result<bool> {
    let (client, progress, mut has_records) =
        (connection.client()?, terminal::progress("commits", None), false);
    let chunks = if all { client.export_all().await?.boxed() } else { client.export().await?.boxed() };
    for_each_exported_line(chunks, |line| {
        has_records = has_records || !is_entity(line);
        // Escaping changes how the outer JSON is spelt, and not the signed text in it.
        writeln!(out, "{}", terminal::escape(line))?;
        progress.inc(1);
        Ok(())
    })
    .await?;
    if !has_records {
        terminal::warn(format_args!("{} holds no record of yours", client.discovery().await?.domain));
    }
    Ok(has_records)
}

async fn save_files(client: &Client, folder: &ExportedFiles) -> Result<()> {
    if !client.discovery().await?.endpoints.contains_key(endpoint::STORAGE_LIST) {
        return Ok(());
    }
    let files = all_files(client).await?;
    for file in &files {
        let mut copy = folder.stage()?;
        copy.write_all(
            &client.download_own(file).await.with_context(|| format!("cannot download {}", file.url))?,
        )?;
        folder.keep(copy, &file.id, &file.mime)?;
    }
    terminal::note(format_args!("Saved {} files in {folder}.", files.len()));
    Ok(())
}

fn is_entity(line: &str) -> bool {
    let document = serde_json::from_str::<SignedDocument>(line).ok().and_then(|signed| signed.parse().ok());
    document.is_some_and(|document| document.kind == Kind::Entity)
}

pub(super) async fn for_each_exported_line(
    mut chunks: impl Stream<Item = precast_client::Result<Bytes>> + Unpin,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut pending = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        pending.extend_from_slice(&chunk);
        let whole_lines = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        str::from_utf8(&pending[..whole_lines])?.lines().try_for_each(&mut visit)?;
        pending.drain(..whole_lines);
    }
    str::from_utf8(&pending)?.lines().try_for_each(visit)
}

impl Import {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let ((client, signer), has_own_line) = (connection.signing_client()?, Cell::new(false));
        let lines = text_file::read_json_lines(&self.file, |number, signed: SignedDocument| {
            has_own_line
                .update(|has| has || signed.parse().is_ok_and(|document| document.author == *signer.ccid()));
            Ok((number, json!(signed).to_string()))
        })?;
        let refusals = import_lines(connection, &client, &lines).await?;
        if !refusals.is_empty() {
            let mut rows = Rows::new(connection.format(), &["line", "error"]);
            // The exit status tells of the refusals even if nobody reads them.
            let _ =
                refusals.iter().try_for_each(|refusal| rows.add_object(refusal)).and_then(|()| rows.finish());
        }
        ensure!(refusals.is_empty(), "{} of {} lines were refused", refusals.len(), lines.len());
        terminal::note(format_args!("Imported {} commits.", lines.len()));
        if !lines.is_empty() && !has_own_line.get() {
            terminal::warn(format_args!(
                "none of them is by {}; is it another identity's export?",
                signer.ccid()
            ));
        }
        if let Some(home) = connection.home_elsewhere(&client).await? {
            let domain = &client.discovery().await?.domain;
            terminal::warn(format_args!("they went to {domain}, and your home is {home}; check --server"));
        }
        Ok(())
    }
}

/// Takes each line with its number, and gives `{line, error}` for each that is refused.
pub(super) async fn import_lines(
    connection: &Connection,
    client: &Client,
    lines: &[(usize, String)],
) -> Result<Vec<Value>> {
    let progress = connection.progress_beside_rows("commits", Some(lines.len()));
    let (mut refusals, mut holders, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for line in lines {
        match client.signer().and_then(|signer| signed_policy_holder(&line.1, signer)) {
            Some(holder) => holders.push(holder),
            None => others.push(line),
        }
    }
    for piece in holders.chunks(LINES_PER_REQUEST) {
        if let Some(refusal) = client.import(piece).await?.first() {
            anyhow::bail!(
                "the policy of a record that was taken down is refused, so nothing below it is imported; use the master key: {}",
                refusal.error
            );
        }
        progress.inc(piece.len() as u64);
    }
    for piece in others.chunks(LINES_PER_REQUEST) {
        let texts: Vec<&String> = piece.iter().map(|(_, text)| text).collect();
        for refusal in
            client.import(&texts).await.with_context(|| format!("stopped at line {}", piece[0].0))?
        {
            let by_text = || texts.iter().position(|text| text.starts_with(&refusal.document));
            let line = refusal
                .line
                .and_then(|line| line.checked_sub(1))
                .or_else(by_text)
                .and_then(|index| piece.get(index));
            refusals.push(json!({ "line": line.map(|(number, _)| number), "error": refusal.error }));
        }
        progress.inc(piece.len() as u64);
    }
    progress.finish_and_clear();
    Ok(refusals)
}
