//! What is served outside the API: the explorer, the dashboard, the operator's texts, a web app, and the other listeners' routes.

mod admin;
mod dashboard;
mod explorer;
mod invitation;
mod markup;
mod site;
mod web_app;

use std::path::PathBuf;

pub(crate) use admin::Admin;
use axum::{Router, http::Uri, response::Redirect};
pub use dashboard::sign_in_link;
pub use invitation::invitation_link;
use precast_node::Node;
pub use site::Text;

use crate::{
    base::{certificate_expiry::CertificateExpiry, public_url::PublicUrl},
    routing::routes::Pages,
};

/// The pages of the public listener.
pub(crate) fn pages(
    node: Node,
    public_url: PublicUrl,
    texts: &[Text],
    web_root: Option<PathBuf>,
    certificate_expiry: CertificateExpiry,
) -> Pages {
    let router = explorer::router(node.clone(), public_url.clone())
        .merge(dashboard::router(node.clone(), public_url.clone(), certificate_expiry))
        .merge(invitation::router(node, public_url, web_root.is_some()))
        .merge(site::router(texts, web_root));
    Pages { router, counted_prefix: explorer::BROWSE_PATH }
}

/// Leads every request to the same target at the public URL.
pub(crate) fn redirect_router(public_url: PublicUrl) -> Router {
    Router::new().fallback(async move |uri: Uri| {
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        Redirect::permanent(&public_url.join(target))
    })
}
