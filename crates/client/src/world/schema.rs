//! The app's schemas.

/// What the schemas of all posts start with.
pub const POST_PREFIX: &str = "https://schema.concrnt.world/m/";
/// A post in Markdown.
pub const MARKDOWN: &str = "https://schema.concrnt.world/m/markdown.json";
/// A post in plain text.
pub const PLAINTEXT: &str = "https://schema.concrnt.world/m/plaintext.json";
/// A post with files.
pub const MEDIA: &str = "https://schema.concrnt.world/m/media.json";
/// A post that replies to another.
pub const REPLY: &str = "https://schema.concrnt.world/m/reply.json";
/// A post that passes another on.
pub const REROUTE: &str = "https://schema.concrnt.world/m/reroute.json";
/// A like.
pub const LIKE: &str = "https://schema.concrnt.world/a/like.json";
/// A reaction with an emoji.
pub const REACTION: &str = "https://schema.concrnt.world/a/reaction.json";
/// What tells a post of a reply.
pub const REPLY_ASSOCIATION: &str = "https://schema.concrnt.world/a/reply.json";
/// What tells a post of a reroute.
pub const REROUTE_ASSOCIATION: &str = "https://schema.concrnt.world/a/reroute.json";
/// A follow.
pub const FOLLOW: &str = "https://schema.concrnt.world/ack/follow.json";
/// A profile.
pub const PROFILE: &str = "https://schema.concrnt.world/p/main.json";
/// One of a profile's three timelines.
pub const USER_TIMELINE: &str = "https://schema.concrnt.world/t/user.json";
/// A timeline of a server.
pub const COMMUNITY: &str = "https://schema.concrnt.world/t/community.json";
/// A list of watched timelines.
pub const LIST: &str = "https://schema.concrnt.world/s/list.json";
/// The lists that the app shows as tabs.
pub const PINNED_LISTS: &str = "https://schema.concrnt.world/utils/pinnedLists.json";
