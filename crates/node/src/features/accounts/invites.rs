//! Invites: tokens signed by the server key, each good for one account or for several.

use std::{collections::HashMap, time::Duration};

use precast_protocol::{Claims, SecretKey, Time, Token};
use precast_store::Effect;
use serde::{Deserialize, Serialize};

use super::account::Accounts;
use crate::{
    access::service_token,
    base::{Error, Result},
    engine::{Mutation, Plan, Table, View},
};

const SUBJECT: &str = "invite";

/// Stands where a guest's CCID would.
const REVOKED: &str = "revoked";

/// The invites that have been issued, by id.
const ISSUED: Table<Invite> = Table::json(12, "issued invites");

/// Who has used an invite, or that it is revoked, by its id.
const USED: Table<String> = Table::text(2, "used invites");

/// The id of the invite with which each user has signed up, by CCID.
const INVITED: Table<String> = Table::text(37, "invited users");
const MAX_USES: u32 = 1000;

/// Signs an invite to the server whose key this is.
pub fn invite(server_key: &SecretKey, expires_at: Time) -> String {
    service_token(server_key, SUBJECT, expires_at)
}

/// An invite as the operator sees it. The token itself is kept nowhere.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invite {
    /// What revokes it.
    pub id: String,
    /// In RFC 3339.
    pub expires_at: String,
    /// On whom it is for.
    pub note: Option<String>,
    /// `open`, `used`, `revoked` or `expired`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// Whoever has taken its last place.
    pub used_by: Option<String>,
    /// How many accounts it is good for, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<u32>,
    /// Who has used such an invite so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guests: Vec<String>,
    /// The name of whoever has made it in the dashboard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
}

impl Accounts {
    /// Signs an invite, and records it with the operator's note on whom it is for.
    pub async fn issue_invite(&self, valid_for: Duration, note: Option<String>) -> Result<String> {
        self.issue_invite_for(1, valid_for, note, None).await
    }

    pub(crate) async fn issue_invite_for(
        &self,
        uses: u32,
        valid_for: Duration,
        note: Option<String>,
        issuer: Option<String>,
    ) -> Result<String> {
        if !(1..=MAX_USES).contains(&uses) {
            return Err(Error::invalid("uses", format!("must be from 1 to {MAX_USES}")));
        }
        let token = invite(&self.database.server.key, self.database.now() + valid_for);
        let Claims { id, expires_at, .. } = token.parse::<Token>()?.claims;
        let (id, expires_at) = id.zip(expires_at).expect("an invite has both");
        let invite = Invite {
            id,
            expires_at: expires_at.to_string(),
            note,
            state: String::new(),
            used_by: None,
            uses: (uses > 1).then_some(uses),
            guests: Vec::new(),
            issuer,
        };
        self.database.write(vec![ISSUED.put(&invite.id, &invite)]).await?;
        Ok(token)
    }

    /// Every invite that has been issued, the last to expire first.
    pub async fn invites(&self) -> Result<Vec<Invite>> {
        let (mut guests, mut invites, now) = (HashMap::new(), Vec::new(), self.database.now());
        self.database.for_each_row(&USED, "", |id, guest| _ = guests.insert(id.to_owned(), guest)).await?;
        self.database.for_each_row(&ISSUED, "", |_, invite| invites.push(invite)).await?;
        for invite in &mut invites {
            let (state, used_by) = match guests.remove(&invite.id) {
                Some(guest) if guest == REVOKED => (REVOKED, None),
                Some(guest) => ("used", Some(guest)),
                None if Time::parse_bound(&invite.expires_at)? < now => ("expired", None),
                None => ("open", None),
            };
            (invite.state, invite.used_by) = (state.into(), used_by);
        }
        invites.sort_by(|left, right| right.expires_at.cmp(&left.expires_at));
        Ok(invites)
    }

    /// The invite with which each of these users has signed up, where that is known.
    pub(crate) async fn invites_of(&self, ccids: &[String]) -> Result<Vec<Option<Invite>>> {
        let mut snapshot = self.database.raw_snapshot().await?;
        let ids = INVITED.get_all(&mut *snapshot, ccids).await?;
        let mut invites =
            ISSUED.get_all(&mut *snapshot, &Vec::from_iter(ids.iter().flatten().cloned())).await?.into_iter();
        Ok(ids.iter().map(|id| id.as_ref().and_then(|_| invites.next().flatten())).collect())
    }

    /// Fails if there is no such invite, or if it has been used.
    pub async fn revoke_invite(&self, id: &str) -> Result<()> {
        self.database.write(RevokeInvite(id.to_owned())).await.map(drop)
    }
}

struct RevokeInvite(String);

impl Mutation for RevokeInvite {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let id = &self.0;
        if !ISSUED.contains(&mut *view.snapshot, id).await? {
            return Err(Error::NotFound(format!("there is no invite {id}")));
        }
        if let Some(guest) = USED.get(&mut *view.snapshot, id).await?.filter(|guest| guest != REVOKED) {
            return Err(Error::Refused(format!("{guest} has used that invite already")));
        }
        Ok(Plan::apply(vec![USED.put(id, &REVOKED.into())]))
    }
}

/// The effects of `ccid` using an invite. Using it again for the same account changes nothing.
pub(super) async fn redeem(view: &mut View<'_>, token: Option<&Token>, ccid: &str) -> Result<Vec<Effect>> {
    let refused =
        |problem: &str| Error::Refused(format!("inviteToken: {problem}; ask the operator for an invite"));
    let Token { claims, signer, .. } = token.ok_or_else(|| refused("missing or garbled"))?;
    let is_ours = *signer == view.server.key.address()
        && claims.issuer == view.server.csid
        && claims.subject == SUBJECT;
    let id = claims.id.clone().filter(|_| is_ours).ok_or_else(|| refused("not an invite to this server"))?;
    if claims.expires_at.is_some_and(|expiry| expiry < view.now) {
        return Err(refused("expired"));
    }
    let mut shared = ISSUED.get(&mut *view.snapshot, &id).await?.filter(|invite| invite.uses.is_some());
    let has_used_it = shared.as_ref().is_some_and(|invite| invite.guests.iter().any(|guest| guest == ccid));
    match USED.get(&mut *view.snapshot, &id).await? {
        Some(guest) if guest == REVOKED => return Err(refused(REVOKED)),
        Some(guest) if guest != ccid && !has_used_it => return Err(refused("already used")),
        _ if has_used_it => return Ok(Vec::new()),
        _ => {}
    }
    let mut effects = vec![INVITED.put(ccid, &id)];
    if let Some(invite) = &mut shared {
        invite.guests.push(ccid.into());
        effects.push(ISSUED.put(&id, invite));
    }
    if shared.is_none_or(|invite| Some(invite.guests.len() as u32) >= invite.uses) {
        effects.push(USED.put(&id, &ccid.to_owned()));
    }
    Ok(effects)
}
