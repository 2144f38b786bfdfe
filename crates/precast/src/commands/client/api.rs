use std::{
    io::{IsTerminal, Read, Write, stdin, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use http::Method;
use precast_client::Request;
use serde_json::Value;
use url::form_urlencoded;

use super::connection::Connection;
use crate::output::print_line;

/// Make any request of the server, with your token, and print the response.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast api register\n  precast api search -f prefix=cckv:// -f 'q=river walk'\n  precast api /api/v2/abuse --input report.json"
)]
pub(crate) struct Api {
    /// A path with its query. One that does not start with / is below /api/v2/
    path: String,
    /// The method [default: GET, or POST with --input]
    #[arg(short = 'X', long, value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Option<Method>,
    /// Add a parameter to the query, percent-encoded. May be repeated
    #[arg(short, long, value_name = "NAME=VALUE")]
    field: Vec<String>,
    /// Add a header. May be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The body, byte for byte, or - for standard input. Its type is JSON unless a header says otherwise
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Print the status and the headers first
    #[arg(short, long)]
    include: bool,
}

impl Api {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let body = self.input.as_deref().map(read_body).transpose()?;
        let method = self.method.clone().unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        let mut request = Request::raw(method, self.target()?, body.map(Into::into));
        for header in &self.header {
            let (name, value) = header.split_once(':').context("--header takes NAME: VALUE")?;
            request = request
                .header(name.trim().parse().context("--header")?, value.trim().parse().context("--header")?);
        }
        let response = connection.client()?.send(request).await?;
        if self.include {
            print_line(&format!("{:?} {}", response.version(), response.status()))?;
            for (name, value) in response.headers() {
                print_line(&format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))?;
            }
            print_line("")?;
        }
        print_body(response.body())?;
        ensure!(response.status().as_u16() < 400, "the server answered {}", response.status());
        Ok(())
    }

    fn target(&self) -> Result<String> {
        let path = self.path.trim();
        let is_url = ["http://", "https://"].iter().any(|scheme| path.starts_with(scheme));
        ensure!(!is_url, "give only the path, and the server as --server");
        let start = match path {
            _ if path.starts_with('/') => "",
            _ if path.starts_with("api/") || path.starts_with(".well-known/") => "/",
            _ => "/api/v2/",
        };
        let mut query = form_urlencoded::Serializer::new(String::new());
        for field in &self.field {
            let (name, value) = field.split_once('=').context("--field takes NAME=VALUE")?;
            query.append_pair(name, value);
        }
        let separator = if self.field.is_empty() {
            ""
        } else if path.contains('?') {
            "&"
        } else {
            "?"
        };
        Ok(format!("{start}{path}{separator}{}", query.finish()))
    }
}

fn read_body(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.with_context(|| format!("cannot read {}", path.display()))
}

/// A pipe gets the bytes. A terminal gets JSON indented, and no control character.
fn print_body(body: &[u8]) -> Result<()> {
    if !stdout().is_terminal() {
        return Ok(stdout().write_all(body).and_then(|()| stdout().flush())?);
    }
    let text = serde_json::from_slice::<Value>(body)
        .map_or_else(|_| String::from_utf8_lossy(body).into_owned(), |json| format!("{json:#}"));
    text.lines().try_for_each(print_line)
}
