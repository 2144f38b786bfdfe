//! Documents as a guest gets them, here or from their own servers.

use precast_protocol::{Owner, SignedDocument, Uri};

use crate::{
    access::{AccessRead, AccessView, Gate, Requester},
    base::{Error, Result},
    engine::{Home, signed_document},
};

pub(super) struct PublicDocuments<'a>(pub(super) &'a [Uri]);

impl AccessRead for PublicDocuments<'_> {
    type Answer = Vec<Option<SignedDocument>>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let mut uris = Vec::new();
        for uri in self.0 {
            let named = Error::tolerate(view.lookups.without_alias(uri))?;
            uris.push(named.map_or_else(|_| uri.clone(), |named| named.into_owned()));
        }
        let held = view.held(&uris).await?;
        let admitted = Gate { view, requester: &Requester::guest() }.admit(held).await?;
        let mut documents = Vec::new();
        for (uri, readable) in uris.iter().zip(admitted) {
            documents.push(match readable {
                Some(readable) => Some(signed_document(readable.entry())?),
                None if matches!(uri.owner, Owner::Alias(_)) => None,
                None => Error::tolerate(fetch(view, uri).await)?.ok().flatten(),
            });
        }
        Ok(documents)
    }
}

/// What moderators here have hidden stays hidden, wherever it is held.
async fn fetch(view: &mut AccessView<'_>, uri: &Uri) -> Result<Option<SignedDocument>> {
    let Home::Peer(home) = view.home(&uri.owner.to_string(), uri.hint.as_ref()).await? else {
        return Ok(None);
    };
    let (plain, hidden) = (uri.to_string_without_hint(), view.hidden().await?);
    if hidden.as_ref().is_some_and(|hidden| hidden.has_server(home.as_str())) {
        return Ok(None);
    }
    let signed = view.lookups.document_at(home, &plain)?;
    let document = signed.parse()?;
    let author_home = view.entity(document.author.as_str()).await?.map(|entity| entity.domain.clone());
    let names = [plain, document.ccfs()].into_iter().chain(document.key.as_ref().map(ToString::to_string));
    if let Some(hidden) = hidden
        && (hidden.has_author(document.author.as_str())
            || author_home.is_some_and(|home| hidden.has_server(&home))
            || names.into_iter().any(|name| hidden.has_row(&name, document.created_at)))
    {
        return Ok(None);
    }
    signed.as_ref().run(view).await.map(|()| Some(SignedDocument::clone(&signed)))
}
