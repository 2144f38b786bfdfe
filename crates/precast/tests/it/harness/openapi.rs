//! Holds every answer that any test gets to the server's own OpenAPI description.

use std::collections::HashMap;

use axum::{
    body::Body,
    http::{Method, Request},
};
use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Reply, Server};

struct Description {
    paths: Value,
    schemas: Schemas,
    /// By path, method and status.
    bodies: HashMap<[String; 3], SchemaIndex>,
}

async fn describe(server: &Server) -> Description {
    let mut request = Request::get("/api/v2/openapi.json").body(Body::empty()).unwrap();
    // From an address of its own, so that no test's rate limit pays for it.
    request
        .extensions_mut()
        .insert(axum::extract::ConnectInfo(std::net::SocketAddr::from(([127, 9, 9, 9], 1))));
    let document = Reply::read(server.call(request).await).await.json();
    let (mut compiler, mut schemas, mut bodies) = (Compiler::new(), Schemas::new(), HashMap::new());
    compiler.add_resource("urn:openapi", document.clone()).unwrap();
    let members = |value: &Value| value.as_object().unwrap().clone();
    for (path, item) in members(&document["paths"]) {
        for (method, operation) in members(&item) {
            for (status, _) in members(&operation["responses"])
                .into_iter()
                .filter(|(_, it)| it["content"]["application/json"].is_object())
            {
                let escaped = path.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
                let pointer = format!(
                    "urn:openapi#/paths/{escaped}/{method}/responses/{status}/content/application~1json/schema"
                );
                bodies.insert(
                    [path.clone(), method.clone(), status],
                    compiler.compile(&pointer, &mut schemas).unwrap(),
                );
            }
        }
    }
    Description { paths: document["paths"].clone(), schemas, bodies }
}

pub(super) async fn check(server: &Server, method: &Method, path: &str, reply: &Reply) {
    static DESCRIPTION: OnceCell<Description> = OnceCell::const_new();
    let Description { paths, schemas, bodies } = DESCRIPTION.get_or_init(|| describe(server)).await;
    let is_unrouted = reply.status == 405 || reply.text().contains("no such route");
    if !(path.starts_with("/api/") || path.starts_with("/.well-known/"))
        || is_unrouted
        || [Method::OPTIONS, Method::HEAD].contains(method)
    {
        return;
    }
    let fits = |template: &&String| {
        let (wanted, given) = (template.split('/'), path.split('/'));
        let has_length = wanted.clone().count() == given.clone().count() || template.ends_with("{url}");
        has_length && wanted.zip(given).all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
    };
    let template =
        paths.as_object().unwrap().keys().find(fits).unwrap_or_else(|| panic!("{path} is not described"));
    let key = [template.clone(), method.as_str().to_lowercase(), reply.status.to_string()];
    let response = &paths[&key[0]][&key[1]]["responses"][&key[2]];
    assert!(response.is_object(), "{key:?} is not described");
    let Some(media_type) = reply.header("content-type").and_then(|it| it.split(';').next()) else { return };
    if response["content"]["*/*"].is_object() {
        return;
    }
    assert!(response["content"][media_type].is_object(), "{media_type} is not described for {key:?}");
    assert!(reply.header("link").is_none() || response["headers"]["Link"].is_object());
    if media_type == "application/json" {
        schemas.validate(&reply.json(), bodies[&key]).unwrap_or_else(|error| panic!("{key:?}: {error:#}"));
    }
}
