//! Bodies in the JSON batch of OData 4.01 (JSON Format §19.1): JSON stands as it is, text as a string, and anything else
//! in base64url.

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use http::{HeaderMap, header::CONTENT_TYPE};

use serde::de::IgnoredAny;

use crate::Error;

/// The most commits in one atomicity group.
pub const MAX_GROUP_PARTS: usize = 256;

enum Encoding {
    Json,
    Text,
    Base64,
}

impl Encoding {
    /// A body with no type is JSON.
    fn of(headers: &HeaderMap) -> Self {
        let Some(content_type) = headers.get(CONTENT_TYPE) else { return Self::Json };
        let essence = content_type.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default();
        match essence.trim_ascii().to_ascii_lowercase() {
            essence if essence == b"application/json" || essence.ends_with(b"+json") => Self::Json,
            essence if essence.starts_with(b"text/") => Self::Text,
            _ => Self::Base64,
        }
    }
}

/// The bytes that a `body` member stands for, given its JSON text and the headers beside it.
pub fn decode_body(headers: &HeaderMap, json: &str) -> Result<Bytes, Error> {
    let string = || {
        serde_json::from_str::<String>(json)
            .map_err(|_| Error::new("body: must be a string, since its Content-Type is not JSON"))
    };
    match Encoding::of(headers) {
        Encoding::Json => Ok(json.to_owned().into()),
        Encoding::Text => string().map(Bytes::from),
        Encoding::Base64 => match BASE64URL_NOPAD.decode(string()?.trim_end_matches('=').as_bytes()) {
            Ok(bytes) => Ok(bytes.into()),
            Err(_) => {
                Err(Error::new("body: must be in base64url, since its Content-Type is neither JSON nor text"))
            }
        },
    }
}

/// Appends the value of a `body` member. A body that should be JSON and is not becomes a string.
pub fn encode_body(out: &mut Vec<u8>, headers: &HeaderMap, body: &[u8]) {
    let written = match Encoding::of(headers) {
        Encoding::Json if serde_json::from_slice::<IgnoredAny>(body).is_ok() => {
            return out.extend_from_slice(body);
        }
        Encoding::Json | Encoding::Text => serde_json::to_writer(out, &String::from_utf8_lossy(body)),
        Encoding::Base64 => serde_json::to_writer(out, &BASE64URL_NOPAD.encode(body)),
    };
    written.expect("a Vec takes any write");
}
