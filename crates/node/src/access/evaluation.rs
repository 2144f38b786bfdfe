//! Decides actions by their stacks (CIP-12 §5.3 and §6).

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use precast_policy::{Action, Context, Evaluation, Subject, Unit, Verdict};
use precast_protocol::key;

use super::{
    basis::Judgement,
    calls::Progress,
    case::Case,
    requester::Requester,
    stacks::{Stacks, Units},
    view::AccessView,
};
use crate::base::{Error, Result, TimeSlice};

/// A decision takes this many without touching [`AccessView::spare_steps`]. The published policies take some dozens.
const ORDINARY_STEPS: usize = 1000;

/// CIP-12 §8. A decision that needs more calls than this refuses.
const MAX_CALLS: usize = 16;

pub(super) struct Ruling {
    pub(super) verdict: Verdict,
    /// Whether it holds for the case's whole family.
    pub(super) is_general: bool,
}

/// Turns a refusal into the error that its requester gets.
pub(crate) fn refusal(verdict: Verdict, action: Action, uri: &str) -> Result<()> {
    match verdict {
        Verdict::Permitted => Ok(()),
        Verdict::Refused(reasons) if reasons.is_empty() => {
            Err(Error::Refused(format!("policy refuses {action} on {uri}")))
        }
        Verdict::Refused(reasons) => {
            Err(Error::Refused(format!("policy refuses {action} on {uri}: {}", reasons.join("; "))))
        }
    }
}

impl AccessView<'_> {
    /// The verdict on each case. The rows of a page mostly share a stack, and the first then stands for the rest.
    pub(crate) async fn authorize(
        &mut self,
        requester: &Requester,
        cases: &[Case<'_>],
    ) -> Result<Vec<Verdict>> {
        let (mut families, mut firsts) = (HashMap::default(), Vec::new());
        let mut family_of: Vec<usize> = Vec::with_capacity(cases.len());
        for (index, case) in cases.iter().enumerate() {
            // Comparing with a neighbour is cheaper than hashing.
            let neighbours = family_of.last().copied().filter(|_| cases[index - 1].family() == case.family());
            let family = neighbours.unwrap_or_else(|| *families.entry(case.family()).or_insert(firsts.len()));
            if family == firsts.len() {
                firsts.push(index);
            }
            family_of.push(family);
        }
        let rulings =
            self.evaluate_each(requester, firsts.iter().map(|&index| &cases[index]).collect()).await?;
        let mut verdicts: Vec<Verdict> =
            family_of.iter().map(|&family| rulings[family].verdict.clone()).collect();
        let is_open =
            |index: &usize| !rulings[family_of[*index]].is_general && firsts[family_of[*index]] != *index;
        let open: Vec<usize> = (0..cases.len()).filter(is_open).collect();
        if !open.is_empty() {
            let rulings =
                self.evaluate_each(requester, open.iter().map(|&index| &cases[index]).collect()).await?;
            open.into_iter().zip(rulings).for_each(|(index, ruling)| verdicts[index] = ruling.verdict);
        }
        let refusals = verdicts.iter().filter(|verdict| **verdict != Verdict::Permitted).count();
        self.judgements.take_if(|_| !rulings.iter().all(|ruling| ruling.is_general));
        if let Some(judgements) = &mut self.judgements {
            let permitted =
                |index: usize| Judgement::of(&cases[index], verdicts[index] == Verdict::Permitted);
            judgements.families.extend(firsts.into_iter().map(permitted));
            judgements.refusals += refusals as u64;
        }
        // While something is still to be fetched, the work will be done again.
        if refusals > 0 && !self.is_waiting() {
            self.caches.refusals.fetch_add(refusals as u64, Relaxed);
        }
        Ok(verdicts)
    }

    /// Evaluates each case by itself.
    pub(super) async fn evaluate_each(
        &mut self,
        requester: &Requester,
        cases: Vec<&Case<'_>>,
    ) -> Result<Vec<Ruling>> {
        // The global policy settles most of what owners and authors do, and then no stack is loaded.
        let mut rulings: Vec<Option<Ruling>> =
            cases.iter().map(|case| self.evaluate(requester, case, None)).collect();
        let open = cases.iter().zip(&rulings).filter(|(_, ruling)| ruling.is_none());
        let targets: Vec<&Case<'_>> = open.map(|(case, _)| *case).collect();
        let are_loaded = targets.is_empty() || self.load_stacks(&targets).await?;

        let mut time_slice = TimeSlice::start();
        for (case, ruling) in cases.iter().zip(&mut rulings).filter(|(_, ruling)| ruling.is_none()) {
            // One row with an outsize stack must not hide the others on its page, so each gets a try alone.
            let may_retry =
                matches!(case.action, Action::RecordRead | Action::AssociationRead) && targets.len() > 1;
            if self.spare_steps.get() > 0 && (are_loaded || (may_retry && self.load_stacks(&[case]).await?)) {
                *ruling = self.evaluate_with_calls(requester, case).await?;
            }
            if !are_loaded {
                self.stacks = Stacks::default();
            }
            time_slice.yield_if_spent().await;
        }
        let unloaded = || Ruling {
            verdict: Verdict::Refused(vec![
                "its policies are too large or too costly, or could not be fetched in time".into(),
            ]),
            is_general: false,
        };
        Ok(rulings.into_iter().map(|ruling| ruling.unwrap_or_else(unloaded)).collect())
    }

    /// Fails unless the one case is permitted.
    pub(crate) async fn require(&mut self, requester: &Requester, case: Case<'_>) -> Result<()> {
        refusal(self.authorize(requester, &[case]).await?.remove(0), case.action, case.uri)
    }

    /// Evaluates a case whose stack is loaded, again after each `ConcrntCall` that it turns out to need.
    pub(super) async fn evaluate_with_calls(
        &mut self,
        requester: &Requester,
        case: &Case<'_>,
    ) -> Result<Option<Ruling>> {
        let own = case.own.map_or(Ok(Some(Vec::new())), |own| self.units(own))?;
        for _ in 0..=MAX_CALLS {
            self.answers.answered.get_mut().clear();
            let ruling = self.evaluate(requester, case, Some(&own));
            match self.answer_next_call().await? {
                Progress::Complete if self.answers.answered.get_mut().len() > MAX_CALLS => break,
                Progress::Complete => return Ok(ruling),
                Progress::Answered => {}
                Progress::Waiting => break,
            }
        }
        Ok(None)
    }

    /// Without `own`, only the global policy is consulted. `None` means that more has to be loaded.
    fn evaluate(&self, requester: &Requester, case: &Case<'_>, own: Option<&Units>) -> Option<Ruling> {
        let parse = || case.parse();
        let (key, author) = case.known();
        let subject = Subject::new(key, author, &parse);
        let context =
            Context { requester: requester.facts(), globals: &self.caches.globals, calls: &self.answers };
        let mut evaluation = Evaluation::new(case.action, case.uri, &subject, context);
        let is_complete = own.and_then(|own| add_layers(&mut evaluation, &self.stacks, case, own)).is_some();
        self.spare_steps
            .update(|spare| spare.saturating_sub(evaluation.steps().saturating_sub(ORDINARY_STEPS)));
        (is_complete || evaluation.is_settled())
            .then(|| Ruling { is_general: evaluation.holds_for_siblings(), verdict: evaluation.verdict() })
    }
}

/// Stops with `None` at a layer that is not loaded.
pub(super) fn add_layers<'a>(
    evaluation: &mut Evaluation<'a>,
    stacks: &'a Stacks,
    case: &Case<'a>,
    own: &'a Units,
) -> Option<()> {
    for (key, distributes, units) in stacks.layers_of(case, own) {
        let mut virtual_units: Vec<&Unit> = Vec::new();
        for destination in distributes.iter().filter_map(|destination| stacks.destination(destination)) {
            virtual_units.extend(destination.units.as_ref()?);
        }
        evaluation.add_virtual_layer(key::parent(key)?, virtual_units);
        evaluation.add_layer(key, units.as_ref()?);
    }
    Some(())
}
