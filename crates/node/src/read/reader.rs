use crate::{
    access::{AccessControl, Basis, Requester},
    base::{CursorCipher, Result},
    engine::{Database, Revision},
};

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

    /// The store's revision as of now. `None` if no cache can be used.
    pub async fn revision(&self) -> Result<Option<Revision>> {
        self.database.revision().await
    }

    /// False if what a basis was read from is known to have changed.
    pub fn is_unchanged(&self, basis: &Basis) -> bool {
        self.access.is_unchanged(basis, self.database.revisions.latest())
    }

    /// Whether the read that left this basis would give `requester` the same answer at `revision`.
    pub async fn still_holds(
        &self,
        basis: &Basis,
        requester: &Requester,
        revision: Revision,
    ) -> Result<bool> {
        self.access.still_holds(basis, requester, revision).await
    }
}
