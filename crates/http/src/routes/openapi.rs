//! `GET /api/v2/openapi.json`. The tests check every answer that they get against it.

use axum::Json;
use precast_protocol::Discovery;
use serde_json::{Map, Value, json};

use super::{commit, query, register, resolve};
use crate::batch;

pub(super) const PATH: &str = "/api/v2/openapi.json";

pub(super) async fn get() -> Json<Value> {
    Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "precast",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A Concrnt v2 server. Other servers may use other paths: find them through discovery.",
            "license": { "name": "MIT", "identifier": "MIT" },
        },
        "security": [{}, { "token": [] }],
        "paths": paths(),
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "A CIP-2 token. A bad one reads as a guest." },
            },
            "schemas": schemas(),
        },
    }))
}

fn paths() -> Value {
    let multipart = json!({ "multipart/mixed": { "schema": { "type": "string" } } });
    json!({
        Discovery::PATH: {
            "get": Operation::new("discover", "What this server is and offers (CIP-0 §9.1)").answers(named("Discovery")).done(&[]),
        },
        PATH: { "get": Operation::new("describe", "This description").answers(json!({ "type": "object" })).done(&[]) },
        query::PATH: {
            "get": Operation::new("query", "One page of records (CIP-5)")
                .parameter("prefix", "Records whose URI starts with these bytes. Give this or parent.")
                .parameter("parent", "Records one level below this cckv URI. Give this or prefix.")
                .parameter("schema", "Only this schema. A Reference has its target's.")
                .parameter("author", "Only this CCID.")
                .typed_parameter("orderby", "The sort key. key needs parent.", json!({ "enum": ["createdAt", "key"], "default": "createdAt" }))
                .paged("desc")
                .done(&[400]),
        },
        resolve::PATH: {
            "get": Operation::new("resolve", "The document or server that a URI names (CIP-0 §9.3)")
                .required_parameter("uri", "A cckv or ccfs URI.")
                .answers(json!({ "oneOf": [named("SignedDocument"), named("Discovery")] }))
                .also(302, "A Reference. Location leads to its target.", as_json(named("SignedDocument")))
                .done(&[400, 403, 404]),
        },
        commit::PATH: {
            "post": Operation::new("commit", "Apply a signed document, durably (CIP-3)")
                .takes(as_json(named("SignedDocument")))
                .answers(named("SignedDocument"))
                .done(&[400, 403, 404, 413, 421]),
        },
        register::PATH: {
            "post": Operation::new("register", "Sign up with an Entity Document")
                .takes(as_json(json!({ "allOf": [named("SignedDocument"), object(&[], json!({ "meta": {}, "inviteToken": text() }))] })))
                .answers(named("Ok"))
                .done(&[400, 403, 413]),
        },
        batch::PATH: {
            "post": Operation::new("batch", "Many requests in one, as application/http parts with a Content-ID (CIP-14)")
                .takes(multipart.clone())
                .also(200, "One part for each request, with its Content-ID.", multipart)
                .done(&[400, 413]),
        },
    })
}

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
        "Ok": object(&["status"], json!({ "status": { "const": "ok" } })),
        "Error": object(&["error", "code"], json!({ "error": text(), "code": text() })),
    })
}

struct Operation(Value);

impl Operation {
    fn new(id: &str, summary: &str) -> Self {
        Self(json!({ "operationId": id, "summary": summary, "parameters": [], "responses": Map::new() }))
    }

    fn parameter(self, name: &str, description: &str) -> Self {
        self.typed_parameter(name, description, text())
    }

    fn required_parameter(self, name: &str, description: &str) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": text(), "required": true }))
    }

    fn typed_parameter(self, name: &str, description: &str, schema: Value) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": schema }))
    }

    fn with(mut self, parameter: Value) -> Self {
        self.0["parameters"].as_array_mut().expect("it starts as an array").push(parameter);
        self
    }

    fn paged(self, default_order: &str) -> Self {
        let mut paged = self
            .parameter("since", "The lowest sort key, itself included.")
            .parameter("until", "The highest sort key, itself included.")
            .typed_parameter(
                "limit",
                "Clamped to between 1 and 100.",
                json!({ "type": "integer", "default": 10 }),
            )
            .typed_parameter(
                "order",
                "Which end comes first.",
                json!({ "enum": ["asc", "desc"], "default": default_order }),
            )
            .parameter("cursor", "Opaque. It comes only from a Link header.")
            .answers(named("Page"));
        let link = json!({ "description": "rel=\"next\": the following page, unless next is null.", "schema": text() });
        paged.0["responses"]["200"]["headers"] = json!({ "Link": link });
        paged
    }

    fn takes(mut self, content: Value) -> Self {
        self.0["requestBody"] = json!({ "required": true, "content": content });
        self
    }

    fn answers(self, schema: Value) -> Self {
        self.also(200, "Success.", as_json(schema))
    }

    fn also(mut self, status: u16, description: &str, content: Value) -> Self {
        self.0["responses"][status.to_string()] = json!({ "description": description, "content": content });
        self
    }

    /// Any route can also be rate limited, or fail.
    fn done(self, errors: &[u16]) -> Value {
        let add_error = |operation: Self, &status: &u16| {
            let reason =
                axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            operation.also(status, reason.unwrap_or_default(), as_json(named("Error")))
        };
        errors.iter().chain(&[429, 500]).fold(self, add_error).0
    }
}

fn named(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

fn as_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "required": required, "properties": properties })
}

fn list_of(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn map_of(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}
