//! The HTTP/1.1 message inside a part (CIP-14 §5 and §6).

use std::borrow::Cow;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Response,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
};
use httparse::{EMPTY_HEADER, Header, Status};

use crate::{Error, error::require};

/// As many as hyper allows a lone request.
const MAX_HEADERS: usize = 100;

/// Far above the longest query, which has three keys with every byte percent-encoded.
const MAX_HEAD_BYTES: usize = 65_536;

pub(super) fn parse_request(message: &Bytes) -> Result<Request<Bytes>, Error> {
    let head = head(message)?;
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let rest = after_head(message, parsed.parse(&head), "request such as `GET /path HTTP/1.1`")?;
    let headers = header_map(parsed.headers)?;
    // CIP-14 §5: only a length makes a body. Running the request without the other bytes would lose them in silence.
    let body = body(rest.clone(), &headers)?.unwrap_or_default();
    if !rest[body.len()..].trim_ascii().is_empty() {
        return Err(Error::new(match headers.contains_key(CONTENT_LENGTH) {
            true => format!("Content-Length is {}, but the body has {} bytes", body.len(), rest.len()),
            false => {
                format!("{} bytes follow the headers; a body needs Content-Length (CIP-14 §5)", rest.len())
            }
        }));
    }
    let mut request = Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default())
        .body(body)
        .map_err(|error| Error::new(format!("the request line is invalid: {error}")))?;
    *request.headers_mut() = headers;
    Ok(request)
}

pub(super) fn parse_response(message: &Bytes) -> Result<Response<Bytes>, Error> {
    let head = head(message)?;
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let rest = after_head(message, parsed.parse(&head), "response")?;
    let headers = header_map(parsed.headers)?;
    let mut response = Response::builder()
        .status(parsed.code.unwrap_or_default())
        .body(body(rest.clone(), &headers)?.unwrap_or(rest))
        .map_err(|error| Error::new(format!("the status line is invalid: {error}")))?;
    *response.headers_mut() = headers;
    Ok(response)
}

/// The message up to its first blank line. The CIP's own example leaves that line out, so it is supplied.
fn head(message: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let mut length = message.len() - message.trim_ascii_start().len();
    while length < message.len() {
        let rest = &message[length..];
        let line = memchr::memchr(b'\n', rest).map_or(rest, |end| &rest[..=end]);
        length += line.len();
        require!(length <= MAX_HEAD_BYTES, "the start line and headers are over {MAX_HEAD_BYTES} bytes");
        if matches!(line, b"\n" | b"\r\n") {
            return Ok(Cow::Borrowed(&message[..length]));
        }
    }
    Ok(Cow::Owned([message, b"\r\n\r\n"].concat()))
}

fn after_head(message: &Bytes, parsed: httparse::Result<usize>, expected: &str) -> Result<Bytes, Error> {
    match parsed {
        Ok(Status::Complete(length)) => Ok(message.slice(length.min(message.len())..)),
        Ok(Status::Partial) => Err(Error::new(format!("the part holds no HTTP {expected}"))),
        Err(error) => Err(Error::new(format!("the part is not an HTTP {expected}: {error}"))),
    }
}

fn header_map(headers: &[Header<'_>]) -> Result<HeaderMap, Error> {
    let convert = |header: &Header<'_>| {
        Some((HeaderName::try_from(header.name).ok()?, HeaderValue::from_bytes(header.value).ok()?))
    };
    headers.iter().map(convert).collect::<Option<_>>().ok_or_else(|| Error::new("a header is invalid"))
}

/// The body that `Content-Length` announces, if there is one.
fn body(rest: Bytes, headers: &HeaderMap) -> Result<Option<Bytes>, Error> {
    require!(!headers.contains_key(TRANSFER_ENCODING), "use Content-Length in a part, not Transfer-Encoding");
    let mut lengths = headers.get_all(CONTENT_LENGTH).iter();
    let Some(first) = lengths.next() else { return Ok(None) };
    require!(lengths.all(|other| other == first), "there are two different Content-Length headers");
    let digits = first.to_str().ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    let length: usize = digits
        .and_then(|digits| digits.parse().ok())
        .ok_or_else(|| Error::new("Content-Length is not a number of bytes"))?;
    require!(length <= rest.len(), "Content-Length is {length}, but the body has {} bytes", rest.len());
    Ok(Some(rest.slice(..length)))
}
