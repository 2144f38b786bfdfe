//! TLS, with a certificate from the operator's files or from [ACME](super::acme).

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock, Weak},
    time::Duration,
};

use precast_node::Tasks;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::io::AsyncWriteExt;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::socket::Socket;
use crate::base::certificate_expiry::CertificateExpiry;

/// RFC 8737. A certificate authority asks for this protocol alone, and wants only the handshake.
pub(super) const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

/// Whatever renews the files then needs no hook.
const RELOAD_INTERVAL: Duration = Duration::from_secs(60);

/// How a listener does its handshakes.
#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    /// When its certificate ends.
    pub expiry: CertificateExpiry,
    /// Set if the certificate is the operator's own, with the files of its chain and its key.
    files: Option<(Arc<CurrentCertificate>, PathBuf, PathBuf)>,
}

impl Tls {
    /// Uses a PEM certificate chain and its key.
    pub fn from_files(chain: PathBuf, key: PathBuf) -> Result<Self, String> {
        let expiry = CertificateExpiry::default();
        let current =
            Arc::new(CurrentCertificate(RwLock::new(read_files(&chain, &key, &expiry)?), expiry.clone()));
        Ok(Self { files: Some((current.clone(), chain, key)), ..Self::new(current, None, expiry) })
    }

    /// Takes up new files that are put in the place of those that it was made from.
    pub fn watch_files(&self, tasks: &Tasks) {
        if let Some((current, chain, key)) = self.files.clone() {
            tasks.spawn("certificate reload", move || {
                reload_certificate(Arc::downgrade(&current), chain.clone(), key.clone())
            });
        }
    }

    pub(super) fn new(
        certificates: Arc<dyn ResolvesServerCert>,
        further_protocol: Option<&[u8]>,
        expiry: CertificateExpiry,
    ) -> Self {
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().expect("the provider has them");
        let mut config = builder.with_no_client_auth().with_cert_resolver(certificates);
        config.alpn_protocols =
            [&b"h2"[..], b"http/1.1"].into_iter().chain(further_protocol).map(Vec::from).collect();
        Self { acceptor: Arc::new(config).into(), expiry, files: None }
    }

    /// `None` if the handshake was all that the peer came for.
    pub(super) async fn accept(&self, socket: Socket) -> io::Result<Option<TlsStream<Socket>>> {
        let mut stream = self.acceptor.accept(socket).await?;
        if stream.get_ref().1.alpn_protocol() == Some(CHALLENGE_PROTOCOL) {
            return stream.shutdown().await.map(|()| None);
        }
        Ok(Some(stream))
    }
}

#[derive(Debug)]
struct CurrentCertificate(RwLock<Arc<CertifiedKey>>, CertificateExpiry);

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

/// Reads the files again at each interval. Returns when no listener uses the certificate any more.
async fn reload_certificate(in_use: Weak<CurrentCertificate>, chain: PathBuf, key: PathBuf) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        let Some(current) = in_use.upgrade() else { return };
        match read_files(&chain, &key, &current.1) {
            Ok(fresh) => *current.0.write().unwrap_or_else(PoisonError::into_inner) = fresh,
            Err(error) => tracing::warn!(error, "keeping the certificate that is in use"),
        }
    }
}

fn read_files(
    chain_file: &Path,
    key_file: &Path,
    expiry: &CertificateExpiry,
) -> Result<Arc<CertifiedKey>, String> {
    let (chain_name, key_name) = (chain_file.display(), key_file.display());
    let chain: Vec<CertificateDer<'_>> = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("tls-cert: {chain_name}: {error}"))?;
    if chain.is_empty() {
        return Err(format!("tls-cert: {chain_name} has no certificate in PEM form"));
    }
    let key = std::fs::read(key_file).map_err(|error| {
        format!("tls-key: cannot read {key_name}: {error}; under systemd, pass a key that only root can read as a credential")
    })?;
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|error| {
        format!("tls-key: {key_name} has to be a private key in PEM form, with no passphrase: {error}")
    })?;
    let pair = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider());
    pair.inspect(|pair| expiry.record(&pair.cert[0])).map(Arc::new).map_err(|error| {
        format!("tls-key: {key_name} does not go with the first certificate in {chain_name}: {error}")
    })
}
