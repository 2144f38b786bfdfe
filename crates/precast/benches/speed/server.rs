//! A server's process.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Child, Command, Stdio},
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
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(child.stderr.take().context("no log")?).lines().map_while(Result::ok);
        let address = log.find_map(|line| line.split_once("url=http://")?.1.split(' ').next()?.parse().ok());
        std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
        Ok(Self { child, address: address.context("the server did not start")? })
    }

    /// Its memory that no file backs.
    pub(crate) fn anonymous_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        Ok(kib.context("no RssAnon")?.parse::<f64>()? / 1024.0)
    }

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
