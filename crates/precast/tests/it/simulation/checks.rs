//! What has to hold once the faults have stopped.

use std::collections::BTreeSet;

use precast_protocol::{Document, SignedDocument};
use serde_json::{Value, json};

use super::{
    model::SECRET,
    schedule::{SERVERS, USERS},
    world::{FOLLOW, World},
};
use crate::harness::encode;

pub(super) async fn compare_with_model(world: &World) {
    queues_are_empty(world).await;
    posts_are_as_answered(world).await;
    for user in 0..USERS {
        timeline_is_the_models(world, user).await;
        follows_are_on_both_sides(world, user).await;
        world.browse(user).await;
    }
    assert!(!world.shown.lock().unwrap().contains(SECRET), "a guest has been shown a locked post");
}

async fn queues_are_empty(world: &World) {
    for number in 0..SERVERS {
        let server = world.network.server(number);
        let state = server.node.monitoring().state().await.unwrap();
        assert_eq!((state.backlog, state.jobs), (0, 0), "a queue is not empty");
        assert_eq!(
            json!(server.node.peers().given_up(None).await.unwrap()),
            json!([]),
            "deliveries were given up"
        );
        server.check().await;
    }
}

async fn posts_are_as_answered(world: &World) {
    for (&id, post) in &world.model.posts {
        let (author, key) = (world.user(id.0), world.key_of(id));
        let reply = author.resolve(&key).await;
        let Some(post) = post else {
            assert_eq!(reply.status, 404, "a deleted post is back");
            continue;
        };
        assert_eq!(reply.json()["document"], post.document, "a post is not as it was last written");

        let likes = author.get(&format!("/api/v2/associations?uri={}&limit=100", encode(&key))).await.items();
        let expected =
            world.model.likes.iter().filter(|like| like.post == id).map(|like| like.row.href.clone());
        let found = BTreeSet::from_iter(likes.into_iter().map(|like| parse(like).ccfs()));
        assert_eq!(found, expected.collect(), "a post has other likes than were answered");

        let is_protected =
            post.is_locked || post.row.timelines.iter().any(|it| world.model.locked_timelines.contains(it));
        let status = author.server.guest().resolve(&key).await.status;
        assert_eq!(status, if is_protected { 403 } else { 200 }, "a guest gets the wrong answer for a post");
    }
}

async fn timeline_is_the_models(world: &World, owner: usize) {
    let mut rows = world.user(owner).timeline(&world.uri(owner, "/timeline")).await;
    rows.retain(|href| !world.model.orphans.contains(href));
    assert_eq!(rows, world.model.timeline(owner), "a timeline differs from the model's");
}

async fn follows_are_on_both_sides(world: &World, number: usize) {
    let user = world.user(number);
    let listed = async |side: &str| {
        let page =
            user.get(&format!("/api/v2/acknowledges?{side}={}&schema={}", user.ccid(), encode(FOLLOW))).await;
        let pair = |ack: Document| (format!("cckv://{}", ack.author), ack.associate.unwrap());
        BTreeSet::from_iter(page.items().into_iter().map(parse).map(pair))
    };
    let expected = |is_meant: &dyn Fn(&(usize, usize)) -> bool| {
        let follows = world.model.follows.iter().filter(|pair| is_meant(pair));
        BTreeSet::from_iter(follows.map(|&(from, to)| (world.uri(from, ""), world.uri(to, ""))))
    };
    assert_eq!(
        listed("from").await,
        expected(&|pair| pair.0 == number),
        "a user follows others than in the model"
    );
    assert_eq!(
        listed("to").await,
        expected(&|pair| pair.1 == number),
        "a user has other followers than in the model"
    );
}

fn parse(item: Value) -> Document {
    serde_json::from_value::<SignedDocument>(item).unwrap().parse().unwrap()
}
