use axum::{Json, Router, http::Request, routing::post};
use precast_node::Captcha;
use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn sign_up_needs_a_captcha_that_google_confirms() {
    let verify = async |form: String| match form.as_str() {
        "secret=s%26t&response=down" => Json(json!("busy")),
        _ => Json(json!({"success": form == "secret=s%26t&response=solved"})),
    };
    let routes = vec![(
        "www.google.com",
        listen(Router::new().route("/recaptcha/api/siteverify", post(verify))).await,
    )];
    let captcha = Some(Captcha { site_key: "site".into(), secret: "s&t".into() });
    let server = Server::with(Config { routes, captcha, ..Config::default() }).await;
    let discovery = server.guest().get("/.well-known/concrnt").await;
    assert!(discovery.json()["meta"]["captchaSiteKey"] == "site" && !discovery.text().contains("s&t"));

    let alice = server.stranger();
    let body = json!(alice.sign(Draft::entity(DOMAIN))).to_string();
    let part = format!(
        "POST /api/v2/register HTTP/1.1\r\nCaptcha: solved\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    server.guest().batch(&[part]).await.remove(0).expect_error(403, "captcha verification failed");
    for (answer, status) in
        [("", 403), ("wrong", 403), ("x&response=solved", 403), ("down", 429), ("solved", 200)]
    {
        alice.resolve(&alice.root()).await.expect(404);
        server
            .send(Request::post("/api/v2/register").header("captcha", answer).body(body.clone()).unwrap())
            .await
            .expect(status);
    }
}
