//! PostgreSQL, and several real servers on it.

mod connections;
mod migration;
mod outages;
mod plans;
mod races;
mod reads;
mod rebuild;
mod round_trips;

use precast_client::{Client, Query, Request};
use precast_protocol::{Draft, SecretKey, SignedDocument, Signer, Time};
use tempfile::TempDir;

use crate::harness::{cluster::Cluster, *};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tests_of_the_router_pass_on_postgres() {
    // The tests of the wire run the clock ahead, which a database's timeouts would notice.
    cluster::run_tests_again("--skip command:: --skip processes:: --skip wire::").unwrap();
}

/// Two replicas that have started together on an empty database.
struct Pair {
    replicas: [Process; 2],
    flags: String,
    cluster: Cluster,
    folder: TempDir,
}

impl Pair {
    fn start(flags: &str) -> Self {
        let (folder, cluster) = Cluster::throw_away().unwrap();
        let flags = format!(
            "--database {} --registration open --admin-listen 127.0.0.1:0 {flags}",
            cluster.url("postgres")
        );
        let replicas = std::thread::scope(|scope| {
            [(); 2]
                .map(|()| scope.spawn(|| Process::serve(folder.path(), &flags)))
                .map(|start| start.join().unwrap())
        });
        Self { replicas, flags, cluster, folder }
    }

    fn client(&self, replica: usize, signer: Option<&Signer>) -> Client {
        signer
            .into_iter()
            .cloned()
            .fold(Client::builder(&self.replicas[replica].url), |builder, signer| builder.signer(signer))
            .retries(0)
            .build()
            .unwrap()
    }

    async fn user(&self) -> Signer {
        let signer = Signer::master(SecretKey::generate());
        self.client(0, Some(&signer)).register(None, None).await.unwrap();
        signer
    }

    /// The status, and whether the commit was applied.
    async fn commit(&self, replica: usize, signed: &SignedDocument) -> (u16, bool) {
        let reply = http()
            .post(format!("{}/api/v2/commit", self.replicas[replica].url))
            .body(serde_json::json!(signed).to_string())
            .send()
            .await
            .unwrap();
        (
            reply.status().as_u16(),
            serde_json::from_slice::<serde_json::Value>(&reply.bytes().await.unwrap()).unwrap()["ccfs"]
                .is_string(),
        )
    }

    async fn write(&self, replica: usize, signer: &Signer, draft: Draft) -> SignedDocument {
        let signed = signer.sign(&draft, now());
        assert_eq!(self.commit(replica, &signed).await.0, 200);
        signed
    }

    async fn keys(&self, replica: usize, prefix: &str) -> Vec<String> {
        let page =
            self.client(replica, None).send(Request::page(Query::prefix(prefix).limit(100))).await.unwrap();
        page.items.iter().map(|item| item.cckv().unwrap().to_owned()).collect()
    }
}

fn now() -> Time {
    std::time::SystemTime::now().into()
}

fn key(signer: &Signer, path: &str) -> String {
    format!("cckv://{}/{path}", signer.ccid())
}
