//! Encrypts a push (RFC 8291), and sends it to each device's push service.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, header::RETRY_AFTER};
use precast_protocol::Time;
use serde_json::Value;

use super::{
    device::Device,
    message::{Compose, Message},
    subscriptions::RemoveDevices,
    vapid::Vapid,
};
use crate::{
    access::AccessControl,
    base::{Error, Result},
    engine::{Job, JobHandler, JobKind, JobOutcome},
    fanout::{PUSHES, Push},
    remote::Failure,
};

/// How long the push service keeps it for a device that is off.
const TIME_TO_LIVE: Duration = Duration::from_hours(1);
/// The official relay for phones carries less than the 4,096 bytes of RFC 8030.
const MAX_PAYLOAD_BYTES: usize = 1900;

pub(crate) struct PushSender {
    pub(crate) access: AccessControl,
    pub(crate) vapid: Arc<Vapid>,
}

enum Sent {
    /// It has been taken, or never will be.
    Finally,
    DeviceIsGone,
    /// With the reason, and how long the service has asked us to wait.
    NotYet(String, Option<Duration>),
}

impl JobHandler for PushSender {
    type Work = Push;
    const KIND: JobKind<Push> = PUSHES;

    async fn run(&self, queue: &str, job: &Job<Push>) -> Result<JobOutcome> {
        let (database, push) = (&self.access.database, &job.work);
        let subscriber = queue.split_once('/').map_or(queue, |(subscriber, _)| subscriber);
        let message = self.access.read(Compose { subscriber, push }).await?;
        let Some(Message { payload, mut devices }) = message.filter(|it| !it.devices.is_empty()) else {
            return Ok(JobOutcome::Obsolete);
        };
        if push.device.is_none() {
            let for_each =
                devices.into_iter().map(|device| Push { device: Some(device.endpoint), ..push.clone() });
            // With the same due time, a repeat of this job replaces them.
            let due = Time::from_unix_nanos(push.queued_at_nanos);
            database.write(Vec::from_iter(for_each.map(|push| push.enqueue(subscriber, due)))).await?;
            return Ok(JobOutcome::Done);
        }

        let device = devices.remove(0);
        match self.send(&device, &payload).await? {
            Sent::DeviceIsGone => {
                let which = move |other: &Device| other.endpoint == device.endpoint;
                database.write(RemoveDevices { owner: subscriber.to_owned(), which }).await?;
            }
            Sent::NotYet(reason, asked)
                if !job.has_expired(database.now() + asked.unwrap_or_default().min(TIME_TO_LIVE)) =>
            {
                return Ok(JobOutcome::Retry(reason, asked));
            }
            Sent::NotYet(..) | Sent::Finally => {}
        }
        Ok(JobOutcome::Done)
    }
}

impl PushSender {
    async fn send(&self, device: &Device, payload: &Value) -> Result<Sent> {
        let database = &self.access.database;
        let contact = format!("mailto:admin@{}", database.server.settings.domain.name());
        let builder =
            device.push_builder()?.with_valid_duration(TIME_TO_LIVE).with_vapid(&self.vapid.key, &contact);
        let mut request = builder.build(within_ceiling(payload)).map_err(Error::internal)?;
        if payload["type"] == "counter-reset" {
            request.headers_mut().insert("topic", HeaderValue::from_static("counter-reset"));
            request.headers_mut().insert("urgency", HeaderValue::from_static("low"));
        }
        let response = match database.remote.outbound.send(request).await {
            Ok(response) => response,
            Err(Failure::Unreachable) => return Ok(Sent::NotYet(Failure::Unreachable.to_string(), None)),
            Err(failure) => {
                tracing::debug!(%failure, "push not sent");
                return Ok(Sent::Finally);
            }
        };
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Ok(match response.status().as_u16() {
            200..300 => Sent::Finally,
            404 | 410 => Sent::DeviceIsGone,
            status @ (408 | 429 | 500..) => {
                Sent::NotYet(format!("the push service answered {status}"), asked.map(Duration::from_secs))
            }
            status => {
                tracing::info!(status, "push refused");
                Sent::Finally
            }
        })
    }
}

/// Without `uri`, a receiver shows a general notification.
fn within_ceiling(payload: &Value) -> String {
    let whole = Some(payload.to_string()).filter(|text| text.len() <= MAX_PAYLOAD_BYTES);
    whole.unwrap_or_else(|| {
        serde_json::json!({ "type": payload["type"], "badge": payload["badge"] }).to_string()
    })
}
