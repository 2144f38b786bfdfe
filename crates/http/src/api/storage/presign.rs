//! `POST /api/v2/storage/presign`: announces a file, and gives the URL to send it to.

use axum::extract::State;
use precast_node::{Files, NewFile, UPLOAD_URL_LIFETIME};
use precast_protocol::endpoint;
use serde::Deserialize;
use serde_json::json;

use super::{upload, view};
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        public_url::PublicUrl,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, integer, map_of, named, object, ok_with, text},
        request_body::BufferedBody,
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Announcement {
    content_type: Option<String>,
    size: i64,
    sha256: String,
}

pub(super) fn endpoint() -> Endpoint {
    let members = json!({ "file": named("File"), "key": text(), "url": text(), "method": text(), "headers": map_of(text()), "expiresIn": integer() });
    let operation = Operation::new("presign", "Reserve room for a file, and get the URL to PUT it to")
        .takes(as_json(object(
            &["size", "sha256"],
            json!({ "contentType": text(), "size": integer(), "sha256": text() }),
        )))
        .answers(ok_with(object(&["file", "url"], members)))
        .fails_with(&[400, 413]);
    Endpoint::new("/api/v2/storage/presign")
        .advertised_as(endpoint::STORAGE_PRESIGN, "")
        .post(post, operation)
}

async fn post(
    State(files): State<Files>,
    State(public_url): State<PublicUrl>,
    Caller { requester, .. }: Caller,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult {
    requester.ccid()?;
    let Announcement { content_type, size, sha256 } =
        serde_json::from_slice(&bytes).map_err(|error| ApiError::invalid("invalid request body", error))?;
    let new = NewFile {
        mime: content_type.unwrap_or_default(),
        size: size.try_into().unwrap_or(0),
        sha256: Some(sha256),
    };
    let (file, ticket) = files.announce(&requester, new).await?;
    Ok(body::ok_with(json!({
        "file": view::to_json(&public_url, &file),
        "key": format!("{}/{}", file.owner, file.id),
        "url": public_url.join(&format!("{}?ticket={ticket}", upload::PATH)),
        "method": "PUT",
        "headers": { "Content-Type": file.mime },
        "expiresIn": UPLOAD_URL_LIFETIME.as_secs(),
    })))
}
