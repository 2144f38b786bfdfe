use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::{Context, Result};
use clap::Args;
use precast_http::Services;
use precast_node::{Clock, Node};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use super::{demo, listeners::Listeners};
use crate::settings::{
    Location, Settings, local_url, services::services, storage::Storage, values::LogFormat,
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
        let stop = stop_signal()?;
        // Everything that can be mistyped is tried before the data folder is made and the domain fixed.
        let mut node_settings = settings.node()?;
        let (acme, own_certificate) = (settings.acme(&node_settings.domain)?, settings.own_certificate()?);
        let listeners = Listeners::bind(&settings).await?;
        let bound = listeners.public.local_addr()?;
        let (url, options) = (settings.local_url(bound), settings.http(&node_settings.domain, bound)?);

        let throw_away = settings
            .is_demo()
            .then(|| tempfile::Builder::new().prefix("precast-demo-").tempdir())
            .transpose()?;
        let storage = throw_away
            .as_ref()
            .map_or_else(|| settings.storage(), |folder| Ok(Storage::Folder(folder.path().into())))?;
        let _temporary_cache;
        (node_settings.services, _temporary_cache) = services(&settings, &storage)?;
        storage.check_not_left_behind(settings.data()).await?;
        let _lock = storage.lock_for_serving()?;
        let (key, store) = storage.open_or_create(self.start_empty).await?;
        if self.change_layer {
            let node = Node::start_offline(node_settings.domain.clone(), key.clone(), store.clone()).await?;
            node.stored_settings().set_layer(&node_settings.layer).await?;
        }
        let node = Node::start(node_settings, key, store, Clock::system(), settings.outbound()).await;
        let node = node.with_context(|| format!("cannot start on {storage}"))?;
        let tour = if settings.is_demo() { demo::fill(&node, &url).await? } else { String::new() };
        check_files(&node).await?;
        node.start_jobs();
        node.start_collecting();
        own_certificate.iter().for_each(|tls| tls.watch_files(node.tasks()));
        let tls = acme.map(|acme| acme.start(node.clone())).or(own_certificate);

        let [admin, redirect] = [&listeners.admin, &listeners.redirect].map(|listener| {
            Some(tracing::field::display(local_url("http", listener.as_ref()?.local_addr().ok()?)))
        });
        tracing::info!(%url, domain = %node.settings().domain, layer = %node.settings().layer, csid = %node.csid(), data = %storage, admin, redirect, "listening");
        write!(stdout(), "{tour}")?;
        listeners.serve(Services::new(node.clone(), options), tls, stop).await;
        node.stop().await?;
        tracing::info!("stopped");
        Ok(())
    }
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

/// Resolves on SIGTERM or Ctrl-C.
fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
    })
}
