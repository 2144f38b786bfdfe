//! Data folders of each format version, which every later release has to open whole.
//!
//! `fixtures/format-N` has a folder's store, compressed, and what a server answered from it when it was made. For a
//! new version, add its number below: the first run makes its fixture.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use precast_protocol::{Draft, SecretKey};
use serde_json::{Value, json};

use crate::{harness::*, official_client::replay};

const VERSIONS: [u32; 1] = [1];
const NOW: &str = "2026-08-11T13:00:00Z";

fn key(number: u8) -> SecretKey {
    format!("{number:064x}").parse().unwrap()
}

/// Something of every kind, standing and shelf that needs no peer.
async fn fill(server: &Server) {
    let ([alice, ..], _) = replay(server, usize::MAX).await;
    let dana = User::new(server, key(2));
    dana.register(json!({"meta": {"name": "Dana"}})).await.expect(200);
    dana.write(record(&dana.key("locked")).policy(private())).await;
    dana.delete(&dana.key("locked")).await.expect(200);
    server.advance(Duration::from_hours(10 * 24));
    server.node.gc().collect().await.unwrap();
    for draft in [
        record(&dana.key("a")).retain(),
        record(&dana.key("a")),
        record(&dana.key("a")).policy(private()),
        record(&dana.key("b")),
    ] {
        dana.write(draft).await;
    }
    dana.write(Draft::ack(alice.ccid(), "follow")).await;
    alice.write(Draft::association(dana.key("b"), "reaction", json!({})).variant("🍛")).await;
    dana.write(record(&dana.key("c")).distribute(dana.key("home"))).await;
    dana.delete(&dana.key("c")).await.expect(200);
    let leaver = server.user().await;
    leaver.write(record(&leaver.key("a"))).await;
    server.node.accounts().remove(leaver.signer.ccid()).await.unwrap();
    server.node.tags().add(dana.ccid(), &["role:moderator".into()]).await.unwrap();
    server.node.accounts().issue_invite(Duration::from_hours(1), Some("for Emi".into())).await.unwrap();
    server
        .send(dana.request("POST", "/api/v2/abuse").body(r#"{"target":"a","body":"b"}"#).unwrap())
        .await
        .expect(200);
    dana.write(record(&dana.key("d")).distribute("cckv://far.test/timeline")).await;
}

async fn answers(server: &Server) -> Value {
    let (dana, token) = (User::new(server, key(2)), precast_node::system_token(&server.key, server.now()));
    let items = async |user: &User, target: String| {
        let pages = user.pages(&format!("/api/v2/{target}&limit=100")).await;
        let text = |item: Value| format!("{} {}", item["ccfs"], item["cckv"]).replace('"', "");
        Vec::from_iter(pages.iter().flat_map(Reply::items).map(text))
    };
    json!({
        "log": items(&User { token: Some(token), ..server.guest() }, "replication?order=asc".into()).await,
        "public": items(&server.guest(), "query?prefix=cckv://".into()).await,
        "keys": items(&dana, format!("query?orderby=key&parent={}", dana.root())).await,
        "acks": items(&dana, format!("acknowledges?from={}", dana.ccid())).await,
        "reactions": dana.get(&format!("/api/v2/association-counts?schema=reaction&uri={}", dana.key("b"))).await.json(),
        "users": server.node.accounts().users().await.unwrap(),
        "invites": server.node.accounts().invites().await.unwrap(),
        "reports": server.node.reports().list().await.unwrap(),
        "peers": Vec::from_iter(server.node.peers().list().await.unwrap().into_iter().map(|peer| (peer.peer, peer.backlog + peer.given_up))),
    })
}

async fn make(fixture: &Path) {
    let server = Server::in_folder(tempfile::tempdir().unwrap(), key(1), time("2026-08-01T12:00:00Z")).await;
    fill(&server).await;
    server.node.flush().await.unwrap();
    fs::create_dir_all(fixture).unwrap();
    let mut store = GzEncoder::new(Vec::new(), Compression::best());
    store.write_all(&fs::read(server.folder.path().join("data.mdb")).unwrap()).unwrap();
    fs::write(fixture.join("data.mdb.gz"), store.finish().unwrap()).unwrap();
    fs::write(fixture.join("answers.json"), format!("{:#}\n", answers(&server).await)).unwrap();
    panic!("{} is new; commit it", fixture.display());
}

#[tokio::test]
async fn a_folder_of_each_format_opens_whole_and_takes_commits() {
    for version in VERSIONS {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"));
        if !fixture.exists() {
            make(&fixture).await;
        }
        let (folder, mut store) = (tempfile::tempdir().unwrap(), Vec::new());
        GzDecoder::new(fs::File::open(fixture.join("data.mdb.gz")).unwrap()).read_to_end(&mut store).unwrap();
        fs::write(folder.path().join("data.mdb"), store).unwrap();
        let server = Server::in_folder(folder, key(1), time(NOW)).await;
        let expected: Value =
            serde_json::from_slice(&fs::read(fixture.join("answers.json")).unwrap()).unwrap();
        assert_eq!(answers(&server).await, expected);
        let dana = User::new(&server, key(2));
        dana.delete(&dana.key("b")).await.expect(200);
        server.check().await;
    }
}
