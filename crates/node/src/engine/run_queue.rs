//! The runs that wait for the writer, in the order of their arrival.

use std::collections::VecDeque;

use tokio::sync::mpsc;

use super::run::QueuedRun;

/// Further runs wait in their own tasks.
const MAX_QUEUED_RUNS: usize = 1024;

pub(super) type RunSender = mpsc::Sender<Box<dyn QueuedRun>>;

/// A channel whose first runs can be looked at before they are taken.
pub(super) struct RunQueue {
    front: VecDeque<Box<dyn QueuedRun>>,
    rest: mpsc::Receiver<Box<dyn QueuedRun>>,
}

impl RunQueue {
    pub(super) fn new() -> (RunSender, Self) {
        let (sender, rest) = mpsc::channel(MAX_QUEUED_RUNS);
        (sender, Self { front: VecDeque::new(), rest })
    }

    /// `None` once every sender has been dropped.
    pub(super) async fn wait_for_next(&mut self) -> Option<Box<dyn QueuedRun>> {
        if self.front.is_empty() { self.rest.recv().await } else { self.front.pop_front() }
    }

    pub(super) fn next_if(
        &mut self,
        is_wanted: impl Fn(&dyn QueuedRun) -> bool,
    ) -> Option<Box<dyn QueuedRun>> {
        self.peek(0).filter(|run| is_wanted(*run))?;
        self.front.pop_front()
    }

    /// The first runs, up to one that is not wanted. They stay in the queue.
    pub(super) fn peek_while(
        &mut self,
        mut is_wanted: impl FnMut(&dyn QueuedRun) -> bool,
    ) -> Vec<&dyn QueuedRun> {
        let count = (0..).take_while(|&place| self.peek(place).is_some_and(&mut is_wanted)).count();
        self.front.iter().take(count).map(|run| &**run).collect()
    }

    /// Those before `place` have to have been looked at.
    fn peek(&mut self, place: usize) -> Option<&dyn QueuedRun> {
        if place == self.front.len() {
            self.front.extend(self.rest.try_recv().ok());
        }
        self.front.get(place).map(|run| &**run)
    }
}
