//! Reads the URL of a database.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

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

use super::connection::Connector;

/// A `postgres://` URL. It prints without its password.
#[derive(Clone)]
pub struct Address(pub(super) Connector);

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
        config.ssl_mode(mode).keepalives_idle(Duration::from_secs(10));
        // After a failover, the old primary may answer as a standby.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("precast");
        }
        Connector::new(&config, tls_for(mode, given("sslrootcert"))?).map(Self)
    }
}

fn tls_for(mode: SslMode, root_file: Option<String>) -> Result<MakeRustlsConnect, String> {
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
        let config = self.0.first_host();
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.as_str(),
            _ => "",
        };
        let port = config.get_ports().first().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "postgres://{host}{port}/{}", config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
