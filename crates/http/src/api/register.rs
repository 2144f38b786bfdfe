//! `/api/v2/register`: signing up, and one's own account.

use std::sync::Arc;

use axum::{extract::State, http::HeaderMap};
use precast_node::Node;
use precast_protocol::endpoint;
use serde_json::json;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, named, object, text},
        request_body::BufferedBody,
    },
};

const PATH: &str = "/api/v2/register";

pub(super) fn endpoint() -> Endpoint {
    let extras = object(&[], json!({ "meta": {}, "inviteToken": text() }));
    let sign_up = Operation::new("register", "Sign up with an Entity Document")
        .header("captcha", "The answer to the reCAPTCHA, if discovery has a meta.captchaSiteKey.")
        .takes(as_json(json!({ "allOf": [named("SignedDocument"), extras] })))
        .answers(named("Ok"))
        .fails_with(&[400, 413]);
    let account = object(&["ccid", "meta"], json!({ "ccid": text(), "inviter": text(), "meta": {} }));
    let show = Operation::new("account", "The requester's account")
        .answers(object(&["content"], json!({ "content": account })))
        .fails_with(&[404]);
    let update = Operation::new("updateAccount", "Replace the account's meta")
        .takes(as_json(object(&["meta"], json!({ "meta": {} }))))
        .answers(named("Ok"))
        .fails_with(&[400, 404, 413]);
    let close = Operation::new("closeAccount", "Close the account, and withdraw all in its namespace")
        .answers(named("Ok"));
    Endpoint::new(PATH)
        .advertised_as(endpoint::REGISTER, "")
        .post(post, sign_up)
        .get(get, show)
        .put(put, update)
        .delete(delete, close)
}

async fn post(
    State(node): State<Arc<Node>>,
    headers: HeaderMap,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult {
    let captcha = headers.get("captcha").and_then(|answer| answer.to_str().ok());
    node.accounts().register(&bytes, captcha.unwrap_or_default()).await?;
    Ok(body::ok())
}

async fn get(State(node): State<Arc<Node>>, Caller { requester, .. }: Caller) -> ApiResult {
    Ok(body::ok_with(node.accounts().get(&requester).await?))
}

async fn put(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult {
    node.accounts().update(&requester, &bytes).await?;
    Ok(body::ok())
}

async fn delete(State(node): State<Arc<Node>>, Caller { requester, .. }: Caller) -> ApiResult {
    node.accounts().close(&requester).await?;
    Ok(body::ok())
}
