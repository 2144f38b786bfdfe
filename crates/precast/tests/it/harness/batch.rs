use axum::{body::Body, http::Request};
use precast_protocol::{SignedDocument, batch::Boundary};
use serde_json::json;

use super::{Reply, User};

/// One part with CRLF framing and the boundary `B`.
pub(crate) fn part(id: &str, message: &str) -> String {
    format!("--B\r\nContent-Type: application/http\r\nContent-ID: {id}\r\n\r\n{message}\r\n")
}

pub(crate) fn get_message(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\n\r\n")
}

pub(crate) fn commit_message(signed: &SignedDocument) -> String {
    let body = json!(signed).to_string();
    format!("POST /api/v2/commit HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub(crate) fn batch_body(messages: &[String]) -> String {
    messages.iter().enumerate().map(|(id, message)| part(&id.to_string(), message)).collect::<String>()
        + "--B--\r\n"
}

impl User {
    pub(crate) fn batch_request(&self, body: impl Into<Body>) -> Request<Body> {
        self.request("POST", "/api/v2/batch")
            .header("content-type", "multipart/mixed; boundary=B")
            .body(body.into())
            .unwrap()
    }

    pub(crate) async fn raw_batch(&self, body: impl Into<Body>) -> Reply {
        self.server.send(self.batch_request(body)).await
    }

    pub(crate) async fn json_batch(&self, requests: impl serde::Serialize) -> Reply {
        self.server
            .send(
                self.request("POST", "/api/v2/$batch")
                    .body(json!({ "requests": requests }).to_string())
                    .unwrap(),
            )
            .await
    }

    /// The answer to each message.
    pub(crate) async fn batch(&self, messages: &[String]) -> Vec<Reply> {
        let (ids, replies): (Vec<_>, _) =
            self.raw_batch(batch_body(messages)).await.parts().into_iter().unzip();
        assert_eq!(ids, (0..messages.len()).map(|id| id.to_string().into_bytes()).collect::<Vec<_>>());
        replies
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn parts(self) -> Vec<(Vec<u8>, Reply)> {
        let reply = self.expect(200);
        let boundary = Boundary::from_content_type(reply.header("content-type").unwrap()).unwrap();
        let parts = boundary.parts(reply.body).map(Result::unwrap);
        parts.map(|part| (part.id().to_vec(), part.response().unwrap().into())).collect()
    }
}
