//! Reads the body of a JSON batch (OData 4.01 JSON Format §19.1), in no more memory than a valid one needs.

use std::{collections::BTreeMap, fmt};

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, Request},
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use precast_protocol::batch::{MAX_PARTS, json::decode_body};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::step::too_many_parts;
use crate::base::error::{ApiError, ApiResult};

const BASE_PATH: &str = "/api/v2/";
/// What `fetch` would escape in a URL, and `http` does not take as it is.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// As much as the head of a lone request may have.
const MAX_MEMBER_BYTES: usize = 65_536;
const MAX_HEADERS: usize = 100;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow, deserialize_with = "up_to_one_too_many")]
    requests: Vec<JsonRequest<'a>>,
}

/// A misspelt `atomicityGroup` must not go unnoticed, so an unknown member is refused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct JsonRequest<'a> {
    pub(super) id: String,
    pub(super) atomicity_group: Option<String>,
    method: String,
    url: String,
    /// Microsoft's msgraph-core for Python writes the alias.
    #[serde(borrow, alias = "depends_on")]
    depends_on: Option<&'a RawValue>,
    headers: Option<&'a RawValue>,
    body: Option<&'a RawValue>,
}

pub(super) fn requests(body: &[u8]) -> ApiResult<Vec<JsonRequest<'_>>> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let form = r#"must be JSON of the form {"requests": [...]}"#;
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::invalid("body", form));
    }
    let Envelope { requests } = serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid("body", format!("{form}: {error}")))?;
    if requests.len() > MAX_PARTS { Err(too_many_parts()) } else { Ok(requests) }
}

impl JsonRequest<'_> {
    pub(super) fn depends_on(&self) -> ApiResult<Vec<String>> {
        parse_member("dependsOn", "an array of ids", self.depends_on)
    }

    pub(super) fn to_http(&self) -> ApiResult<Request<Bytes>> {
        let is_absolute = ["/", "http://", "https://"]
            .iter()
            .any(|start| self.url.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)));
        let url = format!(
            "{}{}",
            if is_absolute { "" } else { BASE_PATH },
            utf8_percent_encode(&self.url, UNSAFE_IN_URL)
        );
        let headers = self.header_map()?;
        let mut request = Request::new(
            self.body.map(|body| decode_body(&headers, body.get())).transpose()?.unwrap_or_default(),
        );
        *request.method_mut() =
            self.method.to_ascii_uppercase().parse().map_err(|error| ApiError::invalid("method", error))?;
        *request.uri_mut() = url.parse().map_err(|error| ApiError::invalid("url", error))?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn header_map(&self) -> ApiResult<HeaderMap> {
        let headers: BTreeMap<String, String> =
            parse_member("headers", "an object of strings", self.headers)?;
        if headers.len() > MAX_HEADERS {
            return Err(ApiError::invalid("headers", format!("the most is {MAX_HEADERS}")));
        }
        let convert = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            header.ok_or_else(|| ApiError::invalid("headers", format!("{name:?} is no valid header")))
        };
        headers.iter().map(convert).collect()
    }
}

fn parse_member<'a, T: Deserialize<'a> + Default>(
    name: &str,
    form: &str,
    member: Option<&'a RawValue>,
) -> ApiResult<T> {
    match member.map(RawValue::get) {
        None => Ok(T::default()),
        Some(json) if json.len() > MAX_MEMBER_BYTES => {
            Err(ApiError::invalid(name, format!("has more than {MAX_MEMBER_BYTES} bytes")))
        }
        Some(json) => {
            serde_json::from_str(json).map_err(|_| ApiError::invalid(name, format!("must be {form}")))
        }
    }
}

fn up_to_one_too_many<'a, D: Deserializer<'a>>(list: D) -> Result<Vec<JsonRequest<'a>>, D::Error> {
    struct List;

    impl<'a> Visitor<'a> for List {
        type Value = Vec<JsonRequest<'a>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array of requests")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let requests: Self::Value = std::iter::from_fn(|| list.next_element().transpose())
                .take(MAX_PARTS + 1)
                .collect::<Result<_, _>>()?;
            while requests.len() > MAX_PARTS && list.next_element::<IgnoredAny>()?.is_some() {}
            Ok(requests)
        }
    }

    list.deserialize_seq(List)
}
