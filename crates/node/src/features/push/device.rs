//! One browser's or phone's subscription.

use data_encoding::BASE64URL_NOPAD;
use precast_protocol::{Owner, Time, key};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use web_push_native::{Auth, WebPushBuilder, p256::PublicKey};

use crate::{
    base::{Error, Result},
    engine::Table,
};

/// Each user's, by CCID, the one that has subscribed last at the end.
pub(super) const DEVICES: Table<Vec<Device>> = Table::json(28, "push devices");

const MAX_BODY_BYTES: usize = 16_384;
const MAX_VENDOR_BYTES: usize = 128;
const MAX_PREFIXES: usize = 16;

/// A subscription, which is known by its endpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    /// The app that has made it.
    pub vendor: String,
    /// It is told of what is new at keys that start with any of these.
    pub prefixes: Vec<String>,
    /// And of these schemas, or of any if it is empty.
    pub schemas: Vec<String>,
    /// The JSON of a browser's `PushSubscription`.
    pub subscription: String,
    pub(super) endpoint: String,
    /// When it was first made.
    pub created_at_nanos: i64,
    /// When it was last sent.
    pub updated_at_nanos: i64,
}

#[derive(Deserialize)]
struct Body {
    prefixes: Option<Vec<String>>,
    schemas: Option<Vec<String>>,
    subscription: Option<String>,
}

impl Device {
    /// From a request's body. What could never be pushed to is refused.
    pub(super) fn parse(vendor: &str, body: &[u8], now: Time) -> Result<Self> {
        if body.len() > MAX_BODY_BYTES || vendor.len() > MAX_VENDOR_BYTES {
            return Err(Error::Invalid(format!(
                "a subscription has at most {MAX_BODY_BYTES} bytes, and a vendor id {MAX_VENDOR_BYTES}"
            )));
        }
        let Body { prefixes, schemas, subscription } =
            serde_json::from_slice(body).map_err(|error| Error::invalid("body", error))?;
        let prefixes = prefixes
            .filter(|it| !it.is_empty())
            .ok_or_else(|| Error::Invalid("prefixes must not be empty".into()))?;
        let has_owner =
            |prefix: &String| prefix.starts_with(key::SCHEME) && key::owner(prefix).parse::<Owner>().is_ok();
        if prefixes.len() > MAX_PREFIXES || !prefixes.iter().all(has_owner) {
            return Err(Error::invalid(
                "prefixes",
                format!("must be up to {MAX_PREFIXES}, each starting with cckv://<owner>"),
            ));
        }
        let subscription = subscription
            .filter(|it| !it.is_empty())
            .ok_or_else(|| Error::Invalid("subscription must not be empty".into()))?;
        let (endpoint, _) = parse_subscription(&subscription)?;
        let (schemas, now) = (schemas.unwrap_or_default(), now.unix_nanos());
        Ok(Self {
            vendor: vendor.into(),
            prefixes,
            schemas,
            subscription,
            endpoint,
            created_at_nanos: now,
            updated_at_nanos: now,
        })
    }

    pub(super) fn push_builder(&self) -> Result<WebPushBuilder> {
        parse_subscription(&self.subscription).map(|(_, builder)| builder)
    }
}

fn parse_subscription(text: &str) -> Result<(String, WebPushBuilder)> {
    let invalid = |problem: &str| Error::invalid("subscription", problem);
    let json: Value = serde_json::from_str(text)
        .map_err(|_| invalid("must be the JSON of a PushSubscription, in a string"))?;
    let endpoint =
        json["endpoint"].as_str().and_then(|url| Url::parse(url).ok()).filter(|url| url.scheme() == "https");
    let endpoint: http::Uri = endpoint
        .and_then(|url| url.as_str().parse().ok())
        .ok_or_else(|| invalid("endpoint must be an https URL"))?;
    let bytes = |name: &str| decode_base64(json["keys"][name].as_str()?);
    let key = bytes("p256dh")
        .and_then(|key| PublicKey::from_sec1_bytes(&key).ok())
        .ok_or_else(|| invalid("keys.p256dh is no P-256 public key"))?;
    let secret = bytes("auth")
        .and_then(|secret| <[u8; 16]>::try_from(secret).ok())
        .ok_or_else(|| invalid("keys.auth must have 16 bytes"))?;
    Ok((endpoint.to_string(), WebPushBuilder::new(endpoint, key, Auth::from(secret))))
}

/// Not every program writes base64url without padding.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64URL_NOPAD.decode(text.trim_end_matches('=').replace('+', "-").replace('/', "_").as_bytes()).ok()
}
