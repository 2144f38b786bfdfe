use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{StatusCode, Uri},
};
use precast_http::{ConnectionLimiter, Service};
use serde_json::{Value, json};

/// Serves on a loopback socket until the test ends, and gives the URL.
pub(crate) async fn listen(router: Router) -> String {
    listen_at(ConnectionLimiter::default(), Service::new(router)).await
}

pub(super) async fn listen_at(connections: ConnectionLimiter, service: Service) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(precast_http::serve(listener, connections, None, service, std::future::pending()));
    url
}

/// A loopback server that gives what it was told for each path, and 500 for the rest.
#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) url: String,
    bodies: Arc<Mutex<HashMap<String, String>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let mut mock = Self { url: String::new(), bodies: Arc::default(), requests: Arc::default() };
        let state = mock.clone();
        let answer = async move |uri: Uri| {
            state.requests.lock().unwrap().push(uri.to_string());
            state.bodies.lock().unwrap().get(uri.path()).cloned().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
        };
        mock.url = listen(Router::new().fallback(answer)).await;
        mock
    }

    /// One that passes for the Concrnt server `domain`.
    pub(crate) async fn peer(domain: &str, layer: &str) -> Self {
        let mock = Self::start().await;
        let discovery =
            json!({"version": "2.0", "domain": domain, "csid": "ccs1", "layer": layer, "endpoints": {}});
        mock.set("/.well-known/concrnt", discovery);
        mock
    }

    pub(crate) fn set(&self, path: &str, body: Value) {
        self.bodies.lock().unwrap().insert(path.into(), body.to_string());
    }

    pub(crate) fn break_down(&self) {
        self.bodies.lock().unwrap().clear();
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
