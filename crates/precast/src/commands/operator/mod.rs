//! The commands of a server's operator.

mod admin;
mod backup;
mod backup_manifest;
mod check;
mod demo;
mod files;
mod invites;
mod listeners;
mod migrate;
mod peers;
mod perform;
mod reports;
mod scheduled_backups;
mod serve;
mod store_copy;
mod takedown;
mod takeover;
mod token;
mod transfer;
mod user_export;
mod users;

use anyhow::Result;
use clap::Subcommand;

use crate::output::Format;

#[derive(Subcommand)]
pub(crate) enum Command {
    Serve(Box<serve::Serve>),
    AdminLink(admin::AdminLink),
    AdminSessions(admin::AdminSessions),
    Invite(invites::Invite),
    Invites(invites::Invites),
    Token(token::Token),
    Users(users::Users),
    Reports(reports::Reports),
    Takedown(takedown::Takedown),
    Peers(peers::Peers),
    Jobs(admin::Jobs),
    Audit(admin::Audit),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Check(check::Check),
    Takeover(takeover::Takeover),
    MigrateStore(migrate::MigrateStore),
}

impl Command {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::AdminLink(link) => link.run().await,
            Self::AdminSessions(sessions) => sessions.run(format).await,
            Self::Takedown(takedown) => takedown.run(format).await,
            Self::Jobs(jobs) => jobs.run(format).await,
            Self::Audit(audit) => audit.run(format).await,
            Self::Invite(invite) => invite.run().await,
            Self::Token(token) => token.run().await,
            Self::Invites(invites) => invites.run(format).await,
            Self::Users(users) => users.run(format).await,
            Self::Reports(reports) => reports.run(format).await,
            Self::Backup(backup) => backup.run().await,
            Self::Restore(restore) => restore.run().await,
            Self::Check(check) => check.run().await,
            Self::Takeover(takeover) => takeover.run(format).await,
            Self::MigrateStore(migrate) => migrate.run().await,
            Self::Peers(peers) => peers.run(format).await,
        }
    }
}
