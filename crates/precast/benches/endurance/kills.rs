//! SIGKILL at random moments, under commits, batches, atomic groups and range deletes.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use precast_protocol::Draft;

use crate::{
    http::{Call, Connection},
    site::{Site, User},
};

/// A folder is killed this often, and then a new one is begun, so that checking it stays quick.
const KILLS_PER_FOLDER: usize = 10;
const POSTS_PER_GROUP: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Commit,
    Batch,
    Atomic,
    /// A batch, and then a delete of its range.
    Range,
}

/// Posts under one key, and how far their client has come with them.
struct Group {
    keys: Vec<String>,
    is_atomic: bool,
    is_written: bool,
    is_delete_sent: bool,
    is_deleted: bool,
}

pub(crate) async fn run(kills: usize) -> Result<()> {
    let (mut answered, mut ranges, mut cut_off, mut landed) = (0, 0, 0, 0);
    for first in (0..kills).step_by(KILLS_PER_FOLDER) {
        let mut site = Site::start("")?;
        let (user, groups) = (site.register().await?, RefCell::new(Vec::new()));
        let mut present = BTreeSet::new();
        for kill in first..kills.min(first + KILLS_PER_FOLDER) {
            let (address, mut clients) = (site.server.address, Vec::new());
            for work in [
                Work::Commit,
                Work::Commit,
                Work::Atomic,
                Work::Atomic,
                Work::Batch,
                Work::Range,
                Work::Range,
            ] {
                clients.push(write(Connection::open(address).await?, &user, work, &groups));
            }
            let killing = async {
                tokio::time::sleep(Duration::from_micros(fastrand::u64(..300_000))).await;
                site.server.kill();
            };
            for ended in tokio::join!(join_all(clients), killing).0 {
                ended?;
            }
            site.restart_with("")?;
            site.check().with_context(|| format!("after kill {kill}"))?;
            present = site.list(&user.key("posts/")).await?;
            ensure!(
                present == site.list(&user.key("home/")).await?,
                "after kill {kill}, posts and rows differ"
            );
            groups
                .borrow()
                .iter()
                .try_for_each(|group| group.verify(&present))
                .with_context(|| format!("after kill {kill}"))?;
        }
        for group in groups.into_inner() {
            let is_there = present.contains(&group.keys[0]);
            answered += usize::from(group.is_written) * group.keys.len();
            ranges += usize::from(group.is_deleted);
            cut_off += usize::from(!group.is_written || group.is_delete_sent != group.is_deleted);
            landed += usize::from(if group.is_written {
                group.is_delete_sent && !group.is_deleted && !is_there
            } else {
                is_there
            });
        }
    }
    println!(
        "{kills} kills: all {answered} answered posts and {ranges} answered range deletes held. Of {cut_off} requests that were cut \
         off, {landed} had taken effect, and none by half. Every check was clean."
    );
    Ok(())
}

/// Goes on until the server is gone. An answer that is a refusal is a failure.
async fn write(
    mut connection: Connection,
    user: &User,
    work: Work,
    groups: &RefCell<Vec<Group>>,
) -> Result<()> {
    let mut is_answered = async |call: Call| match connection.send(&call).await {
        Err(error) if error.to_string().contains("was answered with") => Err(error),
        outcome => Ok(outcome.is_ok()),
    };
    loop {
        let number = groups.borrow().len();
        let (parent, size) =
            (user.key(&format!("posts/{number}")), if work == Work::Commit { 1 } else { POSTS_PER_GROUP });
        let keys = Vec::from_iter((0..size).map(|post| format!("{parent}/{post}")));
        let posts = keys.iter().map(|key| Draft::record(key, "post").distribute(user.key("home")));
        let call = match work {
            Work::Commit => posts.map(|post| user.commit(&post)).next().context("it has one key")?,
            Work::Atomic => Call::atomic(&Vec::from_iter(posts.map(|post| user.sign(&post)))),
            Work::Batch | Work::Range => Call::batch(posts.map(|post| user.commit(&post)))?,
        };
        groups.borrow_mut().push(Group {
            keys,
            is_atomic: work == Work::Atomic,
            is_written: false,
            is_delete_sent: false,
            is_deleted: false,
        });
        if !is_answered(call).await? {
            return Ok(());
        }
        groups.borrow_mut()[number].is_written = true;
        if work == Work::Range {
            groups.borrow_mut()[number].is_delete_sent = true;
            if !is_answered(user.commit(&Draft::delete(format!("{parent}/*")))).await? {
                return Ok(());
            }
            groups.borrow_mut()[number].is_deleted = true;
        }
    }
}

impl Group {
    fn verify(&self, present: &BTreeSet<String>) -> Result<()> {
        let (kept, all) = (self.keys.iter().filter(|key| present.contains(*key)).count(), self.keys.len());
        let is_right = match self {
            Self { is_deleted: true, .. } => kept == 0,
            Self { is_delete_sent: true, .. } => kept == 0 || kept == all,
            Self { is_written: true, .. } => kept == all,
            Self { is_atomic: true, .. } => kept == 0 || kept == all,
            // A batch runs in order.
            _ => self.keys[..kept].iter().all(|key| present.contains(key)),
        };
        ensure!(is_right, "{kept} of the {all} posts from {} on are there", self.keys[0]);
        Ok(())
    }
}
