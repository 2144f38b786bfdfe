//! Fills a store from the dump of a Go reference server.
//!
//! A dump is in the order of its documents' own times, which is not the order that they came in. So it is read twice,
//! first for the entities, and a line whose target is missing waits until the end.

use std::{collections::HashSet, sync::Arc};

use precast_protocol::{Ccid, Kind, Time};
use precast_store::{Effect, Entry, Name, Status};
use serde::Deserialize;
use serde_json::Value;

use super::history::History;
use crate::{
    access::AccessControl,
    base::{BACKDATE_WINDOW, Error, Result},
    commit::{Decision, DumpedCommit, Remarks},
    engine::{ACCOUNTS, Account, Mutation, Plan, SETTINGS, View},
};

/// The setting that says when the first run began.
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
pub struct TakeoverSummary {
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
    access: AccessControl,
    history: History,
    waiting: Vec<(usize, Arc<DumpedCommit>, String)>,
    summary: TakeoverSummary,
}

#[derive(Deserialize)]
struct Meta {
    ccid: String,
    inviter: Option<String>,
    info: Option<String>,
}

impl Takeover {
    /// Fails if the first run was so long ago that another could bring back what users have deleted since.
    pub(crate) async fn begin(access: AccessControl) -> Result<Self> {
        let (database, now) = (&access.database, access.database.now());
        match database.get(&SETTINGS, BEGUN).await?.map(|text| text.parse::<Time>()).transpose()? {
            None => _ = database.write(vec![SETTINGS.put(BEGUN, &now.to_string())]).await?,
            Some(begun) if now < begun + BACKDATE_WINDOW => {}
            Some(begun) => {
                return Err(Error::Refused(format!(
                    "this data was taken over at {begun}. After seven days, doing it again could bring back deleted documents"
                )));
            }
        }
        Ok(Self {
            access,
            history: History::default(),
            waiting: Vec::new(),
            summary: TakeoverSummary::default(),
        })
    }

    /// Takes some lines of `metas.jsonl`, and gives the number of each that is refused, with the reason.
    pub async fn add_accounts(&mut self, lines: &[(usize, String)]) -> Result<Vec<(usize, String)>> {
        let (mut snapshot, mut effects, mut refused) =
            (self.access.database.snapshot().await?, Vec::new(), Vec::new());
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
                effects.push(ACCOUNTS.put(ccid.as_str(), &account));
            }
        }
        drop(snapshot);
        self.summary.accounts += effects.len() as u64;
        self.access.database.write(effects).await.map(|_| refused)
    }

    /// Takes the next lines of `commits.jsonl`, each with its number.
    pub async fn add_commits(&mut self, pass: Pass, lines: &[(usize, String)]) -> Result<()> {
        let mut run = Vec::new();
        for (number, line) in lines {
            let dumped = match pass {
                Pass::Entities if self.history.is_of_interest(line) => self.survey(*number, line),
                Pass::Entities => None,
                Pass::Rest => self.admit(line).unwrap_or_else(|problem| {
                    self.summary.refused.push((*number, problem));
                    None
                }),
            };
            run.extend(dumped.map(|dumped| (*number, Arc::new(dumped))));
        }
        self.write(run).await
    }

    /// Tries the waiting lines again, until that brings nothing more.
    pub async fn finish(mut self) -> Result<TakeoverSummary> {
        let overtaken = self.waiting.extract_if(.., |(_, dumped, _)| self.history.has_deleted(&dumped.entry));
        let mut spent: Vec<Entry> = overtaken
            .map(|(_, dumped, _)| Entry { status: Status::Deleted, ..dumped.entry.clone() })
            .collect();
        loop {
            let waiting: Vec<_> =
                self.waiting.drain(..).map(|(number, dumped, _)| (number, dumped)).collect();
            for run in waiting.chunks(1000) {
                self.write(run.to_vec()).await?;
            }
            if self.waiting.len() == waiting.len() {
                break;
            }
        }
        for (number, dumped, problem) in self.waiting {
            // The reference collects a delete and its target separately.
            match dumped.document.kind {
                Kind::Delete => spent.push(dumped.entry.clone()),
                _ => self.summary.refused.push((number, problem)),
            }
        }
        self.summary.unneeded += spent.len() as u64;
        // These do nothing, and are logged so that neither a replay nor another run lets them.
        let mut seen = HashSet::new();
        spent.retain(|entry| seen.insert(entry.cdid));
        self.access
            .database
            .write(Vec::from_iter(spent.into_iter().map(|entry| Effect::Log(entry.into()))))
            .await?;
        self.summary.refused.sort();
        Ok(self.summary)
    }

    /// Gives the line if it is an entity's.
    fn survey(&mut self, number: usize, line: &str) -> Option<DumpedCommit> {
        let dumped =
            DumpedCommit::parse(line).inspect_err(|_| self.history.survey_refused(number, line)).ok()?;
        self.history.survey(&dumped.entry, self.access.database.server.settings.domain.as_str());
        (dumped.document.kind == Kind::Entity).then_some(dumped)
    }

    /// Gives the line unless it is an entity's.
    fn admit(&mut self, line: &str) -> std::result::Result<Option<DumpedCommit>, String> {
        let dumped = DumpedCommit::parse(line).map_err(|problem| problem.to_string())?;
        if dumped.document.kind == Kind::Entity {
            return Ok(None);
        }
        self.history.objection(&dumped.entry).map_or(Ok(()), Err)?;
        Ok(Some(DumpedCommit { rows: self.history.follow(&dumped), ..dumped }))
    }

    async fn write(&mut self, run: Vec<(usize, Arc<DumpedCommit>)>) -> Result<()> {
        let mutations =
            run.iter().map(|(_, dumped)| StoreDumped { access: self.access.clone(), dumped: dumped.clone() });
        let outcomes = self.access.database.write_all(mutations.collect()).await;
        for ((number, dumped), outcome) in run.into_iter().zip(outcomes) {
            match Error::tolerate(outcome)? {
                Ok(outcome) if outcome.is_applied => self.summary.stored += 1,
                Ok(_) => self.summary.unneeded += 1,
                Err(Error::NotFound(problem)) => self.waiting.push((number, dumped, problem)),
                Err(problem) => self.summary.refused.push((number, problem.to_string())),
            }
        }
        Ok(())
    }
}

struct StoreDumped {
    access: AccessControl,
    dumped: Arc<DumpedCommit>,
}

impl Mutation for StoreDumped {
    type Output = Remarks;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Remarks>> {
        self.dumped.decide(&mut self.access.view(view)).await.map(Decision::into_plan)
    }
}

/// `info` is JSON inside a string. Anything else in it is kept as the text that it is.
fn parse_account(line: &str) -> Result<(Ccid, Account)> {
    let Meta { ccid, inviter, info } =
        serde_json::from_str(line).map_err(|error| Error::invalid("not a registration", error))?;
    let meta = info.map_or(Value::Null, |info| serde_json::from_str(&info).unwrap_or(info.into()));
    Ok((ccid.parse()?, Account { inviter: inviter.filter(|inviter| !inviter.is_empty()), meta }))
}
