//! Commit (CIP-3): what every kind goes through before its own rules apply.

mod ack;
mod association;
mod delete;
mod distribution;
mod entity;
mod hearsay;
mod ingress;
mod inheritance;
mod proof;
mod propagation;
mod record;
mod reference;
mod removal;
mod restoration;
mod subkey;
mod submission;
mod withdrawal;

use std::{sync::Arc, time::Duration};

pub(crate) use delete::Target as DeleteTarget;
pub(crate) use entity::decide as decide_entity;
pub(crate) use ingress::Ingress;
pub(crate) use inheritance::Inherited;
use precast_protocol::{Cdid, Document, Host, Kind, Order, SignedDocument, Time, Warning};
use precast_store::{Effect, Filter, Listing, Name, Role, Set, Standing};
pub(crate) use proof::address_in;
pub(crate) use removal::Removal;
use serde::Serialize;
pub(crate) use subkey::{is_revocation, is_subkey_record};
pub(crate) use submission::{Operation, Submission, role_of};
pub(crate) use withdrawal::{withdraw_all, withdraw_if_moved};

use crate::{
    Error, Node, Requester, Result,
    view::{View, signed_document},
    writer::{Decision, Outcome, Write},
};

/// §3.4: the reference values.
const MAX_AHEAD: Duration = Duration::from_hours(12);
pub(crate) const BACKDATE_WINDOW: Duration = Duration::from_hours(7 * 24);

/// Counts are answered whole, so their groups have a ceiling. A popular post has a hundred kinds of reaction.
const MAX_COUNTED_GROUPS: usize = 4096;
/// Keeps one user from taking all the groups. Past this many entries in a set, it can only join existing ones.
const MAX_GROUPS_OPENED_BY_ONE: usize = 128;

/// How a commit came.
#[derive(Clone)]
pub(crate) enum Route {
    Commit,
    /// As a line of this requester's import, which is neither distributed nor announced.
    Import(Requester),
}

impl Route {
    /// Whether the document is the importer's own to restore: written by it, or held in its namespace.
    fn restores(&self, document: &Document) -> bool {
        self.is_import_by(document.author.as_str()) || self.is_import_by(document.owner())
    }

    fn is_import_by(&self, ccid: &str) -> bool {
        matches!(self, Self::Import(importer) if importer.is_system() || importer.is(ccid))
    }

    /// An importer's old server knows everyone who has written to it.
    fn hint(&self) -> Option<&Host> {
        if let Self::Import(importer) = self { importer.hint() } else { None }
    }

    fn is_live(&self) -> bool {
        matches!(self, Self::Commit)
    }
}

impl Node {
    /// Commits each body in turn, and gives the JSON that answers it (§3.3).
    ///
    /// Each sees those before it and fails alone. They share an fsync, and all are on disk when this returns.
    pub async fn commit(&self, bodies: &[impl AsRef<[u8]>]) -> Vec<Result<Vec<u8>>> {
        let outcomes = self.submit(bodies, &Route::Commit).await.into_iter();
        outcomes.map(|outcome| outcome.map(|(submission, outcome)| answer(&submission, outcome))).collect()
    }

    pub(crate) async fn submit(
        &self,
        bodies: &[impl AsRef<[u8]>],
        route: &Route,
    ) -> Vec<Result<(Arc<Submission>, Outcome)>> {
        let mut submissions = Vec::with_capacity(bodies.len());
        for body in bodies {
            submissions.push(Submission::parse(body.as_ref()).map(Arc::new));
            // Recovering a signature is the costliest thing that a request does.
            if submissions.len() % 16 == 0 {
                tokio::task::yield_now().await;
            }
        }
        let writes = submissions
            .iter()
            .flatten()
            .map(|submission| Write::Commit(submission.clone(), route.clone()))
            .collect();
        let mut outcomes = self.write(writes).await.into_iter();
        let pair = |submission: Result<Arc<Submission>>| {
            Ok((submission?, outcomes.next().expect("each write has an outcome")?))
        };
        submissions.into_iter().map(pair).collect()
    }
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    signed: SignedDocument,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Warning>,
}

fn answer(submission: &Submission, outcome: Outcome) -> Vec<u8> {
    if let Some(deleted) = outcome.deleted {
        return deleted.to_json();
    }
    let document = &submission.document;
    let mut signed = submission.signed.clone();
    // A no-op may have stored nothing, and then these addresses would lead elsewhere.
    let has_addresses = outcome.is_applied && document.kind != Kind::Delete;
    signed.cckv = document.key.as_ref().filter(|_| has_addresses).map(ToString::to_string);
    signed.ccfs = has_addresses.then(|| document.ccfs());
    serde_json::to_vec(&Answer { signed, warnings: outcome.warnings }).expect("it was JSON when it came")
}

pub(crate) async fn decide(view: &mut View<'_>, submission: &Submission, route: &Route) -> Result<Decision> {
    let document = &submission.document;
    // §3.4: the log is the guard against replay. What left with a closed account may come back with its owner.
    let logged = view.snapshot.entry(Name::Cdid(document.cdid)).await?;
    if logged.as_ref().is_some_and(|logged| logged.is_tombstone() && logged.standing == Standing::Deleted) {
        return Ok(Decision::default());
    }
    if let Some(logged) = logged.filter(|logged| !logged.is_tombstone()) {
        if signed_document(&logged)?.document != submission.signed.document {
            return Err(Error::invalid("document", "a different document has this CDID"));
        }
        // The Go reference server sends one delete once for each of its targets.
        if let (Operation::Delete(target), true) = (&submission.operation, route.is_live())
            && !view.manages(logged.owner()).await?
        {
            return hearsay::sweep_again(view, submission, target).await;
        }
        if !(logged.standing == Standing::Withdrawn && route.is_import_by(logged.owner())) {
            return Ok(Decision::default());
        }
        // An ack has a state on the other side too, which may have moved on.
        if !matches!(logged.role, Role::Ack(_)) {
            return restoration::decide(view, logged).await;
        }
    }
    check_not_ahead("createdAt", document.created_at, view.now)?;
    let mut decision = match &submission.operation {
        // These two are exempt from the backdate window, and need no known author (CIP-10 §5.2).
        Operation::Entity(entity) => Decision::apply(entity::decide_alone(view, submission, entity).await?),
        Operation::Acked(ack, original) => {
            subkey::check_not_revoked(view, original, route).await?;
            ack::decide_acked(view, submission, ack, original).await?
        }
        _ => decide_authored(view, submission, route).await?,
    };
    if route.is_live() {
        ingress::charge(view, submission, &decision).await?;
    } else {
        decision.events.clear();
    }
    Ok(decision)
}

async fn decide_authored(view: &mut View<'_>, submission: &Submission, route: &Route) -> Result<Decision> {
    if submission.document.created_at < view.now - BACKDATE_WINDOW && !route.restores(&submission.document) {
        return Err(Error::invalid(
            "createdAt",
            format!("more than 7 days before the server's time, {}", view.now),
        ));
    }
    if let Some(revoked) = subkey::revoke_in_closed_account(view, submission).await? {
        return Ok(revoked);
    }
    let (author, adoption) = entity::author(view, submission, route.hint()).await?;
    subkey::check_not_revoked(view, submission, route).await?;
    let adopted = adoption
        .iter()
        .find_map(|effect| if let Effect::Log(entity) = effect { Some(entity.cdid) } else { None });
    let commit = Commit { submission, author: &author, adopted, route };
    let mut decision = match &submission.operation {
        Operation::Record(record) => record::decide(view, commit, record).await?,
        Operation::Delete(target) => delete::decide(view, commit, target).await?,
        Operation::Association(association) => association::decide(view, commit, association).await?,
        Operation::Ack(ack) => ack::decide(view, commit, ack).await?,
        Operation::Entity(_) | Operation::Acked(..) => unreachable!("decided by the caller"),
    };
    if !decision.effects.is_empty() {
        decision.effects.splice(..0, adoption);
    }
    Ok(decision)
}

/// A submission whose author is known.
#[derive(Clone, Copy)]
struct Commit<'a> {
    submission: &'a Submission,
    author: &'a Requester,
    /// The author's Entity Document, if that is logged only with this commit.
    adopted: Option<Cdid>,
    route: &'a Route,
}

impl Commit<'_> {
    /// What a delivery bundles so that its receiver knows the author (CIP-0 §8.5).
    async fn introduction(&self, view: &mut View<'_>) -> Result<Option<(String, Cdid)>> {
        let author = self.submission.document.author.as_str();
        let cdid = match self.adopted {
            Some(adopted) => Some(adopted),
            None => view.snapshot.entry(Name::Entity(author)).await?.map(|entity| entity.cdid),
        };
        Ok(cdid.map(|cdid| (format!("cckv://{author}"), cdid)))
    }
}

async fn check_managed(view: &mut View<'_>, owner: &str) -> Result<()> {
    if !view.manages(owner).await? {
        return Err(Error::Misdirected(format!("{owner} does not live here; send the commit to its server")));
    }
    Ok(())
}

/// `party` is what the set's [`Filter::author`] stands for.
async fn check_countable(
    view: &mut View<'_>,
    set: Set<'_>,
    party: &str,
    schema: &str,
    variant: &str,
) -> Result<()> {
    let groups = view.snapshot.counts(set).await?;
    if groups.len() < MAX_GROUPS_OPENED_BY_ONE
        || groups.iter().any(|group| group.schema == schema && group.variant == variant)
    {
        return Ok(());
    }
    let own = Listing {
        filter: Filter { schema: None, author: Some(party) },
        ..Listing::first(set, Order::Asc, MAX_GROUPS_OPENED_BY_ONE)
    };
    if groups.len() >= MAX_COUNTED_GROUPS || view.snapshot.list(&own).await?.len() == own.limit {
        return Err(Error::Refused(format!(
            "there are {} schemas and variants there already; use one of them",
            groups.len()
        )));
    }
    Ok(())
}

fn check_not_ahead(name: &str, time: Time, now: Time) -> Result<()> {
    if time > now + MAX_AHEAD {
        return Err(Error::invalid(name, format!("more than 12 hours ahead of the server's time, {now}")));
    }
    Ok(())
}

/// §4: a record at `.concrnt/blocking/<ccid>` keeps that author out of the owner's namespace.
async fn check_not_blocked(view: &mut View<'_>, owner: &str, author: &str) -> Result<()> {
    let block = format!("cckv://{owner}/.concrnt/blocking/{author}");
    // Anyone may write in the server's namespace, so a record there blocks nobody.
    if owner != author
        && !view.core.is_this_server(owner)
        && view.snapshot.entry(Name::Record(&block)).await?.is_some()
    {
        return Err(Error::Refused(format!("{owner} has blocked the author")));
    }
    Ok(())
}
