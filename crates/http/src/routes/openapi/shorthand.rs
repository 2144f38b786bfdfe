//! Short ways to write OpenAPI.

use serde_json::{Map, Value, json};

pub(super) struct Operation(Value);

impl Operation {
    pub(super) fn new(id: &str, summary: &str) -> Self {
        Self(json!({ "operationId": id, "summary": summary, "parameters": [], "responses": Map::new() }))
    }

    pub(super) fn parameter(self, name: &str, description: &str) -> Self {
        self.typed_parameter(name, description, text())
    }

    pub(super) fn required_parameter(self, name: &str, description: &str) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": text(), "required": true }))
    }

    pub(super) fn typed_parameter(self, name: &str, description: &str, schema: Value) -> Self {
        self.with(json!({ "name": name, "in": "query", "description": description, "schema": schema }))
    }

    pub(super) fn with(mut self, parameter: Value) -> Self {
        self.0["parameters"].as_array_mut().expect("it starts as an array").push(parameter);
        self
    }

    pub(super) fn paged(self, default_order: &str) -> Self {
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

    pub(super) fn takes(mut self, content: Value) -> Self {
        self.0["requestBody"] = json!({ "required": true, "content": content });
        self
    }

    pub(super) fn answers(self, schema: Value) -> Self {
        self.also(200, "Success.", as_json(schema))
    }

    pub(super) fn also(mut self, status: u16, description: &str, content: Value) -> Self {
        self.0["responses"][status.to_string()] = json!({ "description": description, "content": content });
        self
    }

    /// Any route can also refuse a blocked user, be rate limited, or fail.
    pub(super) fn done(self, errors: &[u16]) -> Value {
        let add_error = |operation: Self, &status: &u16| {
            let reason =
                axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            operation.also(status, reason.unwrap_or_default(), as_json(named("Error")))
        };
        errors.iter().chain(&[403, 408, 429, 500, 503, 507]).fold(self, add_error).0
    }
}

pub(super) fn named(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

pub(super) fn as_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

pub(super) fn plain_text() -> Value {
    json!({ "text/plain": { "schema": text() } })
}

pub(super) fn text() -> Value {
    json!({ "type": "string" })
}

pub(super) fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "required": required, "properties": properties })
}

pub(super) fn list_of(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(super) fn map_of(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}
