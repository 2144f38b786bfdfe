//! Short ways to write OpenAPI.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};

/// The description of one method of an endpoint.
pub(crate) struct Operation(Value);

impl Operation {
    pub(crate) fn new(id: &str, summary: &str) -> Self {
        Self(json!({ "operationId": id, "summary": summary, "parameters": [], "responses": Map::new() }))
    }

    pub(crate) fn parameter(self, name: &str, description: &str) -> Self {
        self.typed_parameter(name, description, text())
    }

    pub(crate) fn required_parameter(self, name: &str, description: &str) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": text(), "required": true }))
    }

    pub(crate) fn typed_parameter(self, name: &str, description: &str, schema: Value) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": schema }))
    }

    pub(crate) fn with(mut self, parameter: Value) -> Self {
        self.0["parameters"].as_array_mut().expect("it starts as an array").push(parameter);
        self
    }

    pub(crate) fn path_parameter(self, name: &str, description: &str) -> Self {
        self.with(json!({ "name": name, "in": "path", "description": description, "schema": text(), "required": true }))
    }

    pub(crate) fn header(self, name: &str, description: &str) -> Self {
        self.with(json!({ "name": name, "in": "header", "description": description, "schema": text() }))
    }

    pub(crate) fn of_key_range(self) -> Self {
        self.parameter("prefix", "Records whose URI starts with these bytes. Give this or parent.")
            .parameter("parent", "Records one level below this cckv URI. Give this or prefix.")
    }

    pub(crate) fn with_window(self, default_order: &str) -> Self {
        self.parameter("since", "The lowest sort key, itself included.")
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
    }

    pub(crate) fn paged(self, default_order: &str) -> Self {
        let mut paged = self
            .with_window(default_order)
            .parameter("cursor", "Opaque. It comes only from a Link header.")
            .answers(named("Page"));
        let link = json!({ "description": "rel=\"next\": the following page, unless next is null.", "schema": text() });
        paged.0["responses"]["200"]["headers"] = json!({ "Link": link });
        paged
    }

    pub(crate) fn takes(mut self, content: Value) -> Self {
        self.0["requestBody"] = json!({ "required": true, "content": content });
        self
    }

    pub(crate) fn answers(self, schema: Value) -> Self {
        self.also(200, "Success.", as_json(schema))
    }

    pub(crate) fn also(mut self, status: u16, description: &str, content: Value) -> Self {
        self.0["responses"][status.to_string()] = json!({ "description": description, "content": content });
        self
    }

    /// Lists the error statuses that it can answer with, besides those that any operation can.
    pub(crate) fn fails_with(mut self, statuses: &[u16]) -> Self {
        for &status in statuses {
            let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            self = self.also(status, reason.unwrap_or_default(), as_json(named("Error")));
        }
        self
    }

    /// Any operation can refuse a blocked user, time out, be rate limited, or fail.
    pub(super) fn finish(self) -> Value {
        self.fails_with(&[403, 408, 429, 500, 503, 507]).0
    }
}

pub(crate) fn named(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

pub(crate) fn as_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

pub(crate) fn plain_text() -> Value {
    json!({ "text/plain": { "schema": text() } })
}

pub(crate) fn any_bytes() -> Value {
    json!({ "*/*": {} })
}

/// The envelope of the endpoints outside the CIPs.
pub(crate) fn ok_with(content: Value) -> Value {
    object(&["status", "content"], json!({ "status": { "const": "ok" }, "content": content }))
}

pub(crate) fn text() -> Value {
    json!({ "type": "string" })
}

pub(crate) fn integer() -> Value {
    json!({ "type": "integer" })
}

/// Positive counts by name.
pub(crate) fn counts() -> Value {
    map_of(json!({ "type": "integer", "minimum": 1 }))
}

pub(crate) fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "required": required, "properties": properties })
}

pub(crate) fn list_of(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(crate) fn map_of(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}
