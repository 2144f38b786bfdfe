//! `precast takeover`, from a dump that is written here in the Go reference server's form.

mod old_data;
mod settings;

use std::{fs, path::Path, time::Duration};

use precast_protocol::{Draft, Proof, SecretKey, SignedDocument, Signer, Time};
use serde_json::{Value, json};

use crate::harness::*;

const KEY: &str = "0000000000000000000000000000000000000000000000000000000000000017";
const TAKEOVER: &str = "takeover config dump.commits.jsonl dump.metas.jsonl";

#[derive(Default)]
struct Dump(Vec<SignedDocument>);

impl Dump {
    fn sign(&mut self, signer: &Signer, second: u64, draft: Draft) -> SignedDocument {
        self.0.push(signer.sign(&draft, at(second)));
        self.0.last().unwrap().clone()
    }

    /// As everything from the older protocol is.
    fn unsigned(&mut self, signer: &Signer, second: u64, draft: Draft) {
        self.0.push(SignedDocument::new(
            signer.sign(&draft, at(second)).document,
            Proof::Other(json!({"type": "none"})),
        ));
    }

    fn row(&mut self, author: &Signer, second: u64, timeline: &str, href: &str) {
        let key = timeline.parse::<precast_protocol::Key>().unwrap().reference_key(href).unwrap();
        self.0.push(SignedDocument::generated_reference(&key, href, author.ccid(), at(second)));
    }

    fn write(mut self, folder: &Path, residents: &[&Signer], last_lines: &str) {
        self.0.sort_by_key(|signed| signed.parse().unwrap().cdid);
        let commits: String = self.0.iter().map(|signed| format!("{}\r\n", json!(signed))).collect();
        let meta = |signer: &&Signer| {
            format!("{}\n", json!({"ccid": signer.ccid().as_str(), "info": "{\"email\":\"a@a.test\"}"}))
        };
        fs::write(folder.join("dump.commits.jsonl"), format!("\u{feff}{commits}\n{last_lines}")).unwrap();
        fs::write(folder.join("dump.metas.jsonl"), residents.iter().map(meta).collect::<String>()).unwrap();
        fs::create_dir(folder.join("config")).unwrap();
        let first = "concrnt:\n  fqdn: old.test\n  layer: first\n  registration: open\n  privatekey: ''\nmeta:\n  nickname: Old\n  logo:\n\
                     static:\n  tos: tos.txt\nservices:\n  - name: media\nintegrations:\n  vapidPrivateKey: hush\n  captchaSecret: hush\n";
        fs::write(folder.join("config/10-main.yaml"), first).unwrap();
        fs::write(
            folder.join("config/20-secret.yaml"),
            format!("concrnt:\n  privatekey: {KEY}\n  layer: second\n  fqdn: ''\n"),
        )
        .unwrap();
        fs::write(folder.join("tos.txt"), "Be kind.").unwrap();
    }
}

fn at(second: u64) -> Time {
    time("2025-01-01T00:00:00Z") + Duration::from_secs(second)
}

/// The reasons for the refused lines, and what it says besides.
fn take_over(folder: &Path, flags: &str) -> (Vec<String>, String) {
    let output = precast(folder, &format!("{TAKEOVER} {flags}")).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    let reason = |line: &str| serde_json::from_str::<Value>(line).unwrap()["reason"].as_str().unwrap().into();
    (String::from_utf8(output.stdout).unwrap().lines().map(reason).collect(), notes)
}

async fn moves_in(folder: &Path, flags: &str) {
    let [alice, old, gone, far] = [(); 4].map(|()| Signer::master(SecretKey::generate()));
    let key = |owner: &Signer, path: &str| format!("cckv://{}/{path}", owner.ccid());
    let (mut dump, home) = (Dump::default(), key(&alice, "home"));
    // Alice's only Entity Document is later than what she wrote.
    dump.sign(&alice, 999, Draft::entity("old.test"));
    dump.unsigned(&old, 0, Draft::entity("old.test"));
    dump.unsigned(&old, 1, record(&key(&old, "migrated")));
    dump.sign(&gone, 0, Draft::entity("old.test"));
    dump.sign(&gone, 1, record(&key(&gone, "post")));
    dump.sign(&far, 0, Draft::entity("far.test"));
    // Her clock is ahead, so a row and a like come before their post. Its subkey is nowhere to be found.
    let phone = Signer::subkey(SecretKey::generate(), key(&alice, "keys/phone").parse().unwrap()).unwrap();
    dump.row(&alice, 8, &home, &key(&alice, "posts/1"));
    dump.sign(&far, 9, Draft::association(key(&alice, "posts/1"), "like", json!({})));
    dump.sign(&phone, 10, record(&key(&alice, "posts/1")).schema("post").distribute(&home));
    // A key that is written, liked, deleted and written again.
    dump.sign(&alice, 20, record(&key(&alice, "posts/2")).distribute(&home));
    dump.row(&alice, 21, &home, &key(&alice, "posts/2"));
    dump.sign(&far, 22, Draft::association(key(&alice, "posts/2"), "like", json!({})));
    dump.sign(&alice, 23, Draft::delete(key(&alice, "posts/2")));
    dump.sign(&alice, 24, Draft::record(key(&alice, "posts/2"), "again"));
    dump.sign(&alice, 25, Draft::delete(key(&alice, "collected")));
    let retained = dump.sign(&alice, 30, record(&key(&alice, "diary")).retain()).parse().unwrap().ccfs();
    dump.sign(&alice, 31, record(&key(&alice, "diary/1")));
    dump.sign(&alice, 32, record(&key(&alice, "diary")).policy(naming("t/restrict-readers", &[])));
    // Another server's posts, in a timeline that no longer lets their author write.
    dump.row(&far, 40, &home, &key(&far, "posts/kept"));
    dump.row(&far, 41, &home, &key(&far, "drafts/regretted"));
    dump.sign(&far, 42, Draft::delete(key(&far, "drafts/*")));
    dump.0.push(far.sign(&Draft::ack(alice.ccid().as_str(), "follow"), at(50)).derive_acked().unwrap());
    // A like whose post the reference has collected, and a new post at that key.
    dump.sign(&far, 51, Draft::association(key(&alice, "posts/3"), "like", json!({})));
    let spent = dump.sign(&alice, 52, Draft::delete(key(&alice, "posts/3")));
    dump.sign(&alice, 53, record(&key(&alice, "posts/3")));
    // A lock that is past a ceiling here.
    dump.sign(&alice, 54, record(&key(&alice, "vault/1")));
    dump.sign(&alice, 55, record(&key(&alice, "vault")).policy(json!({"entries": vec![json!({}); 17]})));
    // Timelines whose founder has left.
    for (name, timeline) in
        [("club", "cckv://old.test/concrnt.world/communities/club".into()), ("den", key(&gone, "den"))]
    {
        dump.sign(&gone, 56, record(&timeline).policy(naming("t/restrict-readers", &[])));
        dump.sign(&alice, 57, record(&key(&alice, name)).distribute(timeline));
    }
    dump.sign(&gone, 2, Draft::association(key(&alice, "posts/1"), "like", json!({})));
    let forged =
        json!(alice.sign(&record(&key(&alice, "forged")), at(60))).to_string().replace("the text", "no text");
    dump.write(folder, &[&alice, &old], &format!("{forged}\n{{\"document\":"));

    let (dry_reasons, dry_notes) = take_over(folder, &format!("{flags} --dry-run"));
    assert!(!folder.join("precast-data").exists());
    let (reasons, notes) = take_over(folder, flags);
    assert_eq!((&reasons, notes.lines().next()), (&dry_reasons, dry_notes.lines().next()));
    assert!(
        notes.starts_with("2 accounts and 24 commits taken, 3 not needed, 7 lines refused"),
        "{notes}{reasons:?}"
    );
    for (reason, cause) in reasons.iter().zip([
        "no account here",
        "no account here",
        "any more",
        "policy that protects it",
        "16 entries",
        "not made by the author",
        "invalid JSON",
    ]) {
        assert!(reason.contains(cause), "{reason}");
    }
    assert!(
        ["the service \"media\"", "vapidPrivateKey", "captchaSecret", "middle of a line"]
            .iter()
            .all(|name| notes.contains(name))
            && !notes.contains("hush")
    );
    let (again, notes) = take_over(folder, flags);
    assert!(again == reasons && notes.starts_with("0 accounts and 0 commits"), "{notes}");
    succeeds(&mut precast(folder, &format!("check {flags}")));

    let process = Process::serve(folder, "--config precast-data/precast.toml");
    let get = async |target: &str| {
        let response = http().get(format!("{}{target}", process.url)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    let api = async |target: String| {
        serde_json::from_str::<Value>(&get(&format!("/api/v2/{target}")).await.1).unwrap()
    };
    let server = api("resolve?uri=cckv://old.test".into()).await;
    assert_eq!(server["csid"], KEY.parse::<SecretKey>().unwrap().address().csid());
    assert_eq!(
        [&server["layer"], &server["meta"]["nickname"], &server["meta"]["registration"]],
        ["second", "Old", "open"]
    );
    assert_eq!(get("/tos").await.1, "Be kind.");
    let feed = api(format!("timeline/recent?uris={home}")).await;
    let hrefs = Vec::from_iter(feed.as_array().unwrap().iter().map(|entry| entry["href"].as_str().unwrap()));
    assert_eq!(hrefs, [key(&far, "posts/kept"), key(&alice, "posts/1")]);
    assert_eq!(api(format!("query?parent={home}&schema=post")).await["prev"], at(10).to_string());
    assert_eq!(api(format!("association-counts?uri={}", key(&alice, "posts/1"))).await, json!({"like": 1}));
    assert_eq!(api(format!("association-counts?uri={}", key(&alice, "posts/2"))).await, json!({}));
    assert_eq!(api(format!("association-counts?uri={}", key(&alice, "posts/3"))).await, json!({}));
    assert_eq!(api(format!("acknowledge-counts?to={}", alice.ccid())).await, json!({"follow": 1}));
    for (uri, status) in [
        (key(&alice, "posts/2"), 200),
        (key(&old, "migrated"), 200),
        (retained, 200),
        (key(&alice, "diary/1"), 403),
        (key(&alice, "club"), 403),
        (key(&alice, "den"), 403),
    ] {
        assert_eq!(get(&format!("/api/v2/resolve?uri={uri}")).await.0, status, "{uri}");
    }
    // Neither is refused: the first is in the log, and the second finds a row that has only its own time.
    let mut regret = far.sign(&Draft::delete(key(&far, "posts/kept")), std::time::SystemTime::now().into());
    regret.references.insert(
        key(&far, "posts/kept"),
        far.sign(&record(&key(&far, "posts/kept")).distribute(&home), at(39)),
    );
    for delete in [spent, regret] {
        assert_eq!(
            http()
                .post(format!("{}/api/v2/commit", process.url))
                .body(json!(delete).to_string())
                .send()
                .await
                .unwrap()
                .status(),
            200
        );
    }
    assert_eq!(api(format!("timeline/recent?uris={home}")).await.as_array().unwrap().len(), 1);
    let client = precast_client::Client::builder(&process.url).signer(old.clone()).build().unwrap();
    client.commit(&record(&key(&old, "new"))).await.unwrap();
    assert_eq!(
        json_lines(&mut precast(folder, &format!("users {flags}")))[0]["meta"],
        json!({"email": "a@a.test"})
    );
}

#[tokio::test]
async fn a_dump_is_taken_over_with_its_key_whatever_the_order_of_its_lines() {
    moves_in(tempfile::tempdir().unwrap().path(), "").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dump_is_taken_over_into_postgres() {
    let (folder, cluster) = cluster::Cluster::throw_away().unwrap();
    moves_in(folder.path(), &format!("--database {}", cluster.url("postgres"))).await;
}

#[test]
fn a_mistake_is_named_before_anything_is_made_and_never_shows_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let alice = Signer::master(SecretKey::generate());
    Dump(vec![alice.sign(&Draft::entity("old.test"), at(0))]).write(folder, &[&alice], "");
    fails(&mut precast(folder, &TAKEOVER.replace("dump.metas.jsonl", "empty")), "cannot read empty");
    fs::write(folder.join("empty"), "").unwrap();
    fails(&mut precast(folder, &TAKEOVER.replace("dump.metas.jsonl", "empty")), "is empty");
    fails(&mut precast(folder, "takeover config dump.metas.jsonl dump.commits.jsonl"), "in that order");
    fails(
        &mut precast(folder, &TAKEOVER.replace("config", "config/10-main.yaml")),
        "concrnt.privatekey is missing",
    );
    fs::write(folder.join("config/30-bad.yaml"), "concrnt:\n  fqdn: other.test").unwrap();
    fails(&mut precast(folder, TAKEOVER), "the first lives at old.test");
    fs::write(folder.join("config/30-bad.yaml"), format!("concrnt:\n  privatekey: {KEY}\n layer: ["))
        .unwrap();
    fails(&mut precast(folder, TAKEOVER), "30-bad.yaml");
    assert!(!String::from_utf8_lossy(&precast(folder, TAKEOVER).output().unwrap().stderr).contains("0017"));
    assert!(!folder.join("precast-data").exists());

    fs::remove_file(folder.join("config/30-bad.yaml")).unwrap();
    drop(Process::serve(folder, ""));
    fails(&mut precast(folder, &format!("{TAKEOVER} --dry-run")), "belongs to another server");
}
