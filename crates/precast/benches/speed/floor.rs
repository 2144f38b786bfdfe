//! The floor: bare axum, returning a fixed body.

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    http::{Uri, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

/// `/?N` gives N bytes.
pub(crate) async fn serve() -> Result<()> {
    let text: &[u8] = vec![b' '; 1 << 20].leak();
    let answer = async move |uri: Uri| {
        let length = uri.query().and_then(|length| length.parse().ok()).unwrap_or(0);
        ([(CONTENT_TYPE, "application/json")], Bytes::from_static(&text[..length]))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("url=http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().route("/", get(answer))).await?)
}
