//! All that an operator or a moderator can do.

use std::{fmt, time::Duration};

use precast_protocol::{Ccid, Host, Signer, Time};
use serde::{Deserialize, Serialize};

/// Who does something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    /// As the audit log shows it.
    pub name: String,
    /// What they may do.
    pub role: AdminRole,
}

/// What someone may do in the dashboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AdminRole {
    /// Anything.
    Operator,
    /// Handle reports and users.
    Moderator,
}

/// What a quota is for.
#[derive(Clone, Copy, Debug)]
pub enum QuotaKind {
    /// Documents.
    Records,
    /// Uploads.
    Files,
}

/// Something that changes the server, or hands out a secret. Each is written to the audit log.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is named for what it does")]
pub enum Action {
    /// By a URI, or by a file's URL.
    TakeDown(String),
    UndoTakedown(String),
    DismissReport(String),
    Block(Ccid),
    Unblock(Ccid),
    Hide(Ccid),
    Unhide(Ccid),
    /// With no quota, as a bridge needs it. The signer has the master key.
    CreateAccount(Signer),
    /// To a size such as `5GiB` or to `none`, or back to the server's.
    SetQuota(Ccid, QuotaKind, Option<String>),
    Remove(Ccid),
    Tag(Ccid, Vec<String>),
    Untag(Ccid, Vec<String>),
    /// Only records it. The caller then reads the export.
    Export(Ccid),
    BlockPeer(Host),
    UnblockPeer(Host),
    HidePeer(Host),
    UnhidePeer(Host),
    /// To one peer, or to all.
    RetryDeliveries(Option<String>),
    RetryJobs,
    Invite {
        uses: u32,
        valid_for: Duration,
        note: Option<String>,
    },
    RevokeInvite(String),
    MakeSignInLink(Actor),
    EndSession(String),
    BackUpNow,
    /// Purges the damaged documents that were received at these times. The caller then renews the store's checksums.
    AcceptDamage {
        fault: String,
        purgeable: Vec<Time>,
    },
}

/// What an action has done.
#[derive(Debug, Default)]
pub struct Done {
    /// In a sentence or two.
    pub message: String,
    /// What its actor may not have expected.
    pub warning: Option<String>,
    /// An invite, or the token of a sign-in link. It is kept nowhere.
    pub secret: Option<String>,
    /// Whom it has affected.
    pub(super) user: Option<String>,
}

impl Action {
    pub(super) fn is_open_to_moderators(&self) -> bool {
        use Action::*;
        matches!(
            self,
            TakeDown(_)
                | UndoTakedown(_)
                | DismissReport(_)
                | Block(_)
                | Unblock(_)
                | Hide(_)
                | Unhide(_)
                | SetQuota(..)
                | Remove(_)
        )
    }

    /// Its name and its subject, for the audit log.
    pub(super) fn describe(&self) -> (&'static str, String) {
        match self {
            Self::TakeDown(target) => ("take down", target.clone()),
            Self::UndoTakedown(target) => ("undo take-down", target.clone()),
            Self::DismissReport(id) => ("close report", id.clone()),
            Self::Block(ccid) => ("block", ccid.to_string()),
            Self::Unblock(ccid) => ("unblock", ccid.to_string()),
            Self::Hide(ccid) => ("hide", ccid.to_string()),
            Self::Unhide(ccid) => ("unhide", ccid.to_string()),
            Self::CreateAccount(master) => ("create account", master.ccid().to_string()),
            Self::SetQuota(ccid, ..) => ("set quota", ccid.to_string()),
            Self::Remove(ccid) => ("remove", ccid.to_string()),
            Self::Tag(ccid, _) => ("tag", ccid.to_string()),
            Self::Untag(ccid, _) => ("untag", ccid.to_string()),
            Self::Export(ccid) => ("export", ccid.to_string()),
            Self::BlockPeer(host) => ("block peer", host.to_string()),
            Self::UnblockPeer(host) => ("unblock peer", host.to_string()),
            Self::HidePeer(host) => ("hide peer", host.to_string()),
            Self::UnhidePeer(host) => ("unhide peer", host.to_string()),
            Self::RetryDeliveries(peer) => ("retry deliveries", peer.clone().unwrap_or_default()),
            Self::RetryJobs => ("retry jobs", String::new()),
            Self::Invite { note, .. } => ("invite", note.clone().unwrap_or_default()),
            Self::RevokeInvite(id) => ("revoke invite", id.clone()),
            Self::MakeSignInLink(actor) => ("make sign-in link", actor.name.clone()),
            Self::EndSession(id) => ("end session", id.clone()),
            Self::BackUpNow => ("back up", String::new()),
            Self::AcceptDamage { fault, .. } => ("accept damage", fault.clone()),
        }
    }
}

impl Done {
    pub(super) fn new(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl fmt::Display for AdminRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Operator => "operator",
            Self::Moderator => "moderator",
        })
    }
}
