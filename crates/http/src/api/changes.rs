//! `GET /api/v2/changes`, which no CIP has.

use std::{future::pending, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::State,
    http::{self, HeaderMap},
};
use precast_node::{ChangesPage, ChangesRequest, Node, Requester};
use precast_protocol::endpoint;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::common::{identifiers::key_range, paging::parse_clamped};
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    middleware::bearer,
    routing::{
        caching::CacheRule,
        endpoint::Endpoint,
        openapi::{Operation, integer, list_of, named, object, text},
    },
    server::Shutdown,
};

const PATH: &str = "/api/v2/changes";

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: i64 = 1000;
const MAX_WAIT_SECONDS: i64 = 60;
/// The policy of a timeline in another namespace wakes nobody.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn endpoint() -> Endpoint {
    let put = object(
        &["type", "uri", "item"],
        json!({ "type": { "const": "put" }, "uri": text(), "item": named("SignedDocument") }),
    );
    let delete = object(&["type", "uri"], json!({ "type": { "const": "delete" }, "uri": text() }));
    let changes = list_of(json!({ "oneOf": [put, delete] }));
    let operation = Operation::new("changes", "What has changed in a range of one namespace")
        .of_key_range()
        .parameter("token", "From the answer before. Without it, the changes start with all that there is.")
        .typed_parameter(
            "limit",
            "Clamped to between 1 and 1,000.",
            json!({ "type": "integer", "default": DEFAULT_LIMIT }),
        )
        .typed_parameter("wait", "Hold an empty answer for this many seconds, up to 60.", integer())
        .answers(object(
            &["changes", "token", "more"],
            json!({ "changes": changes, "token": text(), "more": { "type": "boolean" } }),
        ))
        .fails_with(&[400, 410]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::CHANGES, "{?prefix,parent,token,limit,wait}")
        .cache(CacheRule::Streamed)
        .get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, is_in_batch, .. }: Caller,
    shutdown: Option<Extension<Shutdown>>,
    target: http::Uri,
    headers: HeaderMap,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    for filter in ["schema", "author", "since", "until", "where", "q"] {
        if parameters.text(filter)?.is_some() {
            return Err(ApiError::invalid(
                filter,
                "changes has no filters; it follows a whole prefix or parent",
            ));
        }
    }
    let limit =
        parameters.parse_with("limit", |text| parse_clamped(text, 1, MAX_LIMIT))?.unwrap_or(DEFAULT_LIMIT);
    let request = ChangesRequest { range: key_range(parameters)?, token: parameters.text("token")?, limit };
    let page = match parameters.parse_with("wait", |text| parse_clamped(text, 0, MAX_WAIT_SECONDS))? {
        Some(seconds @ 1..) if !is_in_batch => {
            let deadline = Instant::now() + Duration::from_secs(seconds as u64);
            let shutdown = shutdown.map(|Extension(shutdown)| shutdown);
            Box::pin(wait(&node, (requester, &headers), request, deadline, shutdown)).await?
        }
        _ => node.changes().read(&requester, &request).await?,
    };
    Ok(body::json(page.json))
}

/// Reads again whenever the namespace has changed, until there is something to tell.
async fn wait(
    node: &Node,
    (mut requester, headers): (Requester, &HeaderMap),
    mut request: ChangesRequest,
    deadline: Instant,
    mut shutdown: Option<Shutdown>,
) -> ApiResult<ChangesPage> {
    let mut waiter = node.changes().watch(&request.range)?;
    loop {
        let page = node.changes().read(&requester, &request).await?;
        if !page.is_empty || page.has_more || Instant::now() >= deadline {
            return Ok(page);
        }
        let stopping = async {
            match &mut shutdown {
                Some(shutdown) => shutdown.begun().await,
                None => pending().await,
            }
        };
        tokio::select! {
            _ = timeout_at(deadline.min(Instant::now() + RECHECK_INTERVAL), waiter.changed()) => {}
            () = stopping => return Ok(page),
        }
        request.token = Some(page.token);
        // A subkey that has been revoked meanwhile must not be shown what was written after that.
        requester = bearer::authenticate(node, headers).await?.0;
    }
}
