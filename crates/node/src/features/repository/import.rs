//! Commits an export's JSON Lines. The format is the Go reference server's.

use memchr::memmem;
use serde::Serialize;

use crate::{
    access::Requester,
    base::{Error, Result},
    commit::{CommitRequest, Committer, Route, V1_ALIAS_PATH},
};

const LINES_PER_CHUNK: usize = 128;

/// The official client sends 200 at a time. Each can come back as a failure.
const MAX_IMPORTED_LINES: usize = 50_000;
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_ECHOED_BYTES: usize = 1024;

/// With its number.
type Line<'a> = (usize, &'a [u8]);

/// A line that an import refused.
#[derive(Debug, Serialize)]
pub struct ImportFailure {
    line: usize,
    /// The start of the line.
    document: String,
    error: String,
}

/// Imports accounts.
pub struct Importer(Committer);

impl Importer {
    pub(crate) fn new(committer: Committer) -> Self {
        Self(committer)
    }

    /// Commits each line in order, without distribution or events, and gives those that were refused.
    ///
    /// The backdate window is lifted for what the requester wrote or owns. Policy applies as ever.
    pub async fn import(&self, requester: &Requester, body: &[u8]) -> Result<Vec<ImportFailure>> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let lines = (1..)
            .zip(body.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii))
            .filter(|(_, line)| !line.is_empty());
        let lines: Vec<Line<'_>> = lines.take(MAX_IMPORTED_LINES + 1).collect();
        if lines.len() > MAX_IMPORTED_LINES {
            return Err(Error::invalid(
                "body",
                format!("more than {MAX_IMPORTED_LINES} lines; send it in parts"),
            ));
        }
        if let Some((number, _)) = lines.iter().find(|(_, line)| line.len() > MAX_LINE_BYTES) {
            return Err(Error::Invalid(format!("line {number} has more than {MAX_LINE_BYTES} bytes")));
        }
        let route = Route::Import(requester.clone());
        let mut failures = self.commit_lines(&route, &lines).await?;
        // An alias has the time of its post, so a dump may have it first, and with it the likes on the alias.
        let is_about_alias =
            |(line, _): &mut (Line<'_>, Error)| memmem::find(line.1, V1_ALIAS_PATH.as_bytes()).is_some();
        let again = Vec::from_iter(failures.extract_if(.., is_about_alias).map(|(line, _)| line));
        failures.extend(self.commit_lines(&route, &again).await?);
        failures.sort_by_key(|((number, _), _)| *number);

        let describe = |((line, text), error): (Line<'_>, Error)| {
            let document = String::from_utf8_lossy(&text[..text.len().min(MAX_ECHOED_BYTES)]).into_owned();
            ImportFailure { line, document, error: error.to_string() }
        };
        Ok(failures.into_iter().map(describe).collect())
    }

    /// Gives those that are refused.
    async fn commit_lines<'a>(&self, route: &Route, lines: &[Line<'a>]) -> Result<Vec<(Line<'a>, Error)>> {
        let mut failures = Vec::new();
        for chunk in lines.chunks(LINES_PER_CHUNK) {
            let requests = Vec::from_iter(chunk.iter().map(|(_, line)| CommitRequest::new(line)));
            for (&line, outcome) in chunk.iter().zip(self.0.submit(&requests, route).await) {
                failures.extend(Error::tolerate(outcome)?.err().map(|error| (line, error)));
            }
        }
        Ok(failures)
    }
}
