//! The transaction that writes. It holds the one lock, so its round trips are what limits all replicas' commits.
//!
//! It takes one to lock, up to three to prefetch, one to send all its writes, and one to commit.

use std::{collections::HashSet, time::Duration};

use async_trait::async_trait;
use precast_protocol::{Cdid, Order, Time};

use super::{
    buffer::BufferedSession,
    migration,
    overlay::{Item, Overlay},
    overlay_snapshot::OverlaySnapshot,
    pending, revisions,
    row::read_text,
    session::{Parameters, Session, Statement},
    tables,
};
use crate::{
    Effect, Entry, Error, Listing, Name, Result, Set, Snapshot, Status, TableId, Transaction,
    effect::key_of_next_change, scope::ChangedScopes,
};

/// A replica that has frozen with the lock loses its session. The others wait for the lock in short
/// spells, which tells a busy database from one that has stopped.
/// 200 means on disk, whatever the database's default is.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '3s'; \
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

const LOCK: &str = "SELECT last_receipt, format FROM state FOR UPDATE";
const MAX_LOCK_SPELLS: usize = 40;

/// Bounds the size of a statement, and how many entries are in memory.
const EFFECTS_PER_FLUSH: usize = 1000;

pub(super) struct Writer {
    buffer: BufferedSession,
    last_receipt: i64,
    changed: ChangedScopes,
    /// The statements that make the indexes again.
    dropped_indexes: Vec<String>,
}

impl Writer {
    pub(super) async fn begin(mut session: Session) -> Result<Self> {
        session.is_in_transaction = true;
        let mut spells = 1;
        let answers = loop {
            let lock = Statement { text: LOCK.into(), parameters: Parameters::default() };
            let locked = async {
                session.in_order(vec![lock, tables::select_last_key(TableId::CHANGES)]).await?.await
            };
            match futures_util::try_join!(session.run(BEGIN), locked) {
                Err(Error::Away(_)) if spells < MAX_LOCK_SPELLS && !session.is_lost() => {
                    session.run("ROLLBACK").await?
                }
                outcome => break outcome?.1,
            }
            spells += 1;
        };
        let (state, last_change) =
            (&answers[0][0], answers[1].first().map(|row| read_text(row, 0)).transpose()?);
        migration::check(state.try_get(1)?)?;
        Ok(Self {
            buffer: BufferedSession::new(session, last_change),
            last_receipt: state.try_get(0)?,
            changed: ChangedScopes::default(),
            dropped_indexes: Vec::new(),
        })
    }

    /// For work on the whole store.
    async fn take_time(&mut self) -> Result<()> {
        let session = &mut self.buffer.session;
        session.timeout = Duration::from_hours(24);
        session.run("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0").await
    }

    /// Reads at once the stored entries that these effects retire.
    async fn load_retired(&mut self, effects: &[Effect]) -> Result<()> {
        let (mut logged, mut stored) = (HashSet::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Log(entry) => _ = logged.insert(entry.cdid),
                Effect::Retire(cdid, _) if !logged.contains(cdid) => {
                    stored.push(Item::Entry(Name::Cdid(*cdid).into()))
                }
                _ => {}
            }
        }
        self.buffer.load(stored).await
    }

    async fn apply_one(&mut self, effect: &Effect, now: Time) -> Result<()> {
        match effect {
            Effect::Log(entry) => self.log(Entry { removed_at: None, ..(**entry).clone() }, now),
            Effect::Copy(entry) => self.log((**entry).clone(), entry.received_at),
            Effect::Retire(cdid, status) => self.retire(*cdid, *status, now).await?,
            Effect::Discard(received_at) | Effect::Blank(received_at) => {
                let pending = &mut self.buffer.pending;
                let receipts = if matches!(effect, Effect::Blank(_)) {
                    &mut pending.blanked
                } else {
                    &mut pending.discarded
                };
                receipts.push(received_at.unix_nanos() / 1000);
                // Which entry that is, only the database knows.
                self.buffer.overlay = Overlay::default();
                self.changed.add_everything();
            }
            Effect::SetRow { table, key, value } => {
                self.buffer.last_change.take_if(|_| *table == TableId::CHANGES);
                self.set_row(*table, key.clone(), value.clone());
            }
            Effect::AppendChange(value) => self.append_change(value).await?,
            Effect::DropStrings(_) => {}
        }
        Ok(())
    }

    fn log(&mut self, mut entry: Entry, now: Time) {
        self.last_receipt = (self.last_receipt + 1).max(now.unix_nanos() / 1000);
        entry.received_at = Time::from_unix_nanos(self.last_receipt * 1000);
        self.changed.add_entry(&entry);
        self.buffer.overlay.log(&entry);
        self.buffer.pending.log(entry);
    }

    async fn retire(&mut self, cdid: Cdid, status: Status, now: Time) -> Result<()> {
        let before = self.overlay_snapshot().entry(Name::Cdid(cdid)).await?;
        let before = before.ok_or(Error::Damaged("a CDID names no entry"))?;
        let after = before.retired(status, now);
        self.changed.add_entry(&after);
        self.buffer.overlay.retire(&before, &after);
        self.buffer.pending.retire(before, after);
        Ok(())
    }

    fn set_row(&mut self, table: TableId, key: String, value: Option<String>) {
        self.changed.add_table(table);
        self.buffer.overlay.set_row((table.0, key.clone()), value.clone());
        self.buffer.pending.rows.insert((table.0, key), value);
    }

    async fn append_change(&mut self, value: &str) -> Result<()> {
        let key = key_of_next_change(self.overlay_snapshot().last_key(TableId::CHANGES).await?)?;
        self.set_row(TableId::CHANGES, key.clone(), Some(value.into()));
        (self.buffer.last_change, self.buffer.pending.has_changes) = (Some(Some(key)), true);
        Ok(())
    }

    fn overlay_snapshot(&mut self) -> OverlaySnapshot<'_> {
        OverlaySnapshot { buffer: &mut self.buffer, is_preview: false }
    }
}

#[async_trait(?Send)]
impl Transaction for Writer {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.overlay_snapshot()))
    }

    fn has_prefetch(&self) -> bool {
        true
    }

    fn preview(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(OverlaySnapshot { buffer: &mut self.buffer, is_preview: true }))
    }

    async fn prefetch(&mut self) -> Result<bool> {
        self.buffer.load_wanted().await
    }

    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        for effects in effects.chunks(EFFECTS_PER_FLUSH) {
            self.load_retired(effects).await?;
            for effect in effects {
                self.apply_one(effect, now).await?;
            }
            if self.buffer.pending.len() >= EFFECTS_PER_FLUSH {
                self.buffer.flush(None).await?;
            }
        }
        Ok(())
    }

    /// Building an index from all its rows is several times quicker than adding them one by one.
    async fn expect_bulk(&mut self) -> Result<()> {
        let indexes = "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index \
            WHERE indrelid IN ('entries'::regclass, 'ancestry'::regclass) AND NOT indisprimary";
        let session = &self.buffer.session;
        for index in session.query(indexes, Parameters::default()).await? {
            session.run(&format!("DROP INDEX {}", index.try_get::<_, &str>(0)?)).await?;
            self.dropped_indexes.push(index.try_get(1)?);
        }
        self.take_time().await
    }

    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()> {
        self.take_time().await?;
        self.buffer.flush(None).await?;
        // After a TRUNCATE, a reader whose snapshot is older would see empty tables.
        self.buffer.session.run("DELETE FROM ancestry; DELETE FROM directories; DELETE FROM counts").await?;
        let (mut next, mut done) = (Some(Listing::first(Set::Log(None), Order::Asc, EFFECTS_PER_FLUSH)), 0);
        while let Some(listing) = next {
            let entries = self.buffer.flushed().await?.list(&listing).await?;
            self.buffer.flush(pending::index(&entries, &[])).await?;
            (next, done) = (listing.after(&entries), done + entries.len() as u64);
            report(done);
        }
        self.buffer.overlay = Overlay::default();
        self.changed.add_everything();
        tables::count_rows(&self.buffer.session).await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        let finish = (!self.changed.is_empty()).then(|| revisions::finish(&self.changed, self.last_receipt));
        // Awaited first: after a statement that failed, COMMIT would roll back and report success.
        self.buffer.flush(finish).await?;
        let session = &mut self.buffer.session;
        if !self.dropped_indexes.is_empty() {
            session
                .run(&format!("{}; ANALYZE entries, ancestry, directories", self.dropped_indexes.join("; ")))
                .await?;
        }
        session.run("COMMIT").await?;
        session.is_in_transaction = false;
        // The two others are the lock and the commit.
        tracing::debug!(round_trips = self.buffer.round_trips + 2, "transaction committed");
        Ok(())
    }
}
