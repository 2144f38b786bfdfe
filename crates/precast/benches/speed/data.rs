//! The documents of the benchmark. They follow from their numbers and one time, so a kept folder can be used again.

use std::time::{Duration, SystemTime};

use precast_protocol::{Cdid, Claims, Draft, SecretKey, SignedDocument, Signer, Time};
use serde_json::{Value, json};

pub(crate) const DOMAIN: &str = "bench.test";
pub(crate) const POSTS_PER_OWNER: usize = 1000;
pub(crate) const SMALL_TIMELINES: usize = 21;
pub(crate) const RARE_SCHEMA: &str = "https://schema.concrnt.world/m/plaintext.json";
pub(crate) const REACTION: &str = "https://schema.concrnt.world/a/reaction.json";
const READERS_PER_LOCK: usize = 10;
const GAP: Duration = Duration::from_millis(100);
const BODIES: [&str; 3] = [
    "Morning walk by the river, and the heron was there again. More tomorrow.",
    "今日はカレーを作った。写真はあとで 🍛",
    "Finally fixed the bike! It was the **rear derailleur** all along.\nWho is in for a ride on Sunday?",
];

#[derive(Clone)]
pub(crate) struct User {
    master: Signer,
    signer: Signer,
    enactment: Draft,
    pub(crate) entity: SignedDocument,
}

#[derive(Clone)]
pub(crate) struct Data {
    pub(crate) owners: Vec<User>,
    /// Has the timelines.
    pub(crate) host: User,
    /// Writes one post in 10,000.
    pub(crate) rare: User,
    /// When the first post was made.
    start: Time,
}

pub(crate) fn now() -> Time {
    SystemTime::now().into()
}

impl User {
    pub(crate) fn new(number: usize, joined_at: Time) -> anyhow::Result<Self> {
        let [master, subkey] = [1, 2].map(|kind| format!("{kind:032x}{number:032x}").parse::<SecretKey>());
        let (master, subkey) = (Signer::master(master?), subkey?);
        let key = format!("cckv://{}/keys/{}", master.ccid(), subkey.address().ckid());
        Ok(Self {
            entity: master.sign(&Draft::entity(DOMAIN), joined_at),
            enactment: Draft::enact(&key, subkey.address()),
            signer: Signer::subkey(subkey, key.parse()?)?,
            master,
        })
    }

    pub(crate) fn ccid(&self) -> &str {
        self.master.ccid().as_str()
    }

    pub(crate) fn root(&self) -> String {
        format!("cckv://{}", self.ccid())
    }

    pub(crate) fn profile(&self) -> String {
        format!("{}/concrnt.world/profiles/main", self.root())
    }

    pub(crate) fn posts(&self) -> String {
        format!("{}/posts", self.profile())
    }

    /// What makes the subkey valid, from now on.
    pub(crate) fn enacted(&self) -> SignedDocument {
        self.master.sign(&self.enactment, now())
    }

    pub(crate) fn token(&self) -> String {
        self.signer.token(&Claims::new(
            &format!("{}@{DOMAIN}", self.root()),
            Claims::USER,
            DOMAIN,
            now() + Duration::from_hours(2),
        ))
    }

    /// As the official client commits: with the subkey, and with the Entity Document bundled.
    fn sign(&self, draft: &Draft, time: Time) -> SignedDocument {
        let mut signed = self.signer.sign(draft, time);
        signed.references.insert(self.root(), self.entity.clone());
        signed
    }

    fn post_key(&self, number: usize, time: Time) -> String {
        format!("{}/{}", self.posts(), Cdid::of(&number.to_string(), time))
    }

    /// One task in 1,000 is open, is urgent and has a rare word.
    pub(crate) fn task(&self, list: &str, number: usize) -> SignedDocument {
        let (status, priority, word) =
            if number % 1000 == 500 { ("open", 9, "Kingfisher") } else { ("done", number % 5, "") };
        let value = json!({ "body": format!("{}{word}", BODIES[number % BODIES.len()]), "status": status, "priority": priority });
        self.sign(&Draft::record(format!("{list}/{number}"), value).schema(schema("m/markdown")), now())
    }

    /// A record that has a policy, or one in a directory of its own. Neither has a say in who may read the posts.
    pub(crate) fn new_list(&self, has_policy: bool) -> SignedDocument {
        let key = format!("{}/lists/{}", self.profile(), fastrand::u64(..));
        let draft = match has_policy {
            true => Draft::record(key, json!({})).policy(policy("write-public", json!({}))),
            false => Draft::record(format!("{key}/first"), json!({})),
        };
        self.sign(&draft, now())
    }

    pub(crate) fn new_like(&self, post: &str) -> SignedDocument {
        self.sign(&Draft::association(post, &schema("a/like"), json!({ "number": fastrand::u32(..) })), now())
    }

    /// A like and a reaction.
    pub(crate) fn responses_to(&self, post: &str) -> [SignedDocument; 2] {
        let image = "https://emoji.bench.test/clap.png";
        let reaction = Draft::association(post, REACTION, json!({ "shortcode": "clap", "imageUrl": image }));
        [Draft::association(post, &schema("a/like"), json!({})), reaction.variant(image)]
            .map(|it| self.sign(&it, now()))
    }

    /// A post of this moment.
    pub(crate) fn new_post(&self, destinations: &[String]) -> SignedDocument {
        let draft = post(self.post_key(fastrand::usize(..), now()), fastrand::usize(..));
        self.sign(&destinations.iter().fold(draft, Draft::distribute), now())
    }
}

impl Data {
    pub(crate) fn new(owners: usize, start: Time) -> anyhow::Result<Self> {
        let user = |number| User::new(number, start - Duration::from_hours(9));
        Ok(Self {
            owners: (0..owners).map(user).collect::<anyhow::Result<_>>()?,
            host: user(owners)?,
            rare: user(owners + 1)?,
            start,
        })
    }

    pub(crate) fn users(&self) -> impl Iterator<Item = &User> {
        self.owners.iter().chain([&self.host, &self.rare])
    }

    /// The nine owners in ten whose posts anyone may read.
    pub(crate) fn open_owners(&self) -> impl Iterator<Item = &User> {
        self.owners.iter().enumerate().filter(|(number, _)| !is_locked(*number)).map(|(_, owner)| owner)
    }

    /// The others, each with those whom its profile's policy lets in.
    pub(crate) fn locked_owners(&self) -> impl Iterator<Item = (&User, impl Iterator<Item = &User>)> {
        (0..self.owners.len())
            .filter(|&number| is_locked(number))
            .map(|number| (&self.owners[number], self.readers(number)))
    }

    fn readers(&self, number: usize) -> impl Iterator<Item = &User> {
        (1..=READERS_PER_LOCK)
            .map(move |step| &self.owners[(number + step) % self.owners.len()])
            .filter(move |reader| reader.ccid() != self.owners[number].ccid())
    }

    pub(crate) fn post_count(&self) -> usize {
        self.owners.len() * POSTS_PER_OWNER
    }

    /// A fifth of all posts are in it.
    pub(crate) fn timeline(&self) -> String {
        format!("{}/timeline", self.host.profile())
    }

    /// Each has up to 1,000 rows.
    pub(crate) fn small_timeline(&self, number: usize) -> String {
        format!("{}/small-{number:03}", self.host.profile())
    }

    /// Its first half, named `old-...`, is older than its second.
    pub(crate) fn archive(&self) -> String {
        format!("{}/archive", self.host.profile())
    }

    pub(crate) fn liked_post(&self) -> String {
        self.post_key(1)
    }

    /// One of the newest 8,000 there, which the home view shows.
    pub(crate) fn any_late_post_in_small_timelines(&self) -> String {
        let end = self.post_count().min(5 * 1000 * SMALL_TIMELINES);
        let mut numbers = std::iter::repeat_with(|| fastrand::usize(end.saturating_sub(40_000).max(2)..end));
        let number = numbers.find(|number| (number + number / self.owners.len()) % 5 == 1);
        self.post_key(number.expect("the search has no end"))
    }

    pub(crate) fn post_time(&self, number: usize) -> Time {
        self.start + GAP * number as u32
    }

    pub(crate) fn post_key(&self, number: usize) -> String {
        self.author(number).post_key(number, self.post_time(number))
    }

    pub(crate) fn is_public(&self, number: usize) -> bool {
        !is_locked(number % self.owners.len())
    }

    fn author(&self, number: usize) -> &User {
        if number % 9999 == 7 { &self.rare } else { &self.owners[number % self.owners.len()] }
    }

    /// Subkeys, profiles and timelines.
    pub(crate) fn preliminaries(&self) -> Vec<SignedDocument> {
        let time = self.start - Duration::from_hours(8);
        let mut documents: Vec<SignedDocument> =
            self.users().map(|user| user.master.sign(&user.enactment, time)).collect();
        for (number, owner) in self.owners.iter().enumerate() {
            let mut profile = Draft::record(owner.profile(), json!({ "username": format!("user {number}") }))
                .schema(schema("p/main"));
            if is_locked(number) {
                let readers = Value::from_iter(self.readers(number).map(User::ccid));
                profile = profile.policy(policy("restrict-readers", json!({ "entities": readers })));
            }
            documents.push(owner.sign(&profile, time));
        }
        for key in (0..SMALL_TIMELINES).map(|number| self.small_timeline(number)).chain([self.timeline()]) {
            documents.push(self.new_timeline(key, time));
        }
        documents
    }

    pub(crate) fn new_timeline(&self, key: String, time: Time) -> SignedDocument {
        let timeline = Draft::record(key, json!({ "name": "A timeline" })).schema(schema("t/community"));
        self.host.sign(&timeline.policy(policy("write-public", json!({}))), time)
    }

    pub(crate) fn post(&self, number: usize) -> SignedDocument {
        let mut draft = post(self.post_key(number), number);
        if number % 9999 == 3 && self.is_public(number) {
            draft = draft.schema(RARE_SCHEMA);
        }
        // The shift by round keeps the choice from falling on the same owners each time.
        let turn = number + number / self.owners.len();
        if turn.is_multiple_of(5) {
            draft = draft.distribute(self.timeline());
        } else if turn % 5 == 1 && number < 5 * 1000 * SMALL_TIMELINES {
            draft = draft.distribute(self.small_timeline(number / 5 % SMALL_TIMELINES));
        }
        self.author(number).sign(&draft, self.post_time(number))
    }

    /// The archive, as large as the timeline, and a like for every tenth post, all on one of them.
    pub(crate) fn extras(&self) -> impl Iterator<Item = SignedDocument> {
        let (size, time) = (self.post_count() / 5, |number: usize| {
            self.start - Duration::from_hours(7) + GAP * number as u32
        });
        let archive = (0..size).map(move |number| {
            let key =
                format!("{}/{}-{number:06}", self.archive(), if number < size / 2 { "old" } else { "new" });
            self.host.sign(&post(key, number), time(number))
        });
        let like = move |number: usize| {
            let like = Draft::association(self.liked_post(), &schema("a/like"), json!({ "number": number }));
            self.owners[number % self.owners.len()].sign(&like, time(number))
        };
        archive.chain((0..self.post_count() / 10).map(like))
    }
}

fn is_locked(owner: usize) -> bool {
    owner % 10 == 9
}

fn post(key: String, number: usize) -> Draft {
    Draft::record(key, json!({ "body": BODIES[number % BODIES.len()], "emojis": {} }))
        .schema(schema("m/markdown"))
}

fn schema(name: &str) -> String {
    format!("https://schema.concrnt.world/{name}.json")
}

fn policy(name: &str, params: Value) -> Value {
    json!({ "entries": [{ "url": format!("https://policy.concrnt.world/t/{name}.json"), "params": params }] })
}
