//! Stores one line of a dump, or has it wait for its target.

use precast_protocol::Kind;
use precast_store::{Effect, Entry, Name, Status};

use super::scratch::{self, WAITING};
use crate::{
    access::{AccessControl, AccessView},
    base::{Error, Result},
    commit::DumpedCommit,
    engine::{Mutation, Plan, View},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    /// For a line that has been waiting, once the whole dump has been read.
    Again,
    /// The same, when waiting has stopped to help.
    Last,
}

pub(super) enum Fate {
    Stored,
    Unneeded,
    Waiting,
    Refused(String),
}

pub(super) struct StoreLine {
    pub(super) access: AccessControl,
    pub(super) number: usize,
    pub(super) text: String,
    pub(super) dumped: DumpedCommit,
    pub(super) attempt: Attempt,
}

impl Mutation for StoreLine {
    type Output = Fate;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Fate>> {
        let (mut view, row_key) = (self.access.view(view), format!("{:019}", self.number));
        let (fate, mut effects) = self.fate(&mut view).await?;
        if self.attempt == Attempt::First {
            effects.extend(scratch::note(&mut view, &self.dumped).await?);
        }
        match (self.attempt == Attempt::First, matches!(fate, Fate::Waiting)) {
            (true, true) => effects.push(WAITING.put(&row_key, &self.text)),
            (false, false) => effects.push(WAITING.remove(&row_key)),
            _ => {}
        }
        Ok(Plan {
            effects,
            events: Vec::new(),
            visibility_changes: Vec::new(),
            output: fate,
            is_preparatory: false,
        })
    }
}

impl StoreLine {
    async fn fate(&self, view: &mut AccessView<'_>) -> Result<(Fate, Vec<Effect>)> {
        let (entry, may_wait) = (&self.dumped.entry, self.attempt != Attempt::Last);
        // What does nothing is logged all the same, so that neither a replay nor another run lets it.
        let spent = |status| (Fate::Unneeded, vec![Effect::Log(Entry { status, ..entry.clone() }.into())]);
        if self.attempt != Attempt::First
            && scratch::has_been_deleted(view, entry).await?
            && view.snapshot.entry(Name::Cdid(entry.cdid)).await?.is_none()
        {
            return Ok(spent(Status::Deleted));
        }
        let rows = scratch::rows_deleted_by(view, &self.dumped).await?;
        Ok(match Error::tolerate(self.dumped.decide(view, &rows, may_wait).await)? {
            Ok(decision) if decision.effects.is_empty() => (Fate::Unneeded, Vec::new()),
            Ok(decision) => (Fate::Stored, decision.effects),
            Err(Error::NotFound(_)) if may_wait => (Fate::Waiting, Vec::new()),
            // The reference collects a delete and its target separately.
            Err(Error::NotFound(_)) if self.dumped.document.kind == Kind::Delete => spent(Status::Current),
            Err(problem) => (Fate::Refused(problem.to_string()), Vec::new()),
        })
    }
}
