//! What is served outside the API: the explorer, the dashboard, the operator's texts, a web app, and the other listeners' routes.

mod admin;
mod dashboard;
mod explorer;
mod invitation;
mod markup;
mod media;
mod site;
mod web_app;

use std::{path::PathBuf, sync::Arc};

pub(crate) use admin::Admin;
use axum::{Router, http::Uri, response::Redirect};
pub use dashboard::sign_in_link;
pub use invitation::invitation_link;
use precast_node::Node;
pub use site::Text;

use crate::{
    base::{certificate_expiry::CertificateExpiry, dashboard_path::DASHBOARD_PATH, public_url::PublicUrl},
    gateway::Gateway,
    routing::routes::Pages,
};

/// The pages of the public listener.
pub(crate) fn pages(
    node: Node,
    public_url: PublicUrl,
    texts: &[Text],
    web_root: Option<PathBuf>,
    gateway: Arc<Gateway>,
    certificate_expiry: CertificateExpiry,
) -> Pages {
    let has_web_app = web_root.is_some() || gateway.mount_for(invitation::FORM_PATH).is_some();
    let router = explorer::router(node.clone(), public_url.clone())
        .merge(dashboard::router(node.clone(), public_url.clone(), gateway, certificate_expiry))
        .merge(invitation::router(node, public_url, has_web_app))
        .merge(site::router(texts, web_root));
    let fixed_paths = [explorer::BROWSE_PATH, DASHBOARD_PATH, invitation::PATH].map(str::to_owned);
    let paths = texts.iter().map(|text| text.path.clone()).chain(fixed_paths).collect();
    Pages { router, counted_prefix: explorer::BROWSE_PATH, paths, redirect: invitation::fill_in_code }
}

/// Leads every request to the same target at the public URL.
pub(crate) fn redirect_router(public_url: PublicUrl) -> Router {
    Router::new().fallback(async move |uri: Uri| {
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        Redirect::permanent(&public_url.join(target))
    })
}
