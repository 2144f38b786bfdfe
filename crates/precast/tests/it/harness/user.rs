use std::time::Duration;

use axum::http::{Request, request::Builder};
use precast_protocol::{Claims, Draft, SecretKey, SignedDocument, Signer};
use serde_json::{Value, json};

use super::{Reply, Server, encode, record};

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) server: Server,
    pub(crate) signer: Signer,
    pub(crate) token: Option<String>,
}

impl User {
    pub(crate) fn new(server: &Server, secret: SecretKey) -> Self {
        Self::signing_with(server, Signer::master(secret))
    }

    pub(crate) fn signing_with(server: &Server, signer: Signer) -> Self {
        let claims = Claims::new(
            signer.ccid().as_str(),
            Claims::USER,
            server.domain(),
            server.now() + Duration::from_hours(9999),
        );
        Self { server: server.clone(), token: Some(signer.token(&claims)), signer }
    }

    /// The same user at another server, with a token that names its home, as the official client's does.
    pub(crate) fn visiting(&self, server: &Server) -> Self {
        let issuer = format!("{}@{}", self.root(), self.server.domain());
        let claims =
            Claims::new(&issuer, Claims::USER, server.domain(), server.now() + Duration::from_hours(9999));
        Self { server: server.clone(), token: Some(self.signer.token(&claims)), signer: self.signer.clone() }
    }

    /// Signs with its Entity Document bundled.
    pub(crate) async fn introduce(&self, draft: Draft) -> SignedDocument {
        let mut signed = self.sign(draft);
        signed.references.insert(
            self.root(),
            serde_json::from_value(self.resolve(&self.root()).await.expect(200).json()).unwrap(),
        );
        signed
    }

    pub(super) fn guest(server: &Server) -> Self {
        Self { token: None, ..Self::new(server, SecretKey::generate()) }
    }

    pub(crate) fn ccid(&self) -> &str {
        self.signer.ccid().as_str()
    }

    pub(crate) fn root(&self) -> String {
        format!("cckv://{}", self.ccid())
    }

    pub(crate) fn key(&self, path: &str) -> String {
        format!("{}/{path}", self.root())
    }

    /// Signs at a time later than any before.
    pub(crate) fn sign(&self, draft: Draft) -> SignedDocument {
        self.signer.sign(&draft, self.server.tick())
    }

    /// Signs any JSON, with `kind`, `value`, `author` and `createdAt` filled in where it has none.
    pub(crate) fn sign_json(&self, mut document: Value) -> SignedDocument {
        let usual = json!({"kind": "record", "value": {}, "author": self.ccid(), "createdAt": self.server.tick().to_string()});
        for (name, value) in usual.as_object().unwrap() {
            document.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        self.signer.sign_text(document.to_string())
    }

    pub(crate) async fn register(&self, mut body: Value) -> Reply {
        let entity = self.sign(Draft::entity(self.server.domain()));
        (body["document"], body["proof"]) = (json!(entity.document), json!(entity.proof));
        self.server.post("/api/v2/register", body.to_string()).await
    }

    /// Enacts a subkey, and gives the user that signs with it and the Enact Document.
    pub(crate) async fn subkey(&self, path: &str) -> (Self, SignedDocument) {
        let secret = SecretKey::generate();
        let enactment = self.write(Draft::enact(self.key(path), secret.address())).await;
        (
            Self::signing_with(
                &self.server,
                Signer::subkey(secret, self.key(path).parse().unwrap()).unwrap(),
            ),
            enactment,
        )
    }

    pub(crate) async fn commit(&self, draft: Draft) -> Reply {
        self.server.commit(&self.sign(draft)).await
    }

    /// Commits what has to be accepted, and gives the answer.
    pub(crate) async fn write(&self, draft: Draft) -> SignedDocument {
        serde_json::from_value(self.commit(draft).await.expect(200).json()).unwrap()
    }

    /// Commits many drafts in one batch. All have to be accepted.
    pub(crate) async fn write_all(&self, drafts: impl IntoIterator<Item = Draft>) {
        let messages =
            Vec::from_iter(drafts.into_iter().map(|draft| super::commit_message(&self.sign(draft))));
        for reply in self.batch(&messages).await {
            reply.expect(200);
        }
    }

    /// Writes a record at each path, in order.
    pub(crate) async fn put(&self, paths: &[&str]) {
        for path in paths {
            self.write(record(&self.key(path))).await;
        }
    }

    pub(crate) async fn delete(&self, target: &str) -> Reply {
        self.commit(Draft::delete(target)).await
    }

    pub(crate) fn request(&self, method: &str, target: &str) -> Builder {
        let request = Request::builder().method(method).uri(target);
        self.token
            .iter()
            .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")))
    }

    pub(crate) async fn get(&self, target: &str) -> Reply {
        self.server.send(self.request("GET", target).body("").unwrap()).await
    }

    pub(crate) async fn resolve(&self, uri: &str) -> Reply {
        self.get(&format!("/api/v2/resolve?uri={}", encode(uri))).await
    }

    pub(crate) async fn query(&self, parameters: &str) -> Reply {
        self.get(&format!("/api/v2/query?{parameters}")).await
    }

    /// Where the References in a timeline point, newest first.
    pub(crate) async fn timeline(&self, uri: &str) -> Vec<String> {
        let rows = self.query(&format!("parent={}&limit=100", encode(uri))).await.items();
        let href = |row: Value| {
            serde_json::from_value::<SignedDocument>(row).unwrap().parse().unwrap().href().map(str::to_owned)
        };
        rows.into_iter().filter_map(href).collect()
    }

    /// All that a query lists.
    pub(crate) async fn all_items(&self, parameters: &str) -> Vec<Value> {
        self.pages(&format!("/api/v2/query?{parameters}&limit=100"))
            .await
            .iter()
            .flat_map(Reply::items)
            .collect()
    }

    pub(crate) async fn search(&self, parameters: &str) -> Reply {
        self.get(&format!("/api/v2/search?{parameters}")).await
    }

    /// Every page of a search.
    pub(crate) async fn search_pages(&self, parameters: &str) -> Vec<Value> {
        let mut pages = vec![self.search(parameters).await.expect(200).json()];
        while let Some(next) = pages.last().unwrap()["next"].as_str() {
            assert!(pages.len() < 2000, "the cursors go in a circle");
            pages.push(self.search(&format!("{parameters}&cursor={next}")).await.expect(200).json());
        }
        pages
    }

    /// Every page from `target` on, by the `Link` header.
    pub(crate) async fn pages(&self, target: &str) -> Vec<Reply> {
        let mut pages = vec![self.get(target).await.expect(200)];
        while let Some(link) = pages.last().unwrap().link() {
            assert!(pages.len() < 2000, "the links go in a circle");
            pages.push(self.get(&link).await.expect(200));
        }
        pages
    }
}
