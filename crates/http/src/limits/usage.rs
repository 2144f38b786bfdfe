//! Counts how much of a resource each address is using. The limiter that owns a tracker sets the ceilings.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::body::Bytes;

use crate::base::client_address::ClientAddress;

#[derive(Clone, Default)]
pub(crate) struct UsageTracker(Arc<Totals>);

#[derive(Default)]
struct Totals {
    total: AtomicUsize,
    by_address: Mutex<ByAddress>,
}

type ByAddress = HashMap<IpAddr, usize, foldhash::quality::RandomState>;

/// How much is in use: by all addresses, and by one.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) total: usize,
    pub(crate) own: usize,
}

/// An amount in use by one address. It is released when this is dropped.
pub(crate) struct Permit {
    tracker: UsageTracker,
    /// `None` if it counts only towards the total.
    client: Option<ClientAddress>,
    amount: usize,
}

impl UsageTracker {
    pub(crate) fn total(&self) -> usize {
        self.0.total.load(Relaxed)
    }

    pub(crate) fn usage(&self, client: ClientAddress) -> Usage {
        Usage { total: self.total(), own: self.lock().get(&client.subscriber()).copied().unwrap_or(0) }
    }

    /// With no `client` it takes no lock.
    pub(crate) fn acquire(&self, client: Option<ClientAddress>, amount: usize) -> Permit {
        let mut permit = Permit { tracker: self.clone(), client, amount: 0 };
        if amount > 0 {
            permit.resize(amount);
        }
        permit
    }

    fn lock(&self) -> MutexGuard<'_, ByAddress> {
        self.0.by_address.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit {
    /// Changes the amount, and returns the usage after that.
    pub(crate) fn resize(&mut self, amount: usize) -> Usage {
        let change = amount.wrapping_sub(std::mem::replace(&mut self.amount, amount));
        let total = self.tracker.0.total.fetch_add(change, Relaxed).wrapping_add(change);
        let Some(address) = self.client.map(ClientAddress::subscriber) else {
            return Usage { total, own: 0 };
        };
        let mut by_address = self.tracker.lock();
        let own = by_address.remove(&address).unwrap_or(0).wrapping_add(change);
        by_address.extend((own > 0).then_some((address, own)));
        Usage { total, own }
    }

    /// A further permit of the same address.
    pub(crate) fn another(&self, amount: usize) -> Self {
        self.tracker.acquire(self.client, amount)
    }

    /// Keeps the permit for as long as any slice of the bytes lives.
    pub(crate) fn hold(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Holder<T>(T, #[expect(dead_code, reason = "it is here to be dropped")] Permit);
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Holder<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }
        Bytes::from_owner(Holder(bytes, self))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.resize(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(last_byte: u8) -> ClientAddress {
        ClientAddress([192, 0, 2, last_byte].into())
    }

    #[test]
    fn usage_is_counted_by_address_and_released_on_drop() {
        let tracker = UsageTracker::default();
        let (mut first, second) = (tracker.acquire(Some(client(1)), 3), tracker.acquire(Some(client(2)), 4));
        let usage = first.resize(10);
        assert_eq!((usage.own, usage.total), (10, 14));
        drop((first, second));
        assert_eq!(tracker.total(), 0);
        assert!(tracker.lock().is_empty());
    }

    #[test]
    fn a_permit_lasts_as_long_as_any_slice_of_its_bytes() {
        let tracker = UsageTracker::default();
        let slice = tracker.acquire(Some(client(1)), 5).hold(vec![0; 5]).slice(1..2);
        assert_eq!(tracker.usage(client(1)).own, 5);
        drop(slice);
        assert_eq!(tracker.total(), 0);
    }
}
