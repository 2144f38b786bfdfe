//! The flags that every client command takes.

use std::{
    ffi::OsString,
    io::{IsTerminal, stdout},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use indicatif::ProgressBar;
use precast_client::{Builder, Client};
use precast_protocol::{Ccid, Signer, batch::MAX_PARTS};

use super::identity_file::IdentityFile;
use crate::output::{Format, terminal};

#[derive(Args, Debug)]
#[command(next_help_heading = "Options of the client commands")]
pub(crate) struct Connection {
    /// The server [default: the identity's home, or else http://127.0.0.1:8000]
    #[arg(long, global = true, env = "PRECAST_SERVER", value_name = "URL")]
    server: Option<String>,
    /// The key file to act with. Without one, act as a guest
    #[arg(long, global = true, env = "PRECAST_IDENTITY", value_name = "FILE")]
    identity: Option<OsString>,
    /// Print JSON Lines even on a terminal
    #[arg(long, global = true)]
    json: bool,
    /// Say that the server named DOMAIN is at URL. May be repeated
    #[arg(long, global = true, env = "PRECAST_CONNECT_TO", value_name = "DOMAIN=URL", value_delimiter = ',')]
    connect_to: Vec<String>,
    /// How long one request may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The most requests in one batch. 1 sends no batches
    #[arg(long, global = true, value_name = "N", default_value_t = MAX_PARTS)]
    batch_size: usize,
}

impl Connection {
    pub(super) fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|server| !server.is_empty())
    }

    pub(super) fn identity_path(&self) -> Result<&Path> {
        self.given_identity().context("this needs an identity: give --identity FILE, or set PRECAST_IDENTITY")
    }

    fn given_identity(&self) -> Option<&Path> {
        self.identity.as_deref().filter(|path| !path.is_empty()).map(Path::new)
    }

    pub(crate) fn format(&self) -> Format {
        if self.wants_json() { Format::JsonLines } else { Format::Table }
    }

    pub(super) fn wants_json(&self) -> bool {
        self.json || !stdout().is_terminal()
    }

    /// Progress for work that prints rows. JSON Lines on a terminal show that themselves.
    pub(super) fn progress_beside_rows(&self, things: &'static str, total: Option<usize>) -> ProgressBar {
        if self.json && stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            terminal::progress(things, total)
        }
    }

    /// A client for reading, with the identity if one was given. It fails rather than read as a guest in its place.
    pub(super) fn client(&self) -> Result<Client> {
        let identity = self.given_identity().map(IdentityFile::read).transpose()?;
        Ok(self.builder_for(identity.as_ref())?.require_valid_token().build()?)
    }

    /// As [`Self::client`], for what a guest cannot do.
    pub(super) fn signed_in_client(&self) -> Result<Client> {
        self.identity_path().and_then(|_| self.client())
    }

    /// A client that can sign, and what it signs with.
    pub(super) fn signing_client(&self) -> Result<(Client, Signer)> {
        let identity = IdentityFile::read(self.identity_path()?)?;
        Ok((self.client_for(Some(&identity))?, identity.signer()?))
    }

    pub(super) fn client_for(&self, identity: Option<&IdentityFile>) -> Result<Client> {
        Ok(self.builder_for(identity)?.build()?)
    }

    pub(super) fn guest_of(&self, server: &str) -> Result<Client> {
        Ok(self.builder(server)?.build()?)
    }

    /// A client of this server, whatever the flags and the key file name.
    pub(super) fn client_of(&self, server: &str, identity: &IdentityFile) -> Result<Client> {
        Ok(self.builder(server)?.signer(identity.signer()?).require_valid_token().build()?)
    }

    /// The home that the key file names, if that is not the server of `client`.
    pub(super) async fn home_elsewhere(&self, client: &Client) -> Result<Option<String>> {
        let domain = &client.discovery().await?.domain;
        Ok(IdentityFile::read(self.identity_path()?)?.home().filter(|home| home != domain))
    }

    fn builder_for(&self, identity: Option<&IdentityFile>) -> Result<Builder> {
        let server = self.server().or(identity.and_then(|identity| identity.server.as_deref()));
        let builder = self.builder(server.unwrap_or("http://127.0.0.1:8000"))?;
        let Some(identity) = identity else { return Ok(builder) };
        Ok(identity.entity.iter().cloned().fold(builder.signer(identity.signer()?), Builder::entity))
    }

    fn builder(&self, server: &str) -> Result<Builder> {
        let mut builder = Client::builder(server).timeout(self.timeout).max_batch_parts(self.batch_size);
        for route in &self.connect_to {
            let (domain, url) = route.split_once('=').context("--connect-to takes DOMAIN=URL")?;
            builder = builder.route(domain.trim(), url);
        }
        Ok(builder)
    }
}

/// A key without a scheme is in the caller's namespace, unless it starts with somebody's CCID.
pub(super) fn absolute(client: &Client, key: &str) -> Result<String> {
    if let Some((scheme, rest)) = key.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        return Ok(format!("{}://{rest}", scheme.to_ascii_lowercase()));
    }
    if key.split('/').next().is_some_and(|first| first.parse::<Ccid>().is_ok()) {
        return Ok(format!("cckv://{key}"));
    }
    let Some(signer) = client.signer() else {
        bail!("a guest has no namespace for {key:?} to be in: give a cckv:// URI, or --identity FILE");
    };
    let path = key.strip_prefix("./").or(key.strip_prefix('/')).unwrap_or(key);
    Ok(format!("cckv://{}/{}", signer.ccid(), if path == "." { "" } else { path }))
}

/// [`absolute`] for a key whose children are meant, so a final `/` says nothing.
pub(super) fn absolute_parent(client: &Client, key: &str) -> Result<String> {
    let uri = absolute(client, key)?;
    Ok(uri.strip_suffix('/').filter(|uri| !uri.ends_with('/')).unwrap_or(&uri).to_owned())
}
