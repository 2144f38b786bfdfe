use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use precast_client::{Client, File, Request};
use serde_json::json;

use super::connection::Connection;
use crate::output::{Rows, print_object, terminal};

/// List your files, newest first, or delete one.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast files\n  precast files --delete 019b76da-a800-7c41-9e0e-5c3f1d0b7a42"
)]
pub(crate) struct Files {
    /// Delete the file with this id or URL. Posts that show it keep a dead link
    #[arg(long, value_name = "ID")]
    delete: Option<String>,
}

impl Files {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.signed_in_client()?;
        let Some(named) = self.delete else { return list(connection, &client).await };
        let id = named.trim().rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
        anyhow::ensure!(!id.is_empty(), "--delete takes a file's id or URL");
        client.send(Request::delete_file(id)).await?;
        print_object(connection.format(), &json!({ "deleted": id }))
    }
}

pub(super) async fn all_files(client: &Client) -> Result<Vec<File>> {
    let (mut files, mut next) = (Vec::new(), None);
    loop {
        let page = client.send(Request::files(next.as_deref())).await?;
        let is_last = page.next.is_none() || page.next == next || page.files.is_empty();
        files.extend(page.files);
        next = page.next;
        if is_last {
            return Ok(files);
        }
    }
}

async fn list(connection: &Connection, client: &Client) -> Result<()> {
    Rows::new(connection.format(), &["cdate", "size", "mime", "url"])
        .of(all_files(client).await?.iter().map(|file| json!(file)))?;
    let usage = client.send(Request::file_usage()).await?;
    terminal::note(format_args!("{} of {} are used.", ByteSize(usage.total_bytes), ByteSize(usage.quota)));
    Ok(())
}
