//! Obtains and renews the server's certificate, by the TLS-ALPN-01 challenge on its own listener.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::StreamExt;
use precast_node::{Error, Node};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_acme::{
    AccountCache, AcmeConfig, AcmeState, CertCache, EventError, EventOk,
    acme::LETS_ENCRYPT_PRODUCTION_DIRECTORY,
};
use tokio::sync::Mutex;
use url::Url;

use super::tls::{CHALLENGE_PROTOCOL, Tls};
use crate::base::certificate_expiry::CertificateExpiry;

/// The certificate authority to use, and the account with it.
#[derive(Clone, Debug)]
pub struct Acme {
    /// The operator's e-mail address.
    pub contact: String,
    /// The certificate authority's directory. `None` is Let's Encrypt.
    pub directory: Option<Url>,
}

impl Acme {
    /// Works in the background. Handshakes fail until the first certificate has come.
    pub fn start(self, node: Node) -> Tls {
        let mut roots = RootCertStore::empty();
        let system_roots = rustls_native_certs::load_native_certs();
        for error in &system_roots.errors {
            tracing::warn!(%error, "some of the system's root certificates were not loaded");
        }
        roots.add_parsable_certificates(system_roots.certs);
        let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let client = client.with_safe_default_protocol_versions().expect("the provider has them");
        let client = Arc::new(client.with_root_certificates(roots).with_no_client_auth());
        let expiry = CertificateExpiry::default();
        let state = AcmeConfig::new_with_client_config([node.settings().domain.name()], client)
            .contact([format!("mailto:{}", self.contact)])
            .directory(self.directory.as_ref().map_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY, Url::as_str))
            .cache(StoreCache(node.clone(), expiry.clone()))
            .state();
        let tls = Tls::new(state.resolver(), Some(CHALLENGE_PROTOCOL), expiry);
        let state = Arc::new(Mutex::new(state));
        node.tasks().spawn("certificate renewal", move || renew_certificate(state.clone()));
        tls
    }
}

/// Obtains the certificate and keeps renewing it. The state is shared, so that this can be started again.
async fn renew_certificate(state: Arc<Mutex<AcmeState<Error>>>) {
    let mut state = state.lock().await;
    let mut failures = 0;
    while let Some(event) = state.next().await {
        match event {
            Ok(EventOk::DeployedNewCert) => {
                failures = 0;
                tracing::info!("certificate obtained");
            }
            Ok(_) => {}
            Err(error @ (EventError::Order(_) | EventError::NewCertParse(_))) => {
                let pause = pause_after(failures);
                failures += 1;
                tracing::error!(
                    error = ?error.to_string(),
                    "no new certificate; check that port 443 of the domain leads here. The next try is in {} \
                     minutes at the earliest, or at a restart",
                    pause.as_secs() / 60
                );
                // The library orders only while it is polled.
                tokio::time::sleep(pause).await;
            }
            Err(error) => {
                tracing::error!(error = ?error.to_string(), "certificate not loaded or stored")
            }
        }
    }
}

/// Let's Encrypt allows five failed validations an hour. The library alone would use those up in its first minute.
fn pause_after(earlier_failures: usize) -> Duration {
    Duration::from_mins(*[2, 10, 20].get(earlier_failures).unwrap_or(&60))
}

/// Keeps the keys in the store, so that a restored server does not have to ask again.
struct StoreCache(Node, CertificateExpiry);

impl StoreCache {
    fn note_expiry(&self, pem: &[u8]) {
        CertificateDer::from_pem_slice(pem).iter().for_each(|certificate| self.1.record(certificate));
    }

    async fn load(&self, what: &str, directory: &str) -> Result<Option<Vec<u8>>, Error> {
        let text = self.0.stored_settings().get(&format!("acme {what} {directory}")).await?;
        let Some(text) = text else { return Ok(None) };
        let bytes = data_encoding::BASE64.decode(text.as_bytes());
        Ok(bytes
            .inspect_err(
                |error| tracing::warn!(%error, "the stored ACME {what} is damaged; getting a new one"),
            )
            .ok())
    }

    async fn store(&self, what: &str, directory: &str, bytes: &[u8]) -> Result<(), Error> {
        self.0
            .stored_settings()
            .set(&format!("acme {what} {directory}"), data_encoding::BASE64.encode(bytes))
            .await
    }
}

#[async_trait]
impl CertCache for StoreCache {
    type EC = Error;

    async fn load_cert(&self, _: &[String], directory: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.load("certificate", directory).await?.inspect(|pem| self.note_expiry(pem)))
    }

    async fn store_cert(&self, _: &[String], directory: &str, certificate: &[u8]) -> Result<(), Error> {
        self.note_expiry(certificate);
        self.store("certificate", directory, certificate).await
    }
}

#[async_trait]
impl AccountCache for StoreCache {
    type EA = Error;

    async fn load_account(&self, _: &[String], directory: &str) -> Result<Option<Vec<u8>>, Error> {
        self.load("account", directory).await
    }

    async fn store_account(&self, _: &[String], directory: &str, account: &[u8]) -> Result<(), Error> {
        self.store("account", directory, account).await
    }
}
