use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_node::{Action, CheckStage, Findings, Node};
use precast_store::Store;

use super::{
    backup_manifest,
    files::{self, Place},
    perform::perform_quietly,
};
use crate::{
    output::{print_line, terminal},
    settings::{Location, storage::Storage},
};

/// Verify every signature, index and file, and print what is damaged. The server may be running.
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  precast check --data /var/lib/precast\n  precast check --rebuild")]
pub(crate) struct Check {
    /// First make every index again from the log. A running server's commits wait until that is done
    #[arg(long)]
    rebuild: bool,
    /// Take accounts, tags and other rows as they are although their checksum has failed, and purge damaged documents that have been deleted or replaced
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    location: Location,
}

impl Check {
    pub(crate) async fn run(self) -> Result<()> {
        let (storage, files) = self.location.storage_with_files()?;
        let damaged_files = match &storage {
            Storage::Folder(folder) => backup_manifest::verify(folder)?.damage,
            Storage::Database(_) => Vec::new(),
        };
        // After a write its manifest would no longer apply, and the backup would pass as whole.
        ensure!(
            !self.accept || damaged_files.is_empty(),
            "this backup is damaged, and was left as it is; restore it, and run `check --accept` on the result"
        );
        let (key, store) = storage.open().await?;
        if self.rebuild {
            let progress = terminal::progress("entries indexed", None);
            store.rebuild(&mut |done| progress.set_position(done)).await?;
        }
        let node = Node::attach(key, store.clone()).await?;
        let mut findings = verify(&node).await?;
        if self.accept && findings.can_be_accepted() {
            accept(&node, &*store, &mut findings).await?;
        }
        let uploads = files::check(&node.file_inventory(), Place::new(&storage, &files)).await;
        conclude(&findings, &damaged_files, uploads)
    }
}

/// Checks a store, with progress.
pub(super) async fn verify(node: &Node) -> Result<Findings> {
    let progress = terminal::progress("documents verified", None);
    let report = |stage: CheckStage| match stage {
        CheckStage::Documents(done) => progress.set_position(done),
        CheckStage::Indexes(done, total) => {
            progress.set_message(format!("of {} index rows read", indicatif::HumanCount(total)));
            progress.set_position(done);
        }
    };
    Ok(node.checker().check(report).await?)
}

/// Takes the damage out of `findings`.
async fn accept(node: &Node, store: &dyn Store, findings: &mut Findings) -> Result<()> {
    let purgeable = std::mem::take(&mut findings.purgeable);
    // An audit entry has room for one document.
    let faults = findings.damaged_tables.iter().chain(findings.damaged_documents.first());
    let fault = Vec::from_iter(faults.map(String::as_str)).join("; ");
    perform_quietly(node, Action::AcceptDamage { fault, purgeable }, None).await?;
    let mut transaction = store.begin().await?;
    transaction.accept_as_whole()?;
    transaction.commit().await?;
    for fault in findings.damaged_documents.drain(..) {
        terminal::warn(format_args!("purged {fault}"));
    }
    for fault in findings.damaged_tables.drain(..) {
        terminal::warn(format_args!("accepted, although {fault}"));
    }
    Ok(())
}

fn conclude(findings: &Findings, damaged_files: &[String], uploads: Result<Vec<String>>) -> Result<()> {
    let Findings { entries, unverifiable, damaged_documents, damaged_indexes, damaged_tables, .. } = findings;
    damaged_documents
        .iter()
        .chain(damaged_tables)
        .chain(damaged_indexes)
        .chain(damaged_files)
        .chain(uploads.iter().flatten())
        .try_for_each(|fault| print_line(fault))?;
    if !damaged_documents.is_empty() {
        let advice = match (damaged_files, findings.can_be_accepted()) {
            ([_, ..], _) => "use another backup",
            (_, true) => {
                "none of those is in use. Restore a backup, or let `precast check --accept` purge them and accept every other fault that is listed"
            }
            (_, false) => {
                "restore a backup, or run `precast check --accept` once those are deleted, or taken down and collected"
            }
        };
        bail!("{} of {entries} documents are damaged; {advice}", damaged_documents.len());
    }
    if let Some(first) = damaged_tables.first() {
        let advice = match damaged_files {
            [] => "restore a backup, or go on with `precast check --accept`",
            _ => "use another backup",
        };
        bail!("the documents are whole, but {first}; {advice}");
    }
    if !damaged_indexes.is_empty() {
        bail!("the documents are whole, and the indexes are not; run `precast check --rebuild`");
    }
    if let Some(first) = damaged_files.first() {
        bail!("the documents and indexes are whole, but this backup is damaged: {first}");
    }
    if let count @ 1.. =
        uploads.context("the documents and indexes are whole, but users' files were not checked")?.len()
    {
        bail!(
            "the documents and indexes are whole, but users' files are not ({count} faults); copy those from a backup, or check --files"
        );
    }
    terminal::note(format_args!("All {entries} entries and their indexes are whole."));
    if *unverifiable > 0 {
        terminal::note(format_args!(
            "{unverifiable} of them have no signature, or one by a subkey that is not held here."
        ));
    }
    Ok(())
}
