//! What a push says, and which devices get it. That is decided when it is sent, by the policies of that moment.

use std::time::Duration;

use precast_protocol::{Time, schema};
use precast_store::Name;
use serde_json::{Value, json};

use super::device::{DEVICES, Device};
use crate::{
    access::{AccessRead, AccessView, Gate, Readable, Requester},
    base::{Error, Result},
    engine::{RESTORED_AT, SETTINGS},
    fanout::{Push, UNREAD, source_of},
};

/// After a longer outage of this server, it is no news any more.
const MAX_AGE: Duration = Duration::from_hours(1);

pub(super) struct Compose<'a> {
    pub(super) subscriber: &'a str,
    pub(super) push: &'a Push,
}

pub(super) struct Message {
    pub(super) payload: Value,
    pub(super) devices: Vec<Device>,
}

impl AccessRead for Compose<'_> {
    /// `None` if nothing is to be sent.
    type Answer = Option<Message>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Option<Message>> {
        let Self { subscriber, push } = *self;
        let queued_at = Time::from_unix_nanos(push.queued_at_nanos);
        let restored_at =
            SETTINGS.get(&mut *view.snapshot, RESTORED_AT).await?.and_then(|time| time.parse::<Time>().ok());
        if queued_at + MAX_AGE < view.now || restored_at.is_some_and(|restored_at| queued_at < restored_at) {
            return Ok(None);
        }
        let Some(requester) = resident(view, subscriber).await? else { return Ok(None) };
        let mut devices = DEVICES.get(&mut *view.snapshot, subscriber).await?.unwrap_or_default();
        devices.retain(|device| push.device.as_ref().is_none_or(|endpoint| *endpoint == device.endpoint));
        let badge = UNREAD.get(&mut *view.snapshot, subscriber).await?.unwrap_or(0);
        let Some(cdid) = &push.document else {
            return Ok(Some(Message { payload: json!({ "type": "counter-reset", "badge": 0 }), devices }));
        };

        let entry = view.snapshot.entry(Name::Cdid(cdid.parse()?)).await?;
        let mut gate = Gate { view, requester: &requester };
        let mut rows = gate.admit(vec![entry]).await?;
        gate.attach_targets(&mut rows).await?;
        let Some((row, source)) = rows[0].as_ref().and_then(|row| Some((row, source_of(row.entry())?)))
        else {
            return Ok(None);
        };
        let entry = row.entry();
        // A receiver resolves `uri` as a guest, who may not read a row of the notify timeline. So it gets the row's target.
        let uri = entry.reference().map_or_else(|| entry.href(), |reference| reference.href.clone());
        if let (Some(_), None, Ok(target)) = (entry.reference(), row.target(), uri.parse())
            && view.held(&[target]).await?[0].is_some()
        {
            return Ok(None);
        }
        let is_listed = |listed: &String| {
            *listed == entry.schema || (listed == schema::REFERENCE && entry.reference().is_some())
        };
        // A device that watches a post and its timeline too is told once.
        let own_target = row.target().map(Readable::entry).filter(|target| target.author == entry.author);
        devices.retain(|device| {
            let watches = |key: &str| device.prefixes.iter().any(|prefix| key.starts_with(prefix));
            watches(source)
                && !own_target.and_then(source_of).is_some_and(watches)
                && (device.schemas.is_empty() || device.schemas.iter().any(is_listed))
        });
        let payload = json!({
            "type": "notification",
            "uri": uri,
            "schema": entry.schema,
            "author": row.target().unwrap_or(row).entry().author,
            "createdAt": entry.effective_at.to_string(),
            "badge": badge,
        });
        Ok(Some(Message { payload, devices }))
    }
}

/// `None` for someone who is blocked, has moved or has closed the account.
async fn resident(view: &mut AccessView<'_>, ccid: &str) -> Result<Option<Requester>> {
    match view.entity(ccid).await?.cloned() {
        Some(entity) if view.manages(ccid).await? => {
            Ok(Error::tolerate(view.requester(ccid, &entity).await)?.ok())
        }
        _ => Ok(None),
    }
}
