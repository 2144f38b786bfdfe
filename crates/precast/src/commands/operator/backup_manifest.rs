//! `backup.json`: when a backup was taken, and the checksums of its files.
//!
//! Documents are signed, but accounts, tags and the outbox are not, so `check` alone would miss damage to those.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use data_encoding::HEXLOWER;
use precast_protocol::Time;
use precast_store::Lmdb;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{output::terminal, settings::storage::KEY_FILE};

pub(super) const FILE: &str = "backup.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    format: u32,
    taken_at: String,
    /// The store's. Another number means that a server or a command has written to the backup since.
    last_transaction: u64,
    files: BTreeMap<String, Checksum>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Checksum {
    bytes: u64,
    sha256: String,
}

/// That of a store's file as of one transaction.
#[derive(Clone)]
pub(super) struct StoreChecksum {
    last_transaction: u64,
    checksum: Checksum,
}

/// What a folder's manifest has shown.
#[derive(Default)]
pub(super) struct Verified {
    /// `None` without a manifest that still describes the folder.
    pub(super) taken_at: Option<String>,
    pub(super) damage: Vec<String>,
}

pub(super) fn write(folder: &Path, taken_at: Time, known: Option<StoreChecksum>) -> Result<()> {
    let last_transaction = Lmdb::last_transaction(folder)?;
    // Copying users' files writes to the store if one has been deleted meanwhile.
    let of_store = match known.filter(|known| known.last_transaction == last_transaction) {
        Some(known) => known.checksum,
        None => checksum(&folder.join(Lmdb::FILE))?,
    };
    let files = [(Lmdb::FILE.into(), of_store), (KEY_FILE.into(), checksum(&folder.join(KEY_FILE))?)];
    let manifest =
        Manifest { format: FORMAT, taken_at: taken_at.to_string(), last_transaction, files: files.into() };
    let mut file = File::create_new(folder.join(FILE))?;
    writeln!(file, "{}", serde_json::to_string_pretty(&manifest)?)?;
    file.sync_all()?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Fails if a file has been cut short. A data folder has no manifest, and nor has a backup of the first release.
pub(super) fn verify(folder: &Path) -> Result<Verified> {
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Verified::default()),
        bytes => bytes.with_context(|| format!("cannot read {}", folder.join(FILE).display()))?,
    };
    let version: Option<serde_json::Value> = serde_json::from_slice(&bytes).ok();
    let format = version.and_then(|manifest| manifest["format"].as_u64()).unwrap_or_default();
    ensure!(
        format <= FORMAT.into(),
        "{} is a backup of format {format}; use a newer precast",
        folder.display()
    );
    let Ok(manifest) = serde_json::from_slice::<Manifest>(&bytes) else {
        return Ok(Verified { taken_at: None, damage: vec![format!("{FILE} does not parse")] });
    };
    let last_transaction =
        Lmdb::last_transaction(folder).with_context(|| format!("in {}", folder.display()))?;
    if last_transaction > manifest.last_transaction {
        terminal::warn(format_args!(
            "{} has been written to since it was taken at {}, so its checksums no longer apply",
            folder.display(),
            manifest.taken_at
        ));
        return Ok(Verified::default());
    }
    let mut damage = Vec::new();
    for name in [Lmdb::FILE, KEY_FILE] {
        let (found, expected) = (checksum(&folder.join(name))?, manifest.files.get(name));
        let expected_bytes = expected.map_or(0, |expected| expected.bytes);
        ensure!(
            name != Lmdb::FILE || found.bytes >= expected_bytes,
            "the backup is damaged: {name} has been cut short, to {} of {expected_bytes} bytes",
            found.bytes
        );
        if expected != Some(&found) {
            damage.push(format!("{name} does not have the checksum that {FILE} gives"));
        }
    }
    Ok(Verified { taken_at: Some(manifest.taken_at), damage })
}

fn checksum(path: &Path) -> Result<Checksum> {
    Checksum::of(path).with_context(|| format!("cannot read {}", path.display()))
}

impl StoreChecksum {
    pub(super) fn of(folder: &Path) -> precast_store::Result<Self> {
        Ok(Self {
            last_transaction: Lmdb::last_transaction(folder)?,
            checksum: Checksum::of(&folder.join(Lmdb::FILE))?,
        })
    }
}

impl Checksum {
    fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (mut reader, mut hash, mut bytes) = (BufReader::with_capacity(1 << 20, file), Sha256::new(), 0);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            reader.consume(length);
            bytes += length as u64;
        }
        Ok(Self { bytes, sha256: HEXLOWER.encode(&hash.finalize()) })
    }
}
