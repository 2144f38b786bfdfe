use precast_protocol::{Document, Host};

use crate::access::Requester;

/// How a commit came.
#[derive(Clone)]
pub(crate) enum Route {
    Commit,
    /// As a line of this requester's import, which is neither distributed nor announced.
    Import(Requester),
}

impl Route {
    /// Whether the document is the importer's own to restore: written by it, or held in its namespace.
    pub(super) fn restores(&self, document: &Document) -> bool {
        self.is_import_by(document.author.as_str()) || self.is_import_by(document.owner())
    }

    pub(super) fn is_import_by(&self, ccid: &str) -> bool {
        matches!(self, Self::Import(importer) if importer.is_system() || importer.is(ccid))
    }

    pub(super) fn is_operators_import(&self) -> bool {
        matches!(self, Self::Import(importer) if importer.is_system())
    }

    /// An importer's old server knows everyone who has written to it.
    pub(super) fn hint(&self) -> Option<&Host> {
        if let Self::Import(importer) = self { importer.hint() } else { None }
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Commit)
    }
}
