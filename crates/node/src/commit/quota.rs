//! Keeps one author from filling the disk.

use precast_protocol::{Kind, parse_strict_json};
use precast_store::{Effect, Name};

use super::submission::{Operation, Submission};
use crate::{
    access::{AccessView, RECORD_QUOTA, TAGS, is_about_subkey, is_revocation, is_subkey_record, size_in_tag},
    base::{Error, Result, disk},
    engine::{AuthorStats, Table, View, footprint_changes, signed_document},
};

/// A user of another server stores only likes, follows and timeline rows here, and gets this share of the quota.
const FOREIGN_SHARE: u64 = 16;
/// Replaced and deleted documents may take this many times the quota until they are collected.
const SPENT_QUOTAS: u64 = 4;
/// For what a user needs to stay safe: some thousand blocks, or a few hundred changes of a long policy.
const RESERVE_BYTES: u64 = 1 << 20;

/// A revocation quotes its Enact Document, escaped once more, and adds fewer bytes than this.
const REVOCATION_BYTES: u64 = 1024;

/// By CCID: a quota, and what its user held when first found past it. A quota can be lowered, and the reserve starts there.
const RESERVE_STARTS: Table<(u64, u64)> = Table::json(41, "quota reserve starts");

/// Fails if the author has no room for what a commit adds. It may give an effect for that commit.
pub(crate) async fn check_quota(
    view: &mut AccessView<'_>,
    submission: &Submission,
    effects: &[Effect],
) -> Result<Option<Effect>> {
    let (quotas, author) = (&view.server.settings.quotas, submission.document.author.as_str());
    let added = effects.iter().filter_map(|effect| match effect {
        Effect::Log(entry) if entry.author == author => Some(entry.signed.len() as u64),
        _ => None,
    });
    let added_bytes: u64 = added.sum();
    // A delete takes away a document that was paid for.
    let is_delete = submission.document.kind == Kind::Delete
        && effects.iter().any(|effect| matches!(effect, Effect::Retire(..)));
    if added_bytes == 0 || is_delete || is_plain_revocation(view, submission, added_bytes).await? {
        return Ok(None);
    }
    if let Some(Err(full)) =
        quotas.store_folder.as_ref().map(|folder| disk::check_free(folder, quotas.disk_reserve_bytes))
        && !is_essential(view, submission).await?
    {
        return Err(full);
    }

    let Some(stats) = AuthorStats::if_counted(&mut *view.snapshot, author).await? else { return Ok(None) };
    let Some(quota_bytes) = record_quota(view, author, &stats).await? else { return Ok(None) };
    let spent_limit = quota_bytes.saturating_mul(SPENT_QUOTAS);
    if stats.held_bytes + added_bytes <= quota_bytes && stats.spent_bytes <= spent_limit {
        return Ok(None);
    }
    let changes = footprint_changes(&mut *view.snapshot, effects).await?;
    let growth: i64 = changes.iter().filter(|it| it.entry().author == author).map(|it| it.held_bytes()).sum();
    let reserve = if is_essential(view, submission).await? { RESERVE_BYTES } else { 0 };
    let AuthorStats { held_bytes, spent_bytes, .. } = stats;
    let (mut held_limit, mut effect) = (quota_bytes, None);
    if reserve > 0 {
        let stored = RESERVE_STARTS.get(&mut *view.snapshot, author).await?;
        let stored = stored.filter(|(quota, _)| *quota == quota_bytes);
        let start = stored.map_or(held_bytes, |(_, start)| start);
        held_limit = quota_bytes.max(start).saturating_add(reserve);
        if stored.is_none() && start > quota_bytes {
            effect = Some(RESERVE_STARTS.put(author, &(quota_bytes, start)));
        }
    }
    let problem = if growth > 0 && held_bytes + growth as u64 > held_limit {
        format!(
            "your documents take {held_bytes} of {quota_bytes} bytes, and this adds {growth}; delete some"
        )
    } else if spent_bytes > spent_limit.saturating_add(reserve) {
        format!(
            "your replaced and deleted documents take {spent_bytes} of {spent_limit} bytes; each is purged after 8 days"
        )
    } else {
        return Ok(effect);
    };
    Err(Error::QuotaExceeded(format!("quota exceeded: {problem}")))
}

/// Whether it revokes a stored subkey, with no padding. That has to work even if the key's thief has used up the reserve.
async fn is_plain_revocation(view: &mut View<'_>, submission: &Submission, added_bytes: u64) -> Result<bool> {
    let Operation::Record(record) = &submission.operation else { return Ok(false) };
    if submission.document.schema != precast_protocol::schema::REVOKED_SUBKEY {
        return Ok(false);
    }
    let stored = view.snapshot.entry(Name::Record(&record.key)).await?;
    let enactment = stored.filter(|stored| is_subkey_record(stored) && !is_revocation(stored));
    Ok(enactment.is_some_and(|it| added_bytes <= 2 * it.signed.len() as u64 + REVOCATION_BYTES))
}

/// `None` if there is none.
pub(crate) async fn record_quota(
    view: &mut View<'_>,
    author: &str,
    stats: &AuthorStats,
) -> Result<Option<u64>> {
    let tags = TAGS.get(&mut *view.snapshot, author).await?.unwrap_or_default();
    if let Some(own) = size_in_tag(&tags, RECORD_QUOTA) {
        return Ok((own < u64::MAX).then_some(own));
    }
    let Some(of_residents) = view.server.settings.quotas.record_bytes else { return Ok(None) };
    let usual = if view.names_us(author).await? { of_residents } else { of_residents / FOREIGN_SHARE };
    // An upgrade or a takeover must lock nobody out.
    Ok(Some(if stats.inherited_bytes >= usual { stats.inherited_bytes.saturating_add(usual) } else { usual }))
}

/// Whether it is needed to keep an account safe, or to leave.
async fn is_essential(
    view: &mut View<'_>,
    Submission { signed, document, operation, .. }: &Submission,
) -> Result<bool> {
    let record = match operation {
        Operation::Entity(_) => return Ok(true),
        Operation::Ack(ack) | Operation::Acked(ack, _) => return Ok(!ack.is_on),
        Operation::Record(record) => record,
        Operation::Delete(_) | Operation::Association(_) => return Ok(false),
    };
    if is_about_subkey(&document.schema)
        || record.key.starts_with(&format!("cckv://{}/.concrnt/blocking/", document.author))
    {
        return Ok(true);
    }
    let Some(stored) = view.snapshot.entry(Name::Record(&record.key)).await? else {
        // The way to give a policy to a key that has only records below it.
        return Ok(document.policy.is_some() && document.value == serde_json::json!({}));
    };
    let [before, after] =
        [&signed_document(&stored)?.document, &signed.document].map(|text| parse_strict_json(text));
    let (before, after) = (before?, after?);
    Ok(before["policy"] != after["policy"]
        && ["value", "schema", "distributes"].iter().all(|name| before[name] == after[name]))
}
