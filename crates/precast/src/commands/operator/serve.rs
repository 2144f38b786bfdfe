use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::FutureExt;
use precast_http::{Services, sign_in_link};
use precast_node::{Action, Actor, AdminRole, Clock, Node, StoredSettings};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use super::{
    demo,
    listeners::Listeners,
    perform::{PUBLIC_URL, login_name, perform_quietly, public_url},
    scheduled_backups,
};
use crate::{
    output::signals::stop_signal,
    settings::{
        Location, Settings,
        backups::backups,
        local_url,
        services::{quotas, services},
        storage::Storage,
        values::LogFormat,
    },
};

/// Run a server.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast serve --demo\n  precast serve --domain example.org --acme you@example.org --data /var/lib/precast"
)]
pub(crate) struct Serve {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    settings: Settings,

    // These two are flags only. Left on in a file or a variable, they would switch their guards off for good.
    /// Begin with no users although the data folder has a server key, whose store is lost
    #[arg(long)]
    start_empty: bool,
    /// Move this server to the layer that is given, and so away from all its peers
    #[arg(long)]
    change_layer: bool,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        let settings = self.location.settings(self.settings)?;
        start_logging(settings.log_format.as_ref().map_or(LogFormat::Text, |format| format.0))?;
        let stop = stop_signal()?.map(|()| tracing::info!("draining"));
        // Everything that can be mistyped is tried before the data folder is made and the domain fixed.
        let mut node_settings = settings.node()?;
        let (acme, own_certificate) = (settings.acme(&node_settings.domain)?, settings.own_certificate()?);
        let listeners = Listeners::bind(&settings).await?;
        let bound = listeners.public.local_addr()?;
        let (url, mut options) = (settings.local_url(bound), settings.http(&node_settings.domain, bound)?);

        let throw_away = settings
            .is_demo()
            .then(|| tempfile::Builder::new().prefix("precast-demo-").tempdir())
            .transpose()?;
        let storage = throw_away
            .as_ref()
            .map_or_else(|| settings.storage(), |folder| Ok(Storage::Folder(folder.path().into())))?;
        let _temporary_cache;
        (node_settings.services, _temporary_cache) = services(&settings, &storage)?;
        node_settings.quotas = quotas(&settings, &storage);
        let backups = backups(&settings, &storage)?;
        node_settings.services.backup_interval = backups.as_ref().map(|backups| backups.interval);
        storage.check_not_left_behind(settings.data()).await?;
        let _lock = storage.lock_for_serving()?;
        let (key, store) = storage.open_or_create(self.start_empty).await?;
        let is_first_start = StoredSettings::domain_of(&*store).await?.is_none();
        if self.change_layer {
            let node = Node::start_offline(node_settings.domain.clone(), key.clone(), store.clone()).await?;
            node.stored_settings().set_layer(&node_settings.layer).await?;
        }
        let node = Node::start(node_settings, key, store, Clock::system(), settings.outbound()).await;
        let node = node.with_context(|| format!("cannot start on {storage}"))?;
        let tour = if settings.is_demo() {
            demo::fill(&node, &url, &options.public_url).await?
        } else {
            String::new()
        };
        node.stored_settings().set(PUBLIC_URL, options.public_url.to_string()).await?;
        let welcome = if is_first_start { first_sign_in(&node).await? } else { String::new() };
        check_files(&node).await?;
        backups.map(|backups| scheduled_backups::start(&node, backups)).transpose()?;
        node.start_jobs();
        node.start_housekeeping();
        own_certificate.iter().for_each(|tls| tls.watch_files(node.tasks()));
        let tls = acme.map(|acme| acme.start(node.clone())).or(own_certificate);
        options.certificate_expiry = tls.as_ref().map(|tls| tls.expiry.clone()).unwrap_or_default();

        let [admin, redirect] = [&listeners.admin, &listeners.redirect].map(|listener| {
            Some(tracing::field::display(local_url("http", listener.as_ref()?.local_addr().ok()?)))
        });
        tracing::info!(%url, domain = %node.settings().domain, layer = %node.settings().layer, csid = %node.csid(), data = %storage, admin, redirect, "listening");
        // Whatever has started the server may have closed its output.
        _ = write!(stdout(), "{tour}{welcome}");
        listeners.serve(Services::new(node.clone(), options), tls, stop).await;
        node.stop().await?;
        tracing::info!("stopped");
        Ok(())
    }
}

/// It goes to standard output, since the log never has a token.
async fn first_sign_in(node: &Node) -> Result<String> {
    let link = Action::MakeSignInLink(Actor { name: login_name(), role: AdminRole::Operator });
    let token = perform_quietly(node, link, Some("first start")).await?.secret.unwrap_or_default();
    let link = sign_in_link(&public_url(node).await?, &token);
    Ok(format!(
        "Sign in to the dashboard within ten minutes. `precast admin-link` prints another link.\n\n  {link}\n\n"
    ))
}

/// The server starts all the same, since a bucket may be away for a moment.
async fn check_files(node: &Node) -> Result<()> {
    let Some(files) = node.settings().services.files.clone() else {
        let has_files = !node.file_inventory().is_empty().await?;
        tracing::warn!(
            has_files,
            "uploads are off, and no file is served: with --database they need --files"
        );
        return Ok(());
    };
    let inventory = node.file_inventory();
    tokio::spawn(async move {
        if let Err(error) = inventory.probe(&files.location).await {
            tracing::error!(error = ?error.to_string(), "files cannot be read; check the setting `files`");
        }
    });
    Ok(())
}

fn start_logging(format: LogFormat) -> Result<()> {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("PRECAST_LOG");
    let filter = filter.from_env().context("PRECAST_LOG")?;
    // Below this level, libraries log what they send and receive.
    let is_safe =
        filter_fn(|event| event.target().starts_with("precast") || *event.level() <= LevelFilter::WARN);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(stderr);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(is_safe).with(lines).init();
    Ok(())
}
