use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::{Client, Request};
use precast_protocol::{Ccid, Draft, Key, SignedDocument, Signer, key::SCHEME};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    audience::Audience,
    commits,
    connection::{Connection, absolute_parent},
    policies::{self, PRIVATE, RESTRICT_READERS},
    privacy::{confirm_hidden, other_server_warnings},
    stacks::{Held, Protection, Stacks},
};
use crate::output::{print_json, print_members, terminal};

/// Say who may read a key and everything below it. With no flag, print who may.
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  precast share diary --nobody
  precast share diary --with con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3
  precast share diary")]
pub(crate) struct Share {
    /// A cckv URI, or a key in your own namespace. It gets an empty record if it has none
    key: String,
    /// Add a reader. If the key was public, it is then for its readers only. May be repeated
    #[arg(long, value_name = "CCID", value_delimiter = ',', value_parser = parse_reader)]
    with: Vec<Ccid>,
    /// Remove a reader. May be repeated
    #[arg(long, value_name = "CCID", value_delimiter = ',', value_parser = parse_reader)]
    without: Vec<Ccid>,
    /// Only you may read
    #[arg(long, conflicts_with_all = ["with", "without", "everyone"])]
    nobody: bool,
    /// Everyone may read, guests included
    #[arg(long, conflicts_with_all = ["with", "without"])]
    everyone: bool,
}

impl Share {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let is_change = self.nobody || self.everyone || !self.with.is_empty() || !self.without.is_empty();
        let (client, signer) = match is_change {
            true => connection.signing_client().map(|(client, signer)| (client, Some(signer)))?,
            false => (connection.client()?, None),
        };
        let key: Key = absolute_parent(&client, &self.key)?.parse()?;
        let (key, mut stacks) = (key.as_str(), Stacks::new(&client).await?);
        stacks.load(&[key]).await?;
        if let Held::Unreadable(reason) = stacks.held(key) {
            bail!("cannot tell who may read {key}: {reason}");
        }
        // A mistyped key would otherwise pass for the one that was meant.
        let was_empty =
            matches!(stacks.held(key), Held::Nothing) && !stacks.have_keys_below(&[key]).await?[0];
        match signer {
            Some(signer) => self.change(&client, &signer, &mut stacks, key).await?,
            None if was_empty => terminal::warn(format_args!("this server holds nothing at or below {key}")),
            None => {}
        }
        print(connection, &stacks, key, was_empty && is_change)
    }

    async fn change(&self, client: &Client, signer: &Signer, stacks: &mut Stacks, key: &str) -> Result<()> {
        if let Some(both) = self.with.iter().find(|reader| self.without.contains(reader)) {
            bail!("{both} is given with both --with and --without");
        }
        let stored = match client.send(Request::resolve(key)).await {
            Err(error) if error.is_status(404) => None,
            stored => Some(stored?),
        };
        let document = stored.as_ref().map(SignedDocument::parse).transpose()?;
        if let Some(author) =
            document.as_ref().map(|document| &document.author).filter(|author| *author != signer.ccid())
        {
            bail!(
                "{key} is by {author}, and changing its policy would sign it as yours; share a key above it"
            );
        }
        let before = document.as_ref().map(Protection::of);
        let mut protection = before.clone().unwrap_or_default();
        protection.policy = self.policy(protection.policy.unwrap_or_default(), signer, key)?;
        stacks.set(key, Held::Record(protection.clone())).await?;
        self.check_effect(stacks, key)?;

        if before.as_ref() != Some(&protection) {
            other_server_warnings(stacks, key).iter().for_each(terminal::warn);
            commits::store(client, &sign_with_policy(client, signer, key, stored, protection.policy).await?)
                .await?;
        }
        if stacks.is_public(key) { Ok(()) } else { confirm_hidden(stacks, key).await }
    }

    /// The stored policy with its list of readers changed. What it says about writing stays.
    fn policy(&self, stored: Value, signer: &Signer, key: &str) -> Result<Option<Value>> {
        let is_lock = |entry: &Value| [PRIVATE, RESTRICT_READERS].contains(&policies::url_of(entry));
        let (locks, mut entries): (Vec<Value>, Vec<Value>) =
            policies::entries(&stored).iter().cloned().partition(is_lock);
        if !self.everyone {
            ensure!(
                self.nobody || !self.with.is_empty() || !locks.is_empty(),
                "{key} has no list of readers of its own to remove anyone from, so nothing was changed; change the key \
                 above it that has the list, or start one with --nobody or --with"
            );
            let mut readers = if self.nobody { BTreeSet::new() } else { listed_readers(&locks) };
            readers.extend(self.with.iter().map(Ccid::as_str));
            for reader in &self.without {
                if !readers.remove(reader.as_str()) {
                    terminal::warn(format_args!("{reader} was not among the readers of {key}"));
                }
            }
            // Only a namespace's owner can always read.
            if precast_protocol::key::owner(key) != signer.ccid().as_str() {
                readers.insert(signer.ccid().as_str());
            }
            // As the official client locks a profile. The default makes the list cover the record itself too.
            let lock = json!({ "url": RESTRICT_READERS, "params": { "entities": readers }, "defaults": { "record:read": "no" } });
            entries.insert(0, lock);
        }
        Ok((!entries.is_empty()).then(|| json!({ "entries": entries })))
    }

    /// The outermost policy wins (CIP-12 §6.3), so this one may not have the last word.
    fn check_effect(&self, stacks: &Stacks, key: &str) -> Result<()> {
        for audience in [stacks.audience(key), stacks.audience_below(key)] {
            let Some(problem) = self.unmet_wish(&audience) else { continue };
            // Hiding is worth doing even if it cannot be foreseen in full. The server is asked afterwards.
            if audience.is_uncertain && !self.everyone {
                terminal::warn(format_args!("it may be that {problem}"));
                return Ok(());
            }
            let mut others = stacks.governing_keys(key);
            others.retain(|other| other != key);
            let cause = match &others[..] {
                [] => "another entry of its policy, or of a timeline that it is sent to".into(),
                others => format!("the policy of {}", others.join(" or ")),
            };
            bail!("nothing was changed, since {problem}: {cause} decides that");
        }
        Ok(())
    }

    fn unmet_wish(&self, audience: &Audience) -> Option<String> {
        if self.everyone {
            return (!audience.has_guests).then(|| format!("only {audience} could read it"));
        }
        if audience.has_guests || audience.has_other_users {
            return Some(format!("{audience} could still read it"));
        }
        let shut_out = self.with.iter().find(|reader| !audience.has(reader.as_str()));
        let let_in = self.without.iter().find(|reader| audience.has(reader.as_str()));
        (shut_out.map(|reader| format!("{reader} could still not read it")))
            .or(let_in.map(|reader| format!("{reader} could still read it")))
    }
}

/// Those that are on every list.
fn listed_readers(locks: &[Value]) -> BTreeSet<&str> {
    let lists = locks.iter().filter(|entry| policies::url_of(entry) == RESTRICT_READERS).map(|entry| {
        let listed = entry["params"]["entities"].as_array().into_iter().flatten().filter_map(Value::as_str);
        listed.filter(|reader| reader.parse::<Ccid>().is_ok()).collect::<BTreeSet<&str>>()
    });
    lists.reduce(|left, right| &left & &right).unwrap_or_default()
}

/// The stored record's other members are copied as text, so that no number is rounded and none is left out.
async fn sign_with_policy(
    client: &Client,
    signer: &Signer,
    key: &str,
    stored: Option<SignedDocument>,
    policy: Option<Value>,
) -> Result<SignedDocument> {
    let members_of = |text: &str| serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(text);
    let empty = client.sign(&Draft::record(key, json!({}))).await?;
    let mut members = members_of(&stored.as_ref().unwrap_or(&empty).document)?;
    members.extend(members_of(&empty.document)?.remove_entry("createdAt"));
    match policy {
        Some(policy) => members.insert("policy".into(), to_raw_value(&policy)?),
        None => members.remove("policy"),
    };
    let mut signed = signer.sign_text(serde_json::to_string(&members)?);
    signed.parse().context("the record with its readers")?;
    signed.references = empty.references;
    Ok(signed)
}

fn print(connection: &Connection, stacks: &Stacks, key: &str, is_new: bool) -> Result<()> {
    let (record, below) = (stacks.audience(key), stacks.audience_below(key));
    if record.is_uncertain || below.is_uncertain {
        terminal::warn(
            "a policy here cannot be read, or depends on followers or content, so this may not be exact",
        );
    }
    if connection.wants_json() {
        return print_json(&json!({
            "key": key,
            "readers": record.readers(),
            "excluded": record.excluded(),
            "readersBelow": below.readers(),
            "excludedBelow": below.excluded(),
            "isNew": is_new,
        }));
    }
    let members = [("key", key.to_owned()), ("readers", record.to_string()), ("below it", below.to_string())];
    let note =
        is_new.then(|| ("note", "nothing was at or below this key before; check its spelling".to_owned()));
    print_members(members.into_iter().chain(note))
}

fn parse_reader(typed: &str) -> Result<Ccid> {
    let typed = typed.trim().to_ascii_lowercase();
    Ok(typed.strip_prefix(SCHEME).unwrap_or(&typed).trim_end_matches('/').parse()?)
}
