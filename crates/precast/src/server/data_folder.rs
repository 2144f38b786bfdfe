//! The data folder: the store's files, and the server key beside them.

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use precast_node::Node;
use precast_protocol::SecretKey;
use precast_store::Lmdb;
use tempfile::NamedTempFile;

use super::settings::{Location, Settings};

const KEY_FILE: &str = "server.key";

/// Opens the folder, making what it lacks on the first start.
pub(super) fn open(folder: &Path) -> Result<(SecretKey, Lmdb)> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    if !folder.join(KEY_FILE).exists() {
        if Lmdb::exists(folder) {
            bail!("{} has a store but no {KEY_FILE}; put the original key back", folder.display());
        }
        create_key(folder).with_context(|| format!("cannot write a key into {}", folder.display()))?;
    }
    let key = read_key(folder)?;
    let store =
        Lmdb::open(folder).with_context(|| format!("cannot open the store in {}", folder.display()))?;
    // A new file is on disk only once its folder is.
    File::open(folder)?.sync_all()?;
    Ok((key, store))
}

/// For a command that works beside a running server. It makes nothing.
pub(super) async fn attach(location: Location) -> Result<Node> {
    let settings = location.settings(Settings::default())?;
    let (folder, key) = (settings.data(), read_key(settings.data())?);
    ensure!(Lmdb::exists(folder), "{} has no store", folder.display());
    Ok(Node::attach(key, Arc::new(Lmdb::open(folder)?)).await?)
}

pub(super) fn read_key(folder: &Path) -> Result<SecretKey> {
    let path = folder.join(KEY_FILE);
    let text = fs::read_to_string(&path).with_context(|| {
        format!("cannot read {}; has `precast serve` run with this --data?", path.display())
    })?;
    text.trim().parse().with_context(|| format!("in {}", path.display()))
}

/// The file has mode 0600 from the start, and appears whole or not at all.
fn create_key(folder: &Path) -> Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", SecretKey::generate().to_hex())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(folder.join(KEY_FILE))?;
    Ok(())
}
