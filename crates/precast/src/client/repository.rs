//! `export` and `import`.

use std::{
    fs::{self, File},
    io::{Write, stdout},
    os::fd::AsFd,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::TryStreamExt;
use precast_protocol::SignedDocument;
use serde_json::json;

use super::Connection;
use crate::{
    output::Rows,
    output_file::{self, is_same_file},
    terminal, text_file,
};

/// As many as the official client sends at a time.
const LINES_PER_REQUEST: usize = 200;

/// Save every commit in your namespace as JSON Lines, private ones too.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast export backup.jsonl --identity me.json")]
pub(crate) struct Export {
    /// It gets mode 0600, and is replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,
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
        let path = self.file.filter(|path| path.as_os_str() != "-");
        let existing = path.as_ref().map_or(Some(standard_output.clone()), |path| fs::metadata(path).ok());
        ensure!(
            !key_file
                .zip(existing.as_ref())
                .is_some_and(|(key_file, output)| is_same_file(&key_file, output)),
            "the output is the key file itself, which is never overwritten; choose another name"
        );
        let is_standard_output =
            existing.as_ref().is_some_and(|output| is_same_file(output, &standard_output));
        let Some(path) = path.filter(|_| !is_standard_output) else {
            return export(connection, &mut stdout()).await;
        };
        // A pipe or a device is written to, and must not be replaced.
        if existing.is_some_and(|output| !output.is_file()) {
            let opened = File::options().write(true).open(&path);
            return export(
                connection,
                &mut opened.with_context(|| format!("cannot write {}", path.display()))?,
            )
            .await;
        }
        let destination = output_file::destination(&path)?;
        output_file::check_replaceable(&destination)?;
        let mut file = output_file::stage(&destination)?;
        export(connection, &mut file).await?;
        file.as_file().sync_all()?;
        Ok(file.persist(&destination).map(drop)?)
    }
}

async fn export(connection: &Connection, out: &mut impl Write) -> Result<()> {
    let mut chunks = connection.client()?.export().await?;
    let (progress, mut pending) = (terminal::progress("commits", None), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        pending.extend_from_slice(&chunk);
        let whole_lines = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        for line in str::from_utf8(&pending[..whole_lines])?.lines() {
            // Escaping changes how the outer JSON is spelt, and not the signed text in it.
            writeln!(out, "{}", terminal::escape(line))?;
            progress.inc(1);
        }
        pending.drain(..whole_lines);
    }
    Ok(out.write_all(terminal::escape(str::from_utf8(&pending)?).as_bytes())?)
}

impl Import {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, _) = connection.signing_client()?;
        let lines = text_file::read_json_lines(&self.file, |number, signed: SignedDocument| {
            Ok((number, json!(signed).to_string()))
        })?;
        let progress = connection.progress_beside_rows("commits", Some(lines.len()));
        let mut refusals = Vec::new();
        for piece in lines.chunks(LINES_PER_REQUEST) {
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
        if !refusals.is_empty() {
            let mut rows = Rows::new(connection, &["line", "error"]);
            // The exit status tells of the refusals even if nobody reads them.
            let _ =
                refusals.iter().try_for_each(|refusal| rows.add_object(refusal)).and_then(|()| rows.finish());
        }
        ensure!(refusals.is_empty(), "{} of {} lines were refused", refusals.len(), lines.len());
        terminal::note(format_args!("Imported {} commits.", lines.len()));
        Ok(())
    }
}
