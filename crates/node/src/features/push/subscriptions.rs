//! Subscribing and unsubscribing, and the unread counter.

use std::collections::{BTreeMap, BTreeSet};

use precast_protocol::key;
use precast_store::Effect;
use serde::Deserialize;

use super::{
    device::{DEVICES, Device},
    vapid::VapidKey,
};
use crate::{
    access::Requester,
    base::{Error, Result},
    engine::{Database, Mutation, Plan, View},
    fanout::{Push, UNREAD, WATCHERS},
};

/// A further one takes the place of that which has not subscribed for the longest time.
const MAX_DEVICES: usize = 16;
/// Each commit in a namespace reads its watchers, and may queue a job for each. Its owner always has room.
const MAX_WATCHER_BYTES: usize = 64 << 10;
/// So that one user cannot take all of that.
const MAX_BYTES_OF_ONE_WATCHER: usize = 2048;

/// Users' devices and unread counters.
pub struct PushSubscriptions(Database);

impl PushSubscriptions {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Adds a device of `owner`'s, or renews the one with the same endpoint.
    pub async fn subscribe(
        &self,
        requester: &Requester,
        owner: &str,
        vendor: &str,
        body: &[u8],
    ) -> Result<Device> {
        let owner = check_owner(requester, owner)?;
        let device = Device::parse(vendor, body, self.0.now())?;
        Ok(self.0.write(Subscribe { owner, device }).await?.output.expect("a subscription gives its device"))
    }

    /// Takes a line of the Go reference server's dump of subscriptions.
    pub async fn import(&self, line: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Dumped {
            owner: String,
            #[serde(rename = "vendorID")]
            vendor: String,
        }
        let Dumped { owner, vendor } =
            serde_json::from_str(line).map_err(|error| Error::invalid("not a subscription", error))?;
        let device = Device::parse(&vendor, line.as_bytes(), self.0.now())?;
        self.0.write(Subscribe { owner, device }).await.map(drop)
    }

    /// Signs pushes with this key from the next start on, unless the store has another. Says whether it will.
    pub async fn adopt_key(&self, key: &VapidKey) -> Result<bool> {
        key.store_unless_there_is_one(&self.0).await
    }

    /// The device of this vendor that has subscribed last.
    pub async fn get(&self, requester: &Requester, owner: &str, vendor: &str) -> Result<Device> {
        let devices = self.0.get(&DEVICES, &check_owner(requester, owner)?).await?.unwrap_or_default();
        let device = devices.into_iter().rfind(|device| device.vendor == vendor);
        device.ok_or_else(|| Error::NotFound("notification subscription not found".into()))
    }

    /// Removes all devices of a vendor, since the request names none.
    pub async fn unsubscribe(&self, requester: &Requester, owner: &str, vendor: &str) -> Result<()> {
        let (owner, vendor) = (check_owner(requester, owner)?, vendor.to_owned());
        self.0
            .write(RemoveDevices { owner, which: move |device: &Device| device.vendor == vendor })
            .await
            .map(drop)
    }

    /// How many notifications have come since the last reset.
    pub async fn unread(&self, requester: &Requester, owner: &str) -> Result<u64> {
        Ok(self.0.get(&UNREAD, &check_owner(requester, owner)?).await?.unwrap_or(0))
    }

    /// Sets the counter to 0, and tells the devices if it was not.
    pub async fn reset_unread(&self, requester: &Requester, owner: &str) -> Result<()> {
        self.0.write(ResetUnread(check_owner(requester, owner)?)).await.map(drop)
    }

    /// Forgets the devices and counters of accounts that can no longer come back.
    pub(crate) async fn collect(&self) -> Result<()> {
        for owner in self.0.expired_accounts().await? {
            if self.0.get(&DEVICES, &owner).await?.is_some() || self.0.get(&UNREAD, &owner).await?.is_some() {
                self.0.write(vec![UNREAD.remove(&owner)]).await?;
                self.0.write(RemoveDevices { owner, which: |_: &Device| true }).await?;
            }
        }
        Ok(())
    }
}

fn check_owner(requester: &Requester, owner: &str) -> Result<String> {
    if requester.ccid()? == owner {
        Ok(owner.to_owned())
    } else {
        Err(Error::Refused("permission denied: owner mismatch".into()))
    }
}

/// The effects of replacing a user's devices, which keep the watchers of each namespace in line with them.
async fn replace_devices(
    view: &mut View<'_>,
    owner: &str,
    before: &[Device],
    after: Vec<Device>,
) -> Result<Vec<Effect>> {
    let (before, mut now) = (prefixes_by_namespace(before), prefixes_by_namespace(&after));
    let mut effects = vec![if after.is_empty() { DEVICES.remove(owner) } else { DEVICES.put(owner, &after) }];
    for namespace in BTreeSet::from_iter(before.keys().chain(now.keys()).cloned()) {
        let mut watchers = WATCHERS.get(&mut *view.snapshot, &namespace).await?.unwrap_or_default();
        let (had, has) =
            (watchers.remove(owner).unwrap_or_default(), now.remove(&namespace).unwrap_or_default());
        let is_growing = !has.is_subset(&had);
        if is_growing
            && namespace != owner
            && has.iter().map(String::len).sum::<usize>() > MAX_BYTES_OF_ONE_WATCHER
        {
            let problem = format!(
                "those of all your devices in cckv://{namespace} may have {MAX_BYTES_OF_ONE_WATCHER} bytes"
            );
            return Err(Error::invalid("prefixes", problem));
        }
        watchers.extend((!has.is_empty()).then(|| (owner.to_owned(), has)));
        let bytes = watchers
            .iter()
            .flat_map(|(ccid, prefixes)| prefixes.iter().chain([ccid]))
            .map(String::len)
            .sum::<usize>();
        if is_growing && namespace != owner && bytes > MAX_WATCHER_BYTES {
            return Err(Error::Refused(format!(
                "prefixes: too many users have subscribed to cckv://{namespace}"
            )));
        }
        effects.push(if watchers.is_empty() {
            WATCHERS.remove(&namespace)
        } else {
            WATCHERS.put(&namespace, &watchers)
        });
    }
    Ok(effects)
}

fn prefixes_by_namespace(devices: &[Device]) -> BTreeMap<String, BTreeSet<String>> {
    let mut by_namespace = BTreeMap::<String, BTreeSet<String>>::new();
    for prefix in devices.iter().flat_map(|device| &device.prefixes) {
        by_namespace.entry(key::owner(prefix).to_owned()).or_default().insert(prefix.clone());
    }
    by_namespace
}

struct Subscribe {
    owner: String,
    device: Device,
}

impl Mutation for Subscribe {
    type Output = Option<Device>;

    async fn decide(&self, mut view: View<'_>) -> Result<Plan<Option<Device>>> {
        if !view.manages(&self.owner).await? {
            return Err(Error::Refused("only users who are registered here can subscribe".into()));
        }
        for prefix in &self.device.prefixes {
            if !view.manages(key::owner(prefix)).await? {
                return Err(Error::invalid(
                    "prefixes",
                    format!("{prefix} is in no namespace of this server"),
                ));
            }
        }
        let before = DEVICES.get(&mut *view.snapshot, &self.owner).await?.unwrap_or_default();
        let (same, mut after): (Vec<Device>, Vec<Device>) =
            before.iter().cloned().partition(|it| it.endpoint == self.device.endpoint);
        let device = Device {
            created_at_nanos: same.first().unwrap_or(&self.device).created_at_nanos,
            ..self.device.clone()
        };
        after.push(device.clone());
        after.drain(..after.len().saturating_sub(MAX_DEVICES));
        Ok(Plan {
            output: Some(device),
            ..Plan::apply(replace_devices(&mut view, &self.owner, &before, after).await?)
        })
    }
}

pub(super) struct RemoveDevices<F> {
    pub(super) owner: String,
    pub(super) which: F,
}

impl<F: Fn(&Device) -> bool + Send + Sync + 'static> Mutation for RemoveDevices<F> {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let before = DEVICES.get(&mut *view.snapshot, &self.owner).await?.unwrap_or_default();
        let after = Vec::from_iter(before.iter().filter(|device| !(self.which)(device)).cloned());
        if after.len() == before.len() {
            return Ok(Plan::default());
        }
        replace_devices(&mut view, &self.owner, &before, after).await.map(Plan::apply)
    }
}

struct ResetUnread(String);

impl Mutation for ResetUnread {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let (owner, mut effects) = (&self.0, Vec::new());
        // The app asks at each look at the notifications, and browsers punish pushes that show nothing.
        if UNREAD.contains(&mut *view.snapshot, owner).await? {
            effects.push(UNREAD.remove(owner));
            if DEVICES.contains(&mut *view.snapshot, owner).await? {
                effects.push(Push::new(None, view.now).enqueue(owner, view.now));
            }
        }
        Ok(Plan::apply(effects))
    }
}
