//! `If-Match` and `If-None-Match` on a commit (RFC 9110 §13.1).

use axum::http::{
    HeaderMap, HeaderName,
    header::{IF_MATCH, IF_NONE_MATCH},
};
use precast_node::{Error, ExpectedVersion, Precondition};

pub(crate) fn precondition(headers: &HeaderMap) -> Result<Precondition, Error> {
    let current = match tags(headers, IF_MATCH).as_deref() {
        None => None,
        Some([]) => {
            return Err(Error::Invalid(
                "If-Match: is empty; give the CDID of the current version, or *".into(),
            ));
        }
        Some([b"*"]) => Some(ExpectedVersion::Any),
        Some(tags) => Some(ExpectedVersion::OneOf(
            tags.iter().filter_map(|tag| opaque_part(tag)?.parse().ok()).collect(),
        )),
    };
    let must_be_absent = match tags(headers, IF_NONE_MATCH).as_deref() {
        None => false,
        Some([b"*"]) => true,
        Some(_) => return Err(Error::Invalid("If-None-Match: must be * on a commit".into())),
    };
    Ok(Precondition { current, must_be_absent })
}

/// `None` if there is no such header.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Vec<&[u8]>> {
    let tags = headers.get_all(&name).iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    headers.contains_key(&name).then(|| tags.map(<[u8]>::trim_ascii).filter(|tag| !tag.is_empty()).collect())
}

/// Resolve's tag is weak only because of compression, so it matches. So do a ccfs URI, and a CDID without quotes.
fn opaque_part(tag: &[u8]) -> Option<&str> {
    Some(str::from_utf8(tag).ok()?.rsplit('/').next()?.trim_matches('"'))
}
