//! `GET /api/v2/policy/explain`: why a record may or may not be read or written.

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{Node, Question, QuestionActor, RecordAction};
use precast_protocol::endpoint;
use serde_json::json;

use super::common::identifiers::plain_uri;
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, integer, list_of, object, text},
    },
};

const PATH: &str = "/api/v2/policy/explain";

const ACTIONS: [RecordAction; 4] = [
    RecordAction::RecordRead,
    RecordAction::RecordCreate,
    RecordAction::RecordUpdate,
    RecordAction::RecordDelete,
];

pub(super) fn endpoint() -> Endpoint {
    let (flag, text_or_null) = (json!({ "type": "boolean" }), json!({ "type": ["string", "null"] }));
    let held = list_of(object(&["number", "statement"], json!({ "number": integer(), "statement": {} })));
    let layer = json!({
        "key": text(), "via": text_or_null, "url": text(), "params": {}, "isUsable": flag,
        "conclusion": text_or_null, "held": held, "decides": flag,
    });
    let answer = json!({
        "uri": text(), "action": text(), "as": text(), "verdict": { "enum": ["permitted", "refused", "unknown"] },
        "hasRecord": flag, "isPartial": flag, "stack": list_of(object(&[], layer)),
    });
    let actions = json!({ "enum": ACTIONS.map(|action| action.to_string()), "default": "record:read" });
    let operation =
        Operation::new("explainPolicy", "A verdict, and the policies behind it that the requester may read")
            .required_parameter("uri", "The key of a record, which need not exist.")
            .parameter("as", "Decide for this CCID, or for guest. The default is the requester.")
            .typed_parameter("action", "What is to be done.", actions)
            .answers(object(&["uri", "action", "as", "verdict", "hasRecord", "isPartial", "stack"], answer))
            .fails_with(&[400, 404]);
    Endpoint::new(PATH).advertised_as(endpoint::EXPLAIN, "{?uri,as,action}").get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let key = plain_uri(parameters)?.parse();
    let action = parameters.parse_with("action", |name| {
        let action = ACTIONS.into_iter().find(|action| action.to_string() == name);
        action.ok_or("must be record:read, record:create, record:update or record:delete")
    })?;
    let actor = parameters.parse_with("as", |name| match name {
        "guest" => Ok(QuestionActor::Guest),
        ccid => ccid.parse().map(QuestionActor::User),
    })?;
    let question = Question {
        key: key.map_err(|error| ApiError::invalid("uri", format!("give the key of a record: {error}")))?,
        action: action.unwrap_or(RecordAction::RecordRead),
        actor: actor.unwrap_or(QuestionActor::Caller),
    };
    Ok(body::json(node.reader().explain(&requester, &question).await?.to_string().into_bytes()))
}
