//! Applies effects. However many there are, each sort of them takes a few statements.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use precast_protocol::{Cdid, Order, Time};

use super::{
    listings, migration, names,
    row::{self, SPENT, receipt, status_name},
    session::{Parameters, Session},
    snapshot::{PostgresSnapshot, counted},
    tables, tree,
};
use crate::{Effect, Entry, Error, Listing, Name, Result, Role, Set, Snapshot, Status, Transaction};

/// A replica that has frozen with the lock loses its session. The others wait for the lock in short
/// spells, which tells a busy database from one that has stopped.
/// 200 means on disk, whatever the database's default is.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '3s'; \
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

const MAX_LOCK_SPELLS: usize = 40;

/// Bounds the size of a statement, and how many retired entries are in memory.
const ENTRIES_PER_STATEMENT: usize = 1000;

pub(super) struct Writer {
    session: Session,
    last_receipt: i64,
    raises_generation: bool,
    /// The statements that make the indexes again.
    dropped_indexes: Vec<String>,
}

impl Writer {
    pub(super) async fn begin(mut session: Session) -> Result<Self> {
        session.is_in_transaction = true;
        let mut spells = 1;
        let state = loop {
            let lock =
                session.query("SELECT last_receipt, format FROM state FOR UPDATE", Parameters::default());
            match futures_util::try_join!(session.run(BEGIN), lock) {
                Err(Error::Away(_)) if spells < MAX_LOCK_SPELLS && !session.is_lost() => {
                    session.run("ROLLBACK").await?
                }
                outcome => break outcome?.1,
            }
            spells += 1;
        };
        migration::check(state[0].try_get(1)?)?;
        Ok(Self {
            session,
            last_receipt: state[0].try_get(0)?,
            raises_generation: false,
            dropped_indexes: Vec::new(),
        })
    }

    /// For work on the whole store.
    async fn take_time(&mut self) -> Result<()> {
        self.session.timeout = Duration::from_hours(24);
        self.session
            .run("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0")
            .await
    }

    fn stamped(&mut self, mut entry: Entry, now: Time) -> Entry {
        self.last_receipt = (self.last_receipt + 1).max(now.unix_nanos() / 1000);
        entry.received_at = Time::from_unix_nanos(self.last_receipt * 1000);
        entry
    }

    async fn log(&mut self, entries: &[Entry]) -> Result<()> {
        let ((text, parameters), records) = (row::insert(entries), current_records(entries));
        let add_to_tree =
            async { Ok(!records.is_empty() && tree::add_to_tree(&self.session, &records).await?) };
        let (_, is_above, ()) = futures_util::try_join!(
            self.session.query(&text, parameters),
            add_to_tree,
            count(&self.session, entries, 1)
        )?;
        self.raises_generation |= is_above || entries.iter().any(Entry::governs);
        Ok(())
    }

    async fn retire(&mut self, retirements: &[(Cdid, Status)], now: Time) -> Result<()> {
        let found = names::entries(
            &self.session,
            &Vec::from_iter(retirements.iter().map(|(cdid, _)| Name::Cdid(*cdid))),
        )
        .await?;
        let before: Vec<Entry> =
            found.into_iter().collect::<Option<_>>().ok_or(Error::Damaged("a CDID names no entry"))?;
        let after: Vec<Entry> =
            before.iter().zip(retirements).map(|(entry, (_, status))| entry.retired(*status, now)).collect();

        let mut parameters = Parameters::default();
        let columns = [
            parameters.array("bigint", after.iter().map(receipt)),
            parameters.array("text", after.iter().map(|entry| status_name(entry.status))),
            parameters.array("bigint", after.iter().map(|entry| entry.removed_at.map(Time::unix_nanos))),
        ];
        let text = format!(
            "UPDATE entries SET standing = s, removed_at = t FROM unnest({}) AS retired(r, s, t) WHERE receipt = r AND receipt = ANY ({})",
            columns.join(", "),
            columns[0]
        );
        let records = current_records(&before);
        let remove_from_tree =
            async { Ok(!records.is_empty() && tree::remove_from_tree(&self.session, &records).await?) };
        let (_, is_above, ()) = futures_util::try_join!(
            self.session.query(&text, parameters),
            remove_from_tree,
            count(&self.session, &before, -1)
        )?;
        self.raises_generation |= is_above || before.iter().any(Entry::governs);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Transaction for Writer {
    fn snapshot(&mut self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(PostgresSnapshot { session: &self.session, generation: None }))
    }

    /// Nothing retires an entry before it is logged, so the sorts can go one after another.
    async fn apply(&mut self, effects: &[Effect], now: Time) -> Result<()> {
        let (mut logged, mut retired, mut rows) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        let (mut discarded, mut blanked) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Log(entry) => {
                    logged.push(self.stamped(Entry { removed_at: None, ..(**entry).clone() }, now))
                }
                Effect::Copy(entry) => logged.push(self.stamped((**entry).clone(), entry.received_at)),
                Effect::Retire(cdid, status) => _ = retired.insert(*cdid, *status),
                Effect::Discard(received_at) => discarded.push(received_at.unix_nanos() / 1000),
                Effect::Blank(received_at) => blanked.push(received_at.unix_nanos() / 1000),
                Effect::SetRow { table, key, value } => {
                    self.raises_generation |= table.raises_generation();
                    rows.insert((table.0, key.as_str()), value.as_deref());
                }
                Effect::AppendChange(value) => tables::append_change(&self.session, value).await?,
                Effect::DropStrings(_) => {}
            }
        }
        for entries in logged.chunks(ENTRIES_PER_STATEMENT) {
            self.log(entries).await?;
        }
        for retirements in Vec::from_iter(retired).chunks(ENTRIES_PER_STATEMENT) {
            self.retire(retirements, now).await?;
        }
        for (action, receipts) in
            [("DELETE FROM entries", discarded), ("UPDATE entries SET signed = ''", blanked)]
        {
            if !receipts.is_empty() {
                let mut parameters = Parameters::default();
                let text = format!(
                    "{action} WHERE receipt = ANY ({}) AND {SPENT}",
                    parameters.array("bigint", receipts)
                );
                self.session.query(&text, parameters).await?;
            }
        }
        for rows in Vec::from_iter(rows).chunks(ENTRIES_PER_STATEMENT) {
            tables::set_rows(&self.session, rows).await?;
        }
        Ok(())
    }

    /// Building an index from all its rows is several times quicker than adding them one by one.
    async fn expect_bulk(&mut self) -> Result<()> {
        let indexes = "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index \
            WHERE indrelid IN ('entries'::regclass, 'ancestry'::regclass) AND NOT indisprimary";
        for index in self.session.query(indexes, Parameters::default()).await? {
            self.session.run(&format!("DROP INDEX {}", index.try_get::<_, &str>(0)?)).await?;
            self.dropped_indexes.push(index.try_get(1)?);
        }
        self.take_time().await
    }

    async fn reindex(&mut self, report: &mut dyn FnMut(u64)) -> Result<()> {
        self.take_time().await?;
        // After a TRUNCATE, a reader whose snapshot is older would see empty tables.
        self.session.run("DELETE FROM ancestry; DELETE FROM directories; DELETE FROM counts").await?;
        let (mut next, mut done) =
            (Some(Listing::first(Set::Log(None), Order::Asc, ENTRIES_PER_STATEMENT)), 0);
        while let Some(listing) = next {
            let entries = listings::by_time(&self.session, &listing).await?;
            tree::add_to_tree(&self.session, &current_records(&entries)).await?;
            count(&self.session, &entries, 1).await?;
            (next, done) = (listing.after(&entries), done + entries.len() as u64);
            report(done);
        }
        self.raises_generation = true;
        tables::count_rows(&self.session).await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        if !self.dropped_indexes.is_empty() {
            self.session
                .run(&format!("{}; ANALYZE entries, ancestry, directories", self.dropped_indexes.join("; ")))
                .await?;
        }
        // The generation follows the clock too, so that none comes again after the database has been restored.
        let mut parameters = Parameters::default();
        let text = format!(
            "UPDATE state SET last_receipt = {}, cache_generation = CASE WHEN {} \
             THEN greatest(cache_generation + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint) \
             ELSE cache_generation END",
            parameters.bind(self.last_receipt),
            parameters.bind(self.raises_generation),
        );
        // Awaited first: after a statement that failed, COMMIT would roll back and report success.
        self.session.query(&text, parameters).await?;
        self.session.run("COMMIT").await?;
        self.session.is_in_transaction = false;
        Ok(())
    }
}

fn current_records(entries: &[Entry]) -> Vec<&Entry> {
    entries.iter().filter(|entry| entry.status == Status::Current && entry.record().is_some()).collect()
}

/// Adds `step` to the count of each current association, and of each current ack that is on.
async fn count(session: &Session, entries: &[Entry], step: i64) -> Result<()> {
    let mut changes: BTreeMap<(Option<Vec<u8>>, &str, &str), i64> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.status == Status::Current) {
        let (set, variant) = match &entry.role {
            Role::Association(association) => {
                (Set::Associations(&association.target, None), association.variant.as_str())
            }
            Role::Ack(ack) if ack.is_on => (Set::Acks(ack.side, entry.owner()), ""),
            _ => continue,
        };
        *changes.entry((counted(set), &entry.schema, variant)).or_default() += step;
    }
    if changes.is_empty() {
        return Ok(());
    }
    let subjects = |parameters: &mut Parameters| {
        parameters.array("bytea", changes.keys().map(|(subject, ..)| subject.clone()))
    };
    let mut parameters = Parameters::default();
    let columns = [
        subjects(&mut parameters),
        parameters.array("bytea", changes.keys().map(|(_, schema, _)| Vec::from(*schema))),
        parameters.array("bytea", changes.keys().map(|(.., variant)| Vec::from(*variant))),
        parameters.array("bigint", changes.values().copied()),
    ];
    let text = format!(
        "INSERT INTO counts SELECT * FROM unnest({}) ON CONFLICT (subject, schema, variant) DO UPDATE SET count = counts.count + excluded.count",
        columns.join(", ")
    );
    session.query(&text, parameters).await?;
    if step < 0 {
        let mut parameters = Parameters::default();
        session
            .query(
                &format!(
                    "DELETE FROM counts WHERE subject = ANY ({}) AND count <= 0",
                    subjects(&mut parameters)
                ),
                parameters,
            )
            .await?;
    }
    Ok(())
}
