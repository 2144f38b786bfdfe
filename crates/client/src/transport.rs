//! One HTTP exchange, with its time limit, its size limit and its retries.

use std::{
    error::Error as _,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::RETRY_AFTER};

use url::Url;

use crate::{Error, Result};

/// A batch of 1,024 full pages of ordinary posts has about 120 MiB.
pub(crate) const MAX_RESPONSE_BYTES: usize = 512 << 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);

/// A server that asks for more patience than this gets its answer passed on instead.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Chooses the HTTP client for a URL, and the URL to give it. Its error means that nothing was sent.
#[doc(hidden)]
pub type Egress = Arc<dyn Fn(Url) -> Result<(reqwest::Client, Url)> + Send + Sync>;

/// As an extension of a request, it is added to the time limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExtraTime(pub(crate) Duration);

#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) egress: Egress,
    pub(crate) max_response_bytes: usize,
    pub(crate) timeout: Duration,
    pub(crate) retries: u32,
}

impl Transport {
    /// Sends until the answer is final. `is_repeatable` says that carrying the request out twice does no harm.
    pub(crate) async fn exchange(
        &self,
        request: Request<Bytes>,
        is_repeatable: bool,
    ) -> Result<Response<Bytes>> {
        let mut attempt = 0;
        loop {
            let outcome = self.attempt(request.clone()).await;
            let backoff = FIRST_BACKOFF.saturating_mul(1 << attempt.min(8));
            let wait = match &outcome {
                Ok(response) => match response.status().as_u16() {
                    429 => Some(retry_after(response).unwrap_or(backoff)),
                    502..=504 if is_repeatable => Some(retry_after(response).unwrap_or(backoff)),
                    _ => None,
                },
                Err(Error::Network(_)) if is_repeatable => Some(backoff),
                Err(_) => None,
            };
            match wait {
                Some(wait) if attempt < self.retries && wait <= MAX_WAIT => tokio::time::sleep(wait).await,
                _ => return outcome,
            }
            attempt += 1;
        }
    }

    async fn attempt(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let host = host_of(request.uri());
        let ExtraTime(extra) = request.extensions().get().copied().unwrap_or_default();
        let patient = Self { timeout: self.timeout.saturating_add(extra), ..self.clone() };
        patient.in_time(&host, async { patient.read(patient.open(request).await?).await }).await
    }

    /// Sends a request once, and waits only for the head of its answer.
    pub(crate) async fn open(&self, request: Request<Bytes>) -> Result<reqwest::Response> {
        let host = host_of(request.uri());
        let mut request = reqwest::Request::try_from(request).map_err(Error::invalid)?;
        let (http, url) = (self.egress)(request.url().clone())?;
        *request.url_mut() = url;
        self.in_time(&host, async { http.execute(request).await.map_err(|error| unreachable(&host, &error)) })
            .await
    }

    pub(crate) async fn chunk(&self, answer: &mut reqwest::Response) -> Result<Option<Bytes>> {
        let host = answer.url().authority().to_owned();
        self.in_time(&host, async { answer.chunk().await.map_err(|error| unreachable(&host, &error)) }).await
    }

    pub(crate) async fn read(&self, mut answer: reqwest::Response) -> Result<Response<Bytes>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(&mut answer).await? {
            if body.len() + chunk.len() > self.max_response_bytes {
                return Err(Error::Malformed(format!("it has more than {} bytes", self.max_response_bytes)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::from(answer).map(|_| body.into()))
    }

    async fn in_time<T>(&self, host: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome.map_err(|_| Error::Network(format!("{host} did not answer within {:?}", self.timeout)))?
    }
}

fn host_of(uri: &http::Uri) -> String {
    uri.authority().map(ToString::to_string).unwrap_or_default()
}

/// Only the innermost cause says anything.
fn unreachable(host: &str, error: &reqwest::Error) -> Error {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(error);
    // rustls has this word for an answer that is no TLS at all.
    let is_plain_port = cause.to_string().contains("InvalidContentType");
    let advice = if is_plain_port {
        format!("; it does not speak https, so try http://{host}")
    } else {
        String::new()
    };
    Error::Network(format!("cannot reach {host}: {cause}{advice}"))
}

/// `Retry-After` holds either seconds or a date (RFC 9110 §10.2.3).
pub(crate) fn retry_after(response: &Response<Bytes>) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until_date =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Reads a successful answer's JSON.
pub(crate) fn json<T: serde::de::DeserializeOwned>(response: Response<Bytes>) -> Result<T> {
    if !response.status().is_success() {
        return Err(Error::from_response(&response));
    }
    let body: &[u8] = if response.status() == StatusCode::NO_CONTENT { b"null" } else { response.body() };
    serde_json::from_slice(body).map_err(Error::malformed)
}
