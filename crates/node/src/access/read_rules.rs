//! Which policies have a say in who may read. Most that the official app attaches are only about writing.

use precast_policy::Unit;
use precast_protocol::key;
use precast_store::Name;
use serde_json::Value;

use super::{stacks::parse_attachments, view::AccessView};
use crate::{
    base::{Error, Result},
    engine::Home,
};

impl AccessView<'_> {
    /// `policy` is the text of a record's member. It is taken to govern while any of its URLs is unknown.
    pub(crate) fn policy_governs_reads(&mut self, policy: Option<&str>) -> Result<bool> {
        let units = self.resolve_units(&parse_attachments("a record", policy)?);
        Ok(units.is_none_or(|units| units.iter().any(Unit::may_govern_reads)))
    }

    /// The entries of a `policy` member that have a say in who may read the records below its own, or those sent to it.
    pub(crate) fn entries_governing_below(&mut self, policy: Option<&str>) -> Result<Vec<Value>> {
        let Some(text) = policy else { return Ok(Vec::new()) };
        let units = self.resolve_units(&parse_attachments("a record", policy)?);
        let entries =
            serde_json::from_str::<Value>(text).map_err(Error::internal)?["entries"].as_array().cloned();
        let governs = |index: usize| units.as_ref().is_none_or(|units| units[index].may_govern_reads_below());
        Ok(entries
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(index, _)| governs(*index))
            .map(|(_, entry)| entry)
            .collect())
    }

    /// Whether a timeline has a say in who may read what is sent to it.
    pub(crate) async fn timeline_governs_reads(&mut self, timeline: &str) -> Result<bool> {
        if let Home::Peer(home) = self.home(key::owner(timeline), None).await? {
            let Some(policy) = self.lookups.foreign_policy(home, timeline) else { return Ok(true) };
            return Ok(!self.entries_governing_below(policy.as_deref())?.is_empty());
        }
        let found = self.snapshot.entries(&[Name::Record(timeline), Name::Deleted(timeline)]).await?;
        let last = found.iter().flatten().next().and_then(|entry| entry.record());
        Ok(!self.entries_governing_below(last.and_then(|record| record.policy.as_deref()))?.is_empty())
    }

    /// Whether any decision so far has asked who has acknowledged whom.
    pub(crate) fn has_consulted_acks(&self) -> bool {
        self.answers.is_used
    }
}
