use std::sync::{Arc, Mutex, PoisonError};

use precast_protocol::Time;
use rustls::pki_types::CertificateDer;

/// When the certificate in use ends, for the dashboard. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct CertificateExpiry(Arc<Mutex<Option<Time>>>);

impl CertificateExpiry {
    /// `None` while this server has no certificate of its own.
    pub(crate) fn get(&self) -> Option<Time> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn record(&self, certificate: &CertificateDer<'_>) {
        let seconds = x509_parser::parse_x509_certificate(certificate)
            .map(|(_, it)| it.validity().not_after.timestamp());
        let expiry = seconds.ok().map(|seconds| Time::from_unix_nanos(seconds.saturating_mul(1_000_000_000)));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = expiry;
    }
}
