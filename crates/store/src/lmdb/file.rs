//! Notices a store file that has been cut short. LMDB does not: it dies of SIGBUS at the first missing page.
//!
//! Comparing the length with the header's last page is not enough, since LMDB never writes a last page that it has
//! freed again. So a short file is whole if all that it lacks is in the list of free pages. That list is read here with
//! plain reads. The header has the layout of `MDB_meta` in LMDB's `mdb.c` on a 64-bit little-endian host.

use std::{collections::HashSet, fs::File, io, os::unix::fs::FileExt, path::Path};

use super::page::{HEADER_BYTES, Kind, Page, Value, number};
use crate::{Error, Result};

pub(super) const NAME: &str = "data.mdb";

const MAGIC: u64 = 0xBEEF_C0DE;
const META_BYTES: usize = 136;
const NO_PAGE: u64 = u64::MAX;

/// The newer of the file's two meta pages.
struct Header {
    page_bytes: u64,
    free_list_root: u64,
    last_page: u64,
    transaction: u64,
}

/// Gives the file's length and the number of its last transaction. It changes nothing.
pub(super) fn check(folder: &Path) -> Result<(u64, u64)> {
    let file = File::open(folder.join(NAME))?;
    match last_transaction_if_whole(&file) {
        Ok(transaction) => Ok((file.metadata()?.len(), transaction)),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(Error::CutShort { file: NAME, bytes: file.metadata()?.len() })
        }
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(Error::Damaged("data.mdb does not start as a store does; restore a backup"))
        }
        Err(error) => Err(error.into()),
    }
}

fn last_transaction_if_whole(file: &File) -> io::Result<u64> {
    let header = Header::read(file)?;
    let first_missing = file.metadata()?.len() / header.page_bytes;
    if first_missing > header.last_page {
        return Ok(header.transaction);
    }
    let is_whole = free_pages(file, &header)
        .is_some_and(|free| (first_missing..=header.last_page).all(|page| free.contains(&page)));
    // A running server may have changed the list meanwhile, and then it can read the file.
    let now = Header::read(file)?.transaction;
    if is_whole || now != header.transaction { Ok(now) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl Header {
    fn read(file: &File) -> io::Result<Self> {
        let first = Self::read_at(file, 0)?;
        let second = Self::read_at(file, first.page_bytes)?;
        Ok(if second.transaction > first.transaction { second } else { first })
    }

    fn read_at(file: &File, page: u64) -> io::Result<Self> {
        let meta = read(file, page + HEADER_BYTES as u64, META_BYTES)?;
        Self::decode(&meta).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn decode(meta: &[u8]) -> Option<Self> {
        let header = Self {
            page_bytes: number::<4>(meta, 24)?,
            free_list_root: number::<8>(meta, 64)?,
            last_page: number::<8>(meta, 120)?,
            transaction: number::<8>(meta, 128)?,
        };
        (number::<4>(meta, 0)? == MAGIC && header.page_bytes.is_power_of_two()).then_some(header)
    }
}

/// The list is a B-tree whose values are a count and that many page numbers. `None` if it cannot be read.
fn free_pages(file: &File, header: &Header) -> Option<HashSet<u64>> {
    let read_page = |page: u64, bytes: usize| {
        read(file, page.min(header.last_page + 1).saturating_mul(header.page_bytes), bytes).ok()
    };
    let (mut free, mut visited, mut pending) = (HashSet::new(), HashSet::new(), vec![header.free_list_root]);
    while let Some(page) = pending.pop() {
        if page == NO_PAGE || !visited.insert(page) {
            continue;
        }
        let bytes = read_page(page, header.page_bytes as usize)?;
        let page = Page(&bytes);
        for index in 0..page.key_count()? {
            if page.kind()? == Kind::Branch {
                pending.push(page.child(index)?);
                continue;
            }
            let value = match page.value(index)? {
                Value::Inline(value) => value.to_vec(),
                Value::Overflow { page, bytes } => {
                    read_page(page, HEADER_BYTES + bytes)?.split_off(HEADER_BYTES)
                }
            };
            for index in 1..=number::<8>(&value, 0)? as usize {
                free.insert(number::<8>(&value, 8 * index)?);
            }
        }
    }
    Some(free)
}

fn read(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    // A damaged length must not be allocated.
    if offset.saturating_add(length as u64) > file.metadata()?.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use precast_protocol::Time;

    use super::*;
    use crate::{Effect, Lmdb, Store, TableId};

    fn rows(keys: std::ops::Range<usize>, value: Option<&str>) -> Vec<Effect> {
        let row = |key: usize| Effect::SetRow {
            table: TableId(5),
            key: format!("{key:06}"),
            value: value.map(str::to_owned),
        };
        keys.map(row).collect()
    }

    #[tokio::test]
    async fn a_file_may_lack_free_pages_and_no_others() {
        let (folder, text) = (tempfile::tempdir().unwrap(), "x".repeat(500));
        let (store, mut were_short) = (Lmdb::open(folder.path()).unwrap(), 0);
        let file = File::options().read(true).write(true).open(folder.path().join(NAME)).unwrap();
        for count in (1..40).map(|round| round * 100) {
            let mut transaction = store.begin().await.unwrap();
            transaction.apply(&rows(0..count, Some(&text)), Time::MIN).await.unwrap();
            transaction.apply(&rows(count / 3..count, None), Time::MIN).await.unwrap();
            transaction.commit().await.unwrap();
            let (header, (bytes, _)) = (Header::read(&file).unwrap(), check(folder.path()).unwrap());
            were_short += usize::from(bytes / header.page_bytes <= header.last_page);
        }
        assert!(were_short > 0, "LMDB wrote every page, so the list of free pages was never read");

        drop(store);
        for bytes in [file.metadata().unwrap().len() / 4, 8192, 4100, 100, 0] {
            file.set_len(bytes).unwrap();
            assert!(matches!(Lmdb::open(folder.path()), Err(Error::CutShort { .. })), "{bytes}");
            assert_eq!(file.metadata().unwrap().len(), bytes);
        }
    }
}
