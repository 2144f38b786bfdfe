//! Signing up, which CIP-0 §4.1 leaves to the implementation. The wire form is the Go reference server's.

use precast_protocol::Token;
use serde_json::Value;

use crate::{
    Error, Node, Registration, Result,
    account::{self, Account},
    commit::{Operation, Submission, decide_entity},
    invite,
    view::View,
    writer::{Decision, Write},
};

pub(crate) struct Application {
    submission: Submission,
    meta: Value,
    invite: Option<Token>,
}

impl Node {
    /// Makes an account from a body of `document`, `proof`, and optionally `meta` and `inviteToken`.
    pub async fn register(&self, body: &[u8]) -> Result<()> {
        let body = Submission::parse_body(body)?;
        let submission = Submission::from_json(&body)?;
        let meta = account::meta_in(&body)?;
        let invite = body["inviteToken"].as_str().and_then(|token| token.trim().parse().ok());
        self.write_one(Write::Register(Box::new(Application { submission, meta, invite }))).await.map(drop)
    }
}

pub(crate) async fn decide(view: &mut View<'_>, application: &Application) -> Result<Decision> {
    let (settings, submission) = (&view.core.settings, &application.submission);
    let Operation::Entity(entity) = &submission.operation else {
        return Err(Error::invalid("kind", "register takes an Entity Document"));
    };
    if entity.domain != settings.domain.as_str() {
        return Err(Error::invalid(
            "value.domain",
            format!("must be this server's domain, {}", settings.domain),
        ));
    }
    let ccid = submission.document.author.as_str();
    let redemption = match settings.registration {
        Registration::Open => None,
        Registration::Invite => Some(invite::redeem(view, application.invite.as_ref(), ccid).await?),
        Registration::Close => return Err(Error::Refused("registration is closed on this server".into())),
    };
    let mut effects = decide_entity(view, submission, entity, true).await?;

    // An Entity Document is public, so sending one again must not touch its author's account.
    let is_registered = view.is_registered(ccid).await?;
    if effects.is_empty() && !view.manages(ccid).await? {
        return Err(Error::Refused(
            "a newer Entity Document of this author is held here; sign a fresh one".into(),
        ));
    }
    if !is_registered {
        let inviter = redemption.is_some().then(|| view.core.csid.clone());
        effects.push(Account { inviter, meta: application.meta.clone() }.store(ccid)?);
        effects.extend(redemption);
    }
    Ok(Decision::apply(effects))
}
