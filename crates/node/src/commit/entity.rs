//! Entity Documents (CIP-0 §8), committed alone or bundled with another commit.

use precast_protocol::{Document, Host, Proof, SignedDocument, schema};
use precast_store::{Effect, Entity, Name, Role, Shelf, Standing};

use super::{Operation, Submission, check_not_ahead};
use crate::{Error, Requester, Result, view::View};

pub(super) fn parse(signed: &SignedDocument, document: &Document) -> Result<Entity> {
    // §8.2: entities escape the backdate window, so a leaked subkey could forge a move at any date.
    if !matches!(signed.proof, Proof::Direct { .. }) {
        return Err(Error::invalid("proof", "only the master key may sign an Entity Document"));
    }
    if document.schema != schema::ENTITY {
        return Err(Error::invalid("schema", format!("an Entity Document has {}", schema::ENTITY)));
    }
    let host = |name: &str| {
        let text = document.value[name].as_str().unwrap_or_default();
        text.parse::<Host>()
            .map(|host| host.to_string())
            .map_err(|error| Error::invalid(&format!("value.{name}"), error))
    };
    let has_alias = !document.value["alias"].is_null() && document.value["alias"] != "";
    Ok(Entity { domain: host("domain")?, alias: has_alias.then(|| host("alias")).transpose()? })
}

/// The effects of accepting an Entity Document: none if a newer one is held.
pub(crate) async fn decide(
    view: &mut View<'_>,
    submission: &Submission,
    entity: &Entity,
    is_registering: bool,
) -> Result<Vec<Effect>> {
    let Document { author, created_at, .. } = &submission.document;
    check_not_ahead("createdAt", *created_at, view.now)?;
    let stored = view.snapshot.entry(Name::Entity(author.as_str())).await?;
    if stored.as_ref().is_some_and(|stored| stored.created_at >= *created_at) {
        return Ok(Vec::new());
    }
    let mut effects = vec![Effect::Log(Box::new(submission.entry(Role::Entity(entity.clone()))))];
    if entity.domain != view.core.settings.domain.as_str() {
        let server = view
            .server(&entity.domain.parse()?)
            .map_err(|problem| Error::invalid("value.domain", problem))?;
        let text = Some(serde_json::to_string(&*server).map_err(Error::internal)?);
        effects.push(Effect::Note { shelf: Shelf::Server, name: entity.domain.clone(), text });
    } else if !is_registering && !view.is_registered(author.as_str()).await? {
        return Err(Error::Refused("the author is not registered here; send the entity to register".into()));
    }
    if entity.alias.is_some() {
        return Err(Error::invalid("value.alias", "this server does not verify aliases (CIP-0 §8.3)"));
    }
    view.entities.insert(author.to_string(), Some(entity.clone()));
    // CIP-1 §5.7: a replaced entity is always kept.
    effects.extend(stored.map(|stored| Effect::Retire(stored.cdid, Standing::Retained)));
    Ok(effects)
}

/// The author as policy sees it, with the effects of adopting a newer Entity Document that came along.
pub(super) async fn author(view: &mut View<'_>, submission: &Submission) -> Result<(Requester, Vec<Effect>)> {
    let ccid = submission.document.author.as_str();
    let adoption = match submission.signed.references.get(&format!("cckv://{ccid}")) {
        Some(bundled) => Error::tolerate(adopt(view, ccid, bundled).await)?,
        None => Ok(Vec::new()),
    };
    if view.names_us(ccid).await? && !view.is_registered(ccid).await? {
        return Err(Error::Refused("the author has closed its account here; register again".into()));
    }
    match (view.entity(ccid).await?, adoption) {
        // A bundled document that fails is no fault of the commit's.
        (Some(entity), adoption) => Ok((Requester::entity(ccid, entity), adoption.unwrap_or_default())),
        (None, Err(error)) => {
            Err(Error::invalid("author", format!("unknown here, and its bundled entity fails: {error}")))
        }
        (None, Ok(_)) => {
            Err(Error::invalid("author", "unknown here; register, or bundle its Entity Document"))
        }
    }
}

async fn adopt(view: &mut View<'_>, ccid: &str, bundled: &SignedDocument) -> Result<Vec<Effect>> {
    // Nearly every commit bundles the entity that is held already, which then needs no signature check.
    let document = bundled.parse()?;
    let stored = view.snapshot.entry(Name::Entity(ccid)).await?;
    if stored.is_some_and(|stored| stored.created_at >= document.created_at) {
        return Ok(Vec::new());
    }
    let submission = Submission::new(bundled.clone())?;
    match &submission.operation {
        Operation::Entity(entity) if document.author.as_str() == ccid => {
            decide(view, &submission, entity, false).await
        }
        _ => Err(Error::Invalid("it is not the author's Entity Document".into())),
    }
}
