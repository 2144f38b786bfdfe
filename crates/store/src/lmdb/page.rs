//! One page of a B-tree, by the layout of `MDB_page` and `MDB_node` in LMDB's `mdb.c` on a 64-bit little-endian host.
//!
//! Whatever reaches beyond its page gives `None`.

/// A meta page and the first page of a large value start with a header too.
pub(super) const HEADER_BYTES: usize = 16;

const NODE_HEADER_BYTES: usize = 8;
const BRANCH_PAGE: u64 = 0x01;
const LEAF_PAGE: u64 = 0x02;
const VALUE_IS_ELSEWHERE: u64 = 0x01;

#[derive(Clone, Copy)]
pub(super) struct Page<'a>(pub(super) &'a [u8]);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Its keys lead to other pages.
    Branch,
    /// Its keys have values.
    Leaf,
}

/// The value of a key in a leaf.
pub(super) enum Value<'a> {
    Inline(&'a [u8]),
    /// It has pages of its own, and follows the header of the first.
    Overflow {
        page: u64,
        bytes: usize,
    },
}

impl<'a> Page<'a> {
    /// Its place in the file.
    pub(super) fn number(self) -> Option<u64> {
        number::<8>(self.0, 0)
    }

    pub(super) fn kind(self) -> Option<Kind> {
        match number::<2>(self.0, 10)? & (BRANCH_PAGE | LEAF_PAGE) {
            BRANCH_PAGE => Some(Kind::Branch),
            LEAF_PAGE => Some(Kind::Leaf),
            _ => None,
        }
    }

    pub(super) fn key_count(self) -> Option<usize> {
        Some((number::<2>(self.0, 12)? as usize).checked_sub(HEADER_BYTES)? / 2)
    }

    /// The first key of a branch means nothing: it stands for all that is below the second.
    pub(super) fn key(self, index: usize) -> Option<&'a [u8]> {
        let node = self.node(index)?;
        node.get(NODE_HEADER_BYTES..NODE_HEADER_BYTES + number::<2>(node, 6)? as usize)
    }

    /// The page that a key of a branch leads to.
    pub(super) fn child(self, index: usize) -> Option<u64> {
        number::<6>(self.node(index)?, 0)
    }

    pub(super) fn value(self, index: usize) -> Option<Value<'a>> {
        let node = self.node(index)?;
        let (start, bytes) = (NODE_HEADER_BYTES + self.key(index)?.len(), number::<4>(node, 0)? as usize);
        Some(match number::<2>(node, 4)? & VALUE_IS_ELSEWHERE {
            0 => Value::Inline(node.get(start..start + bytes)?),
            _ => Value::Overflow { page: number::<8>(node, start)?, bytes },
        })
    }

    fn node(self, index: usize) -> Option<&'a [u8]> {
        self.0.get(number::<2>(self.0, HEADER_BYTES + 2 * index)? as usize..)
    }
}

pub(super) fn number<const BYTES: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let mut padded = [0; 8];
    padded[..BYTES].copy_from_slice(bytes.get(offset..offset + BYTES)?);
    Some(u64::from_le_bytes(padded))
}
