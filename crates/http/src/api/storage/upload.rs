//! `PUT /api/v2/storage/upload`: the bytes of an announced file. The URL is all the authority that it needs.

use axum::{
    extract::{Request, State},
    http::header::CONTENT_TYPE,
};
use futures_util::TryStreamExt;
use precast_node::Files;

use super::view;
use crate::{
    base::{body, body_timeout::timed, error::ApiResult, parameters::Parameters, public_url::PublicUrl},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, any_bytes, named, ok_with},
        request_body::BodyRule,
    },
};

pub(super) const PATH: &str = "/api/v2/storage/upload";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("putFile", "Store an announced file, durably")
        .required_parameter("ticket", "As in the URL that presign gave.")
        .takes(any_bytes())
        .answers(ok_with(named("File")))
        .fails_with(&[400]);
    Endpoint::new(PATH).body(BodyRule::Streamed).not_in_batches().put(put, operation)
}

async fn put(State(files): State<Files>, State(public_url): State<PublicUrl>, request: Request) -> ApiResult {
    let ticket = Parameters::of(request.uri()).text("ticket")?.unwrap_or_default();
    receive(&files, &public_url, &ticket, request).await
}

pub(super) async fn receive(
    files: &Files,
    public_url: &PublicUrl,
    ticket: &str,
    request: Request,
) -> ApiResult {
    let (head, body) = request.into_parts();
    let mime = head.headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let pieces = timed(body).map_err(|error| precast_node::Error::Invalid(error.into_message()));
    let file = files.receive(ticket, mime.as_deref().filter(|mime| !mime.is_empty()), pieces).await?;
    Ok(body::ok_with(view::to_json(public_url, &file)))
}
