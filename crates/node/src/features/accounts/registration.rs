//! Signing up, which CIP-0 §4.1 leaves to the implementation. The wire form is the Go reference server's.

use precast_protocol::{Draft, Signer, Token};
use precast_store::Snapshot;
use serde_json::Value;

use super::{
    account::{Accounts, drop_roles, meta_in},
    captcha, erasure, invites,
};
use crate::{
    access::{AccessControl, AccessView, Subject},
    base::{Error, Registration, Result},
    commit::{
        Decision, Operation, Remarks, Submission, check_quota, decide_entity, finish_withdrawal_first,
        prefetch,
    },
    engine::{ACCOUNTS, Account, CLOSED_ACCOUNTS, Mutation, PENDING_REMOVALS, Plan, RemovalScope, View},
    remote::Lookups,
};

struct Register {
    access: AccessControl,
    submission: Submission,
    meta: Value,
    invite: Option<Token>,
    mode: Registration,
}

impl Accounts {
    /// Makes an account from a body of `document`, `proof`, and optionally `meta` and `inviteToken`.
    ///
    /// `captcha` is the answer to the sign-up page's reCAPTCHA, which counts only if the server has one.
    pub async fn register(&self, body: &[u8], captcha: &str) -> Result<()> {
        let body = Submission::parse_body(body)?;
        let submission = Submission::from_json(&body)?;
        let meta = meta_in(&body)?;
        captcha::verify(&self.database, captcha).await?;
        let invite = body["inviteToken"].as_str().and_then(|token| token.trim().parse().ok());
        let mode = self.database.server.settings.registration;
        self.database
            .write(Register { access: self.access.clone(), submission, meta, invite, mode })
            .await
            .map(drop)
    }

    /// Makes an account whoever may sign up, and says whether it is new.
    pub(crate) async fn create(&self, master: &Signer) -> Result<bool> {
        let (database, access) = (&self.database, self.access.clone());
        // A fresh Entity Document would drop a resident's alias.
        if database
            .view_now(&mut Lookups::new(&database.remote))
            .await?
            .manages(master.ccid().as_str())
            .await?
        {
            return Ok(false);
        }
        let entity = master.sign(&Draft::entity(database.server.settings.domain.as_str()), database.now());
        let (submission, mode) = (Submission::new(entity)?, Registration::Open);
        database
            .write(Register { access, submission, meta: Value::Null, invite: None, mode })
            .await
            .map(|_| true)
    }
}

impl Mutation for Register {
    type Output = Remarks;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Remarks>> {
        decide(&mut self.access.view(view), self).await.map(Decision::into_plan)
    }

    async fn prefetch(&self, preview: &mut dyn Snapshot) -> Result<()> {
        let (domain, ccid) =
            (&self.access.database.server.settings.domain, self.submission.document.author.as_str());
        PENDING_REMOVALS.contains(preview, &RemovalScope::Namespace(ccid.into()).row_key()).await?;
        Subject::ErasedUser(ccid.into()).is_hidden(preview).await?;
        CLOSED_ACCOUNTS.contains(preview, ccid).await?;
        prefetch(preview, domain.as_str(), &self.submission).await
    }
}

async fn decide(view: &mut AccessView<'_>, application: &Register) -> Result<Decision> {
    let (settings, submission) = (&view.server.settings, &application.submission);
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
    let redemption = match application.mode {
        Registration::Open => Vec::new(),
        Registration::Invite => invites::redeem(view, application.invite.as_ref(), ccid).await?,
        Registration::Close => return Err(Error::Refused("registration is closed on this server".into())),
    };
    if let Some(step) = finish_withdrawal_first(view, ccid).await? {
        return Ok(step);
    }
    erasure::check_finished(view, ccid).await?;
    // The first release has left the roles of the accounts that it closed.
    let is_returning =
        view.names_us(ccid).await? && !CLOSED_ACCOUNTS.contains(&mut *view.snapshot, ccid).await?;
    let mut effects = decide_entity(view, submission, entity, true).await?;
    check_quota(view, submission, &effects).await?;

    // An Entity Document is public, so sending one again must not touch its author's account.
    let is_registered = view.is_registered(ccid).await?;
    if effects.is_empty() && !view.manages(ccid).await? {
        return Err(Error::Refused(
            "a newer Entity Document of this author is held here; sign a fresh one".into(),
        ));
    }
    if !is_registered {
        let inviter = (application.mode == Registration::Invite).then(|| view.server.csid.clone());
        effects.push(ACCOUNTS.put(ccid, &Account { inviter, meta: application.meta.clone() }));
        effects.push(CLOSED_ACCOUNTS.remove(ccid));
        effects.extend(redemption);
        if is_returning {
            effects.extend(drop_roles(view, ccid).await?);
        }
    }
    Ok(Decision::apply(effects))
}
