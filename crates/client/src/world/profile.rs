use precast_protocol::{Ccid, Draft};
use serde_json::json;

use super::{Policy, schema};
use crate::{Client, Error, Request, Result};

/// The keys of a user's main profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(Ccid);

impl Profile {
    /// It need not have been written.
    pub fn of(user: &Ccid) -> Self {
        Self(user.clone())
    }

    /// Whose it is.
    pub fn ccid(&self) -> &Ccid {
        &self.0
    }

    /// The record with the user's name and avatar. All the other keys are below it.
    pub fn key(&self) -> String {
        format!("cckv://{}/concrnt.world/profiles/main", self.0)
    }

    /// The parent of the user's posts.
    pub fn posts(&self) -> String {
        self.key() + "/posts"
    }

    /// The record that names the pinned lists. Every list is below it, and has a Reference to each watched timeline.
    pub fn lists(&self) -> String {
        self.key() + "/lists"
    }

    /// The timeline of the user's posts.
    pub fn home_timeline(&self) -> String {
        self.key() + "/home-timeline"
    }

    /// The timeline of the user's likes, replies and follows.
    pub fn activity_timeline(&self) -> String {
        self.key() + "/activity-timeline"
    }

    /// The timeline of what others have done. Anyone writes to it, and only the user reads it.
    pub fn notify_timeline(&self) -> String {
        self.key() + "/notify-timeline"
    }

    /// The key and the record of each of those three.
    pub fn timelines(&self) -> [(String, Draft); 3] {
        let timeline =
            |key: String| (key.clone(), Draft::record(key, json!({})).schema(schema::USER_TIMELINE));
        let (key, notify) = timeline(self.notify_timeline());
        let policy = Policy::new().restrict_readers(&[self.0.as_str()]).write_public();
        [
            timeline(self.home_timeline()),
            timeline(self.activity_timeline()),
            (key, notify.policy(policy.into())),
        ]
    }
}

impl Client {
    /// Writes those of the signer's three timelines that are missing, as the app does when it starts. Without them,
    /// nobody can notify the user. The client has to be of the signer's own server.
    pub async fn prepare_profile(&self) -> Result<Profile> {
        let signer = self.signer().ok_or_else(|| Error::invalid("a guest has no profile"))?;
        let profile = Profile::of(signer.ccid());
        let timelines = profile.timelines();
        let answers = self.run_all(timelines.iter().map(|(key, _)| Request::resolve(key))).await;
        for ((_, draft), answer) in timelines.iter().zip(answers) {
            match answer {
                Err(Error::Status { status, .. }) if status == 404 => self.commit(draft).await?,
                other => other?,
            };
        }
        Ok(profile)
    }
}
