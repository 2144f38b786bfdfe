//! How much of something each address holds just now. Whoever uses a ledger sets the ceilings.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::body::Bytes;

use crate::client_address::ClientAddress;

#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Holdings>>);

#[derive(Default)]
struct Holdings {
    total: usize,
    by_address: HashMap<IpAddr, usize, foldhash::quality::RandomState>,
}

/// What is held, by all and by one address.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) total: usize,
    pub(crate) own: usize,
}

/// One holding, which is given back when this is dropped.
pub(crate) struct Share {
    ledger: Ledger,
    client: ClientAddress,
    amount: usize,
}

impl Ledger {
    pub(crate) fn total(&self) -> usize {
        self.lock().total
    }

    pub(crate) fn held(&self, client: ClientAddress) -> Held {
        let holdings = self.lock();
        Held {
            total: holdings.total,
            own: holdings.by_address.get(&client.subscriber()).copied().unwrap_or(0),
        }
    }

    pub(crate) fn take(&self, client: ClientAddress, amount: usize) -> Share {
        let mut share = Share { ledger: self.clone(), client, amount: 0 };
        if amount > 0 {
            share.resize(amount);
        }
        share
    }

    fn lock(&self) -> MutexGuard<'_, Holdings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    /// Gives what is held with the new amount.
    pub(crate) fn resize(&mut self, amount: usize) -> Held {
        let (mut holdings, address) = (self.ledger.lock(), self.client.subscriber());
        let own = holdings.by_address.entry(address).or_default();
        *own = *own + amount - self.amount;
        let held = Held { own: *own, total: holdings.total + amount - self.amount };
        if held.own == 0 {
            holdings.by_address.remove(&address);
        }
        (holdings.total, self.amount) = (held.total, amount);
        held
    }

    /// A further share of the same address.
    pub(crate) fn another(&self, amount: usize) -> Self {
        self.ledger.take(self.client, amount)
    }

    /// Keeps the share for as long as any slice of the bytes lives.
    pub(crate) fn hold(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Holder<T>(T, #[expect(dead_code, reason = "it is here to be dropped")] Share);
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Holder<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }
        Bytes::from_owner(Holder(bytes, self))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.resize(0);
        }
    }
}
