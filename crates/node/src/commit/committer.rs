//! Takes commits from their bodies to their answers.

use std::sync::Arc;

use precast_protocol::{Key, Kind, SignedDocument, Warning};
use precast_store::Snapshot;
use serde::Serialize;
use tracing::{Instrument, Span};

use super::{
    context::CommitServices,
    decision::{Decision, Remarks},
    dispatch,
    peer_limits::PeerLimiter,
    precondition::Precondition,
    prefetch::prefetch,
    route::Route,
    seen_notices::SeenNotices,
    submission::Submission,
};
use crate::{
    access::AccessControl,
    base::{Error, Result},
    engine::{Database, Mutation, Outcome, Plan, View},
    fanout::Realtime,
};

/// Other tasks get a turn after this many signatures, the costliest thing that a request does.
const SIGNATURES_PER_TURN: usize = 16;

/// Accepts documents. Clones share it.
#[derive(Clone)]
pub struct Committer(Arc<CommitServices>);

/// One commit as a client has sent it.
pub struct CommitRequest<'a> {
    /// The JSON of a Signed Document.
    pub body: &'a [u8],
    /// An error here refuses the commit.
    pub precondition: Result<Precondition>,
}

impl<'a> CommitRequest<'a> {
    /// One with no precondition.
    pub fn new(body: &'a [u8]) -> Self {
        Self { body, precondition: Ok(Precondition::default()) }
    }
}

type Outcomes = Vec<Result<(Arc<Submission>, Outcome<Remarks>)>>;

struct CommitDocument {
    services: Arc<CommitServices>,
    submission: Arc<Submission>,
    route: Route,
}

impl Mutation for CommitDocument {
    type Output = Remarks;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Remarks>> {
        let mut view = self.services.access.view(view);
        let decided = dispatch::decide(&mut view, &self.services, &self.submission, &self.route);
        decided.instrument(span_of(&self.submission)).await.map(Decision::into_plan)
    }

    async fn prefetch(&self, preview: &mut dyn Snapshot) -> Result<()> {
        prefetch(preview, self.services.access.database.server.settings.domain.as_str(), &self.submission)
            .await
    }
}

impl Committer {
    pub(crate) fn new(access: AccessControl, realtime: Realtime) -> Self {
        let peer_limiter = PeerLimiter::new(access.database.server.settings.peer_limits);
        Self(Arc::new(CommitServices { access, realtime, peer_limiter, seen_notices: SeenNotices::new() }))
    }

    /// Commits each body in turn, and gives the JSON that answers it (§3.3).
    ///
    /// Each sees those before it and fails alone. They share an fsync, and all are on disk when this returns.
    pub async fn commit(&self, requests: &[CommitRequest<'_>]) -> Vec<Result<Vec<u8>>> {
        answers(self.submit(requests, &Route::Commit).await)
    }

    /// As [`Self::commit`], but all apply or none. If one fails, the others get [`Error::FailedDependency`].
    pub async fn commit_atomically(&self, requests: &[CommitRequest<'_>]) -> Vec<Result<Vec<u8>>> {
        let parsed = parse_all(requests).await;
        if parsed.iter().any(Result::is_err) {
            return parsed
                .into_iter()
                .map(|submission| submission.and(Err(Error::FailedDependency)))
                .collect();
        }
        let strict = |submission| Arc::new(Submission { must_take_effect: true, ..submission });
        let submissions = Vec::from_iter(parsed.into_iter().map(|submission| submission.map(strict)));
        let outcomes = self.database().write_atomically(self.mutations(&submissions, &Route::Commit)).await;
        answers(pair_up(submissions, outcomes))
    }

    /// Fails with [`Error::Invalid`] unless a document's signature can be verified now.
    pub async fn verify(&self, signed: &SignedDocument) -> Result<()> {
        self.0.access.read(signed).await
    }

    pub(crate) async fn submit(&self, requests: &[CommitRequest<'_>], route: &Route) -> Outcomes {
        let submissions =
            Vec::from_iter(parse_all(requests).await.into_iter().map(|parsed| parsed.map(Arc::new)));
        let outcomes = self.database().write_all(self.mutations(&submissions, route)).await;
        pair_up(submissions, outcomes)
    }

    pub(super) async fn commit_one(&self, submission: Submission) -> Result<()> {
        self.database().write(self.mutation(Arc::new(submission), &Route::Commit)).await.map(drop)
    }

    pub(super) fn database(&self) -> &Database {
        &self.0.access.database
    }

    fn mutations(&self, submissions: &[Result<Arc<Submission>>], route: &Route) -> Vec<CommitDocument> {
        submissions.iter().flatten().map(|submission| self.mutation(submission.clone(), route)).collect()
    }

    fn mutation(&self, submission: Arc<Submission>, route: &Route) -> CommitDocument {
        CommitDocument { services: self.0.clone(), submission, route: route.clone() }
    }
}

async fn parse_all(requests: &[CommitRequest<'_>]) -> Vec<Result<Submission>> {
    let parse = |request: &CommitRequest<'_>| {
        Submission::parse(request.body)?.expecting(request.precondition.clone()?)
    };
    let mut submissions = Vec::with_capacity(requests.len());
    for request in requests {
        submissions.push(parse(request));
        if submissions.len() % SIGNATURES_PER_TURN == 0 {
            tokio::task::yield_now().await;
        }
    }
    submissions
}

/// There is an outcome for each submission that could be parsed.
fn pair_up(submissions: Vec<Result<Arc<Submission>>>, outcomes: Vec<Result<Outcome<Remarks>>>) -> Outcomes {
    let mut outcomes = outcomes.into_iter();
    let finish = |submission: Result<Arc<Submission>>| {
        let submission = submission?;
        let mut outcome = outcomes.next().expect("each write has an outcome").inspect_err(|error| {
            span_of(&submission).in_scope(|| tracing::debug!(reason = ?error.to_string(), "commit refused"));
        })?;
        if let Some(notice) = outcome.output.notice.take() {
            notice.confirm();
        }
        Ok((submission, outcome))
    };
    submissions.into_iter().map(finish).collect()
}

fn answers(outcomes: Outcomes) -> Vec<Result<Vec<u8>>> {
    outcomes
        .into_iter()
        .map(|outcome| outcome.map(|(submission, outcome)| answer_to(&submission, outcome)))
        .collect()
}

fn span_of(Submission { document, .. }: &Submission) -> Span {
    let key = document.key.as_ref().map(Key::as_str).or(document.associate.as_deref());
    // Only a delete's value is logged, which is a URI.
    let key = key.or(document.value.as_str().filter(|_| document.kind == Kind::Delete));
    tracing::debug_span!("commit", kind = %document.kind, user = %document.author, key = ?key.unwrap_or_default())
}

#[derive(Serialize)]
struct CommitAnswer {
    #[serde(flatten)]
    signed: SignedDocument,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Warning>,
}

fn answer_to(submission: &Submission, Outcome { is_applied, output }: Outcome<Remarks>) -> Vec<u8> {
    if let Some(deleted) = output.deleted {
        return deleted.to_json();
    }
    let document = &submission.document;
    let mut signed = submission.signed.clone();
    // A no-op may have stored nothing, and then these addresses would lead elsewhere.
    let has_addresses = is_applied && document.kind != Kind::Delete;
    signed.cckv = document.key.as_ref().filter(|_| has_addresses).map(ToString::to_string);
    signed.ccfs = has_addresses.then(|| document.ccfs());
    serde_json::to_vec(&CommitAnswer { signed, warnings: output.warnings }).expect("it was JSON when it came")
}
