//! The explorer's pages as HTML. `in_chromium` has them as a person sees them.

mod filters;
mod in_chromium;
mod posts;

use precast_client::world::{self, Post, Profile};
use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

fn href(page: &str, relation: &str) -> Option<String> {
    Some(page.split_once(&format!("rel=\"{relation}\" href=\""))?.1.split_once('"')?.0.replace("&amp;", "&"))
}

fn rows(page: &str) -> &str {
    page.split_once("id=\"rows\"").unwrap().1.split_once("</ul>").unwrap().0
}

/// The texts of the posts in a page, or in a part of one.
fn words(page: &str) -> Vec<&str> {
    page.split("<p class=\"words\"><bdi>").skip(1).map(|rest| rest.split_once("</bdi>").unwrap().0).collect()
}

async fn explore(server: &Server, parameters: &str) -> String {
    server.guest().get(&format!("/explore{parameters}")).await.expect(200).text()
}

/// A user with a name and three timelines.
async fn member(server: &Server, name: &str) -> (User, Profile) {
    let user = server.user().await;
    let profile = Profile::of(user.signer.ccid());
    user.write(Draft::record(profile.key(), json!({"username": name})).schema(world::schema::PROFILE)).await;
    user.write_all(profile.timelines().map(|(_, timeline)| timeline)).await;
    (user, profile)
}

/// Gives its key.
async fn publish(user: &User, post: Post) -> String {
    let (key, draft) = post.draft(&Profile::of(user.signer.ccid()), user.server.tick());
    user.write(draft).await;
    key
}

#[tokio::test]
async fn pages_and_the_tree_skip_what_is_private() {
    let server = Server::start().await;
    let (alice, recluse) = (server.user().await, server.user().await);
    alice.write(Draft::record(alice.key("notes/z"), "readable")).await;
    alice
        .write_all((0..700).map(|number| record(&alice.key(&format!("notes/{number}"))).policy(private())))
        .await;
    recluse.write(record(&recluse.key("diary")).policy(private())).await;
    for parameters in [String::new(), format!("?uri={}", alice.key("notes"))] {
        let page = explore(&server, &parameters).await;
        assert_eq!((words(rows(&page)), href(&page, "next")), (vec!["readable"], None));
        assert!(!page.contains(recluse.ccid()));
    }
    let page = explore(&server, &format!("?uri={}", alice.key("notes"))).await;
    assert!(page.split_once("<aside").unwrap().1.contains("<bdi>z</bdi>"));
    assert!(
        explore(&server, &format!("?uri={}", recluse.root()))
            .await
            .contains("Nothing public is listed here.")
    );
}

#[tokio::test]
async fn it_shows_only_what_a_guest_may_see_whoever_asks() {
    let alice = Server::start().await.user().await;
    let secret = alice
        .write(
            Draft::record(alice.key("concrnt.world/profiles/main"), json!({"username": "MARKER"}))
                .policy(private()),
        )
        .await;
    alice.write(Draft::reference(alice.key("link"), secret.cckv.as_ref().unwrap())).await;
    assert_eq!(alice.get("/").await.header("location"), Some("/explore"));
    for (target, status) in [
        (String::new(), 200),
        ("?uri=cckv://".into(), 200),
        (format!("?uri={}", alice.ccid()), 200),
        (format!("?uri={}", secret.cckv.as_ref().unwrap()), 200),
        (format!("/document?uri={}", alice.key("link")), 200),
        (format!("/document?uri={}", secret.cckv.unwrap()), 403),
        (format!("/document?uri={}", secret.ccfs.unwrap()), 403),
        (format!("/document?uri={}", alice.key("missing")), 404),
        ("/document".into(), 400),
        ("?since=yesterday".into(), 400),
        ("?uri=%FF".into(), 400),
        ("/nope".into(), 404),
    ] {
        let page = alice.get(&format!("/explore{target}")).await.expect(status);
        assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
        assert_eq!(page.header("cache-control"), Some("no-cache"));
        assert!(page.text().starts_with("<!DOCTYPE html>") && !page.text().contains("MARKER"), "{target}");
    }
}

#[tokio::test]
async fn pages_lead_back_the_way_they_came_even_through_ties() {
    let alice = Server::start().await.user().await;
    for number in 0..7 {
        let document = json!({"key": alice.key(&number.to_string()), "createdAt": format!("2026-08-01T11:00:0{}Z", number / 5)});
        alice.server.commit(&alice.sign_json(document)).await.expect(200);
    }
    for view in ["view=keys", "view=children&order=asc", "view=prefix&since=2026-08-01&until=2026-08-01"] {
        let mut pages =
            vec![alice.get(&format!("/explore?uri={}&limit=2&{view}", alice.root())).await.text()];
        while let Some(next) = href(pages.last().unwrap(), "next") {
            pages.push(alice.get(&next).await.text());
        }
        assert_eq!(
            pages.iter().map(|page| rows(page).matches("<li>").count()).collect::<Vec<_>>(),
            [2, 2, 2, 1]
        );
        let mut page = pages.pop().unwrap();
        while let Some(previous) = href(&page, "prev") {
            page = alice.get(&previous).await.text();
            assert_eq!(rows(&page), rows(&pages.pop().unwrap()));
        }
        assert!(pages.is_empty());
    }
}

#[tokio::test]
async fn a_proof_is_checked_again_and_the_curl_command_gives_the_same_view() {
    let alice = Server::start().await.user().await;
    let (bot, _) = alice.subkey("k").await;
    bot.put(&["it's/a", "it's/b"]).await;
    let page = async || alice.get(&format!("/explore/document?uri={}", alice.key("it's/a"))).await.text();
    assert!(page().await.contains("<strong>Verified.</strong> Signed by a subkey"));
    alice.delete(&alice.key("k")).await.expect(200);
    assert!(page().await.contains("No longer verifiable"));

    let listing = alice.get(&format!("/explore?uri={}&order=desc&limit=1", alice.key("it's"))).await.text();
    let target = listing
        .split_once("curl 'https://concrnt.test")
        .unwrap()
        .1
        .split_once('\'')
        .unwrap()
        .0
        .replace("&amp;", "&");
    assert_eq!(alice.get(&target).await.paths(), ["it's/b"]);
}
