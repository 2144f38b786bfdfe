//! Limits on what comes from users of other servers. A commit is charged once it has been verified and would
//! change something, so forgeries and replays cost their supposed sender nothing.

use std::{collections::BTreeSet, time::Duration};

use moka::sync::Cache;
use precast_protocol::{Cdid, Proof, SignedDocument};
use precast_store::{Effect, Name, Shelf};

use super::Submission;
use crate::{Budget, Error, PeerLimits, Rate, Result, delivery, view::View, writer::Decision};

/// A like names two timelines. Without a ceiling, one request of a stranger's would have us call 1,024 hosts.
const MAX_FOREIGN_DESTINATIONS: usize = 64;
const MAX_REMEMBERED_NOTICES: u64 = 16_384;

pub(crate) struct Ingress {
    budgets: Option<Budgets>,
    notices: Cache<Cdid, ()>,
}

struct Budgets {
    limits: PeerLimits,
    commits: Budget<(String, bool)>,
    newcomers: Budget<(String, bool)>,
    all_newcomers: Budget<()>,
}

impl Ingress {
    pub(crate) fn new(limits: Option<PeerLimits>) -> Self {
        let budgets = |limits @ PeerLimits { commits, newcomers: Rate { per_second, burst } }| Budgets {
            commits: Budget::new(commits.per_second, commits.burst),
            limits,
            newcomers: Budget::new(per_second, burst),
            all_newcomers: Budget::new(per_second.saturating_mul(5), burst.saturating_mul(5)),
        };
        Self { budgets: limits.map(budgets), notices: Cache::new(MAX_REMEMBERED_NOTICES) }
    }

    pub(super) fn is_first_hearing(&self, cdid: Cdid) -> bool {
        self.notices.entry(cdid).or_default().is_fresh()
    }
}

pub(super) async fn charge(view: &mut View<'_>, submission: &Submission, decision: &Decision) -> Result<()> {
    let author = submission.document.author.as_str();
    if decision.effects.is_empty() || view.lookups.is_waiting() || view.names_us(author).await? {
        return Ok(());
    }
    let deliveries = decision.effects.iter().filter_map(delivery::lane_filled_by).count();
    if deliveries.min(submission.document.distributes.len()) > MAX_FOREIGN_DESTINATIONS {
        return Err(Error::invalid(
            "distributes",
            format!(
                "a user of another server may name at most {MAX_FOREIGN_DESTINATIONS} timelines that are not here"
            ),
        ));
    }
    let Some(budgets) = &view.core.ingress.budgets else { return Ok(()) };
    let domain = view.entity(author).await?.map_or("no known server".into(), |entity| entity.domain.clone());

    let mut newcomers = usize::from(view.snapshot.entry(Name::Entity(author)).await?.is_none());
    let met = decision.effects.iter().filter_map(|effect| match effect {
        Effect::Note { shelf: Shelf::Server, name, .. } => Some(name.as_str()),
        other => delivery::lane_filled_by(other),
    });
    for server in met.collect::<BTreeSet<&str>>() {
        newcomers += usize::from(view.snapshot.note(Shelf::Server, server).await?.is_none());
    }

    // Any key can name any server as its home, and must not spend what that server's real users have.
    let sender = (domain, is_vouched_for_by_home(&submission.signed));
    let limited =
        |what: &str, wait: Duration| Error::Limited(format!("too many {what} from {}", sender.0), wait);
    let newcomers = newcomers.min(budgets.limits.newcomers.burst as usize);
    let charged = budgets
        .newcomers
        .charge(&sender, newcomers)
        .and_then(|()| budgets.all_newcomers.charge(&(), newcomers));
    charged.map_err(|wait| limited("new authors", wait))?;
    budgets
        .commits
        .charge(&sender, (1 + deliveries).min(budgets.limits.commits.burst as usize))
        .map_err(|wait| limited("commits", wait))
}

/// A subkey has been read from its owner's home server.
fn is_vouched_for_by_home(signed: &SignedDocument) -> bool {
    let signing_proof = match &signed.proof {
        Proof::Reference { href } => signed.references.get(href).map(|target| &target.proof),
        Proof::Derived { proof, .. } => Some(&**proof),
        own => Some(own),
    };
    matches!(signing_proof, Some(Proof::Subkey { .. }))
}
