use std::fmt;

/// What a requester is trying to do (CIP-12 §4.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the CIP's own")]
pub enum Action {
    RecordCreate,
    RecordUpdate,
    RecordRead,
    RecordDelete,
    AssociationCreate,
    AssociationRead,
    AssociationDelete,
}

/// One value for each action, indexed by `action as usize`.
pub(crate) type ByAction<T> = [T; NAMES.len()];

pub(crate) const NAMES: [&str; 7] = [
    "record:create",
    "record:update",
    "record:read",
    "record:delete",
    "association:create",
    "association:read",
    "association:delete",
];

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize])
    }
}
