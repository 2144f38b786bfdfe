//! Explains a policy decision, as far as the caller may read the records that have a say in it.

use std::collections::{BTreeSet, HashSet};

use precast_policy::{Action, Step, Verdict};
use precast_protocol::{Ccid, Key, key};
use precast_store::{Entry, Name};
use serde_json::{Value, json};

use super::reader::Reader;
use crate::{
    access::{AccessRead, AccessView, ActedOn, Case, Explanation, Gate, Requester, TracedPolicy},
    base::{Error, Result},
    engine::Home,
};

/// One timeline's policy can be in a stack many times. Past this, parameters and statements are `null`.
const MAX_QUOTED_BYTES: usize = 128 << 10;
const MAX_HELD_STATEMENTS: usize = 8;

/// What is to be decided.
#[derive(Debug)]
pub struct Question {
    /// The record. It need not exist.
    pub key: Key,
    /// One of the actions on records.
    pub action: Action,
    /// For whom.
    pub actor: QuestionActor,
}

/// Whom a [`Question`] is about.
#[derive(Debug)]
pub enum QuestionActor {
    /// Whoever asks.
    Caller,
    /// Someone without a token.
    Guest,
    /// This user, without their tags, which are not public.
    User(Ccid),
}

impl Reader {
    /// The verdict, and the policies that `caller` may read with what each has said.
    pub async fn explain(&self, caller: &Requester, question: &Question) -> Result<Value> {
        self.access.read(Explain { caller, question }).await
    }
}

struct Explain<'a> {
    caller: &'a Requester,
    question: &'a Question,
}

impl AccessRead for Explain<'_> {
    type Answer = Value;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Value> {
        let (key, action) = (self.question.key.as_str(), self.question.action);
        if let Home::Peer(peer) = view.home(key::owner(key), None).await? {
            return Err(Error::NotFound(format!("this server does not decide on {key}; ask {peer}")));
        }
        let mut entry = view.snapshot.entry(Name::Record(key)).await?;
        if let Some(found) = &entry
            && view.is_hidden(found).await?
        {
            entry = None;
        }
        // A record that is being created is no layer of its own stack (CIP-12 §5.3.1).
        let stored =
            entry.as_ref().filter(|_| action != Action::RecordCreate).and_then(|it| Case::stored(action, it));
        let case = stored.unwrap_or(Case { action, uri: key, own: None, acted: ActedOn::BareKey });
        let other = self.other_user(view).await?;
        let guest = matches!(self.question.actor, QuestionActor::Guest).then(Requester::guest);
        let actor = other.as_ref().or(guest.as_ref()).unwrap_or(self.caller);
        let Explanation { verdict, global, policies } = view.explain(actor, case).await?;

        let readable = self.readable_keys(view, key, &policies).await?;
        let is_record_hidden = stored.is_some() && !readable.contains(key);
        let is_shown =
            |policy: &&TracedPolicy| policy.via.iter().chain([&policy.key]).all(|key| readable.contains(key));
        let shown = Vec::from_iter(policies.iter().filter(is_shown));
        let is_partial = is_record_hidden || shown.len() < policies.len();
        // Anyone can try as themselves or as a guest. Another's verdict would tell who is on a hidden list.
        let is_unknown = other.is_some() && (is_partial || policies.iter().any(|it| it.step.reads_tags));
        let stack = describe_stack(&global, &shown, is_unknown);
        let verdict = match verdict {
            _ if is_unknown => "unknown",
            Verdict::Permitted => "permitted",
            Verdict::Refused(_) => "refused",
        };
        Ok(json!({
            "uri": key, "action": action.to_string(), "as": actor.ccid().unwrap_or("guest"), "verdict": verdict,
            "hasRecord": entry.is_some(), "isPartial": is_partial, "stack": stack,
        }))
    }
}

impl Explain<'_> {
    async fn other_user(&self, view: &mut AccessView<'_>) -> Result<Option<Requester>> {
        let QuestionActor::User(ccid) = &self.question.actor else { return Ok(None) };
        if self.caller.is(ccid.as_str()) {
            return Ok(None);
        }
        let entity = view.entity(ccid.as_str()).await?;
        let entity = entity.ok_or_else(|| Error::NotFound(format!("{ccid} is not known here")))?;
        Ok(Some(Requester::entity(ccid.as_str(), entity, None)))
    }

    /// Which of the records in a stack the caller may read.
    async fn readable_keys(
        &self,
        view: &mut AccessView<'_>,
        key: &str,
        policies: &[TracedPolicy],
    ) -> Result<HashSet<String>> {
        let carriers = policies.iter().flat_map(|policy| policy.via.iter().chain([&policy.key]));
        let keys = BTreeSet::from_iter(carriers.map(String::as_str).chain([key]));
        let entries = view.snapshot.entries(&Vec::from_iter(keys.iter().copied().map(Name::Record))).await?;
        let admitted = Gate { view, requester: self.caller }.admit(entries).await?;
        let mut readable = HashSet::from_iter(admitted.iter().flatten().map(|it| Entry::href(it.entry())));
        // A deleted timeline still governs. The stored copy of a foreign one's policy may be from before it was locked.
        readable.extend(keys.into_iter().filter(|key| self.caller.is(key::owner(key))).map(str::to_owned));
        Ok(readable)
    }
}

fn describe_stack(global: &Step, policies: &[&TracedPolicy], hides_outcomes: bool) -> Vec<Value> {
    let mut bytes_left = MAX_QUOTED_BYTES;
    let mut quote = |text: &dyn Fn() -> String| {
        let text = (bytes_left > 0).then(text).unwrap_or_default();
        bytes_left = bytes_left.saturating_sub(text.len());
        serde_json::from_str::<Value>(&text).unwrap_or_default()
    };
    let mut stack = Vec::new();
    for (step, policy) in [(global, None)].into_iter().chain(policies.iter().map(|it| (&it.step, Some(it)))) {
        let mut layer = policy.map_or(json!({}), |TracedPolicy { key, via, attachment, is_usable, .. }| {
            let params = quote(&|| attachment.params().to_string());
            json!({ "key": key, "via": via, "url": attachment.url(), "params": params, "isUsable": is_usable })
        });
        if !hides_outcomes {
            let held = step.statements.iter().take(MAX_HELD_STATEMENTS);
            layer["held"] = held
                .map(|(number, text)| json!({ "number": number, "statement": quote(&|| text.to_string()) }))
                .collect();
            (layer["conclusion"], layer["decides"]) = (json!(step.conclusion), step.decides.into());
        }
        stack.push(layer);
    }
    stack
}
