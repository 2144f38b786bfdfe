//! Opens connections, to whichever of the URL's hosts is the primary.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use deadpool_postgres::{Connect, Manager, ManagerConfig, Pool, Runtime};
use futures_util::future::{BoxFuture, select_ok};
use tokio::task::JoinHandle;
use tokio_postgres::{Client, Config, Error, Socket, config::Host, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For one address. A name may have several.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const POOL_TIMEOUT: Duration = Duration::from_secs(3);

/// The next host is tried after this long. tokio-postgres would wait for ever on one that accepts and says nothing.
const HEAD_START: Duration = Duration::from_secs(1);

/// Every statement has an index that gives its rows in order. These keep the planner from scanning or sorting
/// instead, and have it plan each statement once. They are not sent as startup options, which PgBouncer refuses. What
/// the URL's own `options` set is left alone.
const SET_PLANNER: &str = "SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES \
    ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), \
    ('enable_sort', 'off'), ('enable_incremental_sort', 'off'), ('enable_hashjoin', 'off'), \
    ('enable_mergejoin', 'off'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0') \
    ) AS ours(name, wanted) USING (name) WHERE source <> 'client'";

type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub(super) struct Connector {
    /// One for each host. There is at least one.
    hosts: Arc<[Config]>,
    tls: MakeRustlsConnect,
    /// The host that answered last, which is tried first.
    primary: Arc<AtomicUsize>,
}

impl Connector {
    pub(super) fn new(config: &Config, tls: MakeRustlsConnect) -> Result<Self, String> {
        let lengths = [config.get_hosts().len(), config.get_hostaddrs().len()];
        let count = lengths[0].max(lengths[1]);
        if count == 0 {
            return Err("the URL needs a host, or ?host= with the folder of a Unix socket".into());
        }
        if lengths.iter().any(|length| ![0, count].contains(length))
            || ![0, 1, count].contains(&config.get_ports().len())
        {
            return Err("the URL has to give as many ports and addresses as hosts".into());
        }
        let hosts = (0..count).map(|index| with_one_host(config, index)).collect();
        Ok(Self { hosts, tls, primary: Arc::default() })
    }

    pub(super) fn first_host(&self) -> &Config {
        &self.hosts[0]
    }

    /// How long [`Self::open`] should be given.
    pub(super) fn timeout(&self) -> Duration {
        2 * CONNECT_TIMEOUT + HEAD_START * (self.hosts.len() as u32 - 1)
    }

    pub(super) fn pool(&self, size: usize) -> Pool {
        let manager =
            Manager::from_connect(self.first_host().clone(), self.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(size).runtime(Runtime::Tokio1);
        pool.create_timeout(Some(self.timeout()))
            .wait_timeout(Some(POOL_TIMEOUT))
            .build()
            .expect("it has a runtime")
    }

    pub(super) async fn open(&self) -> Result<(Client, Connection), Error> {
        let first = self.primary.load(Relaxed);
        let attempts = (0..self.hosts.len()).map(|turn| {
            Box::pin(async move {
                tokio::time::sleep(HEAD_START * turn as u32).await;
                let index = (first + turn) % self.hosts.len();
                let opened = self.hosts[index].connect(self.tls.clone()).await?;
                self.primary.store(index, Relaxed);
                Ok(opened)
            })
        });
        select_ok(attempts).await.map(|(opened, _)| opened)
    }
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, mut connection) = self.open().await?;
            tokio::select! {
                set = client.batch_execute(SET_PLANNER) => set?,
                ended = &mut connection => ended?,
            }
            // Its failure reaches whoever sends the next statement.
            Ok((client, tokio::spawn(async { _ = connection.await })))
        })
    }
}

/// A `Config` cannot forget a host, so all else is copied into a new one.
fn with_one_host(all: &Config, index: usize) -> Config {
    let mut one = Config::new();
    match all.get_hosts().get(index) {
        Some(Host::Tcp(name)) => one.host(name),
        Some(Host::Unix(folder)) => one.host_path(folder),
        None => &mut one,
    };
    macro_rules! copy {
        ($($setter:ident = $value:expr,)*) => {$(
            if let Some(value) = $value {
                one.$setter(value);
            }
        )*};
    }
    copy! {
        hostaddr = all.get_hostaddrs().get(index).copied(),
        port = all.get_ports().get(index).or(all.get_ports().first()).copied(),
        user = all.get_user(),
        password = all.get_password(),
        dbname = all.get_dbname(),
        options = all.get_options(),
        application_name = all.get_application_name(),
        tcp_user_timeout = all.get_tcp_user_timeout().copied(),
        keepalives_interval = all.get_keepalives_interval(),
        keepalives_retries = all.get_keepalives_retries(),
    }
    one.ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(all.get_target_session_attrs())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle())
        .connect_timeout(CONNECT_TIMEOUT);
    one
}
