//! `takeover`: from a Go reference server's configuration and dump to a store and a settings file.

mod dump;
mod go_config;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_node::{Node, Pass, TakeoverSummary};
use serde_json::json;

use self::{dump::Dump, go_config::GoConfig};
use crate::{
    output::{Format, Rows, terminal},
    settings::{Location, storage::Storage},
};

const SETTINGS_FILE: &str = "precast.toml";

/// Take the place of a Go reference server, with its key, its domain and its data. Prints the lines that it refuses.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  precast takeover /etc/concrnt/config dump.commits.jsonl dump.metas.jsonl --data /var/lib/precast --dry-run"
)]
pub(crate) struct Takeover {
    /// Its YAML configuration: a file, or a folder of them
    go_config: PathBuf,
    /// The commits that `conctl op dump-commitlog` wrote
    commits: PathBuf,
    /// The registrations that it wrote beside them
    metas: PathBuf,
    /// Do it all in a temporary folder, and throw that away
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    location: Location,
}

impl Takeover {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let (config, settings) =
            (GoConfig::read(&self.go_config)?, self.location.settings(Default::default())?);
        let (commits, metas) = (Dump::open(&self.commits, "document")?, Dump::open(&self.metas, "ccid")?);
        ensure!(
            commits.is_empty == metas.is_empty,
            "one of the dump's two files is empty; was it cut short?"
        );
        let destination = settings.storage()?;
        if let Ok(key) = destination.key().await {
            ensure!(key.address() == config.key.address(), "{destination} belongs to another server");
        }
        let throw_away = self
            .dry_run
            .then(|| tempfile::Builder::new().prefix("precast-takeover-").tempdir())
            .transpose()?;
        let storage = throw_away.as_ref().map_or(destination, |folder| Storage::Folder(folder.path().into()));

        let store = storage.open_with_key(&config.key).await?;
        let node = Node::start_offline(config.domain.clone(), config.key.clone(), store).await?;
        if let (Some(layer), None) = (&config.layer, node.stored_settings().layer().await?) {
            node.stored_settings().set_layer(layer).await?;
        }
        let (summary, refused_accounts) = import(node, &commits, &metas).await?;

        let refused = [(&self.metas, &refused_accounts), (&self.commits, &summary.refused)].into_iter().flat_map(|(file, lines)| {
            lines.iter().map(move |(line, reason)| json!({ "file": file.display().to_string(), "line": line, "reason": reason }))
        });
        let refused: Vec<_> = refused.collect();
        let TakeoverSummary { accounts, stored, unneeded, .. } = summary;
        let summary = format!(
            "{accounts} accounts and {stored} commits taken, {unneeded} not needed, {} lines refused.",
            refused.len()
        );
        if !refused.is_empty() {
            Rows::new(format, &["file", "line", "reason"]).of(refused)?;
        }
        terminal::note(summary);
        config
            .left_behind
            .iter()
            .for_each(|setting| terminal::note(format_args!("Not carried over: {setting}")));
        terminal::note(
            "A dump has no tags, so block banned users and peers again with `precast users` and `precast peers`.",
        );
        if self.dry_run {
            terminal::note("This was a dry run, and nothing is kept.");
            return Ok(());
        }
        let file = write_settings(&config, settings.data(), &storage)?;
        let database = if matches!(storage, Storage::Database(_)) { " --database URL" } else { "" };
        terminal::note(format_args!("Start with: precast serve --config {}{database}", file.display()));
        Ok(())
    }
}

async fn import(node: Node, commits: &Dump, metas: &Dump) -> Result<(TakeoverSummary, Vec<(usize, String)>)> {
    let (mut takeover, mut refused_accounts) = (node.begin_takeover().await?, Vec::new());
    for lines in metas.chunks()? {
        refused_accounts.extend(takeover.add_accounts(&lines?).await?);
    }
    for (pass, words) in [(Pass::Entities, "lines read for entities"), (Pass::Rest, "lines taken")] {
        let progress = terminal::progress(words, None);
        for lines in commits.chunks()? {
            let lines = lines?;
            takeover.add_commits(pass, &lines).await?;
            progress.inc(lines.len() as u64);
        }
    }
    Ok((takeover.finish().await?, refused_accounts))
}

/// Files that are there already may have been edited, and stay.
fn write_settings(config: &GoConfig, folder: &Path, storage: &Storage) -> Result<PathBuf> {
    let texts = config.texts.iter().map(|(name, text)| (folder.join("texts").join(name), text.clone()));
    for (path, text) in
        texts.chain([(folder.join(SETTINGS_FILE), config.to_toml()?)]).filter(|(path, _)| !path.exists())
    {
        let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, text));
        written
            .with_context(|| format!("the data is in {storage}, but {} cannot be written", path.display()))?;
    }
    Ok(folder.join(SETTINGS_FILE))
}
