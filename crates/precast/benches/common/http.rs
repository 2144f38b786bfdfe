//! An HTTP/1.1 client that is cheaper than the floor's server. A general one would be what is measured.

#![allow(dead_code, reason = "each benchmark needs a part of it")]

use std::{io::Read, net::SocketAddr};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;
use memchr::memmem::Finder;
use precast_protocol::{Page, SignedDocument, batch::Boundary};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

/// One page in this many is parsed as well.
const PARSED_ONE_IN: usize = 200;

/// Unpacking every compressed answer would cost the load more than the server spends on it.
const UNPACKED_ONE_IN: usize = 50;

/// A request, and what its answer has to hold besides the status 200.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) request: Vec<u8>,
    marks: Option<(Finder<'static>, usize)>,
    rows: Option<usize>,
    /// For a batch, the mark of each part that has one.
    part_marks: Vec<Finder<'static>>,
}

impl Call {
    pub(crate) fn get(target: &str, token: Option<&str>) -> Self {
        let authorization =
            token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        Self {
            request: format!("GET {target} HTTP/1.1\r\nHost: bench\r\n{authorization}\r\n").into(),
            marks: None,
            rows: None,
            part_marks: Vec::new(),
        }
    }

    pub(crate) fn delete(target: &str, token: &str) -> Self {
        let get = Self::get(target, Some(token));
        Self { request: [b"DELETE", &get.request["GET".len()..]].concat(), ..get }
    }

    pub(crate) fn post(path: &str, content_type: &str, body: &[u8]) -> Self {
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        Self { request: [head.as_bytes(), body].concat(), marks: None, rows: None, part_marks: Vec::new() }
    }

    pub(crate) fn commit(body: &str) -> Self {
        Self::post("/api/v2/commit", "application/json", body.as_bytes()).holding("\"ccfs\":", 1)
    }

    /// Every part has to succeed, and show its mark.
    pub(crate) fn batch(calls: impl IntoIterator<Item = Self>) -> Result<Self> {
        let (boundary, mut body, mut parts) =
            (Boundary::from_content_type("multipart/mixed; boundary=precast")?, Vec::new(), 0);
        let mut part_marks = Vec::new();
        for call in calls {
            body.extend(
                format!("--precast\r\nContent-Type: application/http\r\nContent-ID: {parts}\r\n\r\n").bytes(),
            );
            body.extend([&call.request[..], b"\r\n"].concat());
            parts += 1;
            part_marks.extend(call.marks.filter(|(_, count)| *count > 0).map(|(mark, _)| mark));
        }
        boundary.write_end(&mut body);
        Ok(Self { part_marks, ..Self::post("/api/v2/batch", &boundary.content_type(), &body) }
            .holding("\r\nHTTP/1.1 200 OK\r\n", parts))
    }

    /// The commits apply all or none, and have to succeed.
    pub(crate) fn atomic(commits: &[SignedDocument]) -> Self {
        let request = |(id, signed): (usize, _)| json!({ "id": id.to_string(), "atomicityGroup": "g", "method": "POST", "url": "commit", "body": signed });
        let body = json!({ "requests": Vec::from_iter(commits.iter().enumerate().map(request)) });
        Self::post("/api/v2/$batch", "application/json", body.to_string().as_bytes())
            .holding("\"status\":200", commits.len())
    }

    pub(crate) fn with_header(mut self, name: &str, value: &str) -> Self {
        let headers = memchr::memchr(b'\n', &self.request).map_or(0, |line_end| line_end + 1);
        self.request.splice(headers..headers, format!("{name}: {value}\r\n").bytes());
        self
    }

    /// As a browser asks.
    pub(crate) fn compressed(self) -> Self {
        self.with_header("Accept-Encoding", "gzip, deflate, br, zstd")
    }

    /// Adds a parameter that no route knows and no other call has, so that no cache has its answer.
    pub(crate) fn unique(mut self) -> Self {
        let end = memchr::memmem::find(&self.request, b" HTTP/1.1").unwrap_or_default();
        self.request.splice(end..end, format!("&unique={}", fastrand::u64(..)).bytes());
        self
    }

    /// The answer has `mark` at least `count` times.
    pub(crate) fn holding(self, mark: &str, count: usize) -> Self {
        Self { marks: Some((Finder::new(mark).into_owned(), count)), ..self }
    }

    /// The answer is a page of exactly `rows`, each with `mark`.
    pub(crate) fn listing(self, mark: &str, rows: usize) -> Self {
        Self { rows: Some(rows), ..self.holding(mark, rows) }
    }

    fn check(&self, body: &[u8]) -> Result<()> {
        if let Some((mark, count)) = &self.marks {
            ensure!(
                mark.find_iter(body).count() >= *count,
                "too few of {:?}",
                String::from_utf8_lossy(mark.needle())
            );
        }
        let after = |start: usize, mark: &Finder<'_>| Some(start + mark.find(&body[start..])? + 1);
        self.part_marks.iter().try_fold(0, after).context("a part lacks its mark")?;
        if let Some(rows) = self.rows.filter(|_| fastrand::usize(..PARSED_ONE_IN) == 0) {
            ensure!(serde_json::from_slice::<Page>(body)?.items.len() == rows, "not {rows} rows");
        }
        Ok(())
    }
}

pub(crate) struct Connection {
    pub(crate) stream: TcpStream,
    buffer: BytesMut,
    /// The `Content-Encoding` of the last answer.
    encoding: Option<String>,
    /// Of all answers, as they were sent.
    pub(crate) body_bytes: usize,
}

impl Connection {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        Self::open_from(1, address).await
    }

    /// From the address 127.0.0.`host`, which the server takes for another client's.
    pub(crate) async fn open_from(host: u8, address: SocketAddr) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, host], 0).into())?;
        let stream = socket.connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: BytesMut::new(), encoding: None, body_bytes: 0 })
    }

    /// The body of the checked answer.
    pub(crate) async fn send(&mut self, call: &Call) -> Result<Bytes> {
        self.stream.write_all(&call.request).await?;
        self.checked_answer(call).await
    }

    /// For a call that has been written already. A compressed body stays so.
    pub(crate) async fn checked_answer(&mut self, call: &Call) -> Result<Bytes> {
        let (status, body) = self.answer().await?;
        self.body_bytes += body.len();
        let start = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(600)]).into_owned();
        let checked = match &self.encoding {
            _ if status != 200 => Err(anyhow::anyhow!("status {status}")),
            Some(_) if fastrand::usize(..UNPACKED_ONE_IN) > 0 => Ok(()),
            Some(encoding) => unpack(encoding, &body).and_then(|body| call.check(&body)),
            None => call.check(&body),
        };
        checked.with_context(|| format!("{}\nwas answered with\n{}", start(&call.request), start(&body)))?;
        Ok(body)
    }

    /// The next answer's status and body.
    pub(crate) async fn answer(&mut self) -> Result<(u16, Bytes)> {
        let (status, length) = self.head().await?;
        Ok((
            status,
            match length {
                Some(length) => self.take(length).await?,
                None => self.chunks().await?,
            },
        ))
    }

    async fn head(&mut self) -> Result<(u16, Option<usize>)> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; 24];
            let mut response = httparse::Response::new(&mut headers);
            if let Status::Complete(end) = response.parse(&self.buffer)? {
                let header = |name: &str| {
                    let found = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
                    str::from_utf8(found?.value).ok()
                };
                let head =
                    (response.code.unwrap_or(0), header("content-length").and_then(|it| it.parse().ok()));
                self.encoding = header("content-encoding").map(str::to_owned);
                self.buffer.advance(end);
                return Ok(head);
            }
            self.fill().await?;
        }
    }

    async fn chunks(&mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        loop {
            let Status::Complete((start, length)) =
                httparse::parse_chunk_size(&self.buffer).ok().context("a bad chunk")?
            else {
                self.fill().await?;
                continue;
            };
            body.extend_from_slice(
                &self.take(start + length as usize + 2).await?[start..][..length as usize],
            );
            if length == 0 {
                return Ok(body.into());
            }
        }
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        while self.buffer.len() < length {
            self.fill().await?;
        }
        Ok(self.buffer.split_to(length).freeze())
    }

    async fn fill(&mut self) -> Result<()> {
        self.buffer.reserve(128 << 10);
        ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server closed the connection");
        Ok(())
    }
}

fn unpack(encoding: &str, packed: &[u8]) -> Result<Vec<u8>> {
    if encoding == "zstd" {
        return Ok(zstd::decode_all(packed)?);
    }
    let mut body = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut body)?;
    Ok(body)
}
