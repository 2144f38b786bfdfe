//! What an entry adds to its author's figures, and how a plan changes that.

use std::collections::HashMap;

use precast_protocol::{Cdid, Order, Time};
use precast_store::{Effect, Entry, Listing, Name, Position, Role, Set, Snapshot, Status};

const ENTRIES_PER_READ: usize = 256;
/// The official app's posts, replies and reroutes.
const POST_SCHEMAS: &str = "https://schema.concrnt.world/m/";

#[derive(Clone)]
pub(crate) struct Footprint {
    pub(crate) author: String,
    pub(super) cdid: Cdid,
    /// `None` if it is only about to be logged.
    pub(super) received_at: Option<Time>,
    pub(super) bytes: u64,
    /// Whether it only waits to be collected.
    pub(super) is_spent: bool,
    pub(super) is_post: bool,
    /// Whether it is a current association or ack in somebody else's namespace.
    pub(super) is_elsewhere: bool,
    /// When its author signed it. `None` if a server has made it.
    pub(super) signed_at: Option<Time>,
    /// The server that an Entity Document names.
    pub(super) home: Option<String>,
}

/// One entry before and after an effect.
pub(crate) struct FootprintChange {
    pub(super) before: Option<Footprint>,
    pub(super) after: Option<Footprint>,
}

impl Footprint {
    pub(super) fn of(entry: &Entry) -> Self {
        let is_current = entry.status == Status::Current;
        let is_own_record = entry.record().is_some() && entry.reference().is_none();
        let is_attached = matches!(entry.role, Role::Association(_) | Role::Ack(_));
        Self {
            author: entry.author.clone(),
            cdid: entry.cdid,
            received_at: Some(entry.received_at),
            bytes: entry.signed.len() as u64,
            is_spent: !entry.is_held() || matches!(entry.role, Role::Delete { .. }),
            is_post: is_current && is_own_record && entry.schema.starts_with(POST_SCHEMAS),
            is_elsewhere: is_current && is_attached && entry.owner() != entry.author,
            signed_at: entry.generated_href().is_none().then_some(entry.created_at),
            home: if let Role::Entity(entity) = &entry.role { Some(entity.domain.clone()) } else { None },
        }
    }

    fn retired(&self, status: Status) -> Self {
        Self { is_spent: status != Status::Retained, is_post: false, is_elsewhere: false, ..self.clone() }
    }
}

impl FootprintChange {
    pub(crate) fn entry(&self) -> &Footprint {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has one of the two")
    }

    /// How it changes the bytes that its author's quota counts.
    pub(crate) fn held_bytes(&self) -> i64 {
        let held =
            |it: &Option<Footprint>| it.as_ref().filter(|it| !it.is_spent).map_or(0, |it| it.bytes as i64);
        held(&self.after) - held(&self.before)
    }
}

/// What `effects` will do, which have not been applied yet.
pub(crate) async fn footprint_changes(
    snapshot: &mut dyn Snapshot,
    effects: &[Effect],
) -> precast_store::Result<Vec<FootprintChange>> {
    let retired = effects.iter().filter_map(|effect| match effect {
        Effect::Retire(cdid, _) => Some(Name::Cdid(*cdid)),
        _ => None,
    });
    let mut known = HashMap::new();
    for names in Vec::from_iter(retired).chunks(ENTRIES_PER_READ) {
        known.extend(
            snapshot.entries(names).await?.iter().flatten().map(|entry| (entry.cdid, Footprint::of(entry))),
        );
    }

    let mut changes = Vec::new();
    for effect in effects {
        let (before, after) = match effect {
            Effect::Log(entry) => (None, Some(Footprint { received_at: None, ..Footprint::of(entry) })),
            Effect::Retire(cdid, status) => {
                let Some(before) = known.get(cdid) else { continue };
                (Some(before.clone()), Some(before.retired(*status)))
            }
            Effect::Discard(received_at) | Effect::Blank(received_at) => {
                let in_plan = known.values().find(|it| it.received_at == Some(*received_at)).cloned();
                let before =
                    if in_plan.is_some() { in_plan } else { spent_at(snapshot, *received_at).await? };
                let Some(before) = before else { continue };
                (Some(before), None)
            }
            _ => continue,
        };
        known.extend(after.clone().map(|after| (after.cdid, after)));
        changes.push(FootprintChange { before, after });
    }
    Ok(changes)
}

async fn spent_at(
    snapshot: &mut dyn Snapshot,
    received_at: Time,
) -> precast_store::Result<Option<Footprint>> {
    let (since, until) = (Position::first_at(received_at), Position::last_at(received_at));
    let found = snapshot.list(&Listing { since, until, ..Listing::first(Set::Spent, Order::Asc, 1) }).await?;
    Ok(found.first().map(Footprint::of))
}
