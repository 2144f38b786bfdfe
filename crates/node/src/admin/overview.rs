//! The figures of the dashboard's first page. They are sampled in the background, so that page reads few rows on any server.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use precast_protocol::Time;
use serde::{Deserialize, Serialize};

use super::{administration::Administration, backups::BackupState};
use crate::{
    base::{Result, Tasks, disk},
    engine::{ACCOUNTS, AUTHOR_STATS, AuthorStats, CountLog, JOBS, Mutation, Plan, Table, View},
    fanout::DELIVERIES,
};

/// By date, in UTC.
const DAILY_FIGURES: Table<DailyFigures> = Table::json(36, "daily figures");
const DAYS_SHOWN: u32 = 90;
const DAY: Duration = Duration::from_hours(24);
const SAMPLE_INTERVAL: Duration = Duration::from_mins(15);
/// Whoever has written anything within this time is an active user.
const ACTIVE_FOR: Duration = Duration::from_hours(30 * 24);

/// One day's last sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DailyFigures {
    /// Such as `2026-08-01`.
    pub date: String,
    /// Accounts.
    pub users: u64,
    /// Users of this server who have written anything in the last 30 days.
    pub active_users: u64,
    /// Their posts, replies and reroutes.
    pub posts: u64,
    /// The store and the files.
    pub storage_bytes: u64,
    /// Those of that day, on all replicas.
    pub requests: u64,
}

/// The state of a server.
pub struct Overview {
    /// The days that have a sample, oldest first.
    pub days: Vec<DailyFigures>,
    /// Abuse reports.
    pub open_reports: u64,
    /// The peers that deliveries are waiting for, each with the reason.
    pub peers_down: Vec<(String, String)>,
    /// To all peers.
    pub backlog: u64,
    /// In the last 30 days.
    pub jobs_given_up: u64,
    /// `None` if none are scheduled.
    pub backups: Option<BackupState>,
    /// What is free on the store's disk, if that is so little that uploads stop.
    pub low_disk_bytes: Option<u64>,
    /// By the server's clock.
    pub now: Time,
}

impl Administration {
    /// Adds one to the day's requests.
    pub fn count_request(&self) {
        self.requests.fetch_add(1, Relaxed);
    }

    /// As of now, but for the daily figures.
    pub async fn overview(&self) -> Result<Overview> {
        let (now, quotas) = (self.database.now(), &self.database.server.settings.quotas);
        let (open_reports, peers_down) = (self.reports().count().await?, self.peers().down().await?);
        let backups = self.backup_state().await?;
        let free_bytes = quotas.store_folder.as_deref().and_then(disk::free_bytes);

        let snapshot = &mut *self.database.raw_snapshot().await?;
        let days =
            DAILY_FIGURES.page(snapshot, &date_of(now - DAY * DAYS_SHOWN), DAYS_SHOWN as usize).await?;
        Ok(Overview {
            days: days.into_iter().map(|(_, figures)| figures).collect(),
            open_reports,
            peers_down,
            backlog: DELIVERIES.tables.pending.count(snapshot).await?,
            jobs_given_up: JOBS.given_up.count(snapshot).await?,
            backups,
            low_disk_bytes: free_bytes
                .filter(|free| *free < quotas.disk_reserve_bytes.saturating_mul(disk::UPLOAD_RESERVES)),
            now,
        })
    }

    pub(crate) fn start_sampling(&self, tasks: &Tasks) {
        let administration = self.clone();
        tasks.repeat("daily figures", SAMPLE_INTERVAL, move || {
            let administration = administration.clone();
            async move { administration.sample().await }
        });
    }

    /// Records today's figures. It first counts what the store held before it had figures for each author.
    pub async fn sample(&self) -> Result<()> {
        let database = &self.database;
        while !database.write(CountLog).await?.output {}

        let now = database.now();
        let mut figures = DailyFigures { date: date_of(now), ..DailyFigures::default() };
        let mut residents = foldhash::HashSet::default();
        database.for_each_row(&ACCOUNTS, "", |ccid, _| _ = residents.insert(ccid.to_owned())).await?;
        let active_since = (now - ACTIVE_FOR).unix_nanos();
        let add = |ccid: &str, stats: AuthorStats| {
            if residents.contains(ccid) {
                figures.posts += stats.posts;
                figures.active_users += u64::from(stats.active_at_nanos >= active_since);
            }
        };
        database.for_each_row(&AUTHOR_STATS, "con1", add).await?;
        figures.users = residents.len() as u64;
        figures.storage_bytes = database.size_bytes().await? + self.files().total_bytes().await?;
        figures.requests = self.requests.swap(0, Relaxed);
        database.write(AddSample(figures)).await.map(drop)
    }
}

fn date_of(time: Time) -> String {
    time.to_string()[.."2026-08-01".len()].to_owned()
}

/// Its requests are those since this replica's last sample.
struct AddSample(DailyFigures);

impl Mutation for AddSample {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let earlier = DAILY_FIGURES.get(&mut *view.snapshot, &self.0.date).await?.unwrap_or_default();
        let figures = DailyFigures { requests: earlier.requests + self.0.requests, ..self.0.clone() };
        Ok(Plan::apply(vec![DAILY_FIGURES.put(&figures.date, &figures)]))
    }
}
