use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::FutureExt;
use precast_node::{Clock, Node};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::{
    demo,
    settings::{Location, Settings, local_url},
    storage::Storage,
};

/// Run a server.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast serve --demo\n  precast serve --domain example.org --data /var/lib/precast"
)]
pub(crate) struct Serve {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    settings: Settings,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        let settings = self.location.settings(self.settings)?;
        start_logging()?;
        let stop = stop_signal()?.shared();
        // Everything that can be mistyped is tried before the data folder is made and the domain fixed.
        let bind = async |address: &str| {
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address:?}"))
        };
        let listener = bind(settings.listen()).await?;
        let admin_listener = match &settings.admin_listen {
            Some(address) => Some(bind(address).await?),
            None => None,
        };
        let bound = listener.local_addr()?;
        let node_settings = settings.node()?;
        let options = settings.http(&node_settings.domain, bound)?;

        let throw_away = settings
            .is_demo()
            .then(|| tempfile::Builder::new().prefix("precast-demo-").tempdir())
            .transpose()?;
        let storage = throw_away
            .as_ref()
            .map_or_else(|| settings.storage(), |folder| Ok(Storage::Folder(folder.path().into())))?;
        storage.check_not_left_behind(settings.data()).await?;
        let (key, store) = storage.open_or_create().await?;
        let node = Node::start(node_settings, key, store, Clock::system(), settings.outbound()).await;
        let node = node.with_context(|| format!("cannot start on {storage}"))?;
        let tour =
            if settings.is_demo() { demo::fill(&node, &local_url(bound)).await? } else { String::new() };
        node.start_delivering();
        let mut admin_url = None;
        if let Some(listener) = admin_listener {
            admin_url = Some(local_url(listener.local_addr()?));
            tokio::spawn(precast_http::serve(
                listener,
                precast_http::admin_router(node.clone()),
                stop.clone(),
            ));
        }

        let domain = &node.settings().domain;
        tracing::info!(url = %local_url(bound), %domain, csid = %node.csid(), data = %storage, admin = admin_url.map(tracing::field::display), "listening");
        write!(stdout(), "{tour}")?;

        precast_http::serve(listener, precast_http::router(node.clone(), options), stop).await?;
        node.flush().await?;
        tracing::info!("stopped");
        Ok(())
    }
}

fn start_logging() -> Result<()> {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("PRECAST_LOG");
    let filter = filter.from_env().context("PRECAST_LOG")?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .init();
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
