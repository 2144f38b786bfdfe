//! `takeover`: from a Go reference server's configuration and dump to a store and a settings file.

mod dump;
mod go_add_ons;
mod go_config;
mod refusals;

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_node::{Error, Node, Pass, TakeoverSummary};

use self::{dump::Dump, go_config::GoConfig, refusals::Refusals};
use crate::{
    output::{Format, terminal},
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
    /// What `conctl op dump-subscriptions` wrote, so that members go on getting push notifications
    #[arg(long, value_name = "FILE")]
    subscriptions: Option<PathBuf>,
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
        let subscriptions =
            self.subscriptions.as_deref().map(|path| Dump::open(path, "subscription")).transpose()?;
        ensure!(
            subscriptions.is_none() || config.vapid.is_some(),
            "the subscriptions are tied to the VAPID pair in `integrations`, and the configuration has no usable one"
        );
        commits.check_is_of(&config.domain)?;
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
        let mut refusals = Refusals::new(format);
        let TakeoverSummary { accounts, stored, unneeded } =
            import(&node, &commits, &metas, &mut refusals).await?;
        let push_note = import_push(&node, &config, subscriptions.as_ref(), &mut refusals).await?;
        terminal::note(format_args!(
            "{accounts} accounts and {stored} commits taken, {unneeded} not needed, {} lines refused.",
            refusals.finish()?
        ));
        for dump in [&commits, &metas].into_iter().filter(|dump| dump.ends_in_mid_line.get()) {
            let path = dump.path.display();
            terminal::note(format_args!(
                "Warning: {path} ends in the middle of a line. If it was cut short, run this again with all of it."
            ));
        }
        push_note.iter().for_each(terminal::note);
        config
            .left_behind
            .iter()
            .for_each(|setting| terminal::note(format_args!("Not carried over: {setting}")));
        terminal::note(
            "A dump has no tags, so block banned users and peers again with `precast users` and `precast peers`.",
        );
        if config.has_redis {
            terminal::note(
                "The setting `redis` is only for bridges. Remove it if you run none, and for a rehearsal.",
            );
        }
        if self.dry_run {
            terminal::note("This was a dry run, and nothing is kept.");
            return Ok(());
        }
        let was_there = settings.data().join(SETTINGS_FILE).exists();
        let file = write_settings(&config, settings.data(), settings.database_url())
            .with_context(|| format!("the data is in {storage}, but its settings are not written"))?;
        let database = if was_there && settings.database_url().is_some() { " --database URL" } else { "" };
        terminal::note(format_args!("Start with: precast serve --config {}{database}", file.display()));
        Ok(())
    }
}

async fn import(
    node: &Node,
    commits: &Dump,
    metas: &Dump,
    refusals: &mut Refusals,
) -> Result<TakeoverSummary> {
    let mut takeover = node.begin_takeover().await?;
    for lines in metas.chunks()? {
        refusals.print(&metas.path, takeover.add_accounts(&lines?).await?);
    }
    for (pass, words) in [(Pass::Entities, "lines read for entities"), (Pass::Rest, "lines taken")] {
        let progress = terminal::progress(words, None);
        for lines in commits.chunks()? {
            let lines = lines?;
            progress.inc(lines.len() as u64);
            let refused = takeover.add_commits(pass, lines).await?;
            progress.suspend(|| refusals.print(&commits.path, refused));
        }
    }
    Ok(takeover.finish(|refused| refusals.print(&commits.path, refused)).await?)
}

/// Says what has become of push notifications, if the old server sent any.
async fn import_push(
    node: &Node,
    config: &GoConfig,
    subscriptions: Option<&Dump>,
    refusals: &mut Refusals,
) -> Result<Option<String>> {
    let Some(key) = &config.vapid else { return Ok(None) };
    if !node.push().adopt_key(key).await? {
        return Ok(Some("Not carried over: the VAPID pair and the subscriptions (this data has a pair of its own already)".into()));
    }
    let Some(dump) = subscriptions else {
        return Ok(Some(
            "Without --subscriptions, members get no push until their app subscribes again.".into(),
        ));
    };
    let mut taken = 0;
    for lines in dump.chunks()? {
        let mut refused = Vec::new();
        for (number, line) in lines? {
            match Error::tolerate(node.push().import(&line).await)? {
                Ok(()) => taken += 1,
                Err(problem) => refused.push((number, problem.to_string())),
            }
        }
        refusals.print(&dump.path, refused);
    }
    Ok(Some(format!("{taken} push subscriptions taken.")))
}

/// Files that are there already may have been edited, and stay.
fn write_settings(config: &GoConfig, folder: &Path, database: Option<&str>) -> Result<PathBuf> {
    let texts = config.texts.iter().map(|(name, text)| (folder.join("texts").join(name), text.clone()));
    for (path, text) in texts
        .chain([(folder.join(SETTINGS_FILE), config.to_toml(database)?)])
        .filter(|(path, _)| !path.exists())
    {
        // The settings may hold the captcha's secret and the database's password.
        let create = |()| File::options().write(true).create_new(true).mode(0o600).open(&path);
        let file = fs::create_dir_all(path.with_file_name("")).and_then(create);
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(folder.join(SETTINGS_FILE))
}
