//! Remembers what other servers' users have deleted.
//!
//! A row that its sender has given up on may still be on its way, and arrive after the delete. That has then found no
//! row to leave a tombstone for, or only one for an older version.

use precast_protocol::{Cdid, Document, SignedDocument, Time};
use precast_store::{Effect, Snapshot};
use serde::{Deserialize, Serialize};

use super::proof;
use crate::{
    access::AccessView,
    base::{BACKDATE_WINDOW, Error, Result},
    engine::{Database, Table, View},
};

/// By the deleted document's author and a hash of its URI.
const REMOTE_DELETES: Table<RemoteDelete> = Table::json(46, "remote deletes");

/// At about 150 bytes each. A week of a busy server has some thousands.
const MAX_REMOTE_DELETES: u64 = 1_000_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteDelete {
    /// No version up to this time gets a row.
    until_nanos: i64,
    received_at_nanos: i64,
}

/// The effects of remembering that a verified delete covers these unverified targets, each with its URI.
pub(super) async fn remember(
    view: &mut AccessView<'_>,
    delete: &Document,
    targets: &[(String, &SignedDocument, Document)],
) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    for (href, signed, target) in targets {
        // Anyone can send the delete again, with a post that has been written at that key since.
        let (author, until) = (target.author.as_str(), target.created_at.min(delete.created_at));
        // Nobody can keep out another's rows, except the owner of the namespace that they point into.
        let is_entitled = delete.author == target.author || delete.author.as_str() == target.owner();
        if !is_entitled
            || !is_in_a_timeline_here(view, target).await?
            || covers(view, author, href, until).await?
        {
            continue;
        }
        // Made-up targets would fill the table. A delete is not held up for a subkey that cannot be fetched.
        match Error::tolerate(proof::verify_bundled(view, signed).await)? {
            Ok(_) => {}
            Err(Error::Unavailable(_)) if delete.author == target.author => {}
            Err(_) => break,
        }
        if REMOTE_DELETES.count(&mut *view.snapshot).await? >= MAX_REMOTE_DELETES {
            tracing::warn!(
                "too many deletes from other servers to remember; a late row could bring a post back"
            );
            break;
        }
        let row = RemoteDelete { until_nanos: until.unix_nanos(), received_at_nanos: view.now.unix_nanos() };
        effects.push(REMOTE_DELETES.put(&row_key(author, href), &row));
    }
    Ok(effects)
}

async fn is_in_a_timeline_here(view: &mut View<'_>, target: &Document) -> Result<bool> {
    for timeline in &target.distributes {
        if view.manages(timeline.owner()).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the version of this time has been deleted.
pub(super) async fn covers(view: &mut View<'_>, author: &str, href: &str, created_at: Time) -> Result<bool> {
    let delete = REMOTE_DELETES.get(&mut *view.snapshot, &row_key(author, href)).await?;
    Ok(delete.is_some_and(|delete| created_at.unix_nanos() <= delete.until_nanos))
}

/// Reads what [`covers`] will.
pub(super) async fn prefetch(preview: &mut dyn Snapshot, author: &str, href: &str) -> Result<()> {
    REMOTE_DELETES.contains(preview, &row_key(author, href)).await.map(drop)
}

/// CIP-3 §3.4: a row that was made before the delete is too old by then.
pub(crate) async fn forget_old_remote_deletes(database: &Database) -> Result<()> {
    let oldest = (database.now() - BACKDATE_WINDOW).unix_nanos();
    let old = |key: &str, row: RemoteDelete| {
        Vec::from_iter((row.received_at_nanos < oldest).then(|| REMOTE_DELETES.remove(key)))
    };
    database.update_rows(&REMOTE_DELETES, "", old).await.map(drop)
}

fn row_key(author: &str, href: &str) -> String {
    format!("{author} {}", Cdid::hash_based(href))
}
