//! Looks at what a `put` would do to who may read, before anything is written.
//!
//! A record is always written whole, so leaving a policy out publishes it. What was not asked for is therefore kept,
//! what contradicts the user's evident wish is refused, and any other widening is said.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use precast_protocol::key;
use serde_json::Value;

use super::stacks::{Held, Protection, Stacks};
use crate::output::terminal;

/// What the user has said about one record's protection.
#[derive(Clone, Debug)]
pub(super) struct Wish {
    pub(super) key: String,
    /// `None` keeps the stored policy, and `Some(None)` drops it.
    pub(super) policy: Option<Option<Value>>,
    pub(super) distributes: Vec<String>,
}

/// Goes through the writes of one command in order. Each sees those before it.
pub(super) struct Review {
    stacks: Stacks,
    is_forced: bool,
    /// The keys that the earlier writes lie below.
    parents: HashSet<String>,
    /// What is to be said about a key if it has keys below it, and whether that refuses the command.
    if_keys_below: Vec<(String, String, bool)>,
    warnings: BTreeSet<String>,
}

impl Review {
    pub(super) async fn begin(mut stacks: Stacks, wishes: &[&Wish], is_forced: bool) -> Result<Self> {
        let keys = wishes.iter().flat_map(|wish| wish.distributes.iter().chain([&wish.key]));
        stacks.load(&keys.map(String::as_str).collect::<Vec<_>>()).await?;
        Ok(Self {
            stacks,
            is_forced,
            parents: HashSet::new(),
            if_keys_below: Vec::new(),
            warnings: BTreeSet::new(),
        })
    }

    /// Gives the protection that the record is to be written with.
    pub(super) async fn add(&mut self, wish: &Wish) -> Result<Protection> {
        let key = wish.key.as_str();
        let (held, stored) = (self.stacks.held(key).clone(), self.stacks.protection(key));
        let policy = wish.policy.clone().unwrap_or(stored.policy.clone());
        let mut protection = Protection { policy, distributes: wish.distributes.clone() };

        let may_widen = protection != stored && matches!(held, Held::Record(_));
        let before = may_widen.then(|| (self.stacks.audience(key), self.stacks.audience_below(key)));
        self.stacks.set(key, Held::Record(protection.clone())).await?;
        if let Some((before, before_below)) = before {
            let (after, after_below) = (self.stacks.audience(key), self.stacks.audience_below(key));
            let (widens, widens_below) =
                (after.is_wider_than(&before), after_below.is_wider_than(&before_below));
            if (widens || widens_below) && wish.policy.is_none() && wish.distributes.is_empty() {
                self.warn(format!(
                    "{key} stays in its timelines, since their policy protects it; --policy none takes it out"
                ));
                protection = stored;
                self.stacks.set(key, Held::Record(protection.clone())).await?;
            } else {
                if widens {
                    self.warn(format!("{key} becomes readable by {after}"));
                }
                if widens_below {
                    let message = format!(
                        "the records below {key}, and any sent to it, become readable by {after_below}"
                    );
                    // Whoever hides a record does not mean to publish what is below it.
                    let is_refusal = after_below.has_guests && !after.has_guests && !self.is_forced;
                    if is_refusal {
                        self.if_has_keys_below(key, message.clone(), true);
                    }
                    // A post stays under a timeline's policy even without a row there.
                    self.warn(message);
                }
            }
        }
        if let (Held::Unreadable(reason), None) = (&held, &wish.policy) {
            self.check_unreadable(key, reason)?;
        }
        if let Some(Some(policy)) = &wish.policy {
            self.check_given_policy(key, policy)?;
        }
        self.check_surroundings(key, &protection)?;
        self.parents.extend(key::ancestors(key).map(str::to_owned));
        Ok(protection)
    }

    /// Whether a record is public after the writes so far, and whether those below it are.
    pub(super) fn publicity(&self, key: &str) -> [bool; 2] {
        [self.stacks.is_public(key), self.stacks.is_public_below(key)]
    }

    /// Says what there is to say, and fails if a write is refused. Gives the stacks as they will be.
    pub(super) async fn finish(mut self) -> Result<Stacks> {
        let pending = std::mem::take(&mut self.if_keys_below);
        let unknown: Vec<&str> = pending.iter().map(|(key, ..)| key.as_str()).collect();
        let on_server = self.stacks.have_keys_below(&unknown).await?;
        for ((key, message, is_refusal), is_on_server) in pending.iter().zip(on_server) {
            if !is_on_server && !self.parents.contains(key) {
                continue;
            }
            ensure!(
                !is_refusal,
                "nothing was written: {message}. `precast share {key} --nobody` hides them all, and --force goes ahead"
            );
            self.warn(message.clone());
        }
        self.warnings.iter().for_each(terminal::warn);
        Ok(self.stacks)
    }

    /// One may be allowed to overwrite a record that one may not read.
    fn check_unreadable(&mut self, key: &str, reason: &str) -> Result<()> {
        let problem =
            format!("the policy of {key} cannot be kept, since the record cannot be read ({reason})");
        ensure!(!self.stacks.is_public(key) || self.is_forced, "{problem}; give --policy, or --policy none");
        self.warn(problem);
        Ok(())
    }

    fn check_given_policy(&mut self, key: &str, policy: &Value) -> Result<()> {
        let (is_public, is_public_below) = (self.stacks.is_public(key), self.stacks.is_public_below(key));
        let mistakes = self.stacks.policies.mistakes(policy).join("; ");
        if !mistakes.is_empty() {
            ensure!(
                self.is_forced || !(is_public || is_public_below),
                "the policy would leave {key} public: {mistakes}. Nothing was written; --force writes it as it is"
            );
            self.warn(format!("the policy has a mistake: {mistakes}"));
        } else if self.stacks.policies.has_unknown(policy) {
            self.warn(
                "this server does not show how it reads the policy, so a mistake in it would go unnoticed"
                    .into(),
            );
        } else if is_public && !is_public_below {
            self.warn(format!(
                "the policy hides only what is below {key}, and not that record; `precast share` hides both"
            ));
        } else if !is_public && is_public_below {
            self.if_has_keys_below(key, covers_only_itself(key), false);
        }
        Ok(())
    }

    fn check_surroundings(&mut self, key: &str, protection: &Protection) -> Result<()> {
        if !self.stacks.is_public(key) {
            self.warnings.extend(other_server_warnings(&self.stacks, key));
            return Ok(());
        }
        if protection.policy.is_some() && self.stacks.hides_itself(key) && !self.is_forced {
            let others = self.stacks.governing_keys(key).into_iter().filter(|other| other != key);
            bail!(
                "{key} would be public in spite of its policy, which that of {} outranks; --force writes it all the same",
                others.collect::<Vec<_>>().join(" or ")
            );
        }
        let is_hidden = |timeline: &&String| !self.stacks.is_public_below(timeline);
        if let Some(timeline) = protection.distributes.iter().find(is_hidden) {
            self.warn(format!(
                "{timeline} is hidden from guests, but what is sent to it is public: only a timeline's own policy \
                 covers its posts. `precast share {timeline} --nobody` gives it one"
            ));
        }
        let has_policy = |above: &&str| self.stacks.protection(above).policy.is_some();
        if let Some(above) =
            key::ancestors(key).filter(has_policy).find(|above| !self.stacks.is_public(above))
        {
            self.warn(covers_only_itself(above));
        }
        Ok(())
    }

    fn if_has_keys_below(&mut self, key: &str, message: String, is_refusal: bool) {
        self.if_keys_below.push((key.to_owned(), message, is_refusal));
    }

    fn warn(&mut self, message: String) {
        self.warnings.insert(message);
    }
}

fn covers_only_itself(key: &str) -> String {
    format!(
        "{key} is private, but that covers only the record itself: one below it is public unless it has a policy of \
         its own. `precast share {key} --nobody` covers them all"
    )
}

/// A timeline's server is sent the whole record (CIP-7 §4.1).
pub(super) fn other_server_warnings(stacks: &Stacks, key: &str) -> Vec<String> {
    let may_be_elsewhere = |timeline: &String| {
        let owner = key::owner(timeline);
        owner != key::owner(key)
            && !stacks.is_servers(owner)
            && matches!(stacks.held(timeline), Held::Nothing)
    };
    let timelines = stacks.protection(key).distributes.into_iter().filter(may_be_elsewhere);
    let warning = |timeline: String| {
        format!(
            "this server does not hold {timeline}; if another does, it gets the record whatever its policy"
        )
    };
    if stacks.is_public(key) { Vec::new() } else { timelines.map(warning).collect() }
}

/// Another server may read a policy differently, so a record that should be hidden is asked for as a guest.
pub(super) async fn confirm_hidden(stacks: &Stacks, key: &str) -> Result<()> {
    let is_shown = stacks.are_shown_to_guests(&[key]).await?[0];
    ensure!(!is_shown, "{key} was stored, but the server shows it to guests in spite of its policy");
    Ok(())
}
