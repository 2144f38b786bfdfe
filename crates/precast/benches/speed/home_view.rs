//! The requests that the official app makes to show 16 posts of a home timeline.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use anyhow::Result;
use precast_protocol::{FeedEntry, Time, key};

use crate::{
    calls::Calls,
    clients::{USERS, tokens},
    data::{Data, REACTION, SMALL_TIMELINES},
    fill::commit,
    http::{Call, Connection},
    instance::Instance,
    reads::row_at,
};

/// Users look at any of this many screens of the feed.
const SCREENS: usize = 500;
const POSTS_PER_SCREEN: usize = 16;

/// The app has the rest in a cache of its own.
const RESOLVES_PER_SCREEN: usize = 6;

struct Screen {
    /// The target of `timeline/recent`.
    feed: String,
    posts: Vec<String>,
    /// Those that anyone may read.
    public: Vec<String>,
}

/// The clients share the requests of each view, as a browser's connections do.
pub(crate) async fn calls(instance: &Instance) -> Result<Calls> {
    let (data, mut connection) = (&instance.data, Connection::open(instance.server.address).await?);
    let screens = screens(data, &mut connection).await?;
    // Every other post has a like and a reaction. If an earlier run has left them, these are duplicates.
    let liked =
        screens.iter().flat_map(|screen| screen.public.iter().step_by(2)).zip(data.owners.iter().cycle());
    let responses = Vec::from_iter(liked.flat_map(|(post, user)| user.responses_to(post)));
    for responses in responses.chunks(500) {
        connection.send(&Call::batch(responses.iter().map(|it| commit(it).holding("\"proof\"", 1)))?).await?;
    }

    let users =
        Vec::from_iter(data.owners.iter().take(USERS).map(|user| user.ccid().to_owned()).zip(tokens(data)));
    let waiting = RefCell::new(Vec::new());
    Ok(Rc::new(move || {
        let mut waiting = waiting.borrow_mut();
        if waiting.is_empty() {
            let (ccid, token) = fastrand::choice(&users)?;
            *waiting = fastrand::choice(&screens)?.calls(ccid, token);
        }
        waiting.pop().map(|call| call.compressed().into())
    }))
}

async fn screens(data: &Data, connection: &mut Connection) -> Result<Vec<Screen>> {
    let timelines = Vec::from_iter((0..SMALL_TIMELINES).map(|number| data.small_timeline(number))).join(",");
    let locked: HashSet<&str> = data.locked_owners().map(|(owner, _)| owner.ccid()).collect();
    let (mut screens, mut until) = (Vec::new(), String::new());
    while screens.len() < SCREENS {
        let feed = format!("/api/v2/timeline/recent?uris={timelines}&until={until}");
        let entries: Vec<FeedEntry> =
            serde_json::from_slice(&connection.send(&Call::get(&feed, None)).await?)?;
        let Some(last) = entries.get(POSTS_PER_SCREEN - 1) else { break };
        until = last.timestamp.parse::<Time>()?.unix_millis().to_string();
        let posts = Vec::from_iter(entries.into_iter().map(|entry| entry.href));
        let public = posts.iter().filter(|post| !locked.contains(key::owner(post))).cloned().collect();
        screens.push(Screen { feed, posts, public });
    }
    Ok(screens)
}

impl Screen {
    /// Last first.
    fn calls(&self, ccid: &str, token: &str) -> Vec<Call> {
        let get = |target: String| Call::get(&format!("/api/v2/{target}"), Some(token));
        let mut calls = Vec::new();
        for post in &self.posts {
            calls.push(get(format!("association-counts?uri={post}&schema={REACTION}")).holding("{", 1));
            calls.push(get(format!("association-counts?uri={post}")).holding("{", 1));
            calls.push(get(format!("associations?uri={post}&author={ccid}")).holding("\"items\"", 1));
        }
        let resolve = |post: &String| get(format!("resolve?uri={post}")).holding(&row_at(post), 1);
        calls.extend(self.public.iter().take(RESOLVES_PER_SCREEN).map(resolve));
        calls.push(Call::get(&self.feed, Some(token)).holding("\"href\"", POSTS_PER_SCREEN));
        calls
    }
}
