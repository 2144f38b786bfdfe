//! Stores of each format version, which every later release has to open whole.
//!
//! `fixtures/format-N` has a folder's store, the same data as a dump of PostgreSQL, and what a server answered from it
//! when it was made. Each was written by a release of that format. For a new version, add its number below: the first
//! run of each test makes its fixture.

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use precast_protocol::{Draft, SecretKey};
use precast_store::Lmdb;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    harness::{cluster::Cluster, *},
    official_client::replay,
};

const VERSIONS: [u32; 3] = [1, 2, 3];
const NOW: &str = "2026-08-11T13:00:00Z";

fn key(number: u8) -> SecretKey {
    format!("{number:064x}").parse().unwrap()
}

/// Something of every kind, status and table that needs no peer.
async fn fill(server: &Server) {
    let ([alice, ..], _) = replay(server, usize::MAX).await;
    let dana = User::new(server, key(2));
    dana.register(json!({"meta": {"name": "Dana"}})).await.expect(200);
    dana.write(record(&dana.key("locked")).policy(private())).await;
    dana.delete(&dana.key("locked")).await.expect(200);
    server.advance(Duration::from_hours(10 * 24));
    server.node.collect_garbage().await.unwrap();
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
    pack(&fixture.join("data.mdb.gz"), &fs::read(server.folder.path().join("data.mdb")).unwrap());
    fs::write(fixture.join("answers.json"), format!("{:#}\n", answers(&server).await)).unwrap();
    panic!("{} is new; commit it", fixture.display());
}

fn pack(path: &Path, bytes: &[u8]) {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(bytes).unwrap();
    fs::write(path, packed.finish().unwrap()).unwrap();
}

fn unpack(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

fn data_folder(version: u32) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data.mdb"), unpack(&fixture(version).join("data.mdb.gz"))).unwrap();
    fs::write(folder.path().join("server.key"), key(1).to_hex()).unwrap();
    folder
}

async fn expect_whole(server: &Server, version: u32) {
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture(version).join("answers.json")).unwrap()).unwrap();
    assert_eq!(answers(server).await, expected);
    let state = server.node.monitoring().state().await.unwrap();
    assert_eq!(state.backlog + state.given_up, 1, "the rows have not been counted");
    let dana = User::new(server, key(2));
    dana.delete(&dana.key("b")).await.expect(200);
    server.check().await;
}

#[tokio::test]
async fn a_folder_of_each_format_opens_whole_and_takes_commits() {
    for version in VERSIONS {
        if !fixture(version).exists() {
            make(&fixture(version)).await;
        }
        expect_whole(&Server::in_folder(data_folder(version), key(1), time(NOW)).await, version).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_of_each_format_opens_whole_and_takes_commits() {
    for version in VERSIONS {
        let (folder, cluster) = Cluster::throw_away().unwrap();
        let (url, dump) = (cluster.url("postgres"), fixture(version).join("postgres.sql.gz"));
        if !dump.exists() && VERSIONS.last() == Some(&version) {
            succeeds(&mut precast(
                data_folder(version).path(),
                &format!("migrate-store --from . --to {url}"),
            ));
            pack(&dump, cluster::dump(&url).as_bytes());
            panic!("{} is new; commit it", dump.display());
        }
        fs::write(folder.path().join("dump.sql"), unpack(&dump)).unwrap();
        cluster::psql(&url, &format!("\\include {}/dump.sql", folder.path().display()));
        assert_eq!(cluster::psql(&url, "SELECT max(number) FROM migrations"), version.to_string());
        expect_whole(&Server::in_database(&url, key(1), time(NOW)).await, version).await;

        // A replica of the first release begins every transaction by reading one of these columns.
        let columns = "SELECT count(*) FROM information_schema.columns WHERE table_name = 'state' \
            AND column_name IN ('last_bulletin', 'generation')";
        assert_eq!(cluster::psql(&url, columns), "0");
    }
}

#[test]
fn an_older_folder_is_only_read_until_no_other_process_has_it_open() {
    let folder = data_folder(1);
    let (folder, store) = (folder.path(), || fs::read(folder.path().join("data.mdb")).unwrap());
    let before = store();
    let older_process = Lmdb::open(folder).unwrap();
    fails(&mut precast(folder, "invite --data ."), "stop the older precast first");
    refuses_to_serve(
        folder,
        &format!("--data . --domain {DOMAIN} --layer {LAYER}"),
        "stop the older precast first",
    );
    let elsewhere = tempfile::tempdir().unwrap();
    succeeds(precast(folder, "backup --data .").arg(elsewhere.path().join("backup")));
    succeeds(&mut precast(folder, "check --data ."));
    assert!(store() == before);

    drop(older_process);
    succeeds(&mut precast(folder, "invite --data ."));
}
