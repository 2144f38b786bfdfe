//! What a moderator is shown of a report's target. It is only what the reporter could read.

use precast_protocol::{Cdid, Document, Resource, Uri, key};
use precast_store::{Entity, Entry, Name, Status};
use serde_json::Value;

use crate::{
    access::{AccessRead, AccessView, Gate, HIDDEN, Requester, Subject, TAGS},
    base::{Error, Result},
    engine::{Home, signed_document},
};

/// An open report.
pub struct ReportDetails {
    /// As `precast reports` prints it.
    pub report: Value,
    /// What it is about.
    pub document: ReportedDocument,
    /// Whether that has been taken down.
    pub is_taken_down: bool,
}

/// A report's target.
pub enum ReportedDocument {
    /// The version that was reported, and whether that is still the current one.
    Shown(Box<Document>, bool),
    /// The reporter could not read it.
    Private,
    /// It is a user, is gone, or is no URI.
    None,
}

/// The CDID of what a reporter can read at a URI now.
pub(super) struct ReadableVersion<'a>(pub(super) &'a Requester, pub(super) &'a Uri);

impl AccessRead for ReadableVersion<'_> {
    type Answer = Option<Cdid>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Option<Cdid>> {
        let held = view.held(std::slice::from_ref(self.1)).await?;
        Ok(Gate { view, requester: self.0 }
            .admit(held)
            .await?
            .remove(0)
            .map(|readable| readable.entry().cdid))
    }
}

pub(super) struct Describe(pub(super) Value);

impl AccessRead for Describe {
    type Answer = ReportDetails;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<ReportDetails> {
        let (report, target) = (self.0.clone(), self.0["target"].as_str().unwrap_or_default().trim());
        let Some(uri) = target.parse::<Uri>().ok().filter(|uri| uri.resource != Resource::Owner) else {
            return Ok(ReportDetails { report, document: ReportedDocument::None, is_taken_down: false });
        };
        let held = view.held(std::slice::from_ref(&uri)).await?.remove(0);
        let name = held.as_ref().map_or_else(|| uri.to_string_without_hint(), Entry::href);
        let hiding = HIDDEN.get(&mut *view.snapshot, &Subject::Document(name.clone()).key()).await?;
        let is_taken_down = hiding
            .is_some_and(|it| held.as_ref().is_none_or(|held| it.cdids.contains(&held.cdid.to_string())));

        let document = match (self.version(view, held.clone()).await?, held) {
            (Some(entry), _) => ReportedDocument::Shown(
                signed_document(&entry)?.parse()?.into(),
                entry.status == Status::Current,
            ),
            (None, Some(_)) => ReportedDocument::Private,
            (None, None) if matches!(view.home(key::owner(&name), None).await?, Home::Peer(_)) => {
                let shown_to_guests = Error::tolerate(view.foreign_document(&name, None).await)?.ok();
                let document = shown_to_guests.and_then(|signed| signed.parse().ok());
                document
                    .map_or(ReportedDocument::None, |document| ReportedDocument::Shown(document.into(), true))
            }
            (None, None) => ReportedDocument::None,
        };
        Ok(ReportDetails { report, document, is_taken_down })
    }
}

impl Describe {
    /// The one that was recorded with the report while the store has it, or else what the reporter can read today.
    async fn version(&self, view: &mut AccessView<'_>, held: Option<Entry>) -> Result<Option<Entry>> {
        if let Some(cdid) = self.0["version"].as_str()
            && let Some(entry) =
                view.snapshot.entry(Name::Cdid(cdid.parse()?)).await?.filter(|it| !it.is_tombstone())
        {
            return Ok(Some(entry));
        }
        let ccid = self.0["reporter"].as_str().unwrap_or_default();
        let entity =
            view.entity(ccid).await?.cloned().unwrap_or(Entity { domain: String::new(), alias: None });
        let reporter = Requester::entity(ccid, &entity, TAGS.get(&mut *view.snapshot, ccid).await?);
        let readable = Gate { view, requester: &reporter }.admit_by_policy(vec![held]).await?.remove(0);
        Ok(readable.map(|readable| readable.entry().clone()))
    }
}
