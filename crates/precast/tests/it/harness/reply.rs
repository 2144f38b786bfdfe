use std::io::Read;

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, Response},
};
use http_body_util::BodyExt;
use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl From<Response<Bytes>> for Reply {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status.as_u16(), headers: head.headers, body }
    }
}

impl Reply {
    pub(crate) async fn read(response: Response<Body>) -> Self {
        let (head, body) = response.into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes()).into()
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// Checks the status, and that the error names its cause.
    #[track_caller]
    pub(crate) fn expect_error(self, status: u16, cause: &str) {
        let body = self.expect(status).json();
        assert!(
            body["error"].as_str().unwrap().contains(cause) && body["code"].is_string(),
            "no {cause:?} in {body}"
        );
    }

    /// With its body as it was before compression.
    pub(crate) fn unpacked(self) -> Self {
        let mut body = Vec::new();
        match self.header("content-encoding") {
            Some("gzip") => _ = flate2::read::GzDecoder::new(&self.body[..]).read_to_end(&mut body).unwrap(),
            Some("zstd") => body = zstd::decode_all(&self.body[..]).unwrap(),
            Some(other) => panic!("{other}"),
            None => return self,
        }
        Self { body: body.into(), ..self }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn items(&self) -> Vec<Value> {
        self.clone().expect(200).json()["items"].as_array().unwrap().clone()
    }

    /// The keys on a page, without scheme and owner.
    #[track_caller]
    pub(crate) fn paths(&self) -> Vec<String> {
        self.items()
            .iter()
            .map(|item| item["cckv"].as_str().unwrap().splitn(4, '/').last().unwrap().into())
            .collect()
    }

    /// The target of `Link: <...>; rel="next"`.
    pub(crate) fn link(&self) -> Option<String> {
        self.header("link")
            .map(|link| link.strip_prefix('<').unwrap().strip_suffix(">; rel=\"next\"").unwrap().into())
    }
}
