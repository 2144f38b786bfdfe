use std::{
    io::{IsTerminal, Write, stderr, stdout},
    sync::Arc,
};

use anyhow::{Context, Result};
use clap::Args;
use precast_node::{Clock, Node};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::{
    data_folder, demo,
    settings::{Location, Settings, local_url},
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
        let stop = stop_signal()?;
        // Everything that can be mistyped is tried before the data folder is made and the domain fixed.
        let listen = settings.listen();
        let listener =
            TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen:?}"))?;
        let bound = listener.local_addr()?;
        let node_settings = settings.node()?;
        let options = settings.http(&node_settings.domain, bound)?;

        let throw_away = settings
            .is_demo()
            .then(|| tempfile::Builder::new().prefix("precast-demo-").tempdir())
            .transpose()?;
        let folder = throw_away.as_ref().map_or(settings.data(), |folder| folder.path());
        let (key, store) = data_folder::open(folder)?;
        let node =
            Node::start(node_settings, key, Arc::new(store), Clock::system(), settings.outbound()).await;
        let node = node.with_context(|| format!("cannot start on {}", folder.display()))?;

        let tour =
            if settings.is_demo() { demo::fill(&node, &local_url(bound)).await? } else { String::new() };
        node.start_delivering();

        let domain = &node.settings().domain;
        tracing::info!(url = %local_url(bound), %domain, csid = %node.csid(), data = %folder.display(), "listening");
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
