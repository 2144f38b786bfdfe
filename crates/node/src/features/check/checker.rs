//! Verifies everything that a store holds, as of one moment.

use precast_protocol::{Address, Order, Proof, Subkey, Time, Uri, key};
use precast_store::{Audit, ChecksumReport, Entry, Listing, Name, Record, Role, Set, Snapshot, Status};

use crate::{
    base::{Error, Result},
    commit::{address_in, role_of},
    engine::{Database, signed_document},
};

const ENTRIES_PER_READ: usize = 1000;

/// How far a check has come.
#[derive(Clone, Copy, Debug)]
pub enum CheckStage {
    /// This many entries of the log have been verified.
    Documents(u64),
    /// So many rows of the listings have been read, of so many.
    Indexes(u64, u64),
}

/// What a check has found.
#[derive(Debug, Default)]
pub struct Findings {
    /// The entries in the log.
    pub entries: u64,
    /// Those that were taken over with no signature, or whose subkey cannot be known here.
    pub unverifiable: u64,
    /// What is wrong with documents.
    pub damaged_documents: Vec<String>,
    /// When each of those was received whose text alone is damaged, and which has been deleted or replaced since.
    pub purgeable: Vec<Time>,
    /// What is wrong with indexes. Rebuilding them mends that.
    pub damaged_indexes: Vec<String>,
    /// What differs from its checksum.
    pub damaged_tables: Vec<String>,
}

/// Verifies the store.
pub struct Checker(Database);

impl Checker {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Verifies each document, what is kept beside it, and every index. It calls no other host.
    pub async fn check(&self, mut report: impl FnMut(CheckStage)) -> Result<Findings> {
        let (mut snapshot, mut audit, mut findings) =
            (self.0.raw_snapshot().await?, Audit::default(), Findings::default());
        let mut next = Some(Listing::first(Set::Log(None), Order::Asc, ENTRIES_PER_READ));
        while let Some(listing) = next {
            let entries = match snapshot.list(&listing).await {
                Err(precast_store::Error::Damaged(problem)) => {
                    let place = findings.entries;
                    findings
                        .damaged_documents
                        .push(format!("the log cannot be read past entry {place}: {problem}"));
                    return Ok(findings);
                }
                entries => entries?,
            };
            for entry in entries.iter().filter(|entry| !entry.is_tombstone()) {
                match Error::tolerate(verify_entry(&mut *snapshot, entry).await)? {
                    Ok(Verified::Whole) => {}
                    Ok(Verified::WithoutProof) => findings.unverifiable += 1,
                    // A purge would keep the wrong part, and that can go on governing.
                    Ok(Verified::MetadataDiffers) => {
                        findings.add_document(entry, "what is kept beside it differs from its text", false);
                    }
                    Err(problem) => {
                        let is_out_of_use = matches!(entry.status, Status::Deleted | Status::Forgotten);
                        findings.add_document(entry, &problem.to_string(), is_out_of_use);
                    }
                }
            }
            audit.add(&mut *snapshot, &entries).await?;
            next = listing.after(&entries);
            findings.entries += entries.len() as u64;
            report(CheckStage::Documents(findings.entries));
        }
        findings.damaged_indexes =
            audit.finish(&mut *snapshot, |done, total| report(CheckStage::Indexes(done, total))).await?;
        drop(snapshot);
        if let Some(checksums) = self.0.verify_checksums().await? {
            findings.add_checksums(&checksums);
        }
        Ok(findings)
    }
}

impl Findings {
    /// Whether there is damage besides the indexes', and none of it in a document that is still needed.
    pub fn can_be_accepted(&self) -> bool {
        self.damaged_documents.len() == self.purgeable.len()
            && !(self.damaged_documents.is_empty() && self.damaged_tables.is_empty())
    }

    fn add_document(&mut self, entry: &Entry, problem: &str, is_purgeable: bool) {
        let place = entry.record().map(|record| format!(" at {}", record.key)).unwrap_or_default();
        let state = if is_purgeable { ", since deleted or replaced" } else { "" };
        let (ccfs, author, received_at) = (entry.ccfs(), &entry.author, entry.received_at);
        self.damaged_documents
            .push(format!("{ccfs}: {problem} (by {author}{place}, received {received_at}{state})"));
        self.purgeable.extend(is_purgeable.then_some(received_at));
    }

    fn add_checksums(&mut self, checksums: &ChecksumReport) {
        if !checksums.is_log_whole {
            self.damaged_tables.push("the log does not match its checksum".into());
        }
        if !checksums.are_rows_whole {
            self.damaged_tables
                .push("the accounts, tags, jobs and other rows do not match their checksum".into());
        }
        if checksums.is_copy_of_damaged {
            self.damaged_tables.push("the store is a copy of a damaged one".into());
        }
        if !checksums.are_indexes_whole && self.damaged_indexes.is_empty() {
            self.damaged_indexes.push("the indexes do not match their checksums".into());
        }
    }
}

enum Verified {
    Whole,
    /// Its proof could not be followed to the end.
    WithoutProof,
    MetadataDiffers,
}

/// Fails if its text or its proof is damaged.
async fn verify_entry(snapshot: &mut dyn Snapshot, entry: &Entry) -> Result<Verified> {
    let signed = signed_document(entry).map_err(|_| Error::Invalid("it is no Signed Document".into()))?;
    let document = signed.parse()?;
    if document.cdid != entry.cdid {
        return Err(Error::Invalid("its text has changed".into()));
    }
    let has_own_place = (entry.effective_at, &entry.schema) == (document.created_at, &document.schema);
    let mut role = role_of(&signed, &document)?;
    // Without a proof, the text does not say who has made a Reference.
    if let (Proof::Other(_), Role::Record(Record { reference: Some(reference), .. })) =
        (&signed.proof, &mut role)
    {
        reference.is_generated = entry.generated_href().is_some();
    }
    if (entry.created_at, entry.author.as_str()) != (document.created_at, document.author.as_str())
        || entry.role != role
        || !(has_own_place || document.is_reference())
    {
        return Ok(Verified::MetadataDiffers);
    }
    let signed = match &signed.proof {
        Proof::Derived { .. } => signed.original_ack()?,
        _ => signed,
    };
    match &signed.proof {
        Proof::Direct { .. } => Ok(signed.verify_direct().map(|_| Verified::Whole)?),
        Proof::Subkey { key, .. } => verify_subkey(snapshot, entry, &key.parse()?, signed.signer()?).await,
        Proof::Reference { href } if document.href() == Some(href) => Ok(Verified::Whole),
        Proof::Reference { .. } => Err(Error::invalid("proof.href", "differs from value.href")),
        _ => Ok(Verified::WithoutProof),
    }
}

async fn verify_subkey(
    snapshot: &mut dyn Snapshot,
    entry: &Entry,
    uri: &Uri,
    signer: Address,
) -> Result<Verified> {
    // That the subkey was in force was checked at the commit.
    let uri = uri.to_string_without_hint();
    if address_in(&uri) == Some(signer) {
        return Ok(if key::owner(&uri) == entry.author { Verified::Whole } else { Verified::WithoutProof });
    }
    let enactment = snapshot.entry(Name::Record(&uri)).await.ok().flatten();
    let subkey = enactment.as_ref().and_then(|it| Subkey::from_document(&signed_document(it).ok()?).ok());
    // One that was enacted later may be another subkey at the same key.
    match subkey.filter(|subkey| subkey.enacted_at <= entry.created_at) {
        Some(subkey) if subkey.address == signer => Ok(Verified::Whole),
        None if address_in(&uri).is_none() => Ok(Verified::WithoutProof),
        _ => Err(Error::invalid("proof.signature", "not made by the subkey at proof.key")),
    }
}
