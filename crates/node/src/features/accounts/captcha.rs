//! Google's reCAPTCHA v2, the only one that the official app can show.

use http::{Request, header::CONTENT_TYPE};
use serde_json::Value;
use url::form_urlencoded::Serializer;

use crate::{
    base::{Error, Result},
    engine::Database,
};

const VERIFY_URL: &str = "https://www.google.com/recaptcha/api/siteverify";
/// Real ones have up to some thousand.
const MAX_ANSWER_BYTES: usize = 16_384;

/// Passes if the server has no captcha. An answer is good only once.
pub(super) async fn verify(database: &Database, answer: &str) -> Result<()> {
    let Some(captcha) = &database.server.settings.services.captcha else { return Ok(()) };
    let refusal = |problem: &str| Error::Refused(format!("captcha verification failed: {problem}"));
    if answer.is_empty() || answer.len() > MAX_ANSWER_BYTES {
        return Err(refusal("this server takes sign-ups only from the page of its web app"));
    }
    let form = Serializer::new(String::new())
        .extend_pairs([("secret", captcha.secret.as_str()), ("response", answer)])
        .finish();
    let request =
        Request::post(VERIFY_URL).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.into());
    let response = database.remote.outbound.send(request.expect("the URL is valid")).await;
    let verdict = response
        .ok()
        .and_then(|response| serde_json::from_slice::<Value>(response.body()).ok())
        .unwrap_or_default();
    if verdict["error-codes"].as_array().into_iter().flatten().any(|code| code == "invalid-input-secret") {
        tracing::error!("reCAPTCHA does not take captcha-secret, so nobody can sign up");
    }
    match verdict["success"].as_bool() {
        Some(true) => Ok(()),
        Some(false) => Err(refusal("it is wrong, used or too old; solve it again")),
        None => Err(Error::Unavailable("the captcha could not be verified just now".into())),
    }
}
