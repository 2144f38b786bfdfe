//! What a handler can ask for with axum's `State` extractor.

use std::sync::Arc;

use axum::{body::Bytes, extract::FromRef};
use precast_node::{Files, Node};
use precast_protocol::Discovery;

use crate::{base::public_url::PublicUrl, gateway::Gateway};

/// The router's state. It has no accessors: a handler names the parts that it needs, as in `State<Arc<Node>>`.
#[derive(Clone)]
pub(crate) struct HandlerState(Arc<Parts>);

struct Parts {
    node: Arc<Node>,
    public_url: PublicUrl,
    gateway: Arc<Gateway>,
    openapi: OpenApiJson,
}

/// The OpenAPI description, as it is served.
#[derive(Clone)]
pub(crate) struct OpenApiJson(pub(crate) Bytes);

impl HandlerState {
    pub(crate) fn new(
        node: Node,
        public_url: PublicUrl,
        gateway: Arc<Gateway>,
        openapi: OpenApiJson,
    ) -> Self {
        Self(Arc::new(Parts { node: node.into(), public_url, gateway, openapi }))
    }
}

impl FromRef<HandlerState> for Arc<Node> {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.node.clone()
    }
}

impl FromRef<HandlerState> for Files {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.node.files().expect("the routes that ask for it are there only with it").clone()
    }
}

impl FromRef<HandlerState> for PublicUrl {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.public_url.clone()
    }
}

impl FromRef<HandlerState> for Arc<Discovery> {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.gateway.discovery()
    }
}

impl FromRef<HandlerState> for Arc<Gateway> {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.gateway.clone()
    }
}

impl FromRef<HandlerState> for OpenApiJson {
    fn from_ref(state: &HandlerState) -> Self {
        state.0.openapi.clone()
    }
}
