//! Carries out an action. The command line and the dashboard both come through here, so each action has one audit entry.

use precast_protocol::{Ccid, Host, Signer, Uri};
use precast_store::Effect;

use super::{
    action::{Action, Actor, AdminRole, Done, QuotaKind},
    administration::Administration,
    audit::AuditEntry,
};
use crate::{
    access::{BLOCKED, FILE_QUOTA, NO_QUOTA, RECORD_QUOTA, Subject},
    base::{Error, Result},
};

const MAX_TEXT_BYTES: usize = 4096;

impl Administration {
    /// Fails if the actor may not do it. A failed action leaves no audit entry.
    pub async fn perform(&self, actor: &Actor, action: Action, reason: &str) -> Result<Done> {
        if actor.role != AdminRole::Operator && !action.is_open_to_moderators() {
            return Err(Error::Refused("only an operator can do that".into()));
        }
        let mut entry = AuditEntry::new(actor, action.describe(), reason.trim(), self.database.now());
        if entry.reason.len().max(entry.subject.len()) > MAX_TEXT_BYTES {
            return Err(Error::Invalid(format!(
                "a reason, a note or an address may have {MAX_TEXT_BYTES} bytes"
            )));
        }
        // The entry comes first, so that a kill cannot leave an action without one.
        self.database.write(entry.store(None)).await?;
        let outcome = Error::tolerate(self.carry_out(actor, action, &entry.reason).await)?;
        entry.outcome = outcome.as_ref().ok().map(|done| done.message.clone());
        let effects =
            outcome.as_ref().map_or_else(|_| entry.discard(), |done| entry.store(done.user.as_deref()));
        self.database.write(effects).await.and(outcome)
    }

    /// Removes old audit entries and expired sessions.
    pub(crate) async fn collect(&self) -> Result<()> {
        self.trim_audit_log().await?;
        self.remove_expired_sessions().await
    }

    async fn carry_out(&self, actor: &Actor, action: Action, reason: &str) -> Result<Done> {
        let about =
            |ccid: &Ccid, message: String| Done { user: Some(ccid.to_string()), ..Done::new(message) };
        let (block, user) = ([BLOCKED.to_owned()], |ccid: &Ccid| Subject::User(ccid.to_string()));
        Ok(match action {
            Action::TakeDown(target) => self.take_down(&target, reason).await?,
            Action::UndoTakedown(target) => {
                let takedown = self.takedowns().undo(&self.uri_of(&target).await?).await?;
                Done { user: takedown.author, ..Done::new(format!("{} is back.", takedown.subject.name())) }
            }
            Action::DismissReport(id) => {
                let report = self.reports().dismiss(&id).await?;
                let message = format!("Closed the report {id} about {}.", report["target"]);
                Done { user: report["author"].as_str().map(str::to_owned), ..Done::new(message) }
            }
            Action::Block(ccid) => about(
                &ccid,
                match self.tags().add(ccid.as_str(), &block).await? {
                    true => format!("Blocked {ccid}. What it has written stays."),
                    false => format!("{ccid} was blocked already."),
                },
            ),
            Action::Unblock(ccid) => about(
                &ccid,
                match self.tags().remove(ccid.as_str(), &block).await? {
                    true => format!("Unblocked {ccid}."),
                    false => format!("{ccid} was not blocked."),
                },
            ),
            Action::Hide(ccid) => about(&ccid, self.hide(user(&ccid), reason).await?),
            Action::Unhide(ccid) => about(&ccid, self.unhide(user(&ccid)).await?),
            Action::CreateAccount(master) => about(master.ccid(), self.create_account(&master).await?),
            Action::SetQuota(ccid, kind, size) => about(&ccid, self.set_quota(&ccid, kind, size).await?),
            Action::Remove(ccid) => about(&ccid, self.remove(&ccid).await?),
            Action::Tag(ccid, tags) => about(
                &ccid,
                match self.tags().add(ccid.as_str(), &tags).await? {
                    true => format!("Tagged {ccid} with {}.", tags.join(", ")),
                    false => format!("{ccid} had {} already.", tags.join(", ")),
                },
            ),
            Action::Untag(ccid, tags) => about(
                &ccid,
                match self.tags().remove(ccid.as_str(), &tags).await? {
                    true => format!("Took {} off {ccid}.", tags.join(", ")),
                    false => format!("{ccid} had no tag {}.", tags.join(", ")),
                },
            ),
            Action::Export(ccid) => about(&ccid, format!("Began an export of all that {ccid} has here.")),
            Action::BlockPeer(host) => self.block_peer(&host).await?,
            Action::UnblockPeer(host) => self.unblock_peer(host.as_str()).await?,
            Action::HidePeer(host) => {
                let warning = self.warning_if_unknown(&host).await?;
                Done { warning, ..Done::new(self.hide(Subject::Peer(host.to_string()), reason).await?) }
            }
            Action::UnhidePeer(host) => Done::new(self.unhide(Subject::Peer(host.to_string())).await?),
            Action::RetryDeliveries(peer) => {
                let (revived, whom) =
                    (self.peers().retry(peer.as_deref()).await?, peer.as_deref().unwrap_or("every peer"));
                Done::new(format!("The backlog for {whom} is due now, with {revived} given-up deliveries."))
            }
            Action::RetryJobs => Done::new(format!(
                "Failed jobs are tried again now, {} given-up ones among them.",
                self.retry_jobs().await?
            )),
            Action::Invite { uses, valid_for, note } => {
                let token =
                    self.accounts().issue_invite_for(uses, valid_for, note, Some(actor.name.clone())).await?;
                let accounts = if uses == 1 { "one account".into() } else { format!("{uses} accounts") };
                Done { secret: Some(token), ..Done::new(format!("Made an invite for {accounts}.")) }
            }
            Action::RevokeInvite(id) => {
                self.accounts().revoke_invite(&id).await?;
                Done::new(format!("Revoked the invite {id}."))
            }
            Action::MakeSignInLink(holder) => {
                let message = format!(
                    "Made a sign-in link for {}, as {}. It works once, for ten minutes.",
                    holder.name, holder.role
                );
                Done { secret: Some(self.make_link(holder).await?), ..Done::new(message) }
            }
            Action::EndSession(id) => Done::new(format!("Signed {} out.", self.end_session(&id).await?.name)),
            Action::BackUpNow => {
                self.request_backup().await.map(|()| Done::new("A backup starts within a minute.".into()))?
            }
            Action::AcceptDamage { purgeable, .. } => {
                self.database.write(Vec::from_iter(purgeable.iter().copied().map(Effect::Blank))).await?;
                Done::new(format!(
                    "Damaged documents purged: {}. Began to accept the rest as it is.",
                    purgeable.len()
                ))
            }
        })
    }

    async fn uri_of(&self, typed: &str) -> Result<Uri> {
        let typed = typed.trim();
        if let Some(blob) = self.files().blob_named_by(typed).await? {
            return Ok(blob);
        }
        let uri = typed.strip_suffix('/').unwrap_or(typed).parse::<Uri>();
        uri.map_err(|error| {
            Error::Invalid(format!(
                "give a cckv or ccfs URI, or the URL of one of this server's files: {error}"
            ))
        })
    }

    async fn take_down(&self, target: &str, reason: &str) -> Result<Done> {
        let uri = self.uri_of(target).await?;
        let Some(takedown) = self.takedowns().take_down(&uri, reason).await? else {
            return Ok(Done::new(format!("{uri} was taken down already.")));
        };
        let name = takedown.subject.name();
        let unknown_server = match &uri.owner {
            precast_protocol::Owner::Domain(host) => self.warning_if_unknown(host).await?,
            _ => None,
        };
        Ok(match takedown.author {
            Some(author) => Done {
                user: Some(author),
                ..Done::new(format!("Took down {name}. That can be undone for 30 days."))
            },
            None => Done {
                warning: name
                    .starts_with("ccfs:")
                    .then(|| "timelines know a post by its cckv URI, so give that for a post".into())
                    .or(unknown_server),
                ..Done::new(format!("Took {name} out of the timelines here. Its own server still shows it."))
            },
        })
    }

    async fn hide(&self, subject: Subject, reason: &str) -> Result<String> {
        let name = subject.name().to_owned();
        Ok(match self.takedowns().set_hidden(subject, Some(reason)).await? {
            true => format!(
                "Hid all that is here from {name}. Nothing is deleted, and only a block stops new writes."
            ),
            false => format!("{name} was hidden already."),
        })
    }

    async fn unhide(&self, subject: Subject) -> Result<String> {
        let name = subject.name().to_owned();
        Ok(match self.takedowns().set_hidden(subject, None).await? {
            true => format!("{name} is no longer hidden."),
            false => format!("{name} was not hidden."),
        })
    }

    async fn set_quota(&self, ccid: &Ccid, kind: QuotaKind, size: Option<String>) -> Result<String> {
        let (tag, things) = match kind {
            QuotaKind::Records => (RECORD_QUOTA, "documents"),
            QuotaKind::Files => (FILE_QUOTA, "files"),
        };
        let Some(size) = size else {
            self.tags().remove(ccid.as_str(), &[tag.into()]).await?;
            return Ok(format!("{ccid} has the server's quota for {things}."));
        };
        if size.eq_ignore_ascii_case(NO_QUOTA) {
            self.tags().add(ccid.as_str(), &[format!("{tag}:{NO_QUOTA}")]).await?;
            return Ok(format!("{ccid} has no quota for {things}."));
        }
        let bytesize::ByteSize(bytes) = size
            .parse()
            .map_err(|_| Error::invalid("quota", "give a size such as 500MB or 2GiB, or none"))?;
        self.tags().add(ccid.as_str(), &[format!("{tag}:{size}")]).await?;
        let size = if size == bytes.to_string() { format!("{size} bytes") } else { size };
        Ok(format!("{ccid} may store {size} of {things}."))
    }

    async fn create_account(&self, master: &Signer) -> Result<String> {
        let made = if self.accounts().create(master).await? {
            "Made the account."
        } else {
            "The account was there already."
        };
        let quota = self.set_quota(master.ccid(), QuotaKind::Records, Some(NO_QUOTA.into())).await?;
        Ok(format!("{made} {quota}"))
    }

    async fn remove(&self, ccid: &Ccid) -> Result<String> {
        self.accounts().remove(ccid).await.map_err(|error| error.within(ccid.as_str()))?;
        Ok(format!(
            "Closed the account of {ccid}, and withdrew all in its namespace. What it has written elsewhere stays, and it \
             can sign up again unless it is blocked."
        ))
    }

    async fn warning_if_unknown(&self, peer: &Host) -> Result<Option<String>> {
        let is_known = self.peers().list().await?.iter().any(|report| report.peer == peer.as_str());
        Ok((!is_known).then(|| format!("{peer} is not among the peers that are known here")))
    }

    async fn block_peer(&self, peer: &Host) -> Result<Done> {
        let warning = self.warning_if_unknown(peer).await?;
        let message = match self.tags().add(peer.as_str(), &[BLOCKED.into()]).await? {
            true => format!("Blocked {peer}. What its users have written stays."),
            false => format!("{peer} was blocked already."),
        };
        Ok(Done { warning, ..Done::new(message) })
    }

    async fn unblock_peer(&self, peer: &str) -> Result<Done> {
        let held_back = self.peers().held_back(peer).await?;
        let was_blocked = self.tags().remove(peer, &[BLOCKED.into()]).await?;
        let too_old = self.peers().held_back(peer).await?;
        let warning = (too_old > 0).then(|| {
            format!(
                "{too_old} deletes and unacks are over seven days old, and no server takes those, so {peer} keeps what they \
                 took back; `precast peers {peer} --given-up` lists them"
            )
        });
        let message = match was_blocked {
            true => format!(
                "Unblocked {peer}. {} deletes and unacks are sent to it now.",
                held_back.saturating_sub(too_old)
            ),
            false => format!("{peer} was not blocked."),
        };
        Ok(Done { warning, ..Done::new(message) })
    }
}
