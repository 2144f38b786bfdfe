use bytes::Bytes;
use data_encoding::HEXLOWER;
use http::{HeaderMap, Request, Response, StatusCode, header::CONTENT_LENGTH};

use super::{Part, media_type::MediaType, parts::Parts};
use crate::{
    Error,
    error::{quote, require},
    signature::random,
};

/// The string that separates the parts of one batch. It reads and writes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boundary(String);

impl Boundary {
    /// A boundary that nobody can have put into a part.
    pub fn random() -> Self {
        Self(HEXLOWER.encode(&random::<16>()))
    }

    /// Takes the boundary from a `Content-Type`, failing unless that is `multipart/mixed` with one (CIP-14 §5).
    pub fn from_content_type(content_type: &str) -> Result<Self, Error> {
        let media_type = MediaType(content_type);
        let boundary = media_type.parameter("boundary").unwrap_or_default();
        require!(
            media_type.is("multipart/mixed") && !boundary.is_empty(),
            "Content-Type must be multipart/mixed; boundary=<boundary>, and is {}",
            quote(content_type)
        );
        Ok(Self(boundary.to_owned()))
    }

    /// The `Content-Type` of a body written with this boundary.
    pub fn content_type(&self) -> String {
        let is_token = self.0.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let quote = if is_token { "" } else { "\"" };
        format!("multipart/mixed; boundary={quote}{}{quote}", self.0)
    }

    /// The `application/http` parts of `body`, in order. Parts of other types are skipped (CIP-14 §5).
    ///
    /// Broken framing, or a missing `Content-ID`, gives one error and ends the iteration.
    pub fn parts(&self, body: Bytes) -> impl Iterator<Item = Result<Part, Error>> + use<> {
        Parts::new(&self.0, body)
    }

    /// Appends a request as a part. `id` must hold no line end.
    pub fn write_request(&self, out: &mut Vec<u8>, id: &[u8], request: &Request<impl AsRef<[u8]>>) {
        let start_line = [request.method().as_str(), &request.uri().to_string(), "HTTP/1.1"];
        let body = request.body().as_ref();
        self.write_part(out, id, start_line, request.headers(), Some(body).filter(|body| !body.is_empty()));
    }

    /// Appends a response as a part. `id` must hold no line end.
    pub fn write_response(&self, out: &mut Vec<u8>, id: &[u8], response: &Response<impl AsRef<[u8]>>) {
        let status = response.status();
        let start_line = ["HTTP/1.1", status.as_str(), status.canonical_reason().unwrap_or_default()];
        let has_body = !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let body = Some(response.body().as_ref()).filter(|_| has_body);
        self.write_part(out, id, start_line, response.headers(), body);
    }

    /// Appends the delimiter that closes the batch.
    pub fn write_end(&self, out: &mut Vec<u8>) {
        append(out, &[b"--", self.0.as_bytes(), b"--\r\n"]);
    }

    fn write_part(
        &self,
        out: &mut Vec<u8>,
        id: &[u8],
        start_line: [&str; 3],
        headers: &HeaderMap,
        body: Option<&[u8]>,
    ) {
        let [first, second, third] = start_line.map(str::as_bytes);
        out.reserve(512 + body.map_or(0, <[u8]>::len));
        append(out, &[b"--", self.0.as_bytes(), b"\r\nContent-Type: application/http\r\nContent-ID: ", id]);
        append(out, &[b"\r\n\r\n", first, b" ", second, b" ", third, b"\r\n"]);
        for (name, value) in headers.iter().filter(|(name, _)| *name != CONTENT_LENGTH) {
            append(out, &[name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
        }
        if let Some(body) = body {
            append(out, &[b"Content-Length: ", body.len().to_string().as_bytes(), b"\r\n"]);
        }
        // The last CRLF belongs to the next delimiter (RFC 2046 §5.1.1).
        append(out, &[b"\r\n", body.unwrap_or_default(), b"\r\n"]);
    }
}

fn append(out: &mut Vec<u8>, pieces: &[&[u8]]) {
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
}
