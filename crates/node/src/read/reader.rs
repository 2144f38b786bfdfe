use crate::{access::AccessControl, base::CursorCipher, engine::Database};

/// Answers the API's reads, each with what its requester may see.
#[derive(Clone)]
pub struct Reader {
    pub(super) access: AccessControl,
    pub(super) database: Database,
    pub(super) cursors: CursorCipher,
}

impl Reader {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self {
            cursors: CursorCipher::new(&access.database.server.key),
            database: access.database.clone(),
            access,
        }
    }
}
