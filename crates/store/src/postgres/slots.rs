//! Shares the readers' connections between quick reads and slow ones.
//!
//! Which kind a read is shows only as it runs. So it starts in a slot for quick reads, and moves to one for slow reads
//! once it has done much work. If none of those is free it gives its connection back, and starts again when one is.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::POOL_TIMEOUT;
use crate::{Error, Pace, Result};

const QUICK_SLOTS: usize = 12;
const SLOW_SLOTS: usize = 4;
pub(super) const SLOTS: usize = QUICK_SLOTS + SLOW_SLOTS;

/// Work is counted in rows. A full page with its targets and their policies takes under half of this.
const MAX_QUICK_WORK: usize = 4096;
pub(super) const WORK_PER_STATEMENT: usize = 64;
const MAX_QUICK_TIME: Duration = Duration::from_secs(1);

/// The official app gives up on a request after ten seconds.
const MAX_SLOW_WAIT: Duration = Duration::from_secs(8);

pub(super) struct Slots {
    quick: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

/// The right to one connection.
pub(super) struct Slot(Mutex<Holding>);

struct Holding {
    _permit: OwnedSemaphorePermit,
    /// Where it is to move. `None` once it is there.
    slow: Option<Arc<Semaphore>>,
    can_restart: bool,
    work: usize,
    began: Instant,
}

impl Slots {
    pub(super) fn new() -> Self {
        Self { quick: Semaphore::new(QUICK_SLOTS).into(), slow: Semaphore::new(SLOW_SLOTS).into() }
    }

    /// With no `pace`, the read cannot start again, and keeps its slot if it cannot move.
    pub(super) async fn take(&self, pace: Option<Pace>) -> Result<Slot> {
        let (permit, slow) = if pace == Some(Pace::Slow) {
            let permit = tokio::time::timeout(MAX_SLOW_WAIT, self.slow.clone().acquire_owned()).await;
            (permit.map_err(|_| Error::TooManySlowReads)?, None)
        } else {
            let permit = tokio::time::timeout(POOL_TIMEOUT, self.quick.clone().acquire_owned()).await;
            (permit.map_err(|_| Error::Away("no connection in time".into()))?, Some(self.slow.clone()))
        };
        let _permit = permit.expect("it is never closed");
        let holding = Holding { _permit, slow, can_restart: pace.is_some(), work: 0, began: Instant::now() };
        Ok(Slot(holding.into()))
    }
}

impl Slot {
    /// Fails if the read has become slow, and has to start again as that.
    pub(super) fn charge(&self, work: usize) -> Result<()> {
        let mut holding = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        holding.work += work;
        let is_slow = holding.work > MAX_QUICK_WORK || holding.began.elapsed() > MAX_QUICK_TIME;
        let Some(slow) = holding.slow.clone().filter(|_| is_slow) else { return Ok(()) };
        match slow.try_acquire_owned() {
            Ok(permit) => (holding._permit, holding.slow) = (permit, None),
            Err(_) if holding.can_restart => return Err(Error::TooManySlowReads),
            Err(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn slow_reads_leave_every_quick_slot_free_or_start_again() {
        let (slots, mut slow) = (Slots::new(), Vec::new());
        for _ in 0..SLOW_SLOTS {
            slow.push(slots.take(Some(Pace::Quick)).await.unwrap());
            slow.last().unwrap().charge(MAX_QUICK_WORK + 1).unwrap();
        }
        assert_eq!(slots.quick.available_permits(), QUICK_SLOTS);

        let one_more = slots.take(Some(Pace::Quick)).await.unwrap();
        assert!(matches!(one_more.charge(MAX_QUICK_WORK + 1), Err(Error::TooManySlowReads)));
        slots.take(None).await.unwrap().charge(MAX_QUICK_WORK + 1).unwrap();
        slow.pop();
        slots.take(Some(Pace::Slow)).await.unwrap().charge(MAX_QUICK_WORK + 1).unwrap();
    }
}
