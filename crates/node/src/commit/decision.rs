use precast_protocol::Warning;
use precast_store::Effect;

use super::seen_notices::NoticeClaim;
use crate::{
    access::Readable,
    engine::{Announcement, Plan},
};

/// What a commit does. With no effects it is a successful no-op (CIP-3 §3.4).
#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) effects: Vec<Effect>,
    /// What subscribers are told once the effects are on disk.
    pub(crate) events: Vec<Announcement>,
    pub(super) remarks: Remarks,
    /// See [`Plan::is_preparatory`].
    pub(super) is_preparatory: bool,
}

/// What a commit's answer is made from.
#[derive(Default)]
pub(crate) struct Remarks {
    /// What a delete is answered with.
    pub(super) deleted: Option<Readable>,
    pub(super) warnings: Vec<Warning>,
    pub(super) notice: Option<NoticeClaim>,
}

impl Decision {
    pub(crate) fn apply(effects: Vec<Effect>) -> Self {
        Self { effects, ..Self::default() }
    }

    /// Makes another decision part of this one.
    pub(super) fn absorb(&mut self, other: Self) {
        self.effects.extend(other.effects);
        self.events.extend(other.events);
        self.remarks.warnings.extend(other.remarks.warnings);
        self.remarks.notice = self.remarks.notice.take().or(other.remarks.notice);
    }

    pub(crate) fn into_plan(self) -> Plan<Remarks> {
        Plan {
            effects: self.effects,
            events: self.events,
            visibility_changes: Vec::new(),
            output: self.remarks,
            is_preparatory: self.is_preparatory,
        }
    }
}
