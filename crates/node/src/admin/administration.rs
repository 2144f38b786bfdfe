use std::sync::{Arc, atomic::AtomicU64};

use crate::{
    access::AccessControl,
    engine::Database,
    features::{Accounts, FileInventory, Peers, Reports, Tags, Takedowns},
    read::Reader,
};

/// The operator's side of a server. Clones share it.
#[derive(Clone)]
pub struct Administration {
    pub(super) access: AccessControl,
    pub(super) database: Database,
    reader: Reader,
    /// Those that have not been added to the day's figures yet.
    pub(super) requests: Arc<AtomicU64>,
}

impl Administration {
    pub(crate) fn new(access: AccessControl, reader: Reader) -> Self {
        Self { database: access.database.clone(), access, reader, requests: Arc::default() }
    }

    pub(super) fn accounts(&self) -> Accounts {
        Accounts::new(self.access.clone())
    }

    pub(super) fn files(&self) -> FileInventory {
        FileInventory::new(self.database.clone())
    }

    pub(super) fn peers(&self) -> Peers {
        Peers::new(self.database.clone())
    }

    pub(super) fn reports(&self) -> Reports {
        Reports::new(self.access.clone(), self.reader.clone())
    }

    pub(super) fn tags(&self) -> Tags {
        Tags::new(self.database.clone())
    }

    pub(super) fn takedowns(&self) -> Takedowns {
        Takedowns::new(self.access.clone())
    }
}
