//! What a user has written in other namespaces on this server: replies, likes, follows and communities.

use futures_util::{Stream, StreamExt, stream};
use precast_protocol::{Order, Time, key};
use precast_store::{Entry, Filter, Listing, Name, Position, Set};

use super::export::Exporter;
use crate::{
    access::{AccessRead, AccessView, Gate, Requester},
    base::Result,
    engine::WRITTEN_ELSEWHERE,
};

const ENTRIES_PER_CHUNK: usize = 128;

/// Where the next chunk starts.
#[derive(Clone)]
enum Place {
    Records(Position),
    /// After this CDID.
    Associations(String),
}

impl Exporter {
    /// As [`Self::export`], and then the requester's current documents in other namespaces.
    pub fn export_all(&self, requester: &Requester) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        let start = (self.0.clone(), requester.clone(), Some(Place::Records(Position::first_at(Time::MIN))));
        let elsewhere = stream::try_unfold(start, async |(access, requester, place)| {
            let Some(place) = place else { return Ok(None) };
            let (lines, next) = access.read(Chunk { requester: &requester, place }).await?;
            tokio::task::yield_now().await;
            Ok(Some((lines, (access, requester, next))))
        });
        Ok(self.export(requester)?.chain(elsewhere))
    }
}

struct Chunk<'a> {
    requester: &'a Requester,
    place: Place,
}

impl AccessRead for Chunk<'_> {
    type Answer = (Vec<u8>, Option<Place>);

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let ccid = self.requester.ccid()?;
        let (mut entries, next) = self.entries(view, ccid).await?;
        // A timeline's rows are the server's work.
        entries.retain(|entry| entry.is_held() && entry.owner() != ccid && entry.generated_href().is_none());
        let mut lines = Vec::new();
        for row in (Gate { view, requester: self.requester }).admit_exported(entries).await?.iter().flatten()
        {
            row.write_exported(&mut lines, None);
        }
        Ok((lines, next))
    }
}

impl Chunk<'_> {
    async fn entries(&self, view: &mut AccessView<'_>, ccid: &str) -> Result<(Vec<Entry>, Option<Place>)> {
        match &self.place {
            Place::Records(since) => {
                let all = Listing::first(Set::Prefix(key::SCHEME), Order::Asc, ENTRIES_PER_CHUNK);
                let listing =
                    Listing { since: *since, filter: Filter { schema: None, author: Some(ccid) }, ..all };
                let entries = view.snapshot.list(&listing).await?;
                let next = listing
                    .after(&entries)
                    .map_or(Place::Associations(String::new()), |rest| Place::Records(rest.since));
                Ok((entries, Some(next)))
            }
            Place::Associations(after) => {
                let rows = WRITTEN_ELSEWHERE
                    .page_within(&mut *view.snapshot, &format!("{ccid} "), after, ENTRIES_PER_CHUNK)
                    .await?;
                let names =
                    rows.iter().map(|(cdid, _)| Ok(Name::Cdid(cdid.parse()?))).collect::<Result<Vec<_>>>()?;
                let entries = view.snapshot.entries(&names).await?.into_iter().flatten().collect();
                Ok((entries, rows.last().map(|(cdid, _)| Place::Associations(cdid.clone()))))
            }
        }
    }
}
