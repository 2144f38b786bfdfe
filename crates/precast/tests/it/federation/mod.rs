//! Several servers. `processes` has the whole story with real binaries, and the others set the clock.

mod backlog;
mod blocking;
mod delivery;
mod feeds;
mod go_peer;
mod lists;
mod lookups;
mod moving;
mod policy;
mod processes;
mod relay;

const LIKE: &str = "https://schema.concrnt.world/a/like.json";
const FOLLOW: &str = "https://schema.concrnt.world/ack/follow.json";
