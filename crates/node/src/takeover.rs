//! Fills a store from the dump of a Go reference server.
//!
//! A dump is in the order of its documents' own times, which is not the order that they came in. So it is read twice,
//! first for the entities, and a line whose target is missing waits until the end.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use precast_protocol::{Ccid, Kind, Time, key};
use precast_store::{Name, Reach};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error, Node, Result,
    account::Account,
    commit::{BACKDATE_WINDOW, DeleteTarget, Inherited},
    writer::Write,
};

/// The note of when the first run began.
const BEGUN: &str = "taken over at";

/// Which lines of the commits are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The first time through.
    Entities,
    /// The second time through.
    Rest,
}

/// What has become of the lines.
#[derive(Debug, Default)]
pub struct Tally {
    /// The accounts that were made.
    pub accounts: u64,
    /// The commits that were stored.
    pub stored: u64,
    /// The commits that change nothing: they are here already, or outdated, or delete what is gone.
    pub unneeded: u64,
    /// The number of each commit's line that was refused, with the reason.
    pub refused: Vec<(usize, String)>,
}

/// A takeover under way: first every account, then the commits in two passes.
pub struct Takeover {
    node: Node,
    residents: HashSet<String>,
    /// The keys of the rows for each document of another server. A dumped delete does not say where they are.
    foreign_rows: BTreeMap<String, Vec<String>>,
    waiting: Vec<(usize, Arc<Inherited>, String)>,
    tally: Tally,
}

#[derive(Deserialize)]
struct Meta {
    ccid: String,
    inviter: Option<String>,
    info: Option<String>,
}

impl Takeover {
    /// Fails if the first run was so long ago that another could bring back what users have deleted since.
    pub async fn begin(node: Node) -> Result<Self> {
        let now = node.core.clock.now();
        match node.recall(BEGUN).await?.map(|text| text.parse::<Time>()).transpose()? {
            None => node.remember(BEGUN, now.to_string()).await?,
            Some(begun) if now < begun + BACKDATE_WINDOW => {}
            Some(begun) => {
                return Err(Error::Refused(format!(
                    "this data was taken over at {begun}. After seven days, doing it again could bring back deleted documents"
                )));
            }
        }
        Ok(Self {
            node,
            residents: HashSet::new(),
            foreign_rows: BTreeMap::new(),
            waiting: Vec::new(),
            tally: Tally::default(),
        })
    }

    /// Takes some lines of `metas.jsonl`, and gives the number of each that is refused, with the reason.
    pub async fn add_accounts(&mut self, lines: &[(usize, String)]) -> Result<Vec<(usize, String)>> {
        let (mut snapshot, mut effects, mut refused) =
            (self.node.core.store.snapshot().await?, Vec::new(), Vec::new());
        for (number, line) in lines {
            let (ccid, account) = match parse_account(line) {
                Ok(parsed) => parsed,
                Err(problem) => {
                    refused.push((*number, problem.to_string()));
                    continue;
                }
            };
            // One whose entity is here has been taken by an earlier run, and may have been changed or closed since.
            if self.residents.insert(ccid.to_string())
                && snapshot.entry(Name::Entity(ccid.as_str())).await?.is_none()
            {
                effects.push(account.store(ccid.as_str())?);
            }
        }
        drop(snapshot);
        self.tally.accounts += effects.len() as u64;
        self.node.write_one(Write::Plain(effects)).await.map(|_| refused)
    }

    /// Takes the next lines of `commits.jsonl`, each with its number.
    pub async fn add_commits(&mut self, pass: Pass, lines: &[(usize, String)]) -> Result<()> {
        let mut run = Vec::new();
        // The test on the text only saves parsing most lines twice.
        for (number, line) in lines.iter().filter(|(_, line)| pass == Pass::Rest || line.contains("entity")) {
            match Inherited::parse(line) {
                Ok(inherited) if (inherited.document.kind == Kind::Entity) != (pass == Pass::Entities) => {}
                Ok(inherited) => run.push((*number, Arc::new(self.with_rows(inherited)))),
                Err(problem) if pass == Pass::Rest => self.tally.refused.push((*number, problem.to_string())),
                Err(_) => {}
            }
        }
        self.write(run).await
    }

    /// Tries the waiting lines again, until that brings nothing more.
    pub async fn finish(mut self) -> Result<Tally> {
        loop {
            let waiting: Vec<_> =
                self.waiting.drain(..).map(|(number, inherited, _)| (number, inherited)).collect();
            for run in waiting.chunks(1000) {
                self.write(run.to_vec()).await?;
            }
            if self.waiting.len() == waiting.len() {
                break;
            }
        }
        for (number, inherited, problem) in self.waiting {
            // The reference collects a delete and its target separately.
            match inherited.document.kind {
                Kind::Delete => self.tally.unneeded += 1,
                _ => self.tally.refused.push((number, problem)),
            }
        }
        self.tally.refused.sort();
        Ok(self.tally)
    }

    async fn write(&mut self, run: Vec<(usize, Arc<Inherited>)>) -> Result<()> {
        let outcomes = self
            .node
            .write(run.iter().map(|(_, inherited)| Write::Inherit(inherited.clone())).collect())
            .await;
        for ((number, inherited), outcome) in run.into_iter().zip(outcomes) {
            match Error::tolerate(outcome)? {
                Ok(outcome) if outcome.is_applied => self.tally.stored += 1,
                Ok(_) => self.tally.unneeded += 1,
                Err(Error::NotFound(problem)) => self.waiting.push((number, inherited, problem)),
                Err(problem) => self.tally.refused.push((number, problem.to_string())),
            }
        }
        Ok(())
    }

    /// Remembers a row for a foreign document, and tells a delete of the rows so far that it covers.
    fn with_rows(&mut self, mut inherited: Inherited) -> Inherited {
        if let Some(href) =
            inherited.entry.generated_href().filter(|href| !self.residents.contains(key::owner(href)))
        {
            self.foreign_rows.entry(href.to_owned()).or_default().push(inherited.entry.href());
        }
        let ranges = match DeleteTarget::parse(&inherited.document) {
            _ if inherited.document.kind != Kind::Delete => Vec::new(),
            Ok(DeleteTarget::Version(uri)) => vec![uri.to_string()..=uri.to_string()],
            Ok(DeleteTarget::Keys(key, reaches)) => {
                let range = |reach: &Reach| match reach {
                    Reach::Key => key.to_string()..=key.to_string(),
                    Reach::Below => format!("{key}/")..=format!("{key}/{}", char::MAX),
                };
                reaches.iter().map(range).collect()
            }
            Err(_) => Vec::new(),
        };
        inherited.rows = ranges
            .into_iter()
            .flat_map(|range| self.foreign_rows.range(range))
            .flat_map(|(_, keys)| keys.clone())
            .collect();
        inherited
    }
}

/// `info` is JSON inside a string. Anything else in it is kept as the text that it is.
fn parse_account(line: &str) -> Result<(Ccid, Account)> {
    let Meta { ccid, inviter, info } =
        serde_json::from_str(line).map_err(|error| Error::invalid("not a registration", error))?;
    let meta = info.map_or(Value::Null, |info| serde_json::from_str(&info).unwrap_or(info.into()));
    Ok((ccid.parse()?, Account { inviter: inviter.filter(|inviter| !inviter.is_empty()), meta }))
}
