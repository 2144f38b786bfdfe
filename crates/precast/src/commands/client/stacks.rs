//! Works out who may read a key, before and after a change, so that a command can speak up before it publishes
//! anything. It reads the records above the key and their timelines, and folds their policies as a server does
//! (CIP-12 §5.3).

use std::{
    cell::Cell,
    collections::{BTreeSet, HashMap},
};

use anyhow::{Context as _, Result};
use precast_client::{Client, Error, Query, Request};
use precast_policy::{Action, Call, Calls, Context, Evaluation, Subject, Unit, Verdict};
use precast_protocol::{Ccid, Document, SignedDocument, batch::MAX_PARTS, key};
use serde_json::{Value, json};

use super::{
    audience::Audience,
    policies::{self, Policies},
};

const MIN_KEYS_TO_SKIP: usize = 64;

/// The members of a record that have a say in who reads it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Protection {
    pub(super) policy: Option<Value>,
    pub(super) distributes: Vec<String>,
}

/// What a key holds.
#[derive(Clone, Debug)]
pub(super) enum Held {
    Nothing,
    /// A record that the caller may not read or that is damaged, with the reason.
    Unreadable(String),
    Record(Protection),
}

pub(super) struct Stacks {
    client: Client,
    guest: Client,
    globals: Value,
    held: HashMap<String, Held>,
    /// The records that are hidden by a timeline whose policy cannot be read here, with their `distributes`.
    hidden_by_timeline: HashMap<String, Vec<String>>,
    pub(super) policies: Policies,
}

/// The units of one record and of its timelines.
struct Layer<'a> {
    key: &'a str,
    of_timelines: Vec<Unit>,
    own: Vec<Unit>,
}

#[derive(Default)]
struct Stack<'a> {
    layers: Vec<Layer<'a>>,
    named: BTreeSet<&'a str>,
    has_unseen_lock: bool,
    is_uncertain: Cell<bool>,
    no_acks: Value,
}

impl Held {
    /// A command signs the policy that it keeps, so it must not take one from a text that has changed.
    fn of(signed: &SignedDocument) -> Self {
        let has_its_id = |document: &Document| {
            signed.ccfs.as_ref().is_none_or(|ccfs| ccfs.ends_with(&document.cdid.to_string()))
        };
        match signed.parse().ok().filter(has_its_id) {
            Some(document) => Self::Record(Protection::of(&document)),
            None => Self::Unreadable("its text on the server is damaged".into()),
        }
    }
}

impl Protection {
    pub(super) fn of(document: &Document) -> Self {
        Self {
            policy: document.policy.clone(),
            distributes: document.distributes.iter().map(ToString::to_string).collect(),
        }
    }
}

impl Stacks {
    pub(super) async fn new(client: &Client) -> Result<Self> {
        let discovery = client.discovery().await?;
        Ok(Self {
            globals: json!({ "fqdn": discovery.domain, "csid": discovery.csid }),
            client: client.clone(),
            guest: client.as_guest(),
            held: HashMap::new(),
            hidden_by_timeline: HashMap::new(),
            policies: Policies::default(),
        })
    }

    /// Reads the stacks of `keys`.
    pub(super) async fn load(&mut self, keys: &[&str]) -> Result<()> {
        let levels: BTreeSet<&str> = keys.iter().flat_map(|&key| key::ancestors(key).chain([key])).collect();
        self.skip_empty_folders(&levels).await?;
        self.read(levels.iter().copied()).await?;
        let sent_to: Vec<String> = levels.iter().flat_map(|key| self.protection(key).distributes).collect();
        self.read(sent_to.iter().map(String::as_str)).await?;

        // A timeline may be deleted, locked or on another server. Then only asking as a guest shows its effect.
        let is_doubtful = |key: &&str| {
            let is_unseen = |timeline: &String| !matches!(self.held(timeline), Held::Record(_));
            self.protection(key).distributes.iter().any(is_unseen) && self.is_public(key)
        };
        let doubtful: Vec<&str> = levels.into_iter().filter(is_doubtful).collect();
        for (key, is_shown) in doubtful.iter().zip(self.are_shown_to_guests(&doubtful).await?) {
            if !is_shown {
                self.hidden_by_timeline.insert(key.to_string(), self.protection(key).distributes);
            }
        }
        Ok(())
    }

    /// One request shows that thousands of keys are new, if there is nothing below their parent.
    async fn skip_empty_folders(&mut self, keys: &BTreeSet<&str>) -> Result<()> {
        let mut by_parent: HashMap<&str, Vec<&str>> = HashMap::new();
        for key in keys.iter().filter(|key| !self.held.contains_key(**key)) {
            by_parent.entry(key::parent(key).unwrap_or_default()).or_default().push(key);
        }
        by_parent.retain(|parent, children| children.len() >= MIN_KEYS_TO_SKIP && !parent.is_empty());
        let parents = Vec::from_iter(by_parent.keys().copied());
        for (parent, is_used) in parents.iter().zip(self.have_keys_below(&parents).await?) {
            let unused = by_parent[parent].iter().filter(|_| !is_used);
            self.held.extend(unused.map(|key| (key.to_string(), Held::Nothing)));
        }
        Ok(())
    }

    async fn read(&mut self, keys: impl Iterator<Item = &str>) -> Result<()> {
        let unread: BTreeSet<&str> = keys.filter(|key| !self.held.contains_key(*key)).collect();
        for keys in Vec::from_iter(unread).chunks(MAX_PARTS) {
            let answers = self.client.run_all(keys.iter().copied().map(Request::resolve)).await;
            for (key, answer) in keys.iter().zip(answers) {
                let held = match answer {
                    Ok(signed) => Held::of(&signed),
                    Err(error) if error.is_status(404) => Held::Nothing,
                    Err(Error::Status { status, message, .. }) if status == 403 => {
                        Held::Unreadable(self.client.ignored_token().unwrap_or(message))
                    }
                    Err(error) => return Err(error).with_context(|| format!("cannot look at {key}")),
                };
                self.set(key, held).await?;
            }
        }
        Ok(())
    }

    /// Goes on as if the key held this.
    pub(super) async fn set(&mut self, key: &str, held: Held) -> Result<()> {
        if let Held::Record(Protection { policy: Some(policy), .. }) = &held {
            self.policies.load(&self.client, policy).await?;
        }
        self.held.insert(key.to_owned(), held);
        Ok(())
    }

    pub(super) fn held(&self, key: &str) -> &Held {
        self.held.get(key).unwrap_or(&Held::Nothing)
    }

    /// That of a key with no readable record is empty.
    pub(super) fn protection(&self, key: &str) -> Protection {
        if let Held::Record(protection) = self.held(key) { protection.clone() } else { Protection::default() }
    }

    /// Whether a namespace is that of the server itself.
    pub(super) fn is_servers(&self, owner: &str) -> bool {
        self.globals["fqdn"] == owner || self.globals["csid"] == owner
    }

    /// Whether a guest may read the record. It is cheaper than [`Self::audience`].
    pub(super) fn is_public(&self, key: &str) -> bool {
        self.permits(&self.stack(key), key, "")
    }

    /// Whether a guest may read a plain record below the key.
    pub(super) fn is_public_below(&self, key: &str) -> bool {
        self.permits(&self.stack(key), &child_of(key), "")
    }

    pub(super) fn audience(&self, key: &str) -> Audience {
        self.audience_in(&self.stack(key), key)
    }

    /// Who may read a plain record below the key.
    pub(super) fn audience_below(&self, key: &str) -> Audience {
        self.audience_in(&self.stack(key), &child_of(key))
    }

    /// Whether the record's own policy would hide it from guests, if nothing outranked that.
    pub(super) fn hides_itself(&self, key: &str) -> bool {
        let mut stack = self.stack(key);
        stack.layers.retain(|layer| layer.key == key);
        stack.layers.iter_mut().for_each(|layer| layer.of_timelines.clear());
        !self.permits(&stack, key, "")
    }

    /// The keys whose records may have a say in who reads this one.
    pub(super) fn governing_keys(&self, key: &str) -> Vec<String> {
        let levels = key::ancestors(key).chain([key]);
        let with_timelines =
            levels.flat_map(|key| self.protection(key).distributes.into_iter().chain([key.to_owned()]));
        let governs = |key: &String| {
            let policy = self.protection(key).policy.unwrap_or_default();
            policies::entries(&policy).iter().any(|entry| self.policies.may_govern_reads(entry))
        };
        with_timelines.filter(governs).collect()
    }

    /// What the server really does.
    pub(super) async fn are_shown_to_guests(&self, keys: &[&str]) -> Result<Vec<bool>> {
        let answers = self.guest.run_all(keys.iter().copied().map(Request::resolve)).await;
        let is_shown = |answer: precast_client::Result<_>| match answer {
            Err(error) if error.is_status(403) || error.is_status(404) => Ok(false),
            other => Ok(other.map(|_| true)?),
        };
        answers.into_iter().map(is_shown).collect()
    }

    /// Whether each key has records below it on the server. A page's cursor shows hidden ones too (CIP-5 §3.3).
    pub(super) async fn have_keys_below(&self, keys: &[&str]) -> Result<Vec<bool>> {
        let pages = keys.iter().map(|key| Request::page(Query::prefix(format!("{key}/")).limit(1)));
        self.client.run_all(pages).await.into_iter().map(|page| Ok(page?.prev.is_some())).collect()
    }

    /// The layers down to that of `last`, which are also those of a plain record below it.
    fn stack<'a>(&'a self, last: &'a str) -> Stack<'a> {
        let mut stack = Stack { no_acks: json!([]), ..Stack::default() };
        for key in key::ancestors(last).chain([last]) {
            let own = self.units(key, &mut stack);
            let Held::Record(Protection { distributes, .. }) = self.held(key) else { continue };
            // What the others do has been found out by asking as a guest.
            let seen = distributes.iter().filter(|timeline| matches!(self.held(timeline), Held::Record(_)));
            let of_timelines = seen.flat_map(|timeline| self.units(timeline, &mut stack)).collect();
            let is_still_sent =
                |before: &Vec<String>| before.iter().all(|timeline| distributes.contains(timeline));
            stack.has_unseen_lock |= self.hidden_by_timeline.get(key).is_some_and(is_still_sent);
            stack.layers.push(Layer { key, of_timelines, own });
        }
        stack
    }

    fn units<'a>(&'a self, key: &str, stack: &mut Stack<'a>) -> Vec<Unit> {
        match self.held(key) {
            Held::Record(Protection { policy: Some(policy), .. }) => {
                collect_ccids(policy, &mut stack.named);
                stack.is_uncertain.update(|was| was || self.policies.has_unknown(policy));
                self.policies.units(policy)
            }
            Held::Unreadable(_) => {
                stack.is_uncertain.set(true);
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn audience_in(&self, stack: &Stack<'_>, key: &str) -> Audience {
        let owner = Some(key::owner(key)).filter(|owner| !self.is_servers(owner));
        let named = stack.named.iter().copied().chain(owner);
        let named = named.map(|ccid| (ccid.to_owned(), self.permits(stack, key, ccid))).collect();
        let (has_guests, has_other_users) =
            (self.permits(stack, key, ""), self.permits(stack, key, "someone"));
        Audience {
            has_guests,
            has_other_users,
            named,
            is_uncertain: stack.is_uncertain.get() || stack.has_unseen_lock,
        }
    }

    /// A guest's CCID is empty.
    fn permits(&self, stack: &Stack<'_>, key: &str, ccid: &str) -> bool {
        if stack.has_unseen_lock {
            return ccid == key::owner(key);
        }
        let domain = if ccid.is_empty() { &json!("") } else { &self.globals["fqdn"] };
        let requester = json!({ "ccid": ccid, "domain": domain });
        let unknown_document = || {
            stack.is_uncertain.set(true);
            json!({ "kind": "record", "key": key })
        };
        let author = self.client.signer().map(|signer| signer.ccid().as_str());
        let subject = Subject::new(Some(key), author, &unknown_document);
        let context = Context { requester: &requester, globals: &self.globals, calls: stack };
        let mut evaluation = Evaluation::new(Action::RecordRead, key, &subject, context);
        for layer in &stack.layers {
            evaluation.add_virtual_layer(key::parent(layer.key).unwrap_or_default(), &layer.of_timelines);
            evaluation.add_layer(layer.key, &layer.own);
        }
        evaluation.verdict() == Verdict::Permitted
    }
}

/// Answers as for someone who follows nobody.
impl Calls for Stack<'_> {
    fn answer(&self, _: Call) -> Option<&Value> {
        self.is_uncertain.set(true);
        Some(&self.no_acks)
    }
}

fn child_of(key: &str) -> String {
    format!("{key}/x")
}

fn collect_ccids<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) if text.parse::<Ccid>().is_ok() => _ = found.insert(text),
        Value::Array(elements) => elements.iter().for_each(|element| collect_ccids(element, found)),
        Value::Object(members) => members.values().for_each(|member| collect_ccids(member, found)),
        _ => {}
    }
}
