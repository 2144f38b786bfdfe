//! What the lines of a dump say about each other, and the store cannot.

use std::collections::{BTreeMap, HashMap, HashSet};

use precast_protocol::{Kind, Time, Uri, key};
use precast_store::{Entry, Reach, Role};
use serde_json::Value;

use crate::commit::{DeleteTarget, DumpedCommit};

#[derive(Default)]
pub(super) struct History {
    pub(super) residents: HashSet<String>,
    /// Those whose latest Entity Document names this server, and who have no account.
    leavers: HashSet<String>,
    /// The keys whose latest record has a policy and cannot be taken, each with that line's number.
    lost_locks: HashMap<String, usize>,
    /// By target, the rows that a delete would not find: those for another server's documents, and those with a
    /// URI of the older form.
    rows: BTreeMap<String, Vec<String>>,
    /// When each key was last deleted, and when what is below it was.
    deleted: HashMap<String, Time>,
    deleted_below: HashMap<String, Time>,
}

impl History {
    /// Whether the first pass has to parse a line. The test on the text only saves parsing most lines twice.
    pub(super) fn is_of_interest(&self, line: &str) -> bool {
        line.contains("entity") || line.contains("policy") || !self.lost_locks.is_empty()
    }

    pub(super) fn survey(&mut self, entry: &Entry, domain: &str) {
        match &entry.role {
            Role::Entity(entity) if entity.domain == domain && !self.residents.contains(&entry.author) => {
                self.leavers.insert(entry.author.clone());
            }
            Role::Entity(_) => _ = self.leavers.remove(&entry.author),
            Role::Record(record) => _ = self.lost_locks.remove(&record.key),
            _ => {}
        }
    }

    pub(super) fn survey_refused(&mut self, number: usize, line: &str) {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let document = parse(parse(line)["document"].as_str().unwrap_or_default());
        if let Some(key) = document["key"].as_str().filter(|_| !document["policy"].is_null()) {
            self.lost_locks.insert(key.into(), number);
        }
    }

    /// Why a line that is in order by itself is refused.
    pub(super) fn objection(&self, entry: &Entry) -> Option<String> {
        // What else a leaver has written in others' namespaces may protect or delete something there.
        let is_reaction =
            matches!(entry.role, Role::Association(_) | Role::Ack(_)) || entry.generated_href().is_some();
        if is_reaction && self.leavers.contains(&entry.author) {
            return Some(format!("{} has no account here any more", entry.author));
        }
        let key = &entry.record()?.key;
        let mut governing =
            key::ancestors(key).chain([key].into_iter().chain(entry.distributes()).map(String::as_str));
        let line = governing.find_map(|key| self.lost_locks.get(key))?;
        Some(format!("the policy that protects it is in line {line}, which is refused"))
    }

    /// Takes note of a line of the second pass. For a delete, it gives the rows so far that point at its targets.
    pub(super) fn follow(&mut self, DumpedCommit { document, entry, .. }: &DumpedCommit) -> Vec<String> {
        if let Some(href) = entry.generated_href() {
            let plain = href.parse::<Uri>().map_or(href.into(), |uri| uri.to_string());
            if plain != href || !self.residents.contains(key::owner(href)) {
                self.rows.entry(plain).or_default().push(entry.href());
            }
        }
        let mut ranges = Vec::new();
        match Some(document).filter(|document| document.kind == Kind::Delete).map(DeleteTarget::parse) {
            Some(Ok(DeleteTarget::Version(uri))) => ranges.push(uri.to_string()..=uri.to_string()),
            Some(Ok(DeleteTarget::Keys(key, reaches))) => {
                for reach in reaches {
                    let (times, range) = match reach {
                        Reach::Key => (&mut self.deleted, key.to_string()..=key.to_string()),
                        Reach::Below => {
                            (&mut self.deleted_below, format!("{key}/")..=format!("{key}/{}", char::MAX))
                        }
                    };
                    times.insert(key.to_string(), document.created_at);
                    ranges.push(range);
                }
            }
            _ => {}
        }
        ranges
            .into_iter()
            .flat_map(|range| self.rows.range(range))
            .flat_map(|(_, keys)| keys.clone())
            .collect()
    }

    /// Whether a delete has come by for a line that was waiting, or for what that hangs on.
    pub(super) fn has_deleted(&self, entry: &Entry) -> bool {
        let key = match &entry.role {
            Role::Record(record) => &record.key,
            Role::Association(association) => &association.target,
            _ => return false,
        };
        let mut times = key::ancestors(key)
            .filter_map(|above| self.deleted_below.get(above))
            .chain(self.deleted.get(key));
        times.any(|time| *time >= entry.created_at)
    }
}
