//! Invites: tokens signed by the server key, each good for one account.

use std::{collections::HashMap, time::Duration};

use precast_protocol::{Claims, SecretKey, Time, Token};
use precast_store::{Effect, Shelf};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Error, Node, Result,
    auth::service_token,
    view::View,
    writer::{Decision, Write},
};

const SUBJECT: &str = "invite";

/// Stands where a guest's CCID would.
const REVOKED: &str = "revoked";

/// Signs an invite to the server whose key this is.
pub fn invite(server_key: &SecretKey, expires_at: Time) -> String {
    service_token(server_key, SUBJECT, expires_at)
}

/// An invite as the operator sees it. The token itself is kept nowhere.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invite {
    id: String,
    expires_at: String,
    note: Option<String>,
    /// `open`, `used`, `revoked` or `expired`.
    #[serde(default)]
    state: String,
    used_by: Option<String>,
}

impl Node {
    /// Signs an invite, and records it with the operator's note on whom it is for.
    pub async fn issue_invite(&self, valid_for: Duration, note: Option<String>) -> Result<String> {
        let token = invite(&self.core.key, self.core.clock.now() + valid_for);
        let Claims { id, expires_at, .. } = token.parse::<Token>()?.claims;
        let (id, expires_at) = id.zip(expires_at).expect("an invite has both");
        let text = json!({ "id": id, "expiresAt": expires_at.to_string(), "note": note }).to_string();
        self.write_one(Write::Plain(vec![Effect::Note { shelf: Shelf::Issued, name: id, text: Some(text) }]))
            .await?;
        Ok(token)
    }

    /// Every invite that has been issued, the last to expire first.
    pub async fn invites(&self) -> Result<Vec<Invite>> {
        let (mut guests, mut invites, now) = (HashMap::new(), Vec::new(), self.core.clock.now());
        self.visit_notes(Shelf::Invite, "", |id, guest| {
            guests.insert(id.to_owned(), guest.to_owned());
            Ok(Vec::new())
        })
        .await?;
        self.visit_notes(Shelf::Issued, "", |id, text| {
            let invite: Invite = serde_json::from_str(text).map_err(Error::internal)?;
            let (state, used_by) = match guests.remove(id) {
                Some(guest) if guest == REVOKED => (REVOKED, None),
                Some(guest) => ("used", Some(guest)),
                None => (if Time::parse_bound(&invite.expires_at)? < now { "expired" } else { "open" }, None),
            };
            invites.push(Invite { state: state.into(), used_by, ..invite });
            Ok(Vec::new())
        })
        .await?;
        invites.sort_by(|left, right| right.expires_at.cmp(&left.expires_at));
        Ok(invites)
    }

    /// Fails if there is no such invite, or if it has been used.
    pub async fn revoke_invite(&self, id: &str) -> Result<()> {
        self.write_one(Write::RevokeInvite(id.to_owned())).await.map(drop)
    }
}

pub(crate) async fn revoke(view: &mut View<'_>, id: &str) -> Result<Decision> {
    if view.snapshot.note(Shelf::Issued, id).await?.is_none() {
        return Err(Error::NotFound(format!("there is no invite {id}")));
    }
    if let Some(guest) = view.snapshot.note(Shelf::Invite, id).await?.filter(|guest| guest != REVOKED) {
        return Err(Error::Refused(format!("{guest} has used that invite already")));
    }
    Ok(Decision::apply(vec![Effect::Note {
        shelf: Shelf::Invite,
        name: id.to_owned(),
        text: Some(REVOKED.into()),
    }]))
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
    if let Some(guest) = view.snapshot.note(Shelf::Invite, &id).await?.filter(|guest| guest != ccid) {
        return Err(refused(if guest == REVOKED { REVOKED } else { "already used" }));
    }
    Ok(Effect::Note { shelf: Shelf::Invite, name: id, text: Some(ccid.to_owned()) })
}
