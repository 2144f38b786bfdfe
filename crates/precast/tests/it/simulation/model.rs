//! What the commits that were answered with 200 add up to. It knows of no servers and no messages.

use std::collections::{BTreeMap, BTreeSet};

use precast_protocol::Time;

use super::schedule::PostId;

/// It is in the text of every locked post, and nowhere else.
pub(super) const SECRET: &str = "for my eyes only";

#[derive(Default)]
pub(super) struct Model {
    /// `None` for a key whose post has been deleted.
    pub(super) posts: BTreeMap<PostId, Option<Post>>,
    pub(super) likes: Vec<Like>,
    /// The likes that went with their post. No signed delete names them, so their rows on other servers may stay.
    pub(super) orphans: BTreeSet<String>,
    pub(super) follows: BTreeSet<(usize, usize)>,
    pub(super) locked_timelines: BTreeSet<usize>,
}

#[derive(Clone)]
pub(super) struct Post {
    pub(super) row: Row,
    /// Its signed text.
    pub(super) document: String,
    pub(super) is_locked: bool,
}

pub(super) struct Like {
    pub(super) row: Row,
    pub(super) user: usize,
    pub(super) post: PostId,
}

/// How a document appears in timelines, which are given by their owners.
#[derive(Clone)]
pub(super) struct Row {
    pub(super) href: String,
    pub(super) time: Time,
    pub(super) timelines: Vec<usize>,
}

impl Model {
    pub(super) fn post(&self, id: PostId) -> Option<&Post> {
        self.posts.get(&id)?.as_ref()
    }

    pub(super) fn delete(&mut self, id: PostId) {
        self.posts.insert(id, None);
        self.orphans.extend(self.likes.extract_if(.., |like| like.post == id).map(|like| like.row.href));
    }

    /// Newest first.
    pub(super) fn timeline(&self, owner: usize) -> Vec<String> {
        let rows = self
            .posts
            .values()
            .flatten()
            .map(|post| &post.row)
            .chain(self.likes.iter().map(|like| &like.row));
        let mut rows = Vec::from_iter(rows.filter(|row| row.timelines.contains(&owner)));
        rows.sort_by_key(|row| std::cmp::Reverse(row.time));
        rows.into_iter().map(|row| row.href.clone()).collect()
    }
}
