//! Export and import of an account, as JSON Lines of Signed Documents.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::Method;
use precast_protocol::endpoint;
use serde::Deserialize;

use crate::{Client, Error, Result, transport::json};

/// A line that an import refused.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// The line, or its start.
    pub document: String,
    /// Why.
    pub error: String,
    /// Its number from 1, if the server says.
    pub line: Option<usize>,
}

impl Client {
    /// The signer's commits, oldest first, as the bytes arrive. The timeout is for each wait, not the whole.
    pub async fn export(&self) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        self.export_from(endpoint::REPOSITORY).await
    }

    /// As [`Self::export`], and then what the signer has written in other namespaces there. Only precast offers it.
    pub async fn export_all(&self) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        self.export_from(endpoint::EXPORT_ALL).await
    }

    async fn export_from(&self, name: &str) -> Result<stream::BoxStream<'static, Result<Bytes>>> {
        let request = self.authorised(Method::GET, &self.endpoint(name, &[]).await?, None).await?;
        let (transport, answer) = (self.0.transport.clone(), self.0.transport.open(request).await?);
        self.check_token_status(answer.headers(), true)?;
        if !answer.status().is_success() {
            return Err(Error::from_response(&transport.read(answer).await?));
        }
        let chunks = stream::try_unfold((transport, answer), async |(transport, mut answer)| {
            Ok(transport.chunk(&mut answer).await?.map(|chunk| (chunk, (transport, answer))))
        });
        Ok(chunks.boxed())
    }

    /// Commits lines of an export in order, whatever their age, and gives those that were refused. Sending
    /// them again is harmless. Keep a call to some hundreds of lines, since it has to end within the timeout.
    pub async fn import(&self, lines: &[impl AsRef<str>]) -> Result<Vec<Refusal>> {
        let body = lines.iter().map(AsRef::as_ref).collect::<Vec<_>>().join("\n");
        let url = self.endpoint(endpoint::REPOSITORY, &[]).await?;
        json(self.exchange(Method::POST, &url, Some(("text/plain", body.into())), true).await?)
    }
}
