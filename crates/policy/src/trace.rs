//! What each policy of a stack has said, for explaining a verdict.

use std::sync::Arc;

use crate::conclusion::Conclusion;

/// What one policy has said. An [`Evaluation`](crate::Evaluation) has one for the global policy, and one for each unit.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// A word of CIP-12 §6.1, or `None` if an earlier layer had settled the matter.
    pub conclusion: Option<&'static str>,
    /// The statements that held, each with its number in the policy, from 1, and its JSON. With none, a default has spoken.
    pub statements: Vec<(usize, Arc<str>)>,
    /// Whether any statement that was tried looks at the requester's tags.
    pub reads_tags: bool,
    /// Whether the verdict is this one's.
    pub decides: bool,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) steps: Vec<Step>,
    /// For the policy that is being evaluated.
    pub(crate) current: Step,
    layer_start: usize,
}

impl Trace {
    pub(crate) fn begin_layer(&mut self) {
        self.layer_start = self.steps.len();
    }

    pub(crate) fn end_policy(&mut self, conclusion: Option<Conclusion>) {
        self.steps
            .push(Step { conclusion: conclusion.map(Conclusion::word), ..std::mem::take(&mut self.current) });
    }

    /// The current layer's conclusion has replaced the earlier ones.
    pub(crate) fn conclude(&mut self, layer: Conclusion) {
        let deciding =
            self.steps[self.layer_start..].iter().rposition(|step| step.conclusion == Some(layer.word()));
        let deciding = deciding.map(|index| self.layer_start + index);
        for (index, step) in self.steps.iter_mut().enumerate() {
            step.decides = Some(index) == deciding;
        }
    }
}
