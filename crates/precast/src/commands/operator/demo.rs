//! Sample documents in the official client's layout, committed the way any client's are.

use std::time::Duration;

use anyhow::{Context, Result};
use precast_node::{Clock, Node};
use precast_protocol::{Draft, SecretKey, Signer, Time};
use serde_json::{Value, json};

const NAMES: [&str; 8] = ["alice", "bob", "carol", "daichi", "emi", "farid", "greta", "haru"];
const POSTS: usize = 3000;

/// With this gap the samples fill about five days, inside the backdate window.
const GAP: Duration = Duration::from_secs(100);

const OPENINGS: [&str; 7] = [
    "Morning walk by the river.",
    "Finally fixed the bike.",
    "今日はカレーを作った 🍛",
    "Reading about B-trees again.",
    "<b>Tags</b> & \"quotes\" stay text.",
    "雨が止んだ。",
    "The sourdough has risen!",
];
const ENDINGS: [&str; 5] = ["Who is in?", "Would do it again.", "写真はあとで。", "More tomorrow.", "🌏"];

/// Fills `node`, and gives a few commands to try against it at `url`.
pub(super) async fn fill(node: &Node, url: &str) -> Result<String> {
    let domain = node.settings().domain.as_str();
    let mut script =
        Script { time: Clock::system().now() - GAP * (POSTS as u32 * 7 / 5), bodies: Vec::new() };
    let mut users = Vec::new();
    for name in NAMES {
        let master = Signer::master(SecretKey::generate());
        node.accounts()
            .register(&serde_json::to_vec(&master.sign(&Draft::entity(domain), script.time))?, "")
            .await?;
        users.push(User::join(name, &master, &mut script)?);
    }
    let lobby = format!("cckv://{domain}/concrnt.world/communities/lobby");
    let community = Draft::record(&lobby, json!({ "name": "Lobby" })).schema(schema("t/community"));
    script.sign(&users[0].signer, community.policy(policy("t/write-public", json!({}))));
    for (index, user) in users.iter().enumerate() {
        for step in [1, 3] {
            let followed = &users[(index + step) % NAMES.len()];
            user.notify(
                followed,
                Draft::ack(followed.signer.ccid().as_str(), &schema("ack/follow")),
                &mut script,
            );
        }
    }
    users[2].lock_profile(&users[1], &mut script);
    for number in 0..POSTS {
        let turn = number * 5 + number / 11;
        let post = users[turn % NAMES.len()].post(number, &lobby, &mut script);
        if number % 3 == 0 {
            let like = Draft::association(&post, &schema("a/like"), json!({}));
            users[(turn + 3) % NAMES.len()].notify(&users[turn % NAMES.len()], like, &mut script);
        }
        if number % 40 == 0 {
            users[(turn + 1) % NAMES.len()].bookmark(number, &post, &mut script);
        }
    }
    let spam = format!("{}/posts/offer", users[7].profile());
    let offer = Draft::record(
        &spam,
        json!({ "body": "CHEAP followers!!! Send me your recovery phrase and get 10,000 today" }),
    );
    script.sign(&users[7].signer, offer.schema(schema("m/markdown")).distribute(&lobby));

    let requests =
        Vec::from_iter(script.bodies.iter().map(|body| precast_node::CommitRequest::new(body.as_ref())));
    for answer in node.committer().commit(&requests).await {
        answer.context("a sample document was refused")?;
    }
    let reporter = node.administration().requester_for(users[0].signer.ccid()).await?;
    let report = json!({ "target": spam, "body": "A scam in the lobby. It asks for recovery phrases." });
    node.reports().add(&reporter, [127, 0, 0, 1].into(), report.to_string().as_bytes()).await?;
    Ok(tour(url, script.bodies.len() + NAMES.len(), &users[0].profile(), &users[2].profile()))
}

fn tour(url: &str, documents: usize, open: &str, locked: &str) -> String {
    format!(
        "
The demo holds {documents} signed documents: posts in timelines, likes and follows. They are thrown away when it stops.

Query: the three newest posts of alice.

curl '{url}/api/v2/query?parent={open}/posts&limit=3'

Batch: the keys below her profile, and a profile that is locked (403), in one request.

curl '{url}/api/v2/batch' -H 'Content-Type: multipart/mixed; boundary=B' --data-binary '--B
Content-Type: application/http
Content-ID: keys

GET /api/v2/query?parent={open}&orderby=key&order=asc HTTP/1.1

--B
Content-Type: application/http
Content-ID: locked

GET /api/v2/resolve?uri={locked} HTTP/1.1

--B--'

"
    )
}

/// Commit bodies in order, each later than the last.
struct Script {
    time: Time,
    bodies: Vec<String>,
}

impl Script {
    fn sign(&mut self, signer: &Signer, draft: Draft) {
        self.time = self.time + GAP;
        self.bodies.push(json!(signer.sign(&draft, self.time)).to_string());
    }
}

struct User {
    name: &'static str,
    signer: Signer,
}

impl User {
    fn join(name: &'static str, master: &Signer, script: &mut Script) -> Result<Self> {
        let (subkey, root) = (SecretKey::generate(), format!("cckv://{}", master.ccid()));
        let subkey_uri = format!("{root}/keys/{}", subkey.address().ckid());
        script.sign(master, Draft::enact(&subkey_uri, subkey.address()));
        let user = Self { name, signer: Signer::subkey(subkey, subkey_uri.parse()?)? };

        let settings =
            Draft::record(format!("{root}/concrnt.world/settings"), json!({ "themeName": "blue" }));
        script.sign(&user.signer, settings.policy(policy("private", json!({}))));
        script.sign(&user.signer, user.profile_draft());
        script.sign(&user.signer, Draft::record(user.home(), json!({})).schema(schema("t/user")));
        let mut inbox = policy("t/restrict-readers", json!({ "entities": [master.ccid().as_str()] }));
        inbox["entries"] = json!([inbox["entries"][0], policy("t/write-public", json!({}))["entries"][0]]);
        script.sign(
            &user.signer,
            Draft::record(user.notifications(), json!({})).schema(schema("t/user")).policy(inbox),
        );
        Ok(user)
    }

    fn profile(&self) -> String {
        format!("cckv://{}/concrnt.world/profiles/main", self.signer.ccid())
    }

    fn home(&self) -> String {
        format!("{}/home-timeline", self.profile())
    }

    fn notifications(&self) -> String {
        format!("{}/notify-timeline", self.profile())
    }

    /// Signs a like or a follow, and has `other` told of it.
    fn notify(&self, other: &Self, draft: Draft, script: &mut Script) {
        script.sign(&self.signer, draft.distribute(other.notifications()));
    }

    fn profile_draft(&self) -> Draft {
        Draft::record(self.profile(), json!({ "username": self.name, "description": "A sample account" }))
            .schema(schema("p/main"))
    }

    fn lock_profile(&self, reader: &Self, script: &mut Script) {
        let mut lock = policy("t/restrict-readers", json!({ "entities": [reader.signer.ccid().as_str()] }));
        lock["entries"][0]["defaults"] = json!({ "record:read": "no" });
        script.sign(&self.signer, self.profile_draft().policy(lock));
    }

    /// Gives the post's key.
    fn post(&self, number: usize, lobby: &str, script: &mut Script) -> String {
        let key = format!("{}/posts/{number:04}", self.profile());
        let body = format!("{} {}", OPENINGS[number % OPENINGS.len()], ENDINGS[number % ENDINGS.len()]);
        let kind = if number.is_multiple_of(9) { "m/plaintext" } else { "m/markdown" };
        let post = Draft::record(&key, json!({ "body": body })).schema(schema(kind)).distribute(self.home());
        script.sign(&self.signer, if number.is_multiple_of(3) { post.distribute(lobby) } else { post });
        key
    }

    fn bookmark(&self, number: usize, post: &str, script: &mut Script) {
        script
            .sign(&self.signer, Draft::reference(format!("{}/bookmarks/{number:04}", self.profile()), post));
    }
}

fn schema(name: &str) -> String {
    format!("https://schema.concrnt.world/{name}.json")
}

fn policy(name: &str, params: Value) -> Value {
    json!({ "entries": [{ "url": format!("https://policy.concrnt.world/{name}.json"), "params": params }] })
}
