//! What a transaction has applied and not yet sent. However much that is, it takes a few statements.

use std::collections::BTreeMap;

use precast_protocol::Time;

use super::{
    counts,
    row::{self, SPENT, receipt, status_name},
    session::{Parameters, Statement},
    tables::{self, RowKey},
    tree,
};
use crate::{Entry, Status};

#[derive(Default)]
pub(super) struct PendingWrites {
    /// By receipt, each as it is now.
    logged: BTreeMap<i64, Entry>,
    /// By receipt: an entry as the database has it, and as it is now.
    retired: BTreeMap<i64, (Entry, Entry)>,
    /// Receipts of spent entries.
    pub(super) discarded: Vec<i64>,
    pub(super) blanked: Vec<i64>,
    pub(super) rows: BTreeMap<RowKey, Option<String>>,
    /// Whether the replicas are to be woken once the transaction commits.
    pub(super) has_changes: bool,
}

impl PendingWrites {
    pub(super) fn len(&self) -> usize {
        self.logged.len() + self.retired.len() + self.discarded.len() + self.blanked.len() + self.rows.len()
    }

    pub(super) fn log(&mut self, entry: Entry) {
        self.logged.insert(receipt(&entry), entry);
    }

    pub(super) fn retire(&mut self, before: Entry, after: Entry) {
        match (self.logged.get_mut(&receipt(&before)), self.retired.get_mut(&receipt(&before))) {
            (Some(pending), _) | (_, Some((_, pending))) => *pending = after,
            (None, None) => _ = self.retired.insert(receipt(&before), (before, after)),
        }
    }

    /// They have to run in this order.
    pub(super) fn into_statements(self) -> Vec<Statement> {
        let logged = Vec::from_iter(self.logged.into_values());
        let (before, after): (Vec<Entry>, Vec<Entry>) = self.retired.into_values().unzip();
        let mut statements = Vec::from_iter((!logged.is_empty()).then(|| row::insert(&logged)));
        statements.extend((!after.is_empty()).then(|| set_statuses(&after)));
        statements.extend(index(&logged, &before));
        for (action, receipts) in
            [("DELETE FROM entries", self.discarded), ("UPDATE entries SET signed = ''", self.blanked)]
        {
            if !receipts.is_empty() {
                let mut parameters = Parameters::default();
                let receipts = parameters.array("bigint", receipts);
                statements.push(Statement {
                    text: format!("{action} WHERE receipt = ANY ({receipts}) AND {SPENT}"),
                    parameters,
                });
            }
        }
        statements.extend((!self.rows.is_empty()).then(|| tables::set_rows(&self.rows)));
        if self.has_changes {
            statements.push(Statement { text: "NOTIFY precast".into(), parameters: Parameters::default() });
        }
        statements
    }
}

/// The statements that bring the tree and the counts in line with entries that have come, and with ones that have gone.
pub(super) fn index(added: &[Entry], removed: &[Entry]) -> Vec<Statement> {
    let [added_records, removed_records] = [added, removed].map(|entries| {
        Vec::from_iter(
            entries.iter().filter(|entry| entry.status == Status::Current && entry.record().is_some()),
        )
    });
    let mut statements = counts::update(added, removed);
    // A record that has left with its account and come back has the same place in the tree, so removing goes first.
    statements.extend(
        (!removed_records.is_empty()).then(|| tree::remove_from_tree(&removed_records)).into_iter().flatten(),
    );
    statements.extend((!added_records.is_empty()).then(|| tree::add_to_tree(&added_records)));
    statements
}

fn set_statuses(entries: &[Entry]) -> Statement {
    let mut parameters = Parameters::default();
    let columns = [
        parameters.array("bigint", entries.iter().map(receipt)),
        parameters.array("text", entries.iter().map(|entry| status_name(entry.status))),
        parameters.array("bigint", entries.iter().map(|entry| entry.removed_at.map(Time::unix_nanos))),
    ];
    let text = format!(
        "UPDATE entries SET standing = s, removed_at = t FROM unnest({}) AS retired(r, s, t) \
         WHERE receipt = r AND receipt = ANY ({})",
        columns.join(", "),
        columns[0]
    );
    Statement { text, parameters }
}
