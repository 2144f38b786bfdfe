//! Timelines, and a post's page.

use precast_node::Action;

use super::*;

#[tokio::test]
async fn a_timeline_is_newest_first_and_a_row_is_its_post() {
    let server = Server::start().await;
    let ((alice, profile), (bob, _)) = (member(&server, "alice").await, member(&server, "bob").await);
    let mut keys = Vec::new();
    for body in ["1", "2", "3", "4"] {
        keys.push(publish(&alice, Post::new(body).to(profile.activity_timeline())).await);
    }
    alice
        .write(
            Draft::record(alice.key("locked"), "secret")
                .policy(private())
                .distribute(profile.home_timeline()),
        )
        .await;
    bob.write(Draft::reference(bob.key("bookmarks/1"), &keys[0])).await;

    let timeline = explore(&server, &format!("?uri={}", profile.home_timeline())).await;
    assert_eq!(
        (words(rows(&timeline)), rows(&timeline).matches("<li>").count()),
        (vec!["4", "3", "2", "1"], 4)
    );
    assert!(rows(&timeline).contains(&format!("document?uri={}", encode(&keys[3]))));
    assert_eq!(words(rows(&explore(&server, "").await)), ["4", "3", "2", "1"]);

    let bookmarks = explore(&server, &format!("?uri={}", bob.key("bookmarks"))).await;
    let (byline, rest) = rows(&bookmarks).split_once("class=\"words\"").unwrap();
    assert!(
        byline.contains(">alice<")
            && !byline.contains(">bob<")
            && rest.contains("linked by <bdi class=\"username\">bob<")
    );
}

#[tokio::test]
async fn a_post_shows_its_pictures_and_only_the_responses_that_are_public_and_genuine() {
    let server = Server::start().await;
    let ((alice, hers), (bob, his)) = (member(&server, "alice").await, member(&server, "bob").await);
    let key = publish(&alice, Post::new("look").attach("https://pictures.test/1.png", "image/png")).await;
    let reply = publish(&bob, Post::reply("nice", &key, hers.ccid())).await;
    let locked = bob
        .write(Draft::record(bob.key("locked"), json!({"body": "secret"})).policy(private()))
        .await
        .cckv
        .unwrap();
    let stolen = publish(&alice, Post::new("not a reply")).await;
    bob.write_all([&reply, &locked, &stolen].map(|reply| world::replied(&his, &key, &hers, reply))).await;
    bob.write_all([
        world::like(&his, &key, &hers),
        world::reaction(&his, &key, &hers, "tea", "https://pictures.test/tea.png"),
    ])
    .await;

    let page = explore(&server, &format!("/document?uri={key}")).await;
    assert_eq!(words(&page), ["look", "nice"]);
    for part in [
        "1 like<",
        "1 reaction<",
        "0 reroutes<",
        "3 replies<",
        "2 replies are private",
        ":tea:",
        "src=\"/api/v2/image/1024x/https://pictures.test/1.png",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("src=\"http"));
    assert_eq!(words(&explore(&server, &format!("/document?uri={reply}")).await), ["look", "nice"]);
}

#[tokio::test]
async fn another_servers_post_is_shown_if_it_is_public_there_and_not_hidden_here() {
    let [a, b, _] = network().await;
    let ((_, timeline), (bob, _)) = (a.resident().await, member(&b, "bob").await);
    let community = "cckv://a.test/community".to_owned();
    a.user().await.write(record(&community).policy(published("t/write-public", json!({})))).await;
    let key = publish(&bob, Post::new("from afar").to(&community)).await;
    bob.write(Draft::record(bob.key("locked"), "secret").policy(private()).distribute(&community)).await;
    b.delivered().await;
    a.commit(&bob.introduce(Draft::reference(format!("{timeline}/link"), &key)).await).await.expect(200);

    for parameters in [
        format!("?uri={community}"),
        format!("?uri={community}&author=bob&schema=markdown"),
        format!("?uri={timeline}"),
    ] {
        let page = explore(&a, &parameters).await;
        assert!(
            words(rows(&page)) == ["from afar"] && rows(&page).contains(">bob<") && !page.contains("secret"),
            "{page}"
        );
    }
    let page = explore(&a, &format!("/document?uri={key}")).await;
    assert!(
        words(&page) == ["from afar"]
            && page.contains("held on another server")
            && page.contains("Verified.")
    );

    assert!(explore(&b, &format!("?uri={community}")).await.contains("held on another server"));

    a.as_operator(Action::TakeDown(key.clone())).await;
    a.guest().get(&format!("/explore/document?uri={key}")).await.expect(404);
    assert!(!explore(&a, &format!("?uri={timeline}")).await.contains("from afar"));
}

#[tokio::test]
async fn an_alias_leads_to_its_user_on_either_server() {
    let secret = precast_protocol::SecretKey::generate();
    let records = vec![("bob.example.org", format!("cckv://{}@b.test", secret.address().ccid()))];
    let [a, b, _] =
        network_with(Config { name_server: Some(name_server(records).await), ..Config::default() }).await;
    let (alice, bob) = (a.user().await, User::new(&b, secret));
    bob.register(json!({})).await.expect(200);
    bob.write(Draft::record(bob.key("notes/1"), "by alias")).await;
    alice.write(Draft::reference(alice.key("links/1"), "cckv://@bob.example.org/notes/1")).await;
    for (server, parameters) in [
        (&b, "?uri=@bob.example.org/notes".into()),
        (&b, "?author=@Bob.example.org".into()),
        (&a, "/document?uri=cckv://@bob.example.org/notes/1".into()),
        (&a, format!("?uri={}", alice.key("links"))),
    ] {
        assert_eq!(words(&explore(server, &parameters).await), ["by alias"], "{parameters}");
    }
}
