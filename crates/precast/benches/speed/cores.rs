//! Keeps what is measured on one core, and the load on another.

use std::process::{self, Command};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy)]
pub(crate) enum Cores {
    Server,
    Load,
    Both,
}

impl Cores {
    /// Moves this process there. The processes that it starts from now on stay there too.
    pub(crate) fn enter(self) -> Result<()> {
        self.confine(process::id())
    }

    pub(crate) fn confine(self, process: u32) -> Result<()> {
        let list = ["0", "1", "0,1"][self as usize];
        let output = Command::new("taskset").args(["-a", "-p", "-c", list, &process.to_string()]).output();
        ensure!(
            output.context("cannot run taskset")?.status.success(),
            "the benchmark needs the cores 0 and 1"
        );
        Ok(())
    }

    /// Starts processes there, and goes back to being the load.
    pub(crate) fn host<T>(self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        self.enter()?;
        let started = start();
        Self::Load.enter().and(started)
    }
}
