//! Fills a store from the dump of a Go reference server.
//!
//! A dump is in the order of its documents' own times, which is not the order that they came in. So it is read twice,
//! first for the entities, and a line whose target is missing waits until the end.

use precast_protocol::{Ccid, Kind, Time};
use precast_store::Name;
use serde::Deserialize;
use serde_json::Value;

use super::{
    line::{Attempt, Fate, StoreLine},
    scratch::{self, WAITING},
    survey::Survey,
};
use crate::{
    access::AccessControl,
    base::{BACKDATE_WINDOW, Error, Result},
    commit::DumpedCommit,
    engine::{ACCOUNTS, Account, SETTINGS},
};

const WAITING_LINES_PER_WRITE: usize = 1000;

/// A line's number, and why it is refused.
pub type RefusedLine = (usize, String);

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
}

/// A takeover under way: first every account, then the commits in two passes.
pub struct Takeover {
    access: AccessControl,
    survey: Survey,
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
        // A run that was interrupted has left its own.
        scratch::clear(database).await?;
        Ok(Self { access, survey: Survey::default(), summary: TakeoverSummary::default() })
    }

    /// Takes some lines of `metas.jsonl`.
    pub async fn add_accounts(&mut self, lines: &[(usize, String)]) -> Result<Vec<RefusedLine>> {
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
            if self.survey.residents.insert(ccid.to_string())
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
    pub async fn add_commits(&mut self, pass: Pass, lines: Vec<(usize, String)>) -> Result<Vec<RefusedLine>> {
        let (mut run, mut refused) = (Vec::new(), Vec::new());
        for (number, text) in lines {
            let dumped = match pass {
                Pass::Entities if self.survey.is_of_interest(&text) => self.survey(number, &text),
                Pass::Entities => None,
                Pass::Rest => self.admit(&text).unwrap_or_else(|problem| {
                    refused.push((number, problem));
                    None
                }),
            };
            let (access, attempt) = (self.access.clone(), Attempt::First);
            run.extend(dumped.map(|dumped| StoreLine { access, number, text, dumped, attempt }));
        }
        refused.extend(self.write(run).await?);
        refused.sort();
        Ok(refused)
    }

    /// Tries the waiting lines again until that brings nothing more, and reports those that are refused.
    pub async fn finish(mut self, mut report: impl FnMut(Vec<RefusedLine>)) -> Result<TakeoverSummary> {
        let database = self.access.database.clone();
        let count_waiting = async || WAITING.count(&mut *database.raw_snapshot().await?).await;
        let mut before = u64::MAX;
        while let waiting @ 1.. = count_waiting().await? {
            let attempt = if waiting < before { Attempt::Again } else { Attempt::Last };
            self.retry_waiting(attempt, &mut report).await?;
            before = waiting;
        }
        scratch::clear(&database).await.map(|()| self.summary)
    }

    async fn retry_waiting(
        &mut self,
        attempt: Attempt,
        report: &mut impl FnMut(Vec<RefusedLine>),
    ) -> Result<()> {
        let (access, mut after) = (self.access.clone(), String::new());
        loop {
            let rows = WAITING
                .page(&mut *access.database.raw_snapshot().await?, &after, WAITING_LINES_PER_WRITE)
                .await?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            after.clone_from(last);
            let parse = |(number, text): (String, String)| {
                let (number, dumped) =
                    (number.parse().map_err(Error::internal)?, DumpedCommit::parse(&text)?);
                Ok(StoreLine { access: access.clone(), number, text, dumped, attempt })
            };
            report(self.write(rows.into_iter().map(parse).collect::<Result<_>>()?).await?);
        }
    }

    /// Gives the line if it is an entity's.
    fn survey(&mut self, number: usize, line: &str) -> Option<DumpedCommit> {
        let dumped =
            DumpedCommit::parse(line).inspect_err(|_| self.survey.note_refused(number, line)).ok()?;
        self.survey.note(&dumped.entry, self.access.database.server.settings.domain.as_str());
        (dumped.document.kind == Kind::Entity).then_some(dumped)
    }

    /// Gives the line unless it is an entity's.
    fn admit(&self, line: &str) -> std::result::Result<Option<DumpedCommit>, String> {
        let dumped = DumpedCommit::parse(line).map_err(|problem| problem.to_string())?;
        if dumped.document.kind == Kind::Entity {
            return Ok(None);
        }
        self.survey.objection(&dumped).map_or(Ok(Some(dumped)), Err)
    }

    async fn write(&mut self, run: Vec<StoreLine>) -> Result<Vec<RefusedLine>> {
        let (numbers, mut refused) = (Vec::from_iter(run.iter().map(|line| line.number)), Vec::new());
        for (number, outcome) in numbers.into_iter().zip(self.access.database.write_all(run).await) {
            match outcome?.output {
                Fate::Stored => self.summary.stored += 1,
                Fate::Unneeded => self.summary.unneeded += 1,
                Fate::Waiting => {}
                Fate::Refused(problem) => refused.push((number, problem)),
            }
        }
        Ok(refused)
    }
}

/// `info` is JSON inside a string. Anything else in it is kept as the text that it is.
fn parse_account(line: &str) -> Result<(Ccid, Account)> {
    let Meta { ccid, inviter, info } =
        serde_json::from_str(line).map_err(|error| Error::invalid("not a registration", error))?;
    let meta = info.map_or(Value::Null, |info| serde_json::from_str(&info).unwrap_or(info.into()));
    Ok((ccid.parse()?, Account { inviter: inviter.filter(|inviter| !inviter.is_empty()), meta }))
}
