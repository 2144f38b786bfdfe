//! What one user does to another's post or profile. Each also goes into the one's activity and the other's notifications.
//!
//! An association is committed at [its target's server](crate::Client::home_of), and a follow at one's own.

use precast_protocol::Draft;
use serde_json::json;

use super::{Profile, schema};

/// Likes the post at `target`. Deleting the answer's `ccfs` undoes that.
pub fn like(by: &Profile, target: &str, its_author: &Profile) -> Draft {
    notifying(Draft::association(target, schema::LIKE, json!({})), by, its_author)
}

/// Reacts to the post at `target` with an emoji, given by its name and the URL of its picture.
pub fn reaction(by: &Profile, target: &str, its_author: &Profile, shortcode: &str, image_url: &str) -> Draft {
    let value = json!({ "shortcode": shortcode, "imageUrl": image_url });
    notifying(Draft::association(target, schema::REACTION, value).variant(image_url), by, its_author)
}

/// Tells the post at `target` of the [reply](super::Post::reply) at the key `reply`.
pub fn replied(by: &Profile, target: &str, its_author: &Profile, reply: &str) -> Draft {
    notifying(
        Draft::association(target, schema::REPLY_ASSOCIATION, json!({ "targetURI": reply })),
        by,
        its_author,
    )
}

/// Tells the post at `target` of the [reroute](super::Post::reroute) at the key `reroute`.
pub fn rerouted(by: &Profile, target: &str, its_author: &Profile, reroute: &str) -> Draft {
    notifying(
        Draft::association(target, schema::REROUTE_ASSOCIATION, json!({ "targetURI": reroute })),
        by,
        its_author,
    )
}

/// Follows a user. That puts nothing into the follower's feed, which shows the timelines in their lists.
pub fn follow(by: &Profile, user: &Profile) -> Draft {
    notifying(Draft::ack(user.ccid().as_str(), schema::FOLLOW), by, user)
}

/// Ends a [`follow`].
pub fn unfollow(user: &Profile) -> Draft {
    Draft::unack(user.ccid().as_str(), schema::FOLLOW)
}

fn notifying(draft: Draft, by: &Profile, other: &Profile) -> Draft {
    draft.distribute(by.activity_timeline()).distribute(other.notify_timeline())
}
