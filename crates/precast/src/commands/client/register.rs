use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::{connection::Connection, identity::describe, identity_file::IdentityFile};
use crate::{
    files::text_file,
    output::{print_object, terminal},
};

/// Sign up at a server, and note it in the key file as the identity's home.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  precast invite | precast register --invite - --identity me.json --server example.org"
)]
pub(crate) struct Register {
    /// An invite from the server's operator, or - to read it from standard input
    #[arg(long, env = "PRECAST_INVITE", hide_env_values = true, value_name = "TOKEN")]
    invite: Option<String>,
    /// The answers to the server's sign-up form
    #[arg(long, value_name = "JSON", value_parser = precast_protocol::parse_strict_json)]
    meta: Option<Value>,
}

impl Register {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let path = connection.identity_path()?;
        let mut identity = IdentityFile::read(path)?;
        let invite = match self.invite {
            Some(dash) if dash == "-" => Some(text_file::read(Path::new("-"))?),
            given => given,
        };
        let (old_home, old_server) = (identity.home(), identity.server.clone());
        let client = connection.client_for(Some(&identity))?;
        identity.entity = Some(client.register(invite.as_deref().map(str::trim), self.meta).await?);
        identity.server = connection.server().map(str::to_owned).or(identity.server);
        if let Err(error) = identity.replace(path) {
            terminal::note(format_args!("Registered, but the key file does not say so: {error:#}"));
        }
        if let Some(old_home) = old_home.filter(|old_home| identity.home().as_ref() != Some(old_home)) {
            let (old, new) =
                (old_server.as_ref().unwrap_or(&old_home), identity.server.clone().or(identity.home()));
            terminal::warn(format_args!(
                "{old_home} goes on showing your records there, whatever you delete or lock here. `precast account move` does all of a move. To finish this one, run \
                 `precast export all.jsonl --server {old}`, `precast import all.jsonl --server {}` and \
                 `precast leave {old}`",
                new.unwrap_or_default()
            ));
        }
        print_object(connection.format(), &describe(&identity)?)
    }
}
