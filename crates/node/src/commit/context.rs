//! What the decision of a commit has to hand, besides its view.

use precast_protocol::Cdid;
use precast_store::Name;

use super::{peer_limits::PeerLimiter, route::Route, seen_notices::SeenNotices, submission::Submission};
use crate::{
    access::{AccessControl, AccessView, Requester},
    base::Result,
    fanout::Realtime,
};

/// What all commits share.
pub(super) struct CommitServices {
    pub(super) access: AccessControl,
    pub(super) realtime: Realtime,
    pub(super) peer_limiter: PeerLimiter,
    pub(super) seen_notices: SeenNotices,
}

/// A submission whose author is known.
#[derive(Clone, Copy)]
pub(super) struct Commit<'a> {
    pub(super) submission: &'a Submission,
    pub(super) author: &'a Requester,
    /// The author's Entity Document, if that is logged only with this commit.
    pub(super) adopted: Option<Cdid>,
    pub(super) route: &'a Route,
    pub(super) services: &'a CommitServices,
}

impl Commit<'_> {
    /// What a delivery bundles so that its receiver knows the author (CIP-0 §8.5).
    pub(super) async fn author_entity(&self, view: &mut AccessView<'_>) -> Result<Option<(String, Cdid)>> {
        let author = self.submission.document.author.as_str();
        let cdid = match self.adopted {
            Some(adopted) => Some(adopted),
            None => view.snapshot.entry(Name::Entity(author)).await?.map(|entity| entity.cdid),
        };
        Ok(cdid.map(|cdid| (format!("cckv://{author}"), cdid)))
    }
}
