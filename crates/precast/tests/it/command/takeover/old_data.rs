//! What a server that has come from the older protocol has in its dump.

use std::{fs, path::Path};

use precast_protocol::{Draft, Proof, SecretKey, SignedDocument, Signer, schema};
use serde_json::{Value, json};

use super::{Dump, KEY, at, take_over};
use crate::harness::*;

const COMMUNITY: &str = "https://schema.concrnt.world/t/community.json";

/// Takes a dump over, of which no line may be refused, and gives its one resident on the new server.
async fn move_in(dump: Dump, resident: &Signer) -> User {
    let folder = tempfile::tempdir().unwrap();
    dump.write(folder.path(), &[resident], "");
    fs::write(folder.path().join("config/30.yaml"), format!("concrnt:\n  fqdn: {DOMAIN}\n  layer: {LAYER}"))
        .unwrap();
    assert_eq!(take_over(folder.path(), "--data .").0, [""; 0]);
    assert_no_scratch_rows(folder.path()).await;
    let server = Server::in_folder(folder, KEY.parse().unwrap(), std::time::SystemTime::now().into()).await;
    server.check().await;
    User::signing_with(&server, resident.clone())
}

async fn assert_no_scratch_rows(folder: &Path) {
    let store = precast_store::Lmdb::open(folder).unwrap();
    for table in [43, 44, 45].map(precast_store::TableId) {
        assert_eq!(store.snapshot().await.unwrap().row_count(table).await.unwrap(), 0);
    }
}

fn begin() -> (Dump, Signer, impl Fn(&str) -> String) {
    let (mut dump, alice) = (Dump::default(), Signer::master(SecretKey::generate()));
    dump.unsigned(&alice, 0, Draft::entity(DOMAIN));
    let root = format!("cckv://{}", alice.ccid());
    (dump, alice, move |path: &str| format!("{root}/{path}"))
}

fn entry(key: &str, href: &str) -> Draft {
    Draft::record(key, json!({"href": href, "schema": COMMUNITY})).schema(schema::REFERENCE)
}

fn alias(author: &Signer, second: u64, key: &str, post: &str) -> SignedDocument {
    let draft = Draft::record(key, json!({"href": post, "schema": "post"})).schema(schema::REFERENCE);
    SignedDocument::new(author.sign(&draft, at(second)).document, Proof::Reference { href: post.into() })
}

#[tokio::test]
async fn a_lists_entries_are_found_by_their_schema_also_after_being_removed_and_added_again() {
    let (mut dump, alice, key) = begin();
    let (local, edited) =
        (format!("cckv://{DOMAIN}/communities/local"), format!("cckv://{DOMAIN}/communities/edited"));
    dump.unsigned(&alice, 1, record(&local).schema(COMMUNITY));
    dump.unsigned(&alice, 2, record(&key("timeline")).schema(COMMUNITY));
    let targets = [
        ("a", local),
        ("b", key("timeline")),
        ("c", "cckv://far.test/community".into()),
        ("d", edited.clone()),
    ];
    for (name, href) in &targets {
        let entry_key = key(&format!("list/{name}"));
        dump.unsigned(&alice, 10, entry(&entry_key, href));
        dump.unsigned(&alice, 11, Draft::delete(&entry_key));
        dump.unsigned(&alice, 12, entry(&entry_key, href));
    }
    dump.sign(&alice, 13, entry(&key("list/e"), "cckv://far.test/other"));
    dump.unsigned(&alice, 14, entry(&key("list/removed"), "cckv://far.test/other"));
    dump.unsigned(&alice, 15, Draft::delete(key("list/removed")));
    // Its first version has been collected, so the entries come before it.
    dump.sign(&alice, 20, record(&edited).schema(COMMUNITY));
    // A row with no proof still goes with its post.
    dump.unsigned(&alice, 30, record(&key("post")).distribute(key("timeline")));
    dump.unsigned(
        &alice,
        30,
        entry(
            &format!("{}/{}", key("timeline"), precast_protocol::Cdid::hash_based(&key("post"))),
            &key("post"),
        ),
    );

    let alice = move_in(dump, &alice).await;
    let listed = alice
        .query(&format!("parent={}&schema={}&orderby=key&order=asc", key("list"), encode(COMMUNITY)))
        .await;
    assert_eq!(listed.paths(), ["list/a", "list/b", "list/c", "list/d", "list/e"]);
    assert_eq!(alice.timeline(&key("timeline")).await, [key("post")]);
    alice.delete(&key("post")).await.expect(200);
    assert_eq!(alice.timeline(&key("timeline")).await, [""; 0]);
}

#[tokio::test]
async fn a_post_with_a_malformed_destination_is_kept_as_protected_as_it_was() {
    let (mut dump, alice, key) = begin();
    dump.sign(&alice, 1, record(&key("club")).policy(naming("t/restrict-readers", &[])));
    let mut post = |path: &str, distributes: Value| {
        let document = json!({
            "kind": "record", "key": key(path), "value": path, "distributes": distributes,
            "author": alice.ccid().as_str(), "createdAt": at(2).to_string(),
        });
        dump.0.push(alice.sign_text(document.to_string()));
    };
    post("open", json!(["", null, "undefined", "https://far.test/t", "cckv://far.test", key("timeline")]));
    post("in-the-club", json!([key("club").replace("/club", "@old.test/club")]));
    dump.row(&alice, 3, &key("timeline"), &key("open"));

    let alice = move_in(dump, &alice).await;
    assert_eq!(alice.timeline(&key("timeline")).await, [key("open")]);
    let elsewhere = User::signing_with(&Server::start().await, alice.signer.clone());
    elsewhere.server.set_time(alice.server.now());
    elsewhere.register(json!({})).await.expect(200);
    let export = alice.get("/api/v2/repository").await.text();
    let signed_lines = Vec::from_iter(export.lines().filter(|line| !line.contains(r#""none""#))).join("\n");
    assert_eq!(import(&elsewhere, signed_lines).await, json!([]));
    for server in [&alice.server, &elsewhere.server] {
        server.guest().resolve(&key("open")).await.expect(200);
        server.guest().resolve(&key("in-the-club")).await.expect(403);
    }
    alice.delete(&key("open")).await.expect(200);
    assert_eq!(alice.timeline(&key("timeline")).await, [""; 0]);
}

async fn import(user: &User, lines: String) -> Value {
    user.server.send(user.request("POST", "/api/v2/repository").body(lines).unwrap()).await.json()
}

#[tokio::test]
async fn an_alias_survives_a_takeover_and_an_import_whichever_comes_first() {
    let (mut dump, alice, key) = begin();
    let (post, old_link) = (key("posts/1"), key("concrnt.world/v1/m1"));
    let lines = [
        alias(&alice, 5, &old_link, &post),
        alice.sign(&Draft::association(&old_link, "like", json!({})), at(6)),
        alice.sign(&record(&post).schema("post"), at(5)),
    ];
    dump.0.extend(lines.clone());
    let taken_over = move_in(dump, &alice).await;
    let imported = User::signing_with(&Server::start().await, alice.clone());
    imported.register(json!({})).await.expect(200);
    assert_eq!(import(&imported, lines.map(|line| json!(line).to_string()).join("\n")).await, json!([]));
    for user in [&taken_over, &imported] {
        assert!(user.resolve(&old_link).await.expect(302).header("location").unwrap().ends_with("posts%2F1"));
        assert_eq!(
            user.get(&format!("/api/v2/association-counts?uri={old_link}")).await.json(),
            json!({"like": 1})
        );
    }
}

#[tokio::test]
async fn an_alias_is_taken_only_in_an_import_for_its_authors_own_post_at_a_free_key() {
    let server = Server::start().await;
    let [alice, mallory] = server.users().await;
    let (post, taken) = (alice.key("post"), alice.key("concrnt.world/v1/m2"));
    alice.write(record(&taken)).await;
    alice.write(record(&post).schema("post")).await;
    mallory.write(record(&mallory.key("post")).schema("post")).await;
    let fresh = |key: &str, href: &str| {
        let draft = Draft::reference(key, href);
        SignedDocument::new(alice.sign(draft).document, Proof::Reference { href: href.into() })
    };
    let mut good = fresh(&alice.key("concrnt.world/v1/m1"), &post);
    good.references.insert(post.clone(), serde_json::from_value(alice.resolve(&post).await.json()).unwrap());
    server.commit(&good).await.expect(400);
    for (importer, line) in [
        (&mallory, good.clone()),
        (&alice, fresh(&alice.key("concrnt.world/v1/m3"), &mallory.key("post"))),
        (&alice, fresh(&alice.key("concrnt.world/v1/m1/below"), &post)),
        (&alice, fresh(&alice.key("concrnt.world/v1/t1"), &post)),
        (&alice, fresh(&mallory.key("concrnt.world/v1/m1"), &post)),
    ] {
        assert_eq!(import(importer, json!(line).to_string()).await[0]["line"], 1);
    }
    import(&alice, json!(fresh(&taken, &post)).to_string()).await;
    alice.resolve(&taken).await.expect(200);
    assert_eq!(import(&alice, json!(good).to_string()).await, json!([]));
}

#[tokio::test]
async fn a_row_that_came_before_its_post_does_not_list_a_later_post_at_that_key() {
    let ((mut dump, alice, key), folder) = (begin(), tempfile::tempdir().unwrap());
    dump.row(&alice, 8, &key("home"), &key("post"));
    dump.sign(&alice, 10, record(&key("post")).distribute(key("home")));
    dump.sign(&alice, 11, Draft::delete(key("post")));
    dump.sign(&alice, 12, record(&key("post")));
    dump.write(folder.path(), &[&alice], "");
    fs::write(folder.path().join("config/30.yaml"), format!("concrnt:\n  fqdn: {DOMAIN}")).unwrap();
    let (reasons, _) = take_over(folder.path(), "--dry-run");
    assert!(matches!(&reasons[..], [reason] if reason.contains("not in this timeline")), "{reasons:?}");
}
