//! Decides one case as any other is, and tells what each policy of its stack has said.

use std::sync::Arc;

use precast_policy::{Attachment, Context, Evaluation, Step, Subject, Verdict};

use super::{case::Case, evaluation::add_layers, requester::Requester, stacks::Units, view::AccessView};
use crate::base::{Error, Result};

/// A post to 1,024 timelines of two policies each has fewer.
const MAX_POLICIES: usize = 2500;

/// It has everything, whoever may read it.
pub(crate) struct Explanation {
    pub(crate) verdict: Verdict,
    pub(crate) global: Step,
    /// Outermost first.
    pub(crate) policies: Vec<TracedPolicy>,
}

pub(crate) struct TracedPolicy {
    /// The key of the record that carries it.
    pub(crate) key: String,
    /// If that is a timeline, the record that was sent to it.
    pub(crate) via: Option<String>,
    pub(crate) attachment: Arc<Attachment>,
    /// Whether its URL has given a policy.
    pub(crate) is_usable: bool,
    pub(crate) step: Step,
}

impl AccessView<'_> {
    pub(crate) async fn explain(&mut self, requester: &Requester, case: Case<'_>) -> Result<Explanation> {
        let not_loaded =
            || Error::Unavailable("its policies are too large, or could not be fetched in time".into());
        // The first evaluation makes the calls that the second needs.
        if !self.load_stacks(&[&case]).await? || self.evaluate_with_calls(requester, &case).await?.is_none() {
            return Err(not_loaded());
        }
        let own = case.own.map_or(Ok(Some(Vec::new())), |own| self.units(own))?;
        let count = |units: &Units| units.as_ref().map_or(0, Vec::len);
        let in_layer = |(_, timelines, units): (&str, &[String], &Units)| {
            count(units)
                + timelines
                    .iter()
                    .filter_map(|it| self.stacks.destination(it))
                    .map(|it| count(&it.units))
                    .sum::<usize>()
        };
        if self.stacks.layers_of(&case, &own).map(in_layer).sum::<usize>() > MAX_POLICIES {
            return Err(Error::invalid("uri", format!("its stack has more than {MAX_POLICIES} policies")));
        }
        let (parse, (key, author)) = (|| case.parse(), case.known());
        let subject = Subject::new(key, author, &parse);
        let context =
            Context { requester: requester.facts(), globals: &self.caches.globals, calls: &self.answers };
        let mut evaluation = Evaluation::traced(case.action, case.uri, &subject, context);
        add_layers(&mut evaluation, &self.stacks, &case, &own).ok_or_else(not_loaded)?;

        let mut steps = evaluation.trace().iter().cloned();
        let (global, mut policies) = (steps.next().unwrap_or_default(), Vec::new());
        let mut add = |key: &str, via: Option<&str>, units: &Units| {
            policies.extend(units.iter().flatten().zip(&mut steps).map(|(unit, step)| TracedPolicy {
                key: key.into(),
                via: via.map(Into::into),
                attachment: unit.attachment.clone(),
                is_usable: unit.policy.is_some(),
                step,
            }));
        };
        for (key, distributes, units) in self.stacks.layers_of(&case, &own) {
            for timeline in distributes {
                self.stacks.destination(timeline).inspect(|it| add(timeline, Some(key), &it.units));
            }
            add(key, None, units);
        }
        Ok(Explanation { verdict: evaluation.verdict(), global, policies })
    }
}
