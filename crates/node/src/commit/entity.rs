//! Entity Documents (CIP-0 §8), committed alone or bundled with another commit.

use precast_protocol::{Document, Host};
use precast_store::{Effect, Entity, Entry, Name, Role, Status};

use super::{
    checks::check_not_ahead,
    cleanup::withdraw_if_moved,
    copies::remember_server,
    submission::{Operation, Submission},
};
use crate::{
    access::{AccessView, Requester},
    base::{Error, Result},
};

/// A person sends this, and a domain that cannot be reached is most likely mistyped.
pub(super) async fn decide_alone(
    view: &mut AccessView<'_>,
    submission: &Submission,
    entity: &Entity,
) -> Result<Vec<Effect>> {
    decide_entity(view, submission, entity, false).await.map_err(|error| match error {
        Error::Unavailable(problem) => Error::Invalid(problem),
        other => other,
    })
}

/// The effects of accepting an Entity Document: none if a newer one is held.
pub(crate) async fn decide_entity(
    view: &mut AccessView<'_>,
    submission: &Submission,
    entity: &Entity,
    is_registering: bool,
) -> Result<Vec<Effect>> {
    let Document { author, created_at, .. } = &submission.document;
    check_not_ahead("createdAt", *created_at, view.now)?;
    view.check_allowed(&entity.domain).await?;
    view.check_allowed(author.as_str()).await?;
    let stored = view.snapshot.entry(Name::Entity(author.as_str())).await?;
    if stored.as_ref().is_some_and(|stored| stored.created_at >= *created_at) {
        return Ok(Vec::new());
    }
    let mut effects = vec![Effect::Log(Box::new(submission.entry(Role::Entity(entity.clone()))))];
    if entity.domain != view.server.settings.domain.as_str() {
        effects.extend(
            remember_server(view, &entity.domain.parse()?)
                .await
                .map_err(|error| error.within("value.domain"))?,
        );
    } else if !is_registering && !view.is_registered(author.as_str()).await? {
        return Err(Error::Refused("the author is not registered here; send the entity to register".into()));
    } else if view.is_being_withdrawn(author.as_str()).await? {
        return Err(Error::Unavailable("its documents are still being withdrawn; send it again soon".into()));
    }
    if let Some(alias) = &entity.alias {
        view.lookups
            .check_alias(&alias.parse()?, author.as_str())
            .map_err(|error| error.within("value.alias"))?;
    }
    view.entities.insert(author.to_string(), Some(entity.clone()));
    let is_leaving =
        |stored: &Entry| matches!(&stored.role, Role::Entity(before) if before.domain != entity.domain);
    if stored.as_ref().is_some_and(is_leaving) {
        effects.extend(Box::pin(withdraw_if_moved(view, author.as_str())).await?);
    }
    // CIP-1 §5.7: a replaced entity is always kept.
    effects.extend(stored.map(|stored| Effect::Retire(stored.cdid, Status::Retained)));
    Ok(effects)
}

/// The author as policy sees it, with the effects of adopting a newer Entity Document that came along.
pub(super) async fn author(
    view: &mut AccessView<'_>,
    submission: &Submission,
    hint: Option<&Host>,
) -> Result<(Requester, Vec<Effect>)> {
    let ccid = submission.document.author.as_str();
    let mut adoption = Error::tolerate(adopt(view, submission).await)?;
    if let Some(hint) = hint
        && view.entity(ccid).await?.is_none()
    {
        adoption = view.lookups.seek_entity(ccid, hint).and(adoption);
    }
    if view.names_us(ccid).await? && !view.is_registered(ccid).await? {
        return Err(Error::Refused("the author has closed its account here; register again".into()));
    }
    match (view.entity(ccid).await?.cloned(), adoption) {
        // A bundled document that fails is no fault of the commit's.
        (Some(entity), adoption) => Ok((view.requester(ccid, &entity).await?, adoption.unwrap_or_default())),
        (None, Err(error)) => Err(error.within("author: unknown here, and its bundled entity fails")),
        (None, Ok(_)) => {
            Err(Error::invalid("author", "unknown here; register, or bundle its Entity Document"))
        }
    }
}

/// The effects of taking over the author's Entity Document from `references`.
pub(super) async fn adopt(view: &mut AccessView<'_>, submission: &Submission) -> Result<Vec<Effect>> {
    let ccid = submission.document.author.as_str();
    let Some(bundled) = submission.signed.references.get(&format!("cckv://{ccid}")) else {
        return Ok(Vec::new());
    };
    // Nearly every commit bundles the entity that is held already, which then needs no signature check.
    let document = bundled.parse()?;
    let stored = view.snapshot.entry(Name::Entity(ccid)).await?;
    if stored.is_some_and(|stored| stored.created_at >= document.created_at) {
        return Ok(Vec::new());
    }
    let submission = view.check_signature(bundled, |signed| Submission::new(signed.clone()))?;
    match &submission.operation {
        Operation::Entity(entity) if document.author.as_str() == ccid => {
            decide_entity(view, &submission, entity, false).await
        }
        _ => Err(Error::Invalid("it is not the author's Entity Document".into())),
    }
}
