//! The fold over a stack of layers (CIP-12 §6).

use std::{cell::Cell, sync::Arc};

use serde_json::Value;

use crate::{
    Action, Attachment, Context, Policy, Subject,
    attachment::Fallback,
    built_in,
    conclusion::Conclusion,
    pattern::Pattern,
    rule::Scope,
    trace::{Step, Trace},
};

/// A few milliseconds of work. A post sent to 1,024 timelines of two policies each takes a tenth of it.
const MAX_STEPS: usize = 250_000;

/// Keeps a refusal readable.
const MAX_REASONS: usize = 8;

/// An entry together with the policy that its URL gave (CIP-12 §5.3.2).
#[derive(Debug)]
pub struct Unit {
    /// The entry.
    pub attachment: Arc<Attachment>,
    /// `None` makes this an errored unit (§5.3.4).
    pub policy: Option<Arc<Policy>>,
}

impl Unit {
    /// False if it is certain that this has no say in who may read the records below its own, or those sent to it.
    pub fn may_govern_reads_below(&self) -> bool {
        let read = Action::RecordRead as usize;
        let governs = |policy: &Arc<Policy>| {
            policy.defaults[read] != Conclusion::Unset
                || policy.statements[read].iter().any(|statement| statement.key != Pattern::Source)
        };
        self.attachment.defaults[read] != Fallback::Absent || self.policy.as_ref().is_none_or(governs)
    }

    /// False if it is certain that this has no say in who may read a record.
    pub fn may_govern_reads(&self) -> bool {
        self.attachment.defaults[Action::RecordRead as usize] != Fallback::Absent
            || self.policy.as_ref().is_none_or(|policy| policy.governs_reads())
    }
}

/// The outcome of an [`Evaluation`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The operation may go ahead.
    Permitted,
    /// It may not, for the reasons that the refusing statements give.
    Refused(Vec<String>),
}

/// One decision in progress. It starts with the global policy; the caller adds the other layers, outermost
/// first.
pub struct Evaluation<'a> {
    action: Action,
    uri: &'a str,
    context: Context<'a>,
    subject: &'a Subject<'a>,
    conclusion: Conclusion,
    reasons: Vec<&'a str>,
    steps_left: Cell<usize>,
    trace: Option<Box<Trace>>,
}

impl<'a> Evaluation<'a> {
    /// Begins to decide `action` on `subject`, with `key` patterns tested against `uri`.
    pub fn new(action: Action, uri: &'a str, subject: &'a Subject<'a>, context: Context<'a>) -> Self {
        Self::begin(action, uri, subject, context, None)
    }

    /// As [`Self::new`], and it notes what each policy says for [`Self::trace`].
    pub fn traced(action: Action, uri: &'a str, subject: &'a Subject<'a>, context: Context<'a>) -> Self {
        Self::begin(action, uri, subject, context, Some(Box::default()))
    }

    fn begin(
        action: Action,
        uri: &'a str,
        subject: &'a Subject<'a>,
        context: Context<'a>,
        trace: Option<Box<Trace>>,
    ) -> Self {
        let mut evaluation = Self {
            trace,
            action,
            uri,
            context,
            subject,
            conclusion: Conclusion::Unset,
            reasons: Vec::new(),
            steps_left: Cell::new(MAX_STEPS),
        };
        let global = built_in::global();
        let conclusion = match evaluation.fold_statements(global, &Value::Null, "", false) {
            Conclusion::Unset => global.defaults[action as usize],
            emitted => emitted,
        };
        if let Some(trace) = &mut evaluation.trace {
            trace.end_policy(Some(conclusion));
        }
        evaluation.conclude(conclusion);
        evaluation
    }

    /// A step for the global policy, and one for each unit that has been added. Empty unless it is [traced](Self::traced).
    pub fn trace(&self) -> &[Step] {
        self.trace.as_ref().map_or(&[], |trace| &trace.steps)
    }

    /// Whether further layers can change nothing (§6.3), so that they need not even be loaded.
    pub fn is_settled(&self) -> bool {
        self.conclusion.is_strong() || self.steps_left.get() == 0
    }

    /// Whether nothing so far has told the subject from the other keys below its parent.
    pub fn holds_for_siblings(&self) -> bool {
        !self.subject.is_singled_out.get()
    }

    /// How much work it has been so far.
    pub fn steps(&self) -> usize {
        MAX_STEPS - self.steps_left.get()
    }

    /// Adds the policies of the record at `source`.
    pub fn add_layer(&mut self, source: &str, units: impl IntoIterator<Item = &'a Unit>) {
        let layer = self.fold_units(source, units);
        self.conclude(layer);
    }

    /// Adds the policies of a record's destinations. `source` is that record's parent (§5.3).
    ///
    /// They never grant a write: a community's owner must not write in its posters' namespaces.
    pub fn add_virtual_layer(&mut self, source: &str, units: impl IntoIterator<Item = &'a Unit>) {
        let layer = self.fold_units(source, units);
        if !(layer.permits() && matches!(self.action, Action::RecordCreate | Action::RecordUpdate)) {
            self.conclude(layer);
        }
    }

    /// Only `allow` and `ok` permit (§6.4). A stack too costly to finish refuses.
    pub fn verdict(self) -> Verdict {
        if self.steps_left.get() == 0 {
            Verdict::Refused(vec![format!("its policies take more than {MAX_STEPS} steps to evaluate")])
        } else if self.conclusion.permits() {
            Verdict::Permitted
        } else {
            Verdict::Refused(self.reasons.into_iter().map(str::to_owned).collect())
        }
    }

    fn conclude(&mut self, layer: Conclusion) {
        if layer != Conclusion::Unset {
            self.conclusion = layer;
            if let Some(trace) = &mut self.trace {
                trace.conclude(layer);
            }
        }
    }

    fn fold_units(&mut self, source: &str, units: impl IntoIterator<Item = &'a Unit>) -> Conclusion {
        let is_settled = self.is_settled();
        match &mut self.trace {
            Some(trace) => trace.begin_layer(),
            None if is_settled => return Conclusion::Unset,
            None => {}
        }
        let mut layer = Conclusion::Unset;
        for unit in units {
            let conclusion = (!is_settled).then(|| self.unit(source, unit));
            layer = layer.then(conclusion.unwrap_or_default());
            if let Some(trace) = &mut self.trace {
                trace.end_policy(conclusion);
            }
        }
        layer
    }

    fn unit(&mut self, source: &str, unit: &'a Unit) -> Conclusion {
        let fallback = unit.attachment.defaults[self.action as usize];
        // A locked profile names only what is below it, yet has to be closed itself.
        let locks_source = fallback == Fallback::UnknownWord && self.action == Action::RecordRead;
        let emitted = unit.policy.as_deref().map_or(Conclusion::Unset, |policy| {
            self.fold_statements(policy, &unit.attachment.params, source, locks_source)
        });
        match (emitted, fallback, &unit.policy) {
            (Conclusion::Unset, Fallback::Given(default), _) => default,
            (Conclusion::Unset, Fallback::Absent, Some(policy)) => policy.defaults[self.action as usize],
            (Conclusion::Unset, Fallback::UnknownWord, None) => Conclusion::Ng,
            _ => emitted,
        }
    }

    fn fold_statements(
        &mut self,
        policy: &'a Policy,
        params: &'a Value,
        source: &str,
        locks_source: bool,
    ) -> Conclusion {
        let scope =
            Scope { context: self.context, subject: self.subject, params, steps_left: &self.steps_left };
        let mut folded = Conclusion::Unset;
        for statement in &policy.statements[self.action as usize] {
            if scope.spend(statement.key.cost()).is_none() {
                break;
            }
            if matches!(statement.key, Pattern::Absolute(_)) {
                self.subject.is_singled_out.set(true);
            }
            let applies = statement.key.matches(source, self.uri)
                || (locks_source && statement.key == Pattern::BelowSource && self.uri == source);
            let holds = applies && scope.holds(&statement.condition);
            if let Some(trace) = self.trace.as_mut().filter(|_| applies) {
                trace.current.reads_tags |= statement.json.contains("\"requester.tag");
                trace.current.statements.extend(holds.then(|| (statement.number, statement.json.clone())));
            }
            if holds {
                folded = folded.then(statement.emit);
                if !statement.emit.permits() && self.reasons.len() < MAX_REASONS {
                    self.reasons.extend(statement.reason.as_deref());
                }
            }
        }
        folded
    }
}
