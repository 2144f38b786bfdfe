//! `GET /api/v2/openapi.json`. The tests check every answer that they get against it.

mod shorthand;

use axum::Json;
use precast_protocol::{Discovery, Warning};
use serde_json::{Map, Value, json};

use self::shorthand::{Operation, as_json, list_of, map_of, named, object, plain_text, text};
use super::{
    abuse, acknowledges, associations, chunkline, commit, discovery, policy, query, realtime, recent,
    register, replication, repository, resolve,
};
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
        "paths": Value::from_iter([core_paths(), social_paths(), feed_paths(), account_paths()].into_iter().flat_map(members).map(with_revalidation)),
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "A CIP-2 token. A bad one reads as a guest, and the answer's WWW-Authenticate header says why (RFC 6750)." },
            },
            "schemas": schemas(),
        },
    }))
}

fn members(object: Value) -> Map<String, Value> {
    if let Value::Object(members) = object { members } else { Map::new() }
}

/// Every answer below `/api/` that is read whole has an `ETag`.
fn with_revalidation((path, mut item): (String, Value)) -> (String, Value) {
    if path.starts_with("/api/") && path != repository::PATH && item["get"]["responses"]["200"].is_object() {
        item["get"]["responses"]["304"] =
            json!({ "description": "The answer has the ETag in If-None-Match." });
    }
    (path, item)
}

fn core_paths() -> Value {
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
                .also(200, "With Accept: application/chunkline+json, a key's feed manifest (CIP-8 §8).", json!({
                    "application/json": { "schema": { "oneOf": [named("SignedDocument"), named("Discovery")] } },
                    chunkline::MEDIA_TYPE: { "schema": { "type": "object" } },
                }))
                .also(302, "A Reference. Location leads to its target.", as_json(named("SignedDocument")))
                .done(&[400, 404]),
        },
        commit::PATH: {
            "post": Operation::new("commit", "Apply a signed document, durably (CIP-3)")
                .takes(as_json(named("SignedDocument")))
                .answers(json!({ "allOf": [named("SignedDocument"), object(&[], json!({ "warnings": list_of(named("Warning")) }))] }))
                .done(&[400, 404, 413, 421]),
        },
        policy::PATH: {
            "get": Operation::new("policy", "The Policy Document that this server applies for a URL. For residents")
                .required_parameter("url", "The url of an entry in a policy member.")
                .answers(json!({ "type": "object" }))
                .done(&[400, 404]),
        },
        batch::PATH: {
            "post": Operation::new("batch", "Many requests in one, as application/http parts with a Content-ID (CIP-14)")
                .takes(multipart.clone())
                .also(200, "One part for each request, with its Content-ID.", multipart)
                .done(&[400, 413]),
        },
    })
}

fn social_paths() -> Value {
    let of_target =
        |id: &str, summary: &str| Operation::new(id, summary).required_parameter("uri", "The target's key.");
    let of_entity = |id: &str, summary: &str| {
        let operation =
            Operation::new(id, summary).parameter("from", "The acknowledging CCID. Give this or to.");
        operation
            .parameter("to", "The acknowledged CCID. Give this or from.")
            .parameter("schema", "Only this schema.")
    };
    let counts = || map_of(json!({ "type": "integer", "minimum": 1 }));
    json!({
        associations::PATH: {
            "get": of_target("associations", "One page of a record's associations (CIP-9)")
                .parameter("schema", "Only this schema.")
                .parameter("variant", "Only this variant. Empty means those that have none.")
                .parameter("author", "Only this CCID.")
                .paged("desc")
                .done(&[400]),
        },
        associations::COUNTS_PATH: {
            "get": of_target("countAssociations", "Counts by schema (CIP-9)").parameter("schema", "Count this schema by variant.").answers(counts()).done(&[400]),
        },
        acknowledges::PATH: { "get": of_entity("acknowledges", "One page of the acks that are on (CIP-10)").paged("desc").done(&[400]) },
        acknowledges::COUNTS_PATH: { "get": of_entity("countAcknowledges", "Counts by schema (CIP-10)").answers(counts()).done(&[400]) },
        abuse::PATH: {
            "post": Operation::new("reportAbuse", "Report something to the operator (CIP-15)")
                .takes(as_json(object(&["target", "body"], json!({ "target": text(), "body": text() }))))
                .answers(named("Ok"))
                .done(&[400, 413]),
        },
    })
}

fn feed_paths() -> Value {
    let of_feed = |id: &str, summary: &str| {
        Operation::new(id, summary).required_parameter("uri", "The timeline's key.")
    };
    let of_chunk = |id: &str, summary: &str| {
        of_feed(id, summary)
            .with(json!({ "name": "chunk", "in": "path", "required": true, "schema": { "type": "integer" } }))
    };
    let integer = || json!({ "type": "integer" });
    json!({
        chunkline::ITERATOR_PATH: {
            "get": of_chunk("latestChunk", "The latest chunk up to this one that has an entry (CIP-8)").also(200, "Its number.", plain_text()).done(&[400, 404]),
        },
        chunkline::BODY_PATH: { "get": of_chunk("chunk", "A chunk's entries, newest first (CIP-8)").answers(list_of(named("FeedEntry"))).done(&[400]) },
        chunkline::REMOVED_PATH: { "get": of_feed("removed", "What has left the feed in two days (CIP-8)").answers(list_of(text())).done(&[400]) },
        recent::PATH: {
            "get": Operation::new("recent", "Several timelines merged, newest first, each post once")
                .parameter("uris", "Their keys, separated by commas: up to 1,024, and no more than fit into a target of 65,534 bytes.")
                .typed_parameter("since", "Unix milliseconds, included.", integer())
                .typed_parameter("until", "Unix milliseconds, not included.", integer())
                .typed_parameter("limit", "Clamped to between 1 and 64; 16 by default.", integer())
                .answers(list_of(named("FeedEntry")))
                .done(&[400]),
        },
        realtime::PATH: { "get": Operation::new("realtime", "A WebSocket of events (CIP-11)").also(101, "Upgraded.", json!({})).done(&[400]) },
        replication::PATH: {
            "get": Operation::new("replication", "One page of the log, by time of receipt (CIP-16)").parameter("owner", "Only this namespace.").paged("asc").done(&[400]),
        },
    })
}

fn account_paths() -> Value {
    let application = json!({ "allOf": [named("SignedDocument"), object(&[], json!({ "meta": {}, "inviteToken": text() }))] });
    let account = object(&["ccid", "meta"], json!({ "ccid": text(), "inviter": text(), "meta": {} }));
    let refusal = object(
        &["line", "document", "error"],
        json!({ "line": { "type": "integer" }, "document": text(), "error": text() }),
    );
    json!({
        register::PATH: {
            "post": Operation::new("register", "Sign up with an Entity Document").takes(as_json(application)).answers(named("Ok")).done(&[400, 413]),
            "get": Operation::new("account", "The requester's account").answers(object(&["content"], json!({ "content": account }))).done(&[404]),
            "put": Operation::new("updateAccount", "Replace the account's meta")
                .takes(as_json(object(&["meta"], json!({ "meta": {} }))))
                .answers(named("Ok"))
                .done(&[400, 404, 413]),
            "delete": Operation::new("closeAccount", "Close the account, and withdraw all in its namespace").answers(named("Ok")).done(&[]),
        },
        repository::PATH: {
            "get": Operation::new("export", "The requester's commits").also(200, "One Signed Document a line, oldest first.", plain_text()).done(&[]),
            "post": Operation::new("import", "Commit an export, and list the lines that were refused").takes(plain_text()).answers(list_of(refusal)).done(&[400, 413]),
        },
        discovery::KNOWN_SERVERS_PATH: {
            "get": Operation::new("knownServers", "The home servers of the entities held here").answers(list_of(named("Discovery"))).done(&[]),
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
        "FeedEntry": object(&["timestamp", "href"], json!({ "timestamp": text(), "href": text(), "content_type": text(), "source": text() })),
        "Warning": object(&["code", "destination", "message"], json!({
            "code": { "type": "string", "examples": [Warning::REFUSED, Warning::MISSING, Warning::UNKNOWN, Warning::POLICY_REPLACED] },
            "destination": text(),
            "message": text(),
        })),
        "Ok": object(&["status"], json!({ "status": { "const": "ok" } })),
        "Error": object(&["error", "code"], json!({ "error": text(), "code": text() })),
    })
}
