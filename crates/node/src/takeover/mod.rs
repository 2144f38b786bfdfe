//! Fills a store from the dump of a Go reference server.
//!
//! A dump is in the order of its documents' own times, which is not the order that they came in. So it is read twice,
//! first for the entities, and a line whose target is missing waits until the end.

mod history;

use std::{collections::HashSet, sync::Arc};

use precast_protocol::{Ccid, Kind, Time};
use precast_store::{Effect, Entry, Name, Standing};
use serde::Deserialize;
use serde_json::Value;

use self::history::History;
use crate::{
    Error, Node, Result,
    account::Account,
    commit::{BACKDATE_WINDOW, Inherited},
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
    history: History,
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
        Ok(Self { node, history: History::default(), waiting: Vec::new(), tally: Tally::default() })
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
            if self.history.residents.insert(ccid.to_string())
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
        for (number, line) in lines {
            run.extend(
                match pass {
                    Pass::Entities if self.history.is_of_interest(line) => self.survey(*number, line),
                    Pass::Entities => None,
                    Pass::Rest => self.admit(line).unwrap_or_else(|problem| {
                        self.tally.refused.push((*number, problem));
                        None
                    }),
                }
                .map(|inherited| (*number, Arc::new(inherited))),
            );
        }
        self.write(run).await
    }

    /// Tries the waiting lines again, until that brings nothing more.
    pub async fn finish(mut self) -> Result<Tally> {
        let overtaken =
            self.waiting.extract_if(.., |(_, inherited, _)| self.history.has_deleted(&inherited.entry));
        let mut spent: Vec<Entry> = overtaken
            .map(|(_, inherited, _)| Entry { standing: Standing::Deleted, ..inherited.entry.clone() })
            .collect();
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
                Kind::Delete => spent.push(inherited.entry.clone()),
                _ => self.tally.refused.push((number, problem)),
            }
        }
        self.tally.unneeded += spent.len() as u64;
        // These do nothing, and are logged so that neither a replay nor another run lets them.
        let mut seen = HashSet::new();
        spent.retain(|entry| seen.insert(entry.cdid));
        self.node
            .write_one(Write::Plain(spent.into_iter().map(|entry| Effect::Log(entry.into())).collect()))
            .await?;
        self.tally.refused.sort();
        Ok(self.tally)
    }

    /// Gives the line if it is an entity's.
    fn survey(&mut self, number: usize, line: &str) -> Option<Inherited> {
        let inherited =
            Inherited::parse(line).inspect_err(|_| self.history.survey_refused(number, line)).ok()?;
        self.history.survey(&inherited.entry, self.node.settings().domain.as_str());
        (inherited.document.kind == Kind::Entity).then_some(inherited)
    }

    /// Gives the line unless it is an entity's.
    fn admit(&mut self, line: &str) -> std::result::Result<Option<Inherited>, String> {
        let inherited = Inherited::parse(line).map_err(|problem| problem.to_string())?;
        if inherited.document.kind == Kind::Entity {
            return Ok(None);
        }
        self.history.objection(&inherited.entry).map_or(Ok(()), Err)?;
        Ok(Some(Inherited { rows: self.history.follow(&inherited), ..inherited }))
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
}

/// `info` is JSON inside a string. Anything else in it is kept as the text that it is.
fn parse_account(line: &str) -> Result<(Ccid, Account)> {
    let Meta { ccid, inviter, info } =
        serde_json::from_str(line).map_err(|error| Error::invalid("not a registration", error))?;
    let meta = info.map_or(Value::Null, |info| serde_json::from_str(&info).unwrap_or(info.into()));
    Ok((ccid.parse()?, Account { inviter: inviter.filter(|inviter| !inviter.is_empty()), meta }))
}
