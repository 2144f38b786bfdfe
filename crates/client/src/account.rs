//! Acting as an entity: signing, tokens, commit and sign-up.

use std::{sync::Mutex, time::Duration};

use http::{HeaderValue, Method};
use precast_protocol::{Claims, Draft, SignedDocument, Signer, Time, endpoint};
use serde_json::{Map, Value, json};

use crate::{Client, Error, Request, Result, transport};

/// A token is replaced when half of this is gone, so that it outlasts the retries of a request.
const TOKEN_LIFETIME: Duration = Duration::from_mins(10);
const MILLISECOND: Duration = Duration::from_millis(1);
const MICROSECOND: Duration = Duration::from_micros(1);

pub(crate) struct Account {
    signer: Signer,
    entity: Option<SignedDocument>,
    issuer: String,
    /// The token, and when to replace it.
    token: Mutex<Option<(HeaderValue, Time)>>,
    last_signed_at: Mutex<Time>,
}

impl Account {
    pub(crate) fn new(signer: Signer, entity: Option<SignedDocument>) -> Result<Self> {
        let ccid = signer.ccid();
        let issuer =
            match entity.as_ref().map(SignedDocument::verify_direct).transpose().map_err(Error::invalid)? {
                None => ccid.to_string(),
                Some(entity) => match entity.value["domain"].as_str() {
                    Some(home) if entity.author == *ccid => format!("cckv://{ccid}@{home}"),
                    _ => return Err(Error::invalid("the Entity Document is not the signer's")),
                },
            };
        Ok(Self { signer, entity, issuer, token: Mutex::default(), last_signed_at: Mutex::new(Time::MIN) })
    }

    pub(crate) fn parts(&self) -> (Signer, Option<SignedDocument>) {
        (self.signer.clone(), self.entity.clone())
    }

    fn token(&self, audience: &str, now: Time, lifetime: Duration) -> String {
        let mut claims = Claims::new(&self.issuer, Claims::USER, audience, now + lifetime);
        claims.issued_at = Some(now);
        self.signer.token(&claims)
    }

    /// Fails if the document is malformed.
    fn with_entity(&self, mut signed: SignedDocument) -> Result<SignedDocument> {
        signed.parse().map_err(Error::invalid)?;
        signed
            .references
            .extend(self.entity.clone().map(|entity| (format!("cckv://{}", self.signer.ccid()), entity)));
        Ok(signed)
    }
}

impl Client {
    /// What the client signs with, unless it is a guest.
    pub fn signer(&self) -> Option<&Signer> {
        self.0.account.as_ref().map(|account| &account.signer)
    }

    /// Signs a draft, and fails if it is malformed or the client is a guest.
    ///
    /// Each document gets a millisecond of its own, since equal times lose an overwrite (CIP-3 §3.4) and
    /// stall other clients' paging (CIP-5 §3.3). None is dated ahead of the clock, where it would beat a later
    /// write, so this waits when asked for more than a thousand a second.
    pub async fn sign(&self, draft: &Draft) -> Result<SignedDocument> {
        self.sign_after(draft, Time::MIN).await
    }

    /// As [`Self::sign`], for thousands of records. With precast, whose cursors keep every digit, each gets a microsecond
    /// of its own and none has to wait. One with `distributes` still gets a millisecond, since the official app drops a
    /// timeline's rows that share one.
    pub async fn sign_in_bulk(&self, draft: &Draft) -> Result<SignedDocument> {
        let software = self.discovery().await?.other.get("softwareInfo");
        if draft.is_distributed() || software.is_none_or(|software| software["name"] != "precast") {
            return self.sign(draft).await;
        }
        let account = self.account()?;
        account.with_entity(account.signer.sign_exactly(draft, self.next_time(MICROSECOND).await?))
    }

    /// Signs a document that a [`Draft`] cannot express. `author` and `createdAt` are filled in where it has none.
    pub async fn sign_json(&self, mut document: Map<String, Value>) -> Result<SignedDocument> {
        let (account, now) = (self.account()?, self.next_time(MILLISECOND).await?);
        if document.entry("author").or_insert(account.signer.ccid().as_str().into())
            != account.signer.ccid().as_str()
        {
            return Err(Error::Invalid(format!("author: the signer is {}", account.signer.ccid())));
        }
        document.entry("createdAt").or_insert(now.to_created_at().into());
        account.with_entity(account.signer.sign_text(Value::from(document).to_string()))
    }

    /// The document is dated after `earlier`, even if that is ahead of the clock.
    pub(crate) async fn sign_after(&self, draft: &Draft, earlier: Time) -> Result<SignedDocument> {
        let (account, now) = (self.account()?, self.next_time(MILLISECOND).await?);
        account.with_entity(account.signer.sign(draft, now.max(earlier + MILLISECOND)))
    }

    /// The first multiple of `step` that is later than all before. It returns once the clock has reached that.
    async fn next_time(&self, step: Duration) -> Result<Time> {
        let now = (self.0.clock)();
        let round_down = |time: Time| {
            Time::from_unix_nanos(time.unix_nanos() - time.unix_nanos() % step.as_nanos() as i64)
        };
        let next = {
            let mut last = self.account()?.last_signed_at.lock().expect("nothing panics under this lock");
            *last = round_down(now.max(*last + step));
            *last
        };
        if let Ok(ahead @ 1..) = u64::try_from(next.unix_nanos() - now.unix_nanos()) {
            tokio::time::sleep(Duration::from_nanos(ahead)).await;
        }
        Ok(next)
    }

    /// A bearer token for this server, for another program to send. Whoever has it reads as the signer until it expires.
    pub async fn bearer_token(&self, lifetime: Duration) -> Result<String> {
        Ok(self.account()?.token(self.domain().await?.as_str(), (self.0.clock)(), lifetime))
    }

    /// Signs and commits a draft (CIP-3), and gives the server's answer.
    ///
    /// Success includes the no-op of a record that is not the newest at its key.
    pub async fn commit(&self, draft: &Draft) -> Result<SignedDocument> {
        self.send(Request::commit(&self.sign(draft).await?)).await
    }

    /// Makes this server the signer's home, and gives the new Entity Document. It takes the master key.
    ///
    /// `meta` holds the answers to the server's sign-up form.
    pub async fn register(&self, invite: Option<&str>, meta: Option<Value>) -> Result<SignedDocument> {
        if self.account()?.signer.subkey_uri().is_some() {
            return Err(Error::invalid("only a master key can register, and this is a subkey"));
        }
        let mut entity = self.sign(&Draft::entity(self.domain().await?.as_str())).await?;
        entity.references.clear();
        let mut body =
            json!({ "document": entity.document, "proof": entity.proof, "meta": meta.unwrap_or(json!({})) });
        if let Some(invite) = invite {
            body["inviteToken"] = invite.into();
        }
        self.send(Request::with_json(Method::POST, endpoint::REGISTER, &body, transport::json::<Value>))
            .await?;
        Ok(entity)
    }

    /// Whether the signer has an account on this server.
    pub async fn has_account(&self) -> Result<bool> {
        match self.send(Request::get(endpoint::REGISTER, Vec::new(), transport::json::<Value>)).await {
            Err(error) if error.code() == Some("net.concrnt.errors.registration-not-found") => Ok(false),
            account => account.map(|_| true),
        }
    }

    /// Closes the signer's account on this server, which withdraws everything in its namespace there.
    pub async fn close_account(&self) -> Result<()> {
        let url = self.endpoint(endpoint::REGISTER, &[]).await?;
        transport::json::<Value>(self.exchange(Method::DELETE, &url, None, true).await?).map(drop)
    }

    /// Closes it, and has the server remove the signer's files, follows and documents in other namespaces too. That cannot be
    /// undone. Only precast offers it.
    pub async fn erase_account(&self) -> Result<()> {
        self.send(Request::with_json(Method::POST, endpoint::ERASE, &json!({}), transport::json::<Value>))
            .await
            .map(drop)
    }

    /// The `Authorization` header, unless the client is a guest.
    pub(crate) async fn token(&self) -> Result<Option<HeaderValue>> {
        let Some(account) = &self.0.account else { return Ok(None) };
        let (audience, now) = (self.domain().await?, (self.0.clock)());
        let mut cached = account.token.lock().expect("nothing panics under this lock");
        if cached.as_ref().is_none_or(|(_, replace_at)| *replace_at <= now) {
            let token = account.token(audience.as_str(), now, TOKEN_LIFETIME);
            let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(Error::invalid)?;
            header.set_sensitive(true);
            *cached = Some((header, now + TOKEN_LIFETIME / 2));
        }
        Ok(cached.as_ref().map(|(header, _)| header.clone()))
    }

    fn account(&self) -> Result<&Account> {
        self.0.account.as_ref().ok_or_else(|| Error::invalid("a guest cannot sign; give the client a signer"))
    }
}
