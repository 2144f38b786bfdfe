//! TXT records, which is where aliases are (CIP-0 §8.3).

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolverConfig},
    net::runtime::TokioRuntimeProvider,
    proto::rr::RData,
};

use super::{Failure, LOOKUP_TIMEOUT, Outbound};

impl Outbound {
    /// The texts at `name`. A name that does not exist has none.
    pub(crate) async fn texts_at(&self, name: &str) -> Result<Vec<String>, Failure> {
        if self.is_offline && self.name_server.is_none() {
            return Err(Failure::Offline);
        }
        self.lookups.charge(&"the name server".into(), 1).map_err(|_| Failure::Busy)?;
        let resolver =
            self.resolver.get_or_init(|| self.build_resolver()).as_ref().ok_or(Failure::Unreachable)?;
        // The final dot keeps the system's search domains out.
        match tokio::time::timeout(LOOKUP_TIMEOUT, resolver.txt_lookup(format!("{name}."))).await {
            Ok(Ok(found)) => {
                let texts = found.answers().iter().filter_map(|record| match &record.data {
                    RData::TXT(text) => Some(text.to_string()),
                    _ => None,
                });
                Ok(texts.collect())
            }
            Ok(Err(error)) if error.is_no_records_found() => Ok(Vec::new()),
            _ => Err(Failure::Unreachable),
        }
    }

    fn build_resolver(&self) -> Option<TokioResolver> {
        let builder = match self.name_server {
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                let config = ResolverConfig::from_name_servers(vec![server]);
                Ok(TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()))
            }
            None => TokioResolver::builder_tokio(),
        };
        let built = builder.and_then(|mut builder| {
            // Answers are cached above this, and a user who has just published a record must not wait an hour.
            builder.options_mut().cache_size = 0;
            builder.build()
        });
        built.inspect_err(|error| tracing::error!(%error, "no DNS resolver")).ok()
    }
}
