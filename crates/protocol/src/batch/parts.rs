//! Splits a multipart body (RFC 2046 §5.1.1). The multipart crates are built for `form-data` and insist on
//! CRLF, whereas a batch written in an editor or a shell has LF.

use bytes::Bytes;
use http::{Request, Response};
use memchr::memmem::Finder;

use super::{media_type::MediaType, message};
use crate::{Error, error::require};

/// Go servers use a whole URI, of up to 1,300 bytes, as a `Content-ID`.
const MAX_HEADER_BYTES: usize = 8192;

/// One `application/http` part of a batch.
#[derive(Clone, Debug)]
pub struct Part {
    id: Vec<u8>,
    is_response: bool,
    is_encoded: bool,
    message: Bytes,
}

impl Part {
    /// The `Content-ID`: opaque bytes, as they came (CIP-14 §5).
    pub fn id(&self) -> &[u8] {
        &self.id
    }

    /// Whether its type says `msgtype=response`, which makes it no request (RFC 9112 §10.2).
    pub fn is_marked_as_response(&self) -> bool {
        self.is_response
    }

    /// Reads the part as an HTTP request.
    pub fn request(&self) -> Result<Request<Bytes>, Error> {
        message::parse_request(self.unencoded()?)
    }

    /// Reads the part as an HTTP response.
    pub fn response(&self) -> Result<Response<Bytes>, Error> {
        message::parse_response(self.unencoded()?)
    }

    fn unencoded(&self) -> Result<&Bytes, Error> {
        require!(!self.is_encoded, "Content-Transfer-Encoding must be binary, 8bit or 7bit");
        Ok(&self.message)
    }

    /// Gives `None` for a part that is not `application/http`.
    fn parse(bytes: Bytes) -> Result<Option<Self>, Error> {
        let (headers, length) = Headers::parse(&bytes)?;
        let content_type = String::from_utf8_lossy(headers.only("Content-Type")?);
        let media_type = MediaType(&content_type);
        if !media_type.is("application/http") {
            return Ok(None);
        }
        let is_response =
            media_type.parameter("msgtype").is_some_and(|it| it.eq_ignore_ascii_case("response"));
        let id = headers.only("Content-ID")?.to_vec();
        require!(is_response || !id.is_empty(), "it has no Content-ID (CIP-14 §5)");
        require!(!id.contains(&b'\r'), "its Content-ID holds a carriage return");
        let encoding = headers.only("Content-Transfer-Encoding")?.trim_ascii().to_ascii_lowercase();
        let is_encoded = !matches!(&encoding[..], b"" | b"binary" | b"8bit" | b"7bit");
        Ok(Some(Self { id, is_response, is_encoded, message: bytes.slice(length..) }))
    }
}

/// A part's own headers, unfolded.
struct Headers<'a>(Vec<(&'a [u8], Vec<u8>)>);

impl<'a> Headers<'a> {
    /// Also gives the length of the headers with their blank line.
    fn parse(part: &'a [u8]) -> Result<(Self, usize), Error> {
        let mut headers: Vec<(&[u8], Vec<u8>)> = Vec::new();
        let mut length = 0;
        for line in part.split_inclusive(|&byte| byte == b'\n') {
            length += line.len();
            require!(length <= MAX_HEADER_BYTES, "its headers are over {MAX_HEADER_BYTES} bytes");
            let line = without_line_end(line);
            match (line.first(), headers.last_mut()) {
                (None, _) => break,
                (Some(b' ' | b'\t'), Some((_, value))) => value.extend_from_slice(line),
                _ => {
                    let colon = memchr::memchr(b':', line).unwrap_or(0);
                    let name = line[..colon].trim_ascii_end();
                    require!(
                        !name.is_empty() && name.iter().all(u8::is_ascii_graphic),
                        "its headers must be `Name: value` lines, with a blank line after them"
                    );
                    headers.push((name, line[colon + 1..].to_vec()));
                }
            }
        }
        Ok((Self(headers), length))
    }

    /// The header's value, or nothing if it is absent.
    fn only(&self, wanted: &str) -> Result<&[u8], Error> {
        let mut found = self.0.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()));
        let value = found.next().map_or(&[][..], |(_, value)| value.trim_ascii_start());
        require!(found.next().is_none(), "it has more than one {wanted}");
        Ok(value)
    }
}

fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

pub(super) struct Parts {
    body: Bytes,
    dash_boundary: Finder<'static>,
    /// Where the search for the next delimiter starts, or `None` once the body is closed or broken.
    position: Option<usize>,
    delimiters_seen: usize,
}

struct Delimiter {
    start: usize,
    end: usize,
    closes: bool,
}

impl Parts {
    pub(super) fn new(boundary: &str, body: Bytes) -> Self {
        let dash_boundary = Finder::new(&format!("--{boundary}")).into_owned();
        // Either of these would make a preamble of the whole first part.
        let start = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii_start();
        Self { body: body.slice_ref(start), dash_boundary, position: Some(0), delimiters_seen: 0 }
    }

    /// A delimiter starts a line, and only `--` and white space may follow it there.
    fn find_delimiter(&self, from: usize) -> Option<Delimiter> {
        self.dash_boundary.find_iter(&self.body[from..]).map(|offset| from + offset).find_map(|start| {
            if start > 0 && self.body[start - 1] != b'\n' {
                return None;
            }
            let after = start + self.dash_boundary.needle().len();
            let end = memchr::memchr(b'\n', &self.body[after..]).map_or(self.body.len(), |at| after + at + 1);
            let rest = self.body[after..end].trim_ascii_end();
            matches!(rest, b"" | b"--").then_some(Delimiter { start, end, closes: !rest.is_empty() })
        })
    }

    fn next_part(&mut self) -> Result<Option<Part>, Error> {
        while let Some(from) = self.position.take() {
            let number = self.delimiters_seen;
            let Some(delimiter) = self.find_delimiter(from) else {
                let line = String::from_utf8_lossy(self.dash_boundary.needle());
                return Err(Error::new(match number {
                    0 => format!("the body has no line {line}; does the boundary match Content-Type?"),
                    _ => format!("the body is cut off: it does not end with the line {line}--"),
                }));
            };
            self.delimiters_seen += 1;
            // What stands before the first delimiter is a preamble.
            let content = if number == 0 { &[] } else { without_line_end(&self.body[from..delimiter.start]) };
            let part = Part::parse(self.body.slice_ref(content));
            let part = part.map_err(|error| error.within(&format!("part {number}")))?;
            self.position = Some(delimiter.end).filter(|_| !delimiter.closes);
            if part.is_some() {
                return Ok(part);
            }
        }
        Ok(None)
    }
}

impl Iterator for Parts {
    type Item = Result<Part, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_part().transpose()
    }
}
