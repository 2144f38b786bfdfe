use std::{
    io::{IsTerminal, stdin},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::{Subcommand, ValueEnum};
use precast_protocol::{Language, Phrase, SecretKey};
use serde_json::{Value, json};

use super::{connection::Connection, identity_file::IdentityFile};
use crate::{
    files::text_file,
    output::{print_line, print_object, terminal},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make an identity, write its key to the --identity file, and print its recovery phrase once.
    #[command(after_help = "Example:\n  precast identity new --identity me.json --language japanese")]
    New {
        /// The language of the phrase
        #[arg(long, ignore_case = true, default_value = "english")]
        language: Words,
    },
    /// Write the --identity file from a recovery phrase, a private key in hex, or the web app's
    /// `concrnt-subkey` string, read from standard input.
    #[command(after_help = "Example:\n  precast identity import --identity me.json --server example.org")]
    Import,
    /// Print who the --identity file is, without its secret.
    #[command(after_help = "Example:\n  precast identity show --identity me.json")]
    Show,
    /// Print a bearer token for the server, bare. Whoever has it reads as you until it expires.
    #[command(
        after_help = "Example:\n  curl -H \"Authorization: Bearer $(precast identity token)\" http://127.0.0.1:8000/api/v2/register"
    )]
    Token {
        /// How long it is valid
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        expires: Duration,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Words {
    #[value(alias = "en")]
    English,
    #[value(alias = "ja")]
    Japanese,
}

impl Command {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let path = connection.identity_path()?;
        let description = match self {
            Self::New { language } => return new(connection, path, language),
            Self::Import => describe(&import(path, connection).await?)?,
            Self::Show => describe(&IdentityFile::read(path)?)?,
            Self::Token { expires } => return print_line(&connection.client()?.bearer_token(expires).await?),
        };
        print_object(connection.format(), &description)
    }
}

fn new(connection: &Connection, path: &Path, language: Words) -> Result<()> {
    IdentityFile::check_free(path)?;
    let phrase = Phrase::generate();
    let identity = IdentityFile::new(&phrase.secret_key(), None);
    identity.create(path)?;
    terminal::note("Write the phrase down. It is stored nowhere, and whoever has it is you.");
    let mut description = describe(&identity)?;
    description["phrase"] = json!(phrase.words(match language {
        Words::English => Language::English,
        Words::Japanese => Language::Japanese,
    }));
    // Even a closed pipe is a failure here, since the phrase is lost with it.
    print_object(connection.format(), &description).or_else(|error| {
        std::fs::remove_file(path)?;
        bail!("the phrase could not be printed, so no identity was made: {error}")
    })
}

async fn import(path: &Path, connection: &Connection) -> Result<IdentityFile> {
    IdentityFile::check_free(path)?;
    let typed = if stdin().is_terminal() {
        rpassword::prompt_password("Recovery phrase or key (not shown): ")?
    } else {
        text_file::read(Path::new("-"))?
    };
    let mut identity = parse_secret(&typed)?;
    if let Some(server) = connection.server() {
        let uri = format!("cckv://{}", identity.signer()?.ccid());
        match connection.client_for(None)?.resolve(&uri).await {
            Ok(entity) => (identity.server, identity.entity) = (Some(server.to_owned()), Some(entity.signed)),
            Err(error) => terminal::note(format_args!(
                "Its home server is not recorded, since {server} gave no entity: {error}"
            )),
        }
    }
    identity.create(path)?;
    Ok(identity)
}

fn parse_secret(typed: &str) -> Result<IdentityFile> {
    match typed.split_whitespace().collect::<Vec<_>>()[..] {
        [] => bail!("standard input is empty; it takes a recovery phrase or a private key"),
        [hex] => Ok(IdentityFile::new(&hex.strip_prefix("0x").unwrap_or(hex).parse()?, None)),
        ["concrnt-subkey", hex, owner, ..] => {
            let secret: SecretKey = hex.parse()?;
            let (ccid, home) =
                owner.split_once('@').context("a concrnt-subkey string has <ccid>@<server> after the key")?;
            let mut identity =
                IdentityFile::new(&secret, Some(format!("cckv://{ccid}/keys/{}", secret.address().ckid())));
            identity.server = Some(home.to_owned());
            identity.signer().map(|_| identity)
        }
        _ => Ok(IdentityFile::new(&typed.parse::<Phrase>()?.secret_key(), None)),
    }
}

pub(super) fn describe(identity: &IdentityFile) -> Result<Value> {
    let signer = identity.signer()?;
    let subkey = signer.subkey_uri().map(ToString::to_string);
    Ok(json!({ "ccid": signer.ccid().as_str(), "subkey": subkey, "server": identity.server }))
}
