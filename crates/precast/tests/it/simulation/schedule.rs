//! What a seed has users and faults do. Servers and users are given by their numbers.

use std::time::Duration;

use fastrand::Rng;

pub(super) const SERVERS: usize = 3;
/// User `n` lives on server `n % SERVERS`.
pub(super) const USERS: usize = 4;
/// So few that they are edited, deleted and used again.
const KEYS_PER_USER: usize = 2;
const STEPS: usize = 80;

/// A post's author, and which of the author's keys it is at.
pub(super) type PostId = (usize, usize);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// If the key holds a post, this is an edit, and keeps its timelines.
    Post {
        post: PostId,
        timelines: Vec<usize>,
        is_locked: bool,
    },
    Delete(PostId),
    Like {
        user: usize,
        post: PostId,
    },
    /// Takes back the like at this place, counted round the ones that there are.
    Unlike(usize),
    Follow {
        user: usize,
        other: usize,
        is_on: bool,
    },
    LockTimeline(usize),
    /// A guest looks at all that a user has.
    Browse(usize),
    Wait(Duration),
    /// In one direction.
    Partition {
        from: usize,
        to: usize,
    },
    FailWrites(usize),
    /// Ends the partitions and the failing of writes.
    Heal,
    SkewClock {
        server: usize,
        seconds: i64,
    },
    Restart(usize),
    /// Delivers the late message at this place.
    Release(usize),
}

pub(super) fn schedule(seed: u64) -> Vec<Step> {
    let mut rng = Rng::with_seed(seed);
    (0..STEPS).map(|_| step(&mut rng)).collect()
}

fn step(rng: &mut Rng) -> Step {
    let (user, other, server) = (rng.usize(..USERS), rng.usize(..USERS), rng.usize(..SERVERS));
    let post = (other, rng.usize(..KEYS_PER_USER));
    match rng.u8(..100) {
        0..25 => {
            let timelines = (0..USERS).filter(|_| rng.bool()).collect();
            Step::Post { post, timelines, is_locked: rng.u8(..4) == 0 }
        }
        25..36 => Step::Delete(post),
        36..46 => Step::Like { user, post },
        46..51 => Step::Unlike(rng.usize(..1000)),
        51..61 => Step::Follow { user, other, is_on: rng.u8(..3) > 0 },
        61..62 => Step::LockTimeline(user),
        62..66 => Step::Browse(user),
        66..80 => Step::Wait(Duration::from_secs(1 << rng.u8(..9))),
        80..84 => Step::Partition { from: server, to: (server + rng.usize(1..SERVERS)) % SERVERS },
        84..86 => Step::FailWrites(server),
        86..92 => Step::Heal,
        92..94 => Step::SkewClock { server, seconds: rng.i64(-120..=120) },
        94..96 => Step::Restart(server),
        _ => Step::Release(rng.usize(..1000)),
    }
}
