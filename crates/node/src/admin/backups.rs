//! When the next scheduled backup is due, and how the last one went. It is one row, so one replica takes each turn.

use std::time::Duration;

use precast_protocol::Time;
use serde::{Deserialize, Serialize};

use super::administration::Administration;
use crate::{
    base::{Error, Result},
    engine::{Mutation, Plan, Table, View},
};

const BACKUPS: Table<BackupState> = Table::json(39, "backups");
const ROW: &str = "state";
/// A backup that has not been heard of for this long has been killed.
const CLAIM_LIFETIME: Duration = Duration::from_mins(5);
const RETRY_DELAY: Duration = Duration::from_hours(1);

/// How scheduled backups have gone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BackupState {
    attempted_at_nanos: Option<i64>,
    running_until_nanos: Option<i64>,
    succeeded_at_nanos: Option<i64>,
    is_requested: bool,
    /// Where the last good one is.
    pub place: Option<String>,
    /// Why the last attempt has failed.
    pub error: Option<String>,
}

impl BackupState {
    /// When the last good one was begun.
    pub fn succeeded_at(&self) -> Option<Time> {
        self.succeeded_at_nanos.map(Time::from_unix_nanos)
    }

    /// Whether one is being made, or is about to be.
    pub fn is_under_way(&self) -> bool {
        self.running_until_nanos.is_some() || self.is_requested
    }

    fn claim(&mut self, interval: Duration, now: Time) -> bool {
        let is_past =
            |at: Option<i64>, delay: Duration| at.is_none_or(|at| Time::from_unix_nanos(at) + delay <= now);
        if !is_past(self.running_until_nanos, Duration::ZERO) {
            return false;
        }
        let was_killed = self.running_until_nanos.is_some();
        let is_due = is_past(self.succeeded_at_nanos, interval)
            && is_past(self.attempted_at_nanos, interval.min(RETRY_DELAY));
        if !(was_killed || is_due || self.is_requested) {
            return false;
        }
        if was_killed {
            self.error = Some("the server ended during a backup".into());
        }
        (self.attempted_at_nanos, self.is_requested) = (Some(now.unix_nanos()), false);
        self.running_until_nanos = Some((now + CLAIM_LIFETIME).unix_nanos());
        true
    }
}

impl Administration {
    /// `None` if this server makes none.
    pub async fn backup_state(&self) -> Result<Option<BackupState>> {
        let state = self.database.get(&BACKUPS, ROW).await?.unwrap_or_default();
        Ok(self.database.server.settings.services.backup_interval.map(|_| state))
    }

    /// Says whether a backup is due, and is now this caller's to make.
    pub async fn claim_backup(&self) -> Result<bool> {
        let Some(interval) = self.database.server.settings.services.backup_interval else { return Ok(false) };
        let looks_due = self.backup_state().await?.unwrap_or_default().claim(interval, self.database.now());
        Ok(looks_due && self.update_backups(move |state, now| state.claim(interval, now)).await?)
    }

    /// To be called every minute while the backup runs.
    pub async fn extend_backup(&self) -> Result<()> {
        let extend = |state: &mut BackupState, now: Time| {
            state
                .running_until_nanos
                .as_mut()
                .map(|until| *until = (now + CLAIM_LIFETIME).unix_nanos())
                .is_some()
        };
        self.update_backups(extend).await.map(drop)
    }

    /// With where the backup is, or why there is none.
    pub async fn finish_backup(&self, outcome: std::result::Result<String, String>) -> Result<()> {
        let finish = move |state: &mut BackupState, _| {
            (state.running_until_nanos, state.error) = (None, outcome.clone().err());
            if let Ok(place) = &outcome {
                (state.succeeded_at_nanos, state.place) = (state.attempted_at_nanos, Some(place.clone()));
            }
            true
        };
        self.update_backups(finish).await.map(drop)
    }

    /// For when the last good one is gone, or is not where backups now go. The next is then due at once.
    pub async fn forget_last_backup(&self) -> Result<()> {
        let forget = |state: &mut BackupState, _| {
            (state.succeeded_at_nanos, state.place) = (None, None);
            state.attempted_at_nanos = state.attempted_at_nanos.filter(|_| state.is_under_way());
            true
        };
        self.update_backups(forget).await.map(drop)
    }

    pub(super) async fn request_backup(&self) -> Result<()> {
        self.backup_state().await?.ok_or_else(|| Error::Refused("this server has no backup-to".into()))?;
        self.update_backups(|state, _| !std::mem::replace(&mut state.is_requested, true)).await.map(drop)
    }

    async fn update_backups(
        &self,
        update: impl Fn(&mut BackupState, Time) -> bool + Send + Sync + 'static,
    ) -> Result<bool> {
        Ok(self.database.write(Update(update)).await?.is_applied)
    }
}

/// The function says whether it has changed the state.
struct Update<F>(F);

impl<F: Fn(&mut BackupState, Time) -> bool + Send + Sync + 'static> Mutation for Update<F> {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let mut state = BACKUPS.get(&mut *view.snapshot, ROW).await?.unwrap_or_default();
        Ok(Plan::apply(Vec::from_iter(self.0(&mut state, view.now).then(|| BACKUPS.put(ROW, &state)))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_is_taken_once_a_failure_waits_an_hour_and_a_killed_one_is_taken_over() {
        let (mut state, day) = (BackupState::default(), Duration::from_hours(24));
        let at = |minutes| Time::from_unix_nanos(0) + Duration::from_mins(minutes);
        assert_eq!([0, 4, 5].map(|minute| state.claim(day, at(minute))), [true, false, true]);
        assert!(state.error.is_some());
        state.running_until_nanos = None;
        assert_eq!([64, 65].map(|minute| state.claim(day, at(minute))), [false, true]);
        (state.running_until_nanos, state.succeeded_at_nanos) = (None, state.attempted_at_nanos);
        assert_eq!([1504, 1505].map(|minute| state.claim(day, at(minute))), [false, true]);
    }
}
