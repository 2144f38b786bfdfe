//! Invites: tokens signed by the server key, each good for one account.

use precast_protocol::{SecretKey, Time, Token};
use precast_store::{Effect, Shelf};

use crate::{Error, Result, auth::service_token, view::View};

const SUBJECT: &str = "invite";

/// Signs an invite to the server whose key this is.
pub fn invite(server_key: &SecretKey, expires_at: Time) -> String {
    service_token(server_key, SUBJECT, expires_at)
}

/// The effect of `ccid` using up an invite. Using it again for the same account changes nothing.
pub(crate) async fn redeem(view: &mut View<'_>, token: Option<&Token>, ccid: &str) -> Result<Effect> {
    let refused =
        |problem: &str| Error::Refused(format!("inviteToken: {problem}; ask the operator for an invite"));
    let Token { claims, signer, .. } = token.ok_or_else(|| refused("missing or garbled"))?;
    let is_ours =
        *signer == view.core.key.address() && claims.issuer == view.core.csid && claims.subject == SUBJECT;
    let id = claims.id.clone().filter(|_| is_ours).ok_or_else(|| refused("not an invite to this server"))?;
    if claims.expires_at.is_some_and(|expiry| expiry < view.now) {
        return Err(refused("expired"));
    }
    if view.snapshot.note(Shelf::Invite, &id).await?.is_some_and(|guest| guest != ccid) {
        return Err(refused("already used"));
    }
    Ok(Effect::Note { shelf: Shelf::Invite, name: id, text: Some(ccid.to_owned()) })
}
