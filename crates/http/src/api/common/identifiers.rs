//! Parameters that are a URI or a CCID.

use precast_node::KeyRange;
use precast_protocol::{Ccid, Owner, Resource, Uri, key::SCHEME};

use crate::base::{
    error::{ApiError, ApiResult},
    parameters::{self, Parameters},
};

/// The `uri` parameter. A bare CCID stands for its entity.
pub(crate) fn uri(parameters: Parameters<'_>) -> ApiResult<Uri> {
    let mut text = parameters
        .text("uri")?
        .ok_or_else(|| ApiError::invalid("uri", "missing; give a cckv or ccfs URI"))?;
    // Go servers encode it twice.
    if !text.contains("://") {
        text = parameters::decode("uri", &text)?;
    }
    text.parse().or_else(|error| match text.parse::<Ccid>() {
        Ok(ccid) => Ok(Uri::new(Owner::Entity(ccid), Resource::Owner)),
        Err(_) => Err(ApiError::invalid("uri", error)),
    })
}

/// The `uri` parameter in the form that keys are stored in.
pub(crate) fn plain_uri(parameters: Parameters<'_>) -> ApiResult<String> {
    Ok(uri(parameters)?.to_string_without_hint())
}

/// Catches a name, a URI or capitals, which would quietly match nothing. A CCID nobody has is no mistake.
pub(crate) fn parse_ccid(text: &str) -> Result<String, &'static str> {
    let is_ccid =
        text.starts_with("con1") && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    is_ccid.then(|| text.to_owned()).ok_or("must be a CCID in lower case, such as con1w508d6...")
}

/// The `prefix` or the `parent` parameter (CIP-5 §3.1).
pub(crate) fn key_range(parameters: Parameters<'_>) -> ApiResult<KeyRange> {
    match (parameters.text("prefix")?, parameters.parse_with("parent", parse_parent)?) {
        (Some(prefix), None) => Ok(KeyRange::Prefix(prefix)),
        (None, Some(parent)) => Ok(KeyRange::Children(parent)),
        _ => Err(ApiError::Invalid("give exactly one of prefix and parent".into())),
    }
}

/// Neither a hint nor a final `/` changes which key is meant.
fn parse_parent(text: &str) -> Result<String, String> {
    if !text.starts_with(SCHEME) {
        return Err(format!("must be a URI that starts with {SCHEME}"));
    }
    let uri = text.parse::<Uri>().map_err(|error| error.to_string())?.to_string_without_hint();
    Ok(uri.strip_suffix('/').map(str::to_owned).unwrap_or(uri))
}
