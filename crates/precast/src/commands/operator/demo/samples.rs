//! Sample documents in the official client's layout, committed the way any client's are.

use std::time::Duration;

use anyhow::{Context, Result};
use precast_client::world::{self, Policy, Post, Profile, schema};
use precast_node::{Clock, CommitRequest, Node};
use precast_protocol::{Draft, SecretKey, Signer, Time};
use serde_json::json;
use url::Url;

use super::pictures;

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

pub(super) const MODERATOR: &str = "emi";

pub(super) struct Samples {
    pub(super) documents: usize,
    pub(super) lobby: String,
    /// The keys of two profiles.
    pub(super) open: String,
    pub(super) locked: String,
}

pub(super) async fn commit(node: &Node, public_url: &Url) -> Result<Samples> {
    let domain = node.settings().domain.as_str();
    let mut script =
        Script { time: Clock::system().now() - GAP * (POSTS as u32 * 7 / 5), bodies: Vec::new() };
    let mut users = Vec::new();
    for (number, name) in NAMES.into_iter().enumerate() {
        let master = Signer::master(SecretKey::generate());
        node.accounts()
            .register(&serde_json::to_vec(&master.sign(&Draft::entity(domain), script.time))?, "")
            .await?;
        let avatar = pictures::upload(node, public_url, master.ccid(), &pictures::avatar(number)).await?;
        users.push(User::join(name, avatar, &master, &mut script)?);
    }
    let lobby = format!("cckv://{domain}/concrnt.world/communities/lobby");
    let moderator = users.iter().find(|user| user.name == MODERATOR).context("the moderator is no user")?;
    let policy = Policy::new().write_public().moderation(&[moderator.signer.ccid().as_str()]);
    let about = json!({ "name": "Lobby", "description": format!("Open to all. {MODERATOR} moderates it.") });
    script.sign(&users[0], Draft::record(&lobby, about).schema(schema::COMMUNITY).policy(policy.into()));
    script.sign(
        &users[2],
        users[2].profile_draft().policy(Policy::new().lock(&[users[1].signer.ccid().as_str()]).into()),
    );
    script.add_history(&users, &lobby);
    let scam = Post::new("CHEAP followers!!! Send me your recovery phrase and get 10,000 today").to(&lobby);
    let scam = script.post(&users[7], &scam);
    let picture = pictures::upload(node, public_url, users[0].signer.ccid(), &pictures::landscape()).await?;
    script.add_conversation(&users, &lobby, picture);

    let requests = Vec::from_iter(script.bodies.iter().map(|body| CommitRequest::new(body.as_ref())));
    for answer in node.committer().commit(&requests).await {
        answer.context("a sample document was refused")?;
    }
    let reporter = node.administration().requester_for(users[0].signer.ccid()).await?;
    let report = json!({ "target": scam, "body": "A scam in the lobby. It asks for recovery phrases." });
    node.reports().add(&reporter, [127, 0, 0, 1].into(), report.to_string().as_bytes()).await?;
    Ok(Samples {
        documents: script.bodies.len() + NAMES.len(),
        lobby,
        open: users[0].profile.key(),
        locked: users[2].profile.key(),
    })
}

/// Commit bodies in order, each later than the last.
struct Script {
    time: Time,
    bodies: Vec<String>,
}

impl Script {
    fn sign(&mut self, user: &User, draft: Draft) {
        self.sign_with(&user.signer, draft);
    }

    fn sign_with(&mut self, signer: &Signer, draft: Draft) {
        self.time = self.time + GAP;
        self.bodies.push(json!(signer.sign(&draft, self.time)).to_string());
    }

    /// Gives its key.
    fn post(&mut self, user: &User, post: &Post) -> String {
        let (key, draft) = post.draft(&user.profile, self.time);
        self.sign(user, draft);
        key
    }

    fn add_history(&mut self, users: &[User], lobby: &str) {
        let user = |turn: usize| &users[turn % users.len()];
        for (turn, step) in (0..users.len()).flat_map(|turn| [(turn, 1), (turn, 3)]) {
            self.sign(user(turn), world::follow(&user(turn).profile, &user(turn + step).profile));
        }
        for number in 0..POSTS {
            let turn = number * 5 + number / 11;
            let (author, liker, reader) = (user(turn), user(turn + 3), user(turn + 1));
            let key = format!("{}/{number:04}", author.profile.posts());
            let body = format!("{} {}", OPENINGS[number % OPENINGS.len()], ENDINGS[number % ENDINGS.len()]);
            let schema = if number.is_multiple_of(9) { schema::PLAINTEXT } else { schema::MARKDOWN };
            let post = Draft::record(&key, json!({ "body": body }))
                .schema(schema)
                .distribute(author.profile.home_timeline());
            if number.is_multiple_of(3) {
                self.sign(author, post.distribute(lobby));
                self.sign(liker, world::like(&liker.profile, &key, &author.profile));
            } else {
                self.sign(author, post);
            }
            if number.is_multiple_of(40) {
                self.sign(
                    reader,
                    Draft::reference(format!("{}/bookmarks/{number:04}", reader.profile.key()), &key),
                );
            }
        }
    }

    /// The newest posts, which are the first that a visitor sees.
    fn add_conversation(&mut self, users: &[User], lobby: &str, picture: Option<String>) {
        let (alice, post) = (&users[0], Post::new("Sunrise from the ridge. Worth the climb.").to(lobby));
        let key =
            self.post(alice, &picture.iter().fold(post, |post, url| post.attach(url, pictures::MEDIA_TYPE)));
        for liker in [1, 3, 4, 6].map(|number| &users[number]) {
            self.sign(liker, world::like(&liker.profile, &key, &alice.profile));
        }
        if let Some(emoji) = &picture {
            self.sign(&users[5], world::reaction(&users[5].profile, &key, &alice.profile, "sunrise", emoji));
        }
        let reroute = self.post(&users[6], &Post::reroute(&key));
        self.sign(&users[6], world::rerouted(&users[6].profile, &key, &alice.profile, &reroute));
        for (user, body) in
            [(&users[1], "What time did you have to get up?"), (&users[3], "きれい！今度は一緒に行きたい。")]
        {
            let reply = self.post(user, &Post::reply(body, &key, alice.signer.ccid()).to(lobby));
            self.sign(user, world::replied(&user.profile, &key, &alice.profile, &reply));
        }
    }
}

struct User {
    name: &'static str,
    avatar: Option<String>,
    signer: Signer,
    profile: Profile,
}

impl User {
    fn join(
        name: &'static str,
        avatar: Option<String>,
        master: &Signer,
        script: &mut Script,
    ) -> Result<Self> {
        let (subkey, root) = (SecretKey::generate(), format!("cckv://{}", master.ccid()));
        let subkey_uri = format!("{root}/keys/{}", subkey.address().ckid());
        script.sign_with(master, Draft::enact(&subkey_uri, subkey.address()));
        let user = Self {
            name,
            avatar,
            signer: Signer::subkey(subkey, subkey_uri.parse()?)?,
            profile: Profile::of(master.ccid()),
        };
        let settings =
            Draft::record(format!("{root}/concrnt.world/settings"), json!({ "themeName": "blue" }));
        script.sign(&user, settings.policy(Policy::new().private().into()));
        script.sign(&user, user.profile_draft());
        for (_, timeline) in user.profile.timelines() {
            script.sign(&user, timeline);
        }
        Ok(user)
    }

    fn profile_draft(&self) -> Draft {
        let description = if self.name == MODERATOR {
            "A sample account. I moderate the lobby."
        } else {
            "A sample account"
        };
        let value = json!({ "username": self.name, "description": description, "avatar": self.avatar.as_deref().unwrap_or_default() });
        Draft::record(self.profile.key(), value).schema(schema::PROFILE)
    }
}
