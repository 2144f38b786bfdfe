//! What the lines of a dump say about each other. It grows with the dump, so it is kept in the store and not in memory,
//! until the takeover ends.

use precast_protocol::{Kind, Uri, key};
use precast_store::{Effect, Entry, Reach, Role};

use crate::{
    base::Result,
    commit::{DeleteTarget, DumpedCommit},
    engine::{Database, Table, View},
};

/// The lines whose targets have not come yet, by their numbers as 19 digits.
pub(super) const WAITING: Table<String> = Table::text(43, "takeover: waiting lines");

/// By target, the keys of the rows that a delete would not find: those for another server's documents, and those with
/// a URI of the older form.
const ROWS: Table<Vec<String>> = Table::json(44, "takeover: rows");

/// When each key was last deleted, in nanoseconds, and with `/*` when what is below it was.
const DELETES: Table<i64> = Table::json(45, "takeover: deletes");

const ROWS_PER_READ: usize = 256;

pub(super) async fn clear(database: &Database) -> Result<()> {
    database.update_rows(&WAITING, "", |key, _| vec![WAITING.remove(key)]).await?;
    database.update_rows(&ROWS, "", |key, _| vec![ROWS.remove(key)]).await?;
    database.update_rows(&DELETES, "", |key, _| vec![DELETES.remove(key)]).await.map(drop)
}

/// The effects of taking note of a line. Lines come in the order of their times.
pub(super) async fn note(view: &mut View<'_>, dumped: &DumpedCommit) -> Result<Vec<Effect>> {
    if let Some(DeleteTarget::Keys(key, reaches)) = target_of(dumped) {
        let note =
            |reach| DELETES.put(&delete_key(key.as_str(), reach), &dumped.document.created_at.unix_nanos());
        return Ok(reaches.iter().copied().map(note).collect());
    }
    let Some(href) = dumped.entry.generated_href() else { return Ok(Vec::new()) };
    let Ok(plain) = href.parse::<Uri>().map(|uri| uri.to_string()) else { return Ok(Vec::new()) };
    if plain == href && view.manages(key::owner(href)).await? {
        return Ok(Vec::new());
    }
    let mut keys = ROWS.get(&mut *view.snapshot, &plain).await?.unwrap_or_default();
    keys.push(dumped.entry.href());
    Ok(vec![ROWS.put(&plain, &keys)])
}

/// For a delete, the keys of the noted rows that point at its targets.
pub(super) async fn rows_deleted_by(view: &mut View<'_>, dumped: &DumpedCommit) -> Result<Vec<String>> {
    let (uri, reaches) = match target_of(dumped) {
        Some(DeleteTarget::Version(uri)) => (uri.to_string(), &[Reach::Key][..]),
        Some(DeleteTarget::Keys(key, reaches)) => (key.to_string(), reaches),
        None => return Ok(Vec::new()),
    };
    let (snapshot, mut keys) = (&mut *view.snapshot, Vec::new());
    if reaches.contains(&Reach::Key) {
        keys.extend(ROWS.get(snapshot, &uri).await?.unwrap_or_default());
    }
    let mut next = reaches.contains(&Reach::Below).then(String::new);
    while let Some(after) = next {
        let page = ROWS.page_within(snapshot, &format!("{uri}/"), &after, ROWS_PER_READ).await?;
        next = page.last().map(|(last, _)| last.clone());
        keys.extend(page.into_iter().flat_map(|(_, rows)| rows));
    }
    Ok(keys)
}

/// Whether a delete has come by for a line that was waiting, or for what that hangs on.
pub(super) async fn has_been_deleted(view: &mut View<'_>, entry: &Entry) -> Result<bool> {
    let key = match &entry.role {
        Role::Record(record) => &record.key,
        Role::Association(association) => &association.target,
        _ => return Ok(false),
    };
    let above = key::ancestors(key).map(|above| delete_key(above, Reach::Below));
    let times = DELETES.get_all(&mut *view.snapshot, &Vec::from_iter(above.chain([key.clone()]))).await?;
    Ok(times.into_iter().flatten().any(|nanos| nanos >= entry.created_at.unix_nanos()))
}

fn target_of(DumpedCommit { document, .. }: &DumpedCommit) -> Option<DeleteTarget> {
    (document.kind == Kind::Delete).then(|| DeleteTarget::parse(document).ok())?
}

fn delete_key(key: &str, reach: Reach) -> String {
    if reach == Reach::Below { format!("{key}/*") } else { key.to_owned() }
}
