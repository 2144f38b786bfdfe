//! An account's commits as JSON Lines, out and in. The format is the Go reference server's.

use futures_util::{Stream, stream};
use precast_protocol::{Order, Time};
use precast_store::{Listing, Name, Position, Set};
use serde::Serialize;

use crate::{
    Error, Node, Requester, Result,
    access::Gate,
    commit::Route,
    view::{Read, View},
};

const LINES_PER_CHUNK: usize = 128;

/// The official client sends 200 at a time. Each can come back as a failure.
const MAX_IMPORTED_LINES: usize = 50_000;
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_ECHOED_BYTES: usize = 1024;

/// A line that an import refused.
#[derive(Debug, Serialize)]
pub struct ImportFailure {
    line: usize,
    /// The start of the line.
    document: String,
    error: String,
}

impl Node {
    /// Every commit in the requester's namespace, oldest first, in chunks of lines.
    ///
    /// Each chunk has a snapshot of its own, so a slow reader holds nothing. The log only grows, so the lines
    /// are consistent all the same.
    pub fn export(&self, requester: &Requester) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        requester.ccid()?;
        let start = (self.clone(), requester.clone(), Some(Position::first_at(Time::MIN)));
        Ok(stream::try_unfold(start, async |(node, requester, since)| {
            let Some(since) = since else { return Ok(None) };
            let (lines, next) = node.read(Export { requester: &requester, since }).await?;
            Ok(Some((lines, (node, requester, next))))
        }))
    }

    /// Commits each line in order, without distribution or events, and gives those that were refused.
    ///
    /// The backdate window is lifted for what the requester wrote or owns. Policy applies as ever.
    pub async fn import(&self, requester: &Requester, body: &[u8]) -> Result<Vec<ImportFailure>> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let lines = (1..)
            .zip(body.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii))
            .filter(|(_, line)| !line.is_empty());
        let lines: Vec<(usize, &[u8])> = lines.take(MAX_IMPORTED_LINES + 1).collect();
        if lines.len() > MAX_IMPORTED_LINES {
            return Err(Error::invalid(
                "body",
                format!("more than {MAX_IMPORTED_LINES} lines; send it in parts"),
            ));
        }
        if let Some((number, _)) = lines.iter().find(|(_, line)| line.len() > MAX_LINE_BYTES) {
            return Err(Error::Invalid(format!("line {number} has more than {MAX_LINE_BYTES} bytes")));
        }
        let (route, mut failures) = (Route::Import(requester.clone()), Vec::new());
        for chunk in lines.chunks(LINES_PER_CHUNK) {
            let bodies: Vec<&[u8]> = chunk.iter().map(|(_, line)| *line).collect();
            for (&(line, text), outcome) in chunk.iter().zip(self.submit(&bodies, &route).await) {
                if let Err(error) = Error::tolerate(outcome)? {
                    let document =
                        String::from_utf8_lossy(&text[..text.len().min(MAX_ECHOED_BYTES)]).into_owned();
                    failures.push(ImportFailure { line, document, error: error.to_string() });
                }
            }
        }
        Ok(failures)
    }
}

struct Export<'a> {
    requester: &'a Requester,
    since: Position,
}

impl Read for Export<'_> {
    /// The lines, and where the next chunk starts.
    type Answer = (Vec<u8>, Option<Position>);

    async fn run(&self, view: &mut View<'_>) -> Result<Self::Answer> {
        let set = Set::Log(Some(self.requester.ccid()?));
        let listing = Listing { since: self.since, ..Listing::first(set, Order::Asc, LINES_PER_CHUNK) };
        let entries = view.snapshot.list(&listing).await?;
        let next = listing.after(&entries).map(|following| following.since);
        let mut gate = Gate { view, requester: self.requester };
        let mut rows = gate.admit_logged(entries).await?;
        gate.attach_targets(&mut rows).await?;
        let mut lines = Vec::new();
        for row in rows.iter().flatten() {
            let author = &row.entry().author;
            let entity = if self.requester.is(author) {
                None
            } else {
                gate.view.snapshot.entry(Name::Entity(author)).await?
            };
            row.write_exported(&mut lines, gate.admit(vec![entity]).await?[0].as_ref());
        }
        Ok((lines, next))
    }
}
