//! `GET /api/v2/openapi.json`. The tests check every answer that they get against it.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use precast_protocol::Warning;
use serde_json::{Value, json};

use crate::routing::{
    endpoint::{Endpoint, OTHER_LABEL},
    openapi::{Operation, list_of, map_of, named, object, text},
    state::OpenApiJson,
};

const PATH: &str = "/api/v2/openapi.json";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("describe", "This description").answers(json!({ "type": "object" }));
    Endpoint::new(PATH).metrics_label(OTHER_LABEL).get(get, operation)
}

async fn get(State(OpenApiJson(bytes)): State<OpenApiJson>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], bytes)
}

pub(crate) fn openapi_document(endpoints: &[Endpoint]) -> OpenApiJson {
    let paths = Value::from_iter(endpoints.iter().map(Endpoint::openapi_entry));
    let document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "precast",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A Concrnt v2 server. Other servers may use other paths: find them through discovery.",
            "license": { "name": "MIT", "identifier": "MIT" },
        },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "A CIP-2 token. A bad one reads as a guest, and the answer's WWW-Authenticate header says why (RFC 6750)." },
            },
            "schemas": schemas(),
        },
    });
    OpenApiJson(document.to_string().into())
}

/// The schemas that several operations refer to by name.
fn schemas() -> Value {
    let cursor = json!({ "type": ["string", "null"] });
    json!({
        "SignedDocument": object(&["document", "proof"], json!({
            "document": { "type": "string", "description": "The Document's JSON text, exactly as it was signed." },
            "proof": object(&["type"], json!({ "type": text(), "signature": text(), "key": text(), "href": text() })),
            "cckv": text(),
            "ccfs": text(),
            "references": map_of(named("SignedDocument")),
        })),
        "KeyOnly": { "type": "object", "required": ["cckv"], "properties": { "cckv": text() }, "additionalProperties": false },
        "Page": object(&["items", "prev", "next"], json!({
            "items": list_of(json!({ "oneOf": [named("SignedDocument"), named("KeyOnly")] })),
            "prev": cursor,
            "next": cursor,
        })),
        "Discovery": object(&["version", "domain", "csid", "layer", "endpoints"], json!({
            "version": text(), "domain": text(), "csid": text(), "layer": text(),
            "endpoints": map_of(text()), "meta": { "type": "object" },
        })),
        "FeedEntry": object(&["timestamp", "href"], json!({ "timestamp": text(), "href": text(), "content_type": text(), "source": text() })),
        "Warning": object(&["code", "destination", "message"], json!({
            "code": { "type": "string", "examples": [Warning::REFUSED, Warning::MISSING, Warning::UNKNOWN, Warning::POLICY_REPLACED] },
            "destination": text(),
            "message": text(),
        })),
        "File": object(&["id", "sha256", "url", "ccfs", "ownerId", "size", "mime", "cdate"], json!({
            "id": text(), "sha256": text(), "url": text(), "ccfs": text(), "ownerId": text(), "size": { "type": "integer" },
            "mime": text(), "cdate": text(),
        })),
        "Ok": object(&["status"], json!({ "status": { "const": "ok" } })),
        "Error": object(&["error", "code"], json!({ "error": text(), "code": text() })),
    })
}
