//! What PostgreSQL really reads, by its own counters, when its statistics are missing, tiny or uniform.

use precast_client::{Acks, Associations, Client, Listing, Log, Query, Request};
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::json;

use super::{key, now};
use crate::harness::{
    cluster::{Cluster, psql},
    *,
};

const ROWS: usize = 200;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_commit_and_no_page_reads_more_as_more_is_stored() {
    let (folder, cluster) = Cluster::throw_away().unwrap();
    let (database, alice) = (cluster.url("postgres"), Signer::master(SecretKey::generate()));
    psql(&database, "ALTER SYSTEM SET autovacuum = off");
    psql(&database, "SELECT pg_reload_conf()");
    // A session's counts are added up when it ends.
    let measure = async |work: Work| {
        psql(&database, "SELECT pg_stat_reset()");
        let process = Process::serve(folder.path(), &format!("--database {database} --registration open"));
        let client = Client::builder(&process.url).signer(alice.clone()).build().unwrap();
        client.register(None, None).await.unwrap();
        match work {
            Work::Commits(drafts) => {
                let commits = drafts.iter().map(|draft| Request::commit(&alice.sign(draft, now())));
                client.run_all(commits).await.into_iter().for_each(|answer| drop(answer.unwrap()));
            }
            Work::Page(listing) => drop(client.send(Request::page(listing)).await.unwrap()),
        }
        drop(process);
        eventually(async || {
            psql(&database, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'precast'") == "0"
        })
        .await;
        let read = "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname IN ('entries', 'ancestry')) \
            + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname IN ('entries', 'ancestry'))";
        psql(&database, read).parse::<usize>().unwrap()
    };

    let (parent, post) = (key(&alice, "posts"), |number: usize| key(&alice, &format!("posts/p{number}")));
    let posts = |numbers: std::ops::Range<usize>| numbers.map(|number| record(&post(number)).schema("s"));
    let likes = (0..ROWS).map(|number| Draft::association(post(0), "s", json!(number)));
    let follows = (0..ROWS).map(|_| Draft::ack(SecretKey::generate().address().ccid().as_str(), "s"));
    for drafts in [
        posts(0..20).collect(),
        posts(20..ROWS).chain(likes).chain(follows).collect(),
        Vec::from_iter(posts(1..ROWS)),
    ] {
        let commits = drafts.len();
        let read = measure(Work::Commits(drafts)).await;
        assert!(read < 40 * commits, "{commits} commits read {read} rows");
        psql(&database, "VACUUM ANALYZE");
    }

    let (own, nobody) = (alice.ccid().as_str(), "con1nobody");
    let mut listings: Vec<Listing> = vec![
        Log::of("example.org").into(),
        Associations::of(post(0)).schema("rare").into(),
        Associations::of(post(0)).author(nobody).into(),
        Associations::of(post(0)).variant("rare").into(),
        Acks::by(own).schema("rare").into(),
        Query::keys(&parent).schema("rare").into(),
        Query::keys(&parent).schema("rare").author(own).into(),
        Query::prefix(key(&alice, "posts/p")).since(time("2200-01-01T00:00:00Z")).into(),
    ];
    for query in [Query::parent(&parent), Query::prefix(key(&alice, ""))] {
        listings.extend(
            [
                query.clone().schema("rare"),
                query.clone().author(nobody),
                query.clone().author(own).schema("rare"),
                query,
            ]
            .map(Listing::from),
        );
    }
    for listing in listings {
        let read = measure(Work::Page(listing.clone())).await;
        assert!(read < ROWS * 3 / 4, "{listing:?} read {read} rows");
    }
}

enum Work {
    Commits(Vec<Draft>),
    Page(Listing),
}
