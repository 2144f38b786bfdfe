//! Gives events their documents, as far as a guest may read those.

use precast_protocol::{Cdid, Event, SignedDocument, key};
use precast_store::Name;

use crate::{
    access::{AccessRead, AccessView, Gate, Requester},
    base::{Error, Result},
    engine::{Announcement, Home},
};

/// CIP-11 §3.2. A document that is no longer held is left out too: its policy may have gone with it.
///
/// Each announcement comes with the one of its channels that is meant.
pub(crate) struct Redaction<'a>(pub(crate) &'a [(&'a str, &'a Announcement)]);

impl AccessRead for Redaction<'_> {
    type Answer = Vec<Event>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let cdids = self.0.iter().filter_map(|(_, announcement)| announcement.document).map(Cdid::from_bytes);
        let mut entries = view.snapshot.entries(&Vec::from_iter(cdids.map(Name::Cdid))).await?;
        entries.iter_mut().for_each(|entry| _ = entry.take_if(|entry| !entry.is_held()));
        let mut gate = Gate { view, requester: &Requester::guest() };
        let mut documents = gate.admit(entries).await?;
        gate.attach_targets(&mut documents).await?;

        let (mut documents, mut events) = (documents.into_iter(), Vec::new());
        for &(source, announcement) in self.0 {
            let mut event = announcement.event.clone();
            event.source = source.into();
            let foreign = announcement.foreign.clone();
            match announcement.document.map(|_| documents.next().flatten()) {
                Some(Some(document)) => {
                    let mut signed: SignedDocument =
                        serde_json::from_slice(&document.to_json()).map_err(Error::internal)?;
                    signed.references.extend(foreign);
                    event.documents.insert(document.entry().href(), signed);
                }
                Some(None) => {}
                None => event.documents.extend(foreign),
            }
            // Another server's timeline gets the event from there, through the relay.
            if event.association.is_none() || view.home(key::owner(&event.source), None).await? == Home::Here
            {
                events.push(event);
            }
        }
        Ok(events)
    }
}
