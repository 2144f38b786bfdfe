//! Where a server keeps its store and its key: in a data folder, or both in PostgreSQL.

use std::{
    fmt,
    fs::{self, DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use precast_node::{Clock, FileLocation, Node, StoredSettings};
use precast_protocol::SecretKey;
use precast_store::{Effect, Lmdb, Postgres, PostgresAddress, Store, TableId};
use tempfile::NamedTempFile;

use crate::files::text_file;

pub(crate) const KEY_FILE: &str = "server.key";

/// Replicas share the key, and may lose their disks, so a database holds it as this row.
pub(crate) const KEY_ROW: (TableId, &str) = (TableId::SETTINGS, "secret key");

#[derive(Clone, Debug)]
pub(crate) enum Storage {
    Folder(PathBuf),
    Database(PostgresAddress),
}

impl Storage {
    /// Where users' files are unless the operator says otherwise.
    pub(crate) fn own_files(&self) -> Option<FileLocation> {
        if let Self::Folder(folder) = self { Some(FileLocation::Folder(folder.join("files"))) } else { None }
    }

    /// Keeps other servers off a data folder for as long as the result lives. Two would miss each other's events, and
    /// send each delivery twice. The system lets go of the lock however the process ends.
    pub(crate) fn lock_for_serving(&self) -> Result<Option<File>> {
        let Self::Folder(folder) = self else { return Ok(None) };
        self.make_folder(folder)?;
        let lock = File::open(folder).with_context(|| format!("cannot open {self}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another server is running on {self}; stop it first, or use --database for several replicas"
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {self}")),
        }
    }

    /// Opens it, making the store and the key on the first start.
    ///
    /// A key without its data means that the data is lost, and an empty server would look healthy. So that takes
    /// `may_start_empty`.
    pub(crate) async fn open_or_create(&self, may_start_empty: bool) -> Result<(SecretKey, Arc<dyn Store>)> {
        let fresh = SecretKey::generate();
        let (key, store) = match self {
            Self::Database(_) => {
                let store = self.store().await?;
                (shared_key(&*store, fresh.clone()).await?, store)
            }
            Self::Folder(folder) if folder.join(KEY_FILE).exists() => {
                let key = read_key_file(folder)?;
                let refusal = |lack: &str| {
                    format!(
                        "{self} has a {KEY_FILE} but {lack}. Put {} back or restore a backup; to begin anew with that \
                         key and no users, add --start-empty once",
                        Lmdb::FILE
                    )
                };
                ensure!(may_start_empty || Lmdb::exists(folder), refusal(&format!("no {}", Lmdb::FILE)));
                let store = self.store().await?;
                let has_data = StoredSettings::domain_of(&*store).await?.is_some();
                ensure!(
                    may_start_empty || has_data,
                    refusal("an empty store, as an interrupted restore leaves")
                );
                (key, store)
            }
            Self::Folder(folder) => {
                ensure!(
                    !Lmdb::exists(folder),
                    "{self} has a store but no {KEY_FILE}; put the original key back"
                );
                // The key comes last, so that a start that fails here can simply be repeated.
                let store = self.store().await.inspect_err(|_| remove_unfinished_store(folder))?;
                self.put_key_file(&fresh)?;
                (fresh.clone(), store)
            }
        };
        if key.address() == fresh.address() {
            tracing::warn!(
                data = %self,
                csid = %key.address().csid(),
                "first start: made a new server key and an empty store. Keep a backup of both"
            );
        }
        Ok((key, store))
    }

    /// Opens it, making it with this key if it is new. Fails if it has another.
    pub(crate) async fn open_with_key(&self, key: &SecretKey) -> Result<Arc<dyn Store>> {
        self.put_key_file(key)?;
        let store = self.store().await?;
        if matches!(self, Self::Database(_)) {
            ensure!(
                shared_key(&*store, key.clone()).await?.address() == key.address(),
                "{self} belongs to another server"
            );
        }
        Ok(store)
    }

    /// Opens what a server has made.
    pub(crate) async fn open(&self) -> Result<(SecretKey, Arc<dyn Store>)> {
        match self {
            Self::Folder(folder) => {
                let key = read_key_file(folder)?;
                ensure!(Lmdb::exists(folder), "{self} has no store");
                return Ok((key, self.store().await?));
            }
            Self::Database(address) => ensure!(
                Postgres::exists(address).await?,
                "{self} has no store; has `precast serve` run with this --database?"
            ),
        }
        let store = self.store().await?;
        let key = store.snapshot().await?.row(KEY_ROW.0, KEY_ROW.1).await?;
        Ok((
            key.with_context(|| {
                format!("{self} has no server key; has `precast serve` run with this --database?")
            })?
            .parse()?,
            store,
        ))
    }

    /// For a command that works beside a running server.
    pub(crate) async fn attach(&self) -> Result<Node> {
        let (key, store) = self.open().await?;
        Ok(Node::attach(key, store).await?)
    }

    /// A folder's store is not opened for it.
    pub(crate) async fn key(&self) -> Result<SecretKey> {
        match self {
            Self::Folder(folder) => read_key_file(folder),
            Self::Database(_) => Ok(self.open().await?.0),
        }
    }

    /// Opens the store alone, making it if there is none.
    pub(crate) async fn store(&self) -> Result<Arc<dyn Store>> {
        let opened = async {
            anyhow::Ok(match self {
                Self::Database(address) => Arc::new(Postgres::open(address.clone()).await?) as Arc<dyn Store>,
                Self::Folder(folder) => {
                    let store = Lmdb::open(folder)?;
                    // A new file is on disk only once its folder is.
                    File::open(folder)?.sync_all()?;
                    Arc::new(store)
                }
            })
        };
        opened.await.with_context(|| format!("cannot open the store in {self}"))
    }

    /// Makes a folder that has this key. The file has mode 0600 from the start, and appears whole or not at all.
    pub(crate) fn put_key_file(&self, key: &SecretKey) -> Result<()> {
        let Self::Folder(folder) = self else { return Ok(()) };
        if folder.join(KEY_FILE).exists() {
            ensure!(read_key_file(folder)?.address() == key.address(), "{self} belongs to another server");
            return Ok(());
        }
        self.make_folder(folder)?;
        let write = || {
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", key.to_hex())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(folder.join(KEY_FILE))?;
            anyhow::Ok(File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write a key into {self}"))
    }

    fn make_folder(&self, folder: &Path) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .with_context(|| format!("cannot make {self}"))
    }

    /// An empty database beside a folder with a store would quietly start the domain anew, under another key.
    pub(crate) async fn check_not_left_behind(&self, folder: &Path) -> Result<()> {
        if matches!(self, Self::Database(_))
            && Lmdb::exists(folder)
            && self.store().await?.snapshot().await?.row(KEY_ROW.0, KEY_ROW.1).await?.is_none()
        {
            bail!(
                "{self} is empty, and {} holds a server's data; move that with `precast migrate-store`, or give another --data",
                folder.display()
            );
        }
        Ok(())
    }
}

fn read_key_file(folder: &Path) -> Result<SecretKey> {
    let path = folder.join(KEY_FILE);
    let text = text_file::read(&path).map_err(|error| match path.exists() {
        true => error,
        false => anyhow!("{error:#}; has `precast serve` run with this --data?"),
    })?;
    text.trim().parse().map_err(|_| {
        anyhow!(
            "{} is damaged: it has to be 64 hex digits. Put the original key back; every backup has a copy",
            path.display()
        )
    })
}

/// Of replicas that start together, the first to get the transaction has its key taken.
async fn shared_key(store: &dyn Store, key: SecretKey) -> Result<SecretKey> {
    let ((table, name), mut transaction) = (KEY_ROW, store.begin().await?);
    if let Some(key) = transaction.snapshot()?.row(table, name).await? {
        return Ok(key.parse()?);
    }
    transaction
        .apply(
            &[Effect::SetRow { table, key: name.into(), value: Some(key.to_hex()) }],
            Clock::system().now(),
        )
        .await?;
    transaction.commit().await?;
    Ok(key)
}

impl FromStr for Storage {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains("://") || text.contains("password=") {
            text.parse().map(Self::Database).map_err(|error| anyhow!("{error}"))
        } else {
            Ok(Self::Folder(text.into()))
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Database(address) => address.fmt(f),
        }
    }
}

fn remove_unfinished_store(folder: &Path) {
    let path = folder.join(Lmdb::FILE);
    if let Err(error) = fs::remove_file(&path)
        && error.kind() != std::io::ErrorKind::NotFound
    {
        tracing::warn!(%error, ?path, "the unfinished store was not removed; delete it before the next start");
    }
}
