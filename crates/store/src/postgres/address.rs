//! Where a database is, and how it is connected to.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const POOL_TIMEOUT: Duration = Duration::from_secs(3);

/// Every statement has an index that gives its rows in order. These keep the planner from
/// scanning or sorting instead, and have it plan each statement once.
const SETTINGS: &str = "-c plan_cache_mode=force_generic_plan -c enable_seqscan=off -c enable_bitmapscan=off \
    -c enable_sort=off -c enable_incremental_sort=off -c enable_hashjoin=off -c enable_mergejoin=off -c jit=off \
    -c max_parallel_workers_per_gather=0";

/// A `postgres://` URL. It prints without its password.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Box<Config>,
    pub(super) tls: MakeRustlsConnect,
}

impl Address {
    pub(super) fn pool(&self, size: usize) -> Pool {
        let pool = Pool::builder(Manager::new((*self.config).clone(), self.tls.clone()))
            .max_size(size)
            .runtime(Runtime::Tokio1);
        pool.create_timeout(Some(CONNECT_TIMEOUT))
            .wait_timeout(Some(POOL_TIMEOUT))
            .build()
            .expect("it has a runtime")
    }
}

/// A certificate is always verified, so `require` and `verify-ca` mean `verify-full`.
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
            return Err("a database's URL starts with postgres://".into());
        }
        // tokio-postgres knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = text.rsplit_once('?').unwrap_or((text, ""));
        let (tls, rest): (Vec<&str>, Vec<&str>) = query
            .split('&')
            .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let given = |name: &str| {
            url::form_urlencoded::parse(tls.join("&").as_bytes())
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let mut config: Config =
            format!("{base}?{}", rest.join("&")).parse().map_err(|error| super::session::describe(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("the URL needs a host, or ?host= with the folder of a Unix socket".into());
        }

        // What follows an unescaped `@` is a part of the password, and a host gets printed.
        if config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(name) if name.contains('@'))) {
            return Err("write @ in a password as %40".into());
        }

        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let mode = match given("sslmode").as_deref() {
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some("disable") => SslMode::Disable,
            // Debian's own cluster offers a certificate that nobody has signed.
            None | Some("allow" | "prefer")
                if config.get_hosts().iter().all(is_local)
                    && config.get_hostaddrs().iter().all(|address| address.is_loopback()) =>
            {
                SslMode::Disable
            }
            None | Some("allow" | "prefer") => SslMode::Prefer,
            Some(_) => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
        };
        let options = format!("{SETTINGS} {}", config.get_options().unwrap_or_default());
        config
            .ssl_mode(mode)
            .options(options)
            .connect_timeout(CONNECT_TIMEOUT)
            .keepalives_idle(Duration::from_secs(10));
        // After a failover, the old primary may answer as a standby.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("precast");
        }
        Ok(Self { tls: connector(mode, given("sslrootcert"))?, config: config.into() })
    }
}

fn connector(mode: SslMode, root_file: Option<String>) -> Result<MakeRustlsConnect, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match root_file.filter(|file| file != "system") {
        _ if mode == SslMode::Disable => Vec::new(),
        Some(file) => CertificateDer::pem_file_iter(&file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("sslrootcert {file:?}: {error}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions();
    Ok(MakeRustlsConnect::new(
        builder.map_err(|error| error.to_string())?.with_root_certificates(roots).with_no_client_auth(),
    ))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.as_str(),
            _ => "",
        };
        let port = self.config.get_ports().first().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "postgres://{host}{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
