//! Sign-in links and sessions of the dashboard. They are rows, so every replica knows them. Only a hash of a token is stored.

use std::time::Duration;

use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use precast_protocol::Time;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{action::Actor, administration::Administration, audit::AuditEntry};
use crate::{
    base::{Error, Result},
    engine::{Mutation, Plan, RESTORED_AT, SETTINGS, Table, View},
};

/// By [`id_of`] the token.
const SESSIONS: Table<Session> = Table::json(38, "admin sessions");
const LINK_LIFETIME: Duration = Duration::from_mins(10);
/// How long a sign-in lasts.
pub const SESSION_LIFETIME: Duration = Duration::from_hours(30 * 24);
const MAX_NAME_BYTES: usize = 100;

/// Someone who is signed in, or has a link to do so.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// What ends it. It signs nobody in.
    pub id: String,
    /// Whose it is.
    #[serde(flatten)]
    pub actor: Actor,
    /// Whether it is a link that has not been used yet.
    pub is_link: bool,
    /// In RFC 3339.
    pub began_at: String,
    /// In RFC 3339.
    pub expires_at: String,
}

impl Session {
    /// Gives its token too.
    fn new(actor: Actor, is_link: bool, now: Time) -> (Self, String) {
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        let (token, lifetime) =
            (BASE64URL_NOPAD.encode(&random), if is_link { LINK_LIFETIME } else { SESSION_LIFETIME });
        (
            Self {
                id: id_of(&token),
                actor,
                is_link,
                began_at: now.to_string(),
                expires_at: (now + lifetime).to_string(),
            },
            token,
        )
    }

    /// A restore must not bring back a session that was ended after its backup.
    fn is_valid(&self, now: Time, restored_at: Option<Time>) -> bool {
        self.expires_at.parse().is_ok_and(|expiry: Time| now <= expiry)
            && restored_at <= self.began_at.parse().ok()
    }
}

impl Administration {
    /// The session or the unused link that a token stands for.
    pub async fn session(&self, token: &str) -> Result<Option<Session>> {
        let (session, restored_at) =
            (self.database.get(&SESSIONS, &id_of(token)).await?, self.restored_at().await?);
        Ok(session.filter(|session| session.is_valid(self.database.now(), restored_at)))
    }

    /// Spends a link, and gives the token of a new session.
    pub async fn sign_in(&self, link_token: &str) -> Result<String> {
        let link =
            self.session(link_token).await?.filter(|session| session.is_link).ok_or_else(spent_link)?;
        let (session, token) = Session::new(link.actor, false, self.database.now());
        self.database.write(SpendLink { link_id: link.id, session }).await.map(|_| token)
    }

    /// Ends the holder's own session.
    pub async fn sign_out(&self, session: &Session) -> Result<()> {
        self.database.write(vec![SESSIONS.remove(&session.id)]).await.map(drop)
    }

    /// Every valid one, the newest first.
    pub async fn sessions(&self) -> Result<Vec<Session>> {
        let (mut sessions, restored_at) = (Vec::new(), self.restored_at().await?);
        self.database.for_each_row(&SESSIONS, "", |_, session| sessions.push(session)).await?;
        sessions.retain(|session| session.is_valid(self.database.now(), restored_at));
        sessions.sort_by_key(|session| std::cmp::Reverse(session.began_at.parse::<Time>().ok()));
        Ok(sessions)
    }

    pub(super) async fn make_link(&self, actor: Actor) -> Result<String> {
        if actor.name.trim().is_empty() || actor.name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(
                "name",
                format!("give one of at most {MAX_NAME_BYTES} bytes, for the audit log"),
            ));
        }
        let (link, token) = Session::new(actor, true, self.database.now());
        self.database.write(vec![SESSIONS.put(&link.id, &link)]).await.map(|_| token)
    }

    pub(super) async fn end_session(&self, id: &str) -> Result<Actor> {
        let session = self.sessions().await?.into_iter().find(|session| session.id == id);
        let session = session.ok_or_else(|| Error::NotFound(format!("there is no session {id}")))?;
        self.sign_out(&session).await.map(|()| session.actor)
    }

    pub(super) async fn remove_expired_sessions(&self) -> Result<()> {
        let (now, restored_at) = (self.database.now(), self.restored_at().await?);
        let remove = |id: &str, session: Session| {
            Vec::from_iter((!session.is_valid(now, restored_at)).then(|| SESSIONS.remove(id)))
        };
        self.database.update_rows(&SESSIONS, "", remove).await.map(drop)
    }

    async fn restored_at(&self) -> Result<Option<Time>> {
        Ok(self.database.get(&SETTINGS, RESTORED_AT).await?.and_then(|time| time.parse().ok()))
    }
}

/// What a session's forms have to carry. Another site cannot know it.
pub fn form_token(session_token: &str) -> String {
    id_of(&format!("form {session_token}"))
}

fn id_of(token: &str) -> String {
    HEXLOWER.encode(&Sha256::digest(token.trim())[..16])
}

fn spent_link() -> Error {
    Error::Refused("this sign-in link has been used, or is over ten minutes old; ask for a new one".into())
}

struct SpendLink {
    link_id: String,
    session: Session,
}

impl Mutation for SpendLink {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        if !SESSIONS.contains(&mut *view.snapshot, &self.link_id).await? {
            return Err(spent_link());
        }
        let entry = AuditEntry::new(&self.session.actor, ("sign in", self.session.id.clone()), "", view.now);
        let mut effects = AuditEntry { outcome: Some("Signed in.".into()), ..entry }.store(None);
        effects.extend([SESSIONS.remove(&self.link_id), SESSIONS.put(&self.session.id, &self.session)]);
        Ok(Plan::apply(effects))
    }
}
