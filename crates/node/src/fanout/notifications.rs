//! What a live commit owes to unread counters and to push subscribers. It is written in the commit's own transaction, so
//! each new row counts exactly once, whatever is killed and however many replicas run.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use precast_protocol::{Time, key};
use precast_store::{Effect, Entry, Name, Role, Status};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    base::Result,
    engine::{Job, JobKind, Table, View},
};

/// The number of unread notifications, by CCID.
pub(crate) const UNREAD: Table<u64> = Table::json(26, "unread counters");
/// By namespace: the users who want pushes about it, each with their prefixes in it.
pub(crate) const WATCHERS: Table<BTreeMap<String, BTreeSet<String>>> = Table::json(27, "push watchers");

/// A push is queued under its subscriber, and from there under each device, so that a slow one holds up no other.
pub(crate) const PUSHES: JobKind<Push> = JobKind::new("push");
const RETRIED_FOR: Duration = Duration::from_mins(5);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Push {
    /// The CDID of what is new. `None` tells devices that the counter has been reset.
    pub(crate) document: Option<String>,
    /// The endpoint of the device that it is for. `None` in the subscriber's own queue.
    pub(crate) device: Option<String>,
    pub(crate) queued_at_nanos: i64,
}

impl Push {
    pub(crate) fn new(document: Option<String>, now: Time) -> Self {
        Self { document, device: None, queued_at_nanos: now.unix_nanos() }
    }

    /// The name of its queue is the subscriber's CCID, and then a slash if it is for a device.
    pub(crate) fn enqueue(self, subscriber: &str, due: Time) -> Effect {
        let id = self.document.as_deref().unwrap_or("reset").to_owned();
        let queue = match &self.device {
            Some(endpoint) => format!("{subscriber}/{:016x}", xxh3_64(endpoint.as_bytes())),
            None => subscriber.to_owned(),
        };
        let expires_at = Time::from_unix_nanos(self.queued_at_nanos) + RETRIED_FOR;
        PUSHES.enqueue(&queue, &Job::new(id, self, expires_at), due)
    }
}

/// The key that subscribers know a new entry by: a record's own, or an association's target.
pub(crate) fn source_of(entry: &Entry) -> Option<&str> {
    match &entry.role {
        _ if entry.status != Status::Current => None,
        Role::Record(record) => Some(&record.key),
        Role::Association(association) => Some(&association.target),
        _ => None,
    }
}

/// The effects that go with those of a commit, which have not been applied yet.
pub(crate) async fn notification_effects(view: &mut View<'_>, effects: &[Effect]) -> Result<Vec<Effect>> {
    let logged = effects
        .iter()
        .filter_map(|effect| if let Effect::Log(entry) = effect { Some(&**entry) } else { None });
    let logged = Vec::from_iter(logged.filter_map(|entry| Some((entry, source_of(entry)?))));
    let namespaces =
        Vec::from_iter(BTreeSet::from_iter(logged.iter().map(|(entry, _)| entry.owner().to_owned())));
    let watchers = WATCHERS.get_all(&mut *view.snapshot, &namespaces).await?;
    let watchers = BTreeMap::from_iter(namespaces.iter().map(String::as_str).zip(watchers));

    let (mut added, mut unread) = (Vec::new(), BTreeMap::<&str, u64>::new());
    for (entry, source) in logged {
        let watching = watchers[entry.owner()].iter().flatten();
        let watching = watching.filter(|(ccid, prefixes)| {
            **ccid != entry.author && prefixes.iter().any(|it| source.starts_with(it))
        });
        let subscribers = Vec::from_iter(watching.map(|(ccid, _)| ccid));
        let is_counted =
            entry.record().is_some() && entry.author != entry.owner() && is_in_notify_timeline(source);
        // An edit writes a post's rows again, which is no news.
        if (subscribers.is_empty() && !is_counted)
            || (entry.record().is_some() && view.snapshot.entry(Name::Record(source)).await?.is_some())
        {
            continue;
        }
        if is_counted {
            *unread.entry(entry.owner()).or_default() += 1;
        }
        let push = Push::new(Some(entry.cdid.to_string()), view.now);
        added.extend(subscribers.into_iter().map(|subscriber| push.clone().enqueue(subscriber, view.now)));
    }
    for (owner, more) in unread {
        added.push(UNREAD.put(owner, &(UNREAD.get(&mut *view.snapshot, owner).await?.unwrap_or(0) + more)));
    }
    Ok(added)
}

/// Whether it is a row of `cckv://<ccid>/concrnt.world/profiles/*/notify-timeline`.
fn is_in_notify_timeline(uri: &str) -> bool {
    let profile = key::parent(uri).and_then(|timeline| timeline.strip_suffix("/notify-timeline"));
    let root =
        profile.and_then(key::parent).and_then(|profiles| profiles.strip_suffix("/concrnt.world/profiles"));
    root.is_some_and(|root| key::parent(root).is_none() && key::owner(root).starts_with("con1"))
}
