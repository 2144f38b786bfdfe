//! Limits on what comes from users of other servers. A commit is charged once it has been verified and would
//! change something, so forgeries and replays cost their supposed sender nothing.

use std::{collections::BTreeSet, time::Duration};

use precast_protocol::{Proof, SignedDocument};
use precast_store::Name;

use super::{decision::Decision, submission::Submission};
use crate::{
    access::AccessView,
    base::{Error, PeerLimits, Rate, RateLimiter, Result},
    engine::SERVERS,
    fanout::DELIVERIES,
};

/// A like names two timelines. Without a ceiling, one request of a stranger's would have us call 1,024 hosts.
const MAX_FOREIGN_DESTINATIONS: usize = 64;

pub(super) struct PeerLimiter(Option<Limiters>);

struct Limiters {
    limits: PeerLimits,
    commits: RateLimiter<(String, bool)>,
    newcomers: RateLimiter<(String, bool)>,
    all_newcomers: RateLimiter<()>,
}

impl PeerLimiter {
    pub(crate) fn new(limits: Option<PeerLimits>) -> Self {
        let limiters = |limits @ PeerLimits { commits, newcomers: Rate { per_second, burst } }| Limiters {
            commits: RateLimiter::new(commits.per_second, commits.burst),
            limits,
            newcomers: RateLimiter::new(per_second, burst),
            all_newcomers: RateLimiter::new(per_second.saturating_mul(5), burst.saturating_mul(5)),
        };
        Self(limits.map(limiters))
    }

    pub(super) async fn charge(
        &self,
        view: &mut AccessView<'_>,
        submission: &Submission,
        decision: &Decision,
    ) -> Result<()> {
        let author = submission.document.author.as_str();
        // Events are stored too, in the change feed.
        let is_idle = decision.effects.is_empty() && decision.events.is_empty();
        if is_idle || view.is_waiting() || view.names_us(author).await? {
            return Ok(());
        }
        let deliveries =
            decision.effects.iter().filter_map(|effect| DELIVERIES.queue_filled_by(effect)).count();
        if deliveries.min(submission.document.distributes.len()) > MAX_FOREIGN_DESTINATIONS {
            return Err(Error::invalid(
                "distributes",
                format!(
                    "a user of another server may name at most {MAX_FOREIGN_DESTINATIONS} timelines that are not here"
                ),
            ));
        }
        let Some(limiters) = &self.0 else { return Ok(()) };
        let domain =
            view.entity(author).await?.map_or("no known server".into(), |entity| entity.domain.clone());

        let mut newcomers = usize::from(view.snapshot.entry(Name::Entity(author)).await?.is_none());
        let met = decision
            .effects
            .iter()
            .filter_map(|effect| SERVERS.key_put_by(effect).or(DELIVERIES.queue_filled_by(effect)));
        for server in met.collect::<BTreeSet<&str>>() {
            newcomers += usize::from(!SERVERS.contains(&mut *view.snapshot, server).await?);
        }

        // Any key can name any server as its home, and must not spend what that server's real users have.
        let sender = (domain, is_signed_by_subkey(&submission.signed));
        let limited =
            |what: &str, wait: Duration| Error::Limited(format!("too many {what} from {}", sender.0), wait);
        let newcomers = newcomers.min(limiters.limits.newcomers.burst as usize);
        let charged = limiters
            .newcomers
            .charge(&sender, newcomers)
            .and_then(|()| limiters.all_newcomers.charge(&(), newcomers));
        charged.map_err(|wait| limited("new authors", wait))?;
        limiters
            .commits
            .charge(&sender, (1 + deliveries).min(limiters.limits.commits.burst as usize))
            .map_err(|wait| limited("commits", wait))
    }
}

/// A subkey has been read from its owner's home server.
fn is_signed_by_subkey(signed: &SignedDocument) -> bool {
    let signing_proof = match &signed.proof {
        Proof::Reference { href } => signed.references.get(href).map(|target| &target.proof),
        Proof::Derived { proof, .. } => Some(&**proof),
        own => Some(own),
    };
    matches!(signing_proof, Some(Proof::Subkey { .. }))
}
