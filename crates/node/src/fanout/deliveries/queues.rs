//! Which queue a delivery goes into.

use std::collections::BTreeMap;

use precast_protocol::key;

use crate::{
    base::Result,
    engine::{Home, View},
};

/// The queue for a namespace, unless that is here: its server, or while that is not known, its owner.
pub(crate) async fn queue_of(view: &mut View<'_>, owner: &str) -> Result<Option<String>> {
    Ok(queue_for(view.home(owner, None).await?, owner))
}

/// The queues for some timelines, each with its owner if it has just one.
pub(crate) async fn queues_of<'k>(
    view: &mut View<'_>,
    timelines: &'k [String],
) -> Result<BTreeMap<String, Option<&'k str>>> {
    let mut queues = BTreeMap::new();
    for owner in timelines.iter().map(|timeline| key::owner(timeline)) {
        if let Some(queue) = queue_of(view, owner).await? {
            queues.entry(queue).or_insert(Some(owner)).take_if(|earlier| *earlier != owner);
        }
    }
    Ok(queues)
}

pub(super) fn queue_for(home: Home, owner: &str) -> Option<String> {
    match home {
        Home::Here => None,
        Home::Peer(peer) => Some(peer.to_string()),
        Home::Unknown => Some(owner.to_owned()),
    }
}
