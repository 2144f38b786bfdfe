//! Copies one store into another, of either kind.

use precast_protocol::{Order, Time, key::SCHEME};

use crate::{Effect, Entry, Error, Listing, Name, Result, Set, Snapshot, Status, Store, TableId};

const ITEMS_PER_STEP: usize = 1000;

/// How far a copy has come, with the entries and rows that are done.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// They are being written.
    Copying(u64),
    /// The indexes are being built, and all is put on disk.
    Committing,
    /// They are being read back and compared.
    Verifying(u64),
}

/// Whether a server may be writing to the store that is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The copy is of one moment.
    Live,
    /// The copy fails if the source has changed by the time that it is done.
    Stopped,
}

/// Copies everything in one transaction, verifies the copy, and gives the number of entries and rows. The
/// destination has to be empty. The thread has to be dedicated, as for [`Store::begin`].
///
/// The row `replaced` is left out on both sides, and written as it is given.
pub async fn copy(
    (from, state): (&dyn Store, Source),
    to: &dyn Store,
    replaced: (TableId, &str, Option<String>),
    mut report: impl FnMut(Stage),
) -> Result<u64> {
    let skipped = (replaced.0, replaced.1);
    // Only an estimate, so the copy may fit even if this fails.
    _ = to.grow(from.size_bytes().await?).await;
    let mut source = from.snapshot().await?;
    let done = loop {
        match write(&mut *source, to, replaced.clone(), &mut report).await {
            Err(Error::MapFull) => to.grow(0).await?,
            outcome => break outcome?,
        }
    };
    if state == Source::Stopped {
        drop(source);
        source = from.snapshot().await?;
    }
    verify(&mut *source, &mut *to.snapshot().await?, skipped, report).await?;
    Ok(done)
}

async fn write(
    source: &mut dyn Snapshot,
    to: &dyn Store,
    (table, name, text): (TableId, &str, Option<String>),
    report: &mut impl FnMut(Stage),
) -> Result<u64> {
    let mut transaction = to.begin().await?;
    if Walk::new((table, name)).next(&mut *transaction.snapshot()?).await?.is_some() {
        return Err(Error::NotEmpty);
    }
    transaction.expect_bulk().await?;
    let (mut walk, mut done) = (Walk::new((table, name)), 0);
    while let Some(effects) = walk.next(source).await? {
        transaction.apply(&effects, Time::MIN).await?;
        done += effects.len() as u64;
        report(Stage::Copying(done));
    }
    transaction.apply(&[Effect::SetRow { table, key: name.into(), value: text }], Time::MIN).await?;
    report(Stage::Committing);
    transaction.commit().await?;
    Ok(done)
}

async fn verify(
    source: &mut dyn Snapshot,
    copy: &mut dyn Snapshot,
    skipped: (TableId, &str),
    mut report: impl FnMut(Stage),
) -> Result<()> {
    let (mut source_walk, mut copy_walk, mut done) = (Walk::new(skipped), Walk::new(skipped), 0);
    loop {
        let effects = source_walk.next(source).await?;
        if effects != copy_walk.next(copy).await? {
            return Err(Error::CopyDiffers("entries or rows differ"));
        }
        let Some(effects) = effects else { break };
        let current = effects.iter().filter_map(|effect| match effect {
            Effect::Copy(entry) if entry.status == Status::Current => Some((entry.name(), &**entry)),
            _ => None,
        });
        let (names, entries): (Vec<Name<'_>>, Vec<&Entry>) = current.unzip();
        if !copy.entries(&names).await?.iter().map(Option::as_ref).eq(entries.into_iter().map(Some)) {
            return Err(Error::CopyDiffers("index differs"));
        }
        done += effects.len() as u64;
        report(Stage::Verifying(done));
    }
    let newest = Listing::first(Set::Prefix(SCHEME), Order::Desc, ITEMS_PER_STEP);
    if source.list(&newest).await? != copy.list(&newest).await? {
        return Err(Error::CopyDiffers("listing differs"));
    }
    Ok(())
}

/// Goes through a store as the effects that would make it again: the log, and then each table.
struct Walk<'a> {
    log: Option<Listing<'static>>,
    table: Option<TableId>,
    last_key: String,
    skipped: (TableId, &'a str),
}

impl<'a> Walk<'a> {
    fn new(skipped: (TableId, &'a str)) -> Self {
        Self {
            log: Some(Listing::first(Set::Log(None), Order::Asc, ITEMS_PER_STEP)),
            table: Some(TableId(0)),
            last_key: String::new(),
            skipped,
        }
    }

    async fn next(&mut self, snapshot: &mut dyn Snapshot) -> Result<Option<Vec<Effect>>> {
        if let Some(listing) = self.log {
            let entries = snapshot.list(&listing).await?;
            self.log = listing.after(&entries);
            if !entries.is_empty() {
                return Ok(Some(entries.into_iter().map(|entry| Effect::Copy(entry.into())).collect()));
            }
        }
        while let Some(table) = self.table {
            let mut rows = snapshot.rows(table, &self.last_key, ITEMS_PER_STEP + 1).await?;
            rows.retain(|(key, _)| (table, key.as_str()) != self.skipped);
            rows.truncate(ITEMS_PER_STEP);
            if let Some((last, _)) = rows.last() {
                self.last_key.clone_from(last);
                let set_row = |(key, value)| Effect::SetRow { table, key, value: Some(value) };
                return Ok(Some(rows.into_iter().map(set_row).collect()));
            }
            (self.table, self.last_key) = (table.0.checked_add(1).map(TableId), String::new());
        }
        Ok(None)
    }
}
