//! What the first pass over a dump finds out: who has left, and which policies are lost.

use std::collections::{HashMap, HashSet};

use precast_protocol::key;
use precast_store::{Entry, Role};
use serde_json::Value;

use crate::commit::DumpedCommit;

#[derive(Default)]
pub(super) struct Survey {
    pub(super) residents: HashSet<String>,
    /// Those whose latest Entity Document names this server, and who have no account.
    leavers: HashSet<String>,
    /// The keys whose latest record has a policy and cannot be taken, each with that line's number.
    lost_locks: HashMap<String, usize>,
}

impl Survey {
    /// Whether the first pass has to parse a line. The test on the text only saves parsing most lines twice.
    pub(super) fn is_of_interest(&self, line: &str) -> bool {
        line.contains("entity") || line.contains("policy") || !self.lost_locks.is_empty()
    }

    pub(super) fn note(&mut self, entry: &Entry, domain: &str) {
        match &entry.role {
            Role::Entity(entity) if entity.domain == domain && !self.residents.contains(&entry.author) => {
                self.leavers.insert(entry.author.clone());
            }
            Role::Entity(_) => _ = self.leavers.remove(&entry.author),
            Role::Record(record) => _ = self.lost_locks.remove(&record.key),
            _ => {}
        }
    }

    pub(super) fn note_refused(&mut self, number: usize, line: &str) {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let document = parse(parse(line)["document"].as_str().unwrap_or_default());
        if let Some(key) = document["key"].as_str().filter(|_| !document["policy"].is_null()) {
            self.lost_locks.insert(key.into(), number);
        }
    }

    /// Why a line that is in order by itself is refused.
    pub(super) fn objection(&self, DumpedCommit { document, entry, .. }: &DumpedCommit) -> Option<String> {
        // What else a leaver has written in others' namespaces may protect or delete something there.
        let is_reaction =
            matches!(entry.role, Role::Association(_) | Role::Ack(_)) || entry.generated_href().is_some();
        if is_reaction && self.leavers.contains(&entry.author) {
            return Some(format!("{} has no account here any more", entry.author));
        }
        let key = &entry.record()?.key;
        let timelines = entry.distributes().iter().chain(&document.malformed_distributes);
        let mut governing = key::ancestors(key).chain([key].into_iter().chain(timelines).map(String::as_str));
        let line = governing.find_map(|key| self.lost_locks.get(key))?;
        Some(format!("the policy that protects it is in line {line}, which is refused"))
    }
}
