//! `/api/v2/repository`: an account's export and import.

use std::sync::Arc;

use axum::{Json, extract::State};
use precast_node::{ImportFailure, Node, Requester};
use precast_protocol::endpoint;
use serde_json::json;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        caching::CacheRule,
        endpoint::Endpoint,
        openapi::{Operation, integer, list_of, object, plain_text, text},
        request_body::{BodyRule, BufferedBody},
    },
};

const PATH: &str = "/api/v2/repository";

/// As on the Go reference server.
const MAX_IMPORT_BYTES: usize = 64 << 20;

pub(super) fn endpoint() -> Endpoint {
    let export = Operation::new("export", "The requester's commits").also(
        200,
        "One Signed Document a line, oldest first.",
        plain_text(),
    );
    let members = json!({ "line": integer(), "document": text(), "error": text() });
    let import = Operation::new("import", "Commit an export, and list the lines that were refused")
        .takes(plain_text())
        .answers(list_of(object(&["line", "document", "error"], members)))
        .fails_with(&[400, 413]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::REPOSITORY, "")
        .body(BodyRule::ByRequester(max_bytes_from))
        .cache(CacheRule::Streamed)
        .get(get, export)
        .post(post, import)
}

/// A guest is refused before its body takes any memory.
fn max_bytes_from(requester: &Requester) -> ApiResult<usize> {
    if !requester.is_system() {
        requester.ccid()?;
    }
    Ok(MAX_IMPORT_BYTES)
}

async fn get(State(node): State<Arc<Node>>, Caller { requester, .. }: Caller) -> ApiResult {
    Ok(body::exported_lines(node.exporter().export(&requester)?))
}

async fn post(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult<Json<Vec<ImportFailure>>> {
    Ok(Json(node.importer().import(&requester, &bytes).await?))
}
