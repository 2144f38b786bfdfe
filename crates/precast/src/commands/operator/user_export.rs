//! `users export`: what `precast export --all` gives, for a user who cannot ask for it.

use std::{io::Write, path::Path, pin::pin};

use anyhow::Result;
use futures_util::TryStreamExt;
use precast_node::{FileInventory, Node};
use precast_protocol::Ccid;

use super::files::Place;
use crate::{
    files::{exported_files::ExportedFiles, output_file},
    output::terminal,
};

pub(super) async fn export(node: &Node, ccid: &Ccid, path: &Path, place: Place<'_>) -> Result<()> {
    let (requester, files) = (
        node.administration().requester_for(ccid).await?,
        node.file_inventory().files_of(ccid.as_str()).await?,
    );
    let destination = output_file::destination(path)?;
    output_file::check_replaceable(&destination)?;
    let (mut out, mut chunks, mut lines) =
        (output_file::stage(&destination)?, pin!(node.exporter().export_all(&requester)?), 0);
    while let Some(chunk) = chunks.try_next().await? {
        for line in str::from_utf8(&chunk)?.lines() {
            writeln!(out, "{}", terminal::escape(line))?;
            lines += 1;
        }
    }
    let folder = ExportedFiles::beside(&destination);
    for file in &files {
        let (mut copy, mut pieces) = (folder.stage()?, FileInventory::read(place.location()?, file).await?);
        while let Some(piece) = pieces.try_next().await? {
            copy.write_all(&piece)?;
        }
        folder.keep(copy, &file.id.to_string(), &file.mime)?;
    }
    out.as_file().sync_all()?;
    out.persist(&destination)?;
    terminal::note(format_args!(
        "Saved {lines} documents in {}, and {} files in {folder}.",
        path.display(),
        files.len()
    ));
    Ok(())
}
