//! A server's process.

#![allow(dead_code, reason = "each benchmark needs a part of it")]

use std::{
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

/// It is killed when this is dropped.
pub(crate) struct Server {
    child: Child,
    pub(crate) address: SocketAddr,
}

impl Server {
    /// Waits for the line of its log that has its `url=`.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(child.stderr.take().context("no log")?).lines().map_while(Result::ok);
        let address = log.find_map(|line| line.split_once("url=http://")?.1.split(' ').next()?.parse().ok());
        std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
        Ok(Self { child, address: address.context("the server did not start")? })
    }

    /// For a program that does not log where it listens.
    pub(crate) fn listening_at(child: Child, address: SocketAddr) -> Self {
        Self { child, address }
    }

    /// Its memory that no file backs.
    pub(crate) fn anonymous_mib(&self) -> Result<f64> {
        anonymous_mib(self.id())
    }

    /// Also gives the most of that memory that it had during the work.
    pub(crate) async fn peak_mib<T>(&self, work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
        let (mut work, mut peak, mut ticks) =
            (std::pin::pin!(work), 0.0_f64, tokio::time::interval(Duration::from_millis(2)));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            peak = peak.max(self.anonymous_mib()?);
            tokio::select! {
                done = &mut work => return done.map(|done| (done, peak)),
                _ = ticks.tick() => {}
            }
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// With SIGKILL.
    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A process's memory that no file backs.
pub(crate) fn anonymous_mib(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    Ok(kib.context("no RssAnon")?.parse::<f64>()? / 1024.0)
}

/// What a process's threads have used so far, in the kernel too. Linux counts it in hundredths of a second.
pub(crate) fn cpu_time(process: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let times = stat.rsplit(')').next().context("no stat")?.split_whitespace().skip(11).take(2);
    Ok(Duration::from_millis(10 * times.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}
