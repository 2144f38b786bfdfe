use anyhow::{Result, bail};
use clap::Args;
use precast_node::{CheckStage, Findings, Node};

use super::settings::Location;
use crate::{output::print_line, terminal};

/// Verify every signature and every index, and print what is damaged. The server may be running.
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  precast check --data /var/lib/precast\n  precast check --rebuild")]
pub(crate) struct Check {
    /// First make every index again from the log. A running server's commits wait until that is done, and on PostgreSQL its reads too
    #[arg(long)]
    rebuild: bool,
    #[command(flatten)]
    location: Location,
}

impl Check {
    pub(crate) async fn run(self) -> Result<()> {
        let (key, store) = self.location.storage()?.open().await?;
        if self.rebuild {
            let (progress, mut transaction) =
                (terminal::progress("entries indexed", None), store.begin().await?);
            transaction.reindex(&mut |done| progress.set_position(done)).await?;
            transaction.commit().await?;
        }
        let progress = terminal::progress("documents verified", None);
        let report = |stage: CheckStage| match stage {
            CheckStage::Documents(done) => progress.set_position(done),
            CheckStage::Indexes(done, total) => {
                progress.set_message(format!("of {} index rows read", indicatif::HumanCount(total)));
                progress.set_position(done);
            }
        };
        let findings = Node::attach(key, store).await?.check(report).await?;
        drop(progress);
        conclude(&findings)
    }
}

fn conclude(Findings { entries, unverifiable, damaged_documents, damaged_indexes }: &Findings) -> Result<()> {
    damaged_documents.iter().chain(damaged_indexes).try_for_each(|fault| print_line(fault))?;
    if !damaged_documents.is_empty() {
        bail!("{} of {entries} documents are damaged; restore a backup", damaged_documents.len());
    }
    if !damaged_indexes.is_empty() {
        bail!("the documents are whole, and the indexes are not; run `precast check --rebuild`");
    }
    terminal::note(format_args!("All {entries} entries and their indexes are whole."));
    if *unverifiable > 0 {
        terminal::note(format_args!(
            "{unverifiable} of them have no signature, or one by a subkey that is not held here."
        ));
    }
    Ok(())
}
