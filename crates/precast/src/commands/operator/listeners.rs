//! The sockets that a server listens on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use futures_util::{FutureExt, future::join_all};
use precast_http::{ConnectionLimiter, Services, Tls};
use tokio::net::TcpListener;

use crate::settings::Settings;

pub(super) struct Listeners {
    pub(super) public: TcpListener,
    pub(super) redirect: Option<TcpListener>,
    pub(super) admin: Option<TcpListener>,
}

impl Listeners {
    pub(super) async fn bind(settings: &Settings) -> Result<Self> {
        let is_on_usual_ports = settings.has_tls() && settings.listen.is_none();
        let public = match is_on_usual_ports {
            true => everywhere(443).await?,
            false => at(settings.listen.as_deref().unwrap_or("127.0.0.1:8000")).await?,
        };
        let redirect = match &settings.redirect_listen {
            Some(address) => Some(at(address).await?),
            // Nothing but a typed address needs it, so another program may have the port.
            None if is_on_usual_ports => everywhere(80)
                .await
                .inspect_err(|error| tracing::warn!("no redirect to https: {error:#}"))
                .ok(),
            None => None,
        };
        let admin = match &settings.admin_listen {
            Some(address) => Some(at(address).await?),
            None => None,
        };
        Ok(Self { public, redirect, admin })
    }

    /// Returns once all have drained.
    pub(super) async fn serve(self, services: Services, tls: Option<Tls>, stop: impl Future<Output = ()>) {
        let (Services { public, redirect, connections, admin }, stop) = (services, stop.shared());
        let all = [
            (Some(self.public), connections.clone(), tls, public),
            (self.redirect, connections, None, redirect),
            (self.admin, ConnectionLimiter::default(), None, admin),
        ];
        let served = all.into_iter().filter_map(|(listener, connections, tls, service)| {
            Some(precast_http::serve(listener?, connections, tls, service, stop.clone()))
        });
        join_all(served).await;
    }
}

async fn at(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address:?}"))
}

/// The first address takes IPv4 too. The second is for a host without IPv6.
async fn everywhere(port: u16) -> Result<TcpListener> {
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let bound = TcpListener::bind(&addresses[..]).await;
    bound.with_context(|| {
        format!("cannot listen on port {port}, which has to be free and needs root or CAP_NET_BIND_SERVICE")
    })
}
