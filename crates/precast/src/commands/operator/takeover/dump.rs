//! A file of JSON Lines that may be larger than memory.

use std::{
    cell::Cell,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use precast_protocol::{Host, Kind, SignedDocument};
use serde_json::Value;

/// Enough to fill a transaction.
const LINES_PER_CHUNK: usize = 2000;

pub(super) struct Dump {
    pub(super) path: PathBuf,
    pub(super) is_empty: bool,
    /// Known once all of it has been read.
    pub(super) ends_in_mid_line: Cell<bool>,
}

impl Dump {
    /// Fails unless it is empty, or one of its first lines has `member`. That catches files that are mixed up.
    pub(super) fn open(path: &Path, member: &str) -> Result<Self> {
        let mut dump = Self { path: path.to_owned(), is_empty: false, ends_in_mid_line: Cell::new(false) };
        let (first, quoted) = (dump.chunks()?.next().transpose()?, format!("\"{member}\""));
        let is_of_its_kind = |(_, line): &(usize, String)| {
            line.contains(&quoted)
                && serde_json::from_str::<Value>(line).is_ok_and(|line| line[member].is_string())
        };
        dump.is_empty = first.is_none();
        ensure!(
            first.is_none_or(|lines| lines.iter().any(is_of_its_kind)),
            "{} has to be JSON Lines with {quoted} in each; give the configuration, the commits and the metas in that order",
            path.display()
        );
        Ok(dump)
    }

    /// Fails if it has users and none lives at `domain`. Every line would then be refused.
    pub(super) fn check_is_of(&self, domain: &Host) -> Result<()> {
        let home_in = |line: &str| {
            let document = serde_json::from_str::<SignedDocument>(line).ok()?.parse().ok()?;
            document.value["domain"].as_str().filter(|_| document.kind == Kind::Entity)?.parse::<Host>().ok()
        };
        let mut other = None;
        for lines in self.chunks()? {
            for home in lines?
                .iter()
                .filter(|(_, line)| line.contains("entity"))
                .filter_map(|(_, line)| home_in(line))
            {
                if home == *domain {
                    return Ok(());
                }
                other.get_or_insert(home);
            }
        }
        let Some(other) = other else { return Ok(()) };
        bail!(
            "concrnt.fqdn is {domain}, but no user in {} lives there; the first lives at {other}",
            self.path.display()
        )
    }

    /// The lines that are not blank, each with its number.
    pub(super) fn chunks(&self) -> Result<impl Iterator<Item = Result<Vec<(usize, String)>>>> {
        let unreadable = || format!("cannot read {}", self.path.display());
        ensure!(
            self.path.metadata().with_context(unreadable)?.is_file(),
            "{} is read more than once, so it has to be a file",
            self.path.display()
        );
        let file = File::open(&self.path).with_context(unreadable)?;
        // A byte order mark outranks the encoding. A garbled byte spoils its own line and no other.
        let text =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file);
        let mut lines = (1..)
            .zip(BufReader::new(text).lines())
            .filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        Ok(std::iter::from_fn(move || {
            let chunk = lines
                .by_ref()
                .take(LINES_PER_CHUNK)
                .map(|(number, line)| Ok((number, line.with_context(unreadable)?)));
            let chunk = chunk.collect::<Result<Vec<_>>>();
            if let Ok([.., (_, last)]) = chunk.as_deref() {
                self.ends_in_mid_line
                    .set(serde_json::from_str::<Value>(last).is_err_and(|error| error.is_eof()));
            }
            chunk.map(|chunk| (!chunk.is_empty()).then_some(chunk)).transpose()
        }))
    }
}
