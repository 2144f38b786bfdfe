use serde_json::{Value, json};

use crate::harness::*;

async fn owners(user: &User, limit: usize) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let page = user.get(&format!("/api/v2/owners?limit={limit}&cursor={next}")).await.expect(200);
        all.extend(page.items().iter().map(|item| item["cckv"].clone()));
        cursor = page.json()["next"].as_str().map(Into::into);
    }
    all
}

#[tokio::test]
async fn only_the_owners_of_readable_records_are_listed() {
    let server = Server::start().await;
    let mut public = Vec::new();
    for hidden in [0, 3, 600] {
        let user = server.user().await;
        for numbers in Vec::from_iter(0..hidden).chunks(500) {
            user.write_all(
                numbers.iter().map(|number| record(&user.key(&format!("a/{number}"))).policy(private())),
            )
            .await;
        }
        user.put(&["deep/below/here"]).await;
        public.push(user.root());
    }
    let (recluse, _without_records) = (server.user().await, server.user().await);
    recluse.write(record(&recluse.key("diary/1")).policy(private())).await;
    public.sort();
    for limit in [1, 2, 100] {
        assert_eq!(json!(owners(&server.guest(), limit).await), json!(public));
    }
    assert!(owners(&recluse, 100).await.contains(&json!(recluse.root())));
    recluse.get("/api/v2/owners?cursor=forged").await.expect_error(400, "cursor");
}
