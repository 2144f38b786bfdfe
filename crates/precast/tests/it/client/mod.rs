//! The client crate over real sockets: against precast, and against servers that differ as the CIPs allow.

mod batch;
pub(crate) mod conditional;
mod listing;
#[expect(dead_code, reason = "its main is for `cargo run`")]
#[path = "../../../../client/examples/notes.rs"]
mod notes_example;
mod resolve;
mod social;
mod transport;

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use precast_client::{Builder, Client};
use serde_json::{Value, json};

use crate::harness::*;

/// A client of the server at `url` that acts as `user`, on the test's clock.
pub(crate) fn builder(url: &str, user: &User) -> Builder {
    let server = user.server.clone();
    let builder = Client::builder(url).clock(move || server.tick());
    user.token.iter().fold(builder, |builder, _| builder.signer(user.signer.clone()))
}

pub(crate) fn connect(url: &str, user: &User) -> Client {
    builder(url, user).build().unwrap()
}

/// Another kind of server, made by standing in front of precast.
pub(crate) struct Front {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request<Bytes>>>>,
}

impl Front {
    /// `endpoints` replaces templates in discovery, or with `null` removes them. `answer` gets every other
    /// request, and may pass it on.
    pub(crate) async fn start<F: Future<Output = Response> + Send + 'static>(
        server: &Server,
        endpoints: Value,
        answer: impl Fn(Server, Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let mut discovery = server.guest().get("/.well-known/concrnt").await.json();
        let templates = discovery["endpoints"].as_object_mut().unwrap();
        templates.extend(endpoints.as_object().unwrap().iter().map(|(name, it)| {
            (if name.contains('.') { name.clone() } else { format!("net.concrnt.core.{name}") }, it.clone())
        }));
        templates.retain(|_, template| !template.is_null());
        let requests: Arc<Mutex<Vec<Request<Bytes>>>> = Arc::default();
        let (server, log) = (server.clone(), requests.clone());
        let router = Router::new()
            .route("/.well-known/concrnt", axum::routing::get(async move || axum::Json(discovery)));
        let router = router.fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
            log.lock().unwrap().push(request.clone());
            answer(server, request).await
        });
        Self { url: listen(router).await, requests }
    }

    pub(crate) async fn plain(server: &Server) -> Self {
        Self::start(server, json!({}), pass_on).await
    }

    /// One that has only what the CIPs define.
    pub(crate) async fn without_additions(server: &Server) -> Self {
        Self::start(
            server,
            json!({"precast.search": null, "precast.changes": null, "precast.batch": null}),
            pass_on,
        )
        .await
    }

    pub(crate) fn requests(&self) -> Vec<Request<Bytes>> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.uri().path().to_owned()).collect()
    }
}

async fn pass_on(server: Server, request: Request<Bytes>) -> Response {
    server.call(request.map(Body::from)).await
}

fn json_response(body: Value) -> Response {
    axum::Json(body).into_response()
}

#[tokio::test]
async fn the_example_runs() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "--registration open");
    assert_eq!(
        notes_example::write_and_list(&process.url).await.unwrap(),
        ["\"sign\"", "\"commit\"", "\"query\""]
    );
}
