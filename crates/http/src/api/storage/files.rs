//! `/api/v2/storage/files`: the requester's files, and an upload in one step.

use axum::{
    Json,
    body::HttpBody,
    extract::{Request, State},
    http::{self, header::CONTENT_TYPE},
};
use precast_node::{FilePage, Files, NewFile};
use precast_protocol::endpoint;
use serde_json::{Value, json};

use super::{upload, view};
use crate::{
    api::common::paging::parse_limit,
    base::{
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
        public_url::PublicUrl,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, any_bytes, integer, list_of, named, object, ok_with, text},
        request_body::BodyRule,
    },
};

const DEFAULT_LIMIT: usize = 20;

pub(super) fn endpoint() -> Endpoint {
    let cursors = object(&["limit"], json!({ "limit": integer(), "next": text(), "prev": text() }));
    let list = Operation::new("listFiles", "The requester's files, newest first")
        .parameter("before", "The next of a page: older files.")
        .parameter("after", "The prev of a page: newer files.")
        .typed_parameter(
            "limit",
            "Clamped to between 1 and 100.",
            json!({ "type": "integer", "default": DEFAULT_LIMIT }),
        )
        .answers(json!({ "allOf": [ok_with(list_of(named("File"))), cursors] }))
        .fails_with(&[400]);
    let upload = Operation::new("postFile", "Store the body as a file, durably. It needs Content-Length.")
        .takes(any_bytes())
        .answers(ok_with(named("File")))
        .fails_with(&[400, 413]);
    Endpoint::new("/api/v2/storage/files")
        .advertised_as(endpoint::STORAGE_LIST, "{?after,before,limit}")
        .advertised_as(endpoint::STORAGE_UPLOAD, "")
        .body(BodyRule::Streamed)
        .get(get, list)
        .post(post, upload)
}

async fn get(
    State(files): State<Files>,
    State(public_url): State<PublicUrl>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult<Json<Value>> {
    let parameters = Parameters::of(&target);
    let (after, before) = (parameters.parse("after")?, parameters.parse("before")?);
    let limit = parameters.parse_with("limit", parse_limit)?.unwrap_or(DEFAULT_LIMIT);
    let FilePage { files, has_more } = files.list(&requester, after, before, limit).await?;

    let mut page = json!({ "status": "ok", "content": Value::from_iter(files.iter().map(|file| view::to_json(&public_url, file))), "limit": limit });
    let (has_older, has_newer) =
        if after.is_some() { (true, has_more) } else { (has_more, before.is_some()) };
    for (name, file) in
        [("next", files.last().filter(|_| has_older)), ("prev", files.first().filter(|_| has_newer))]
    {
        if let Some(file) = file {
            page[name] = json!(file.id);
        }
    }
    Ok(Json(page))
}

async fn post(
    State(files): State<Files>,
    State(public_url): State<PublicUrl>,
    Caller { requester, .. }: Caller,
    request: Request,
) -> ApiResult {
    requester.ccid()?;
    let size =
        request.body().size_hint().exact().ok_or_else(|| ApiError::invalid("Content-Length", "missing"))?;
    let mime = request
        .headers()
        .get(CONTENT_TYPE)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    if mime.as_ref().is_some_and(|mime| mime.to_ascii_lowercase().starts_with("multipart/form-data")) {
        return Err(ApiError::invalid("Content-Type", "send the file's own bytes and type, not a form"));
    }
    let (_, ticket) =
        files.announce(&requester, NewFile { mime: mime.unwrap_or_default(), size, sha256: None }).await?;
    upload::receive(&files, &public_url, &ticket, request).await
}
