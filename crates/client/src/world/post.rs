use precast_protocol::{Ccid, Cdid, Draft, Time};
use serde_json::{Value, json};

use super::{Profile, schema};

/// A post, a reply or a reroute. It goes to its author's home timeline, and to any others that it is given.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Post {
    schema: &'static str,
    value: Value,
    timelines: Vec<String>,
}

impl Post {
    /// `body` is Markdown.
    pub fn new(body: &str) -> Self {
        Self { schema: schema::MARKDOWN, value: json!({ "body": body, "emojis": {} }), timelines: Vec::new() }
    }

    /// A reply to the post at `target`. That post learns of it only from [`replied`](super::replied).
    pub fn reply(body: &str, target: &str, its_author: &Ccid) -> Self {
        let mut reply = Self { schema: schema::REPLY, ..Self::new(body) };
        (reply.value["targetURI"], reply.value["replyToMessageAuthor"]) =
            (target.into(), its_author.as_str().into());
        reply
    }

    /// Passes the post at `target` on. That post learns of it only from [`rerouted`](super::rerouted).
    pub fn reroute(target: &str) -> Self {
        Self { schema: schema::REROUTE, value: json!({ "targetURI": target }), timelines: Vec::new() }
    }

    /// Also sends it to this timeline.
    pub fn to(mut self, timeline: impl Into<String>) -> Self {
        self.timelines.push(timeline.into());
        self
    }

    /// Adds an [uploaded](crate::Client::upload) file. A reply has no place for files, so there it is added to the text.
    pub fn attach(mut self, url: &str, media_type: &str) -> Self {
        if [schema::REPLY, schema::REROUTE].contains(&self.schema) {
            let mark = if media_type.starts_with("image/") { "![]" } else { "[file]" };
            self.value["body"] =
                format!("{}\n{mark}({url})", self.value["body"].as_str().unwrap_or_default()).into();
            return self;
        }
        let mut medias = self.value["medias"].as_array().cloned().unwrap_or_default();
        medias.push(json!({ "mediaURL": url, "mediaType": media_type }));
        self.value["medias"] = medias.into();
        Self { schema: schema::MEDIA, ..self }
    }

    /// The timelines that it goes to, each once.
    pub fn timelines(&self, author: &Profile) -> Vec<String> {
        let mut timelines = vec![author.home_timeline()];
        for timeline in &self.timelines {
            if !timelines.contains(timeline) {
                timelines.push(timeline.clone());
            }
        }
        timelines
    }

    /// Its key, which is made from its content and `now`, and its record.
    pub fn draft(&self, author: &Profile, now: Time) -> (String, Draft) {
        let key = format!("{}/{}", author.posts(), Cdid::of(&self.value.to_string(), now));
        let draft = Draft::record(&key, self.value.clone()).schema(self.schema);
        (key, self.timelines(author).into_iter().fold(draft, Draft::distribute))
    }
}
