//! Users with their names and figures.

use icu_casemap::CaseMapper;
use precast_protocol::{Ccid, Time};
use precast_store::{Entity, Name};
use serde::Serialize;

use super::{action::AdminRole, administration::Administration};
use crate::{
    access::{AccessRead, AccessView, Gate, HIDDEN, Requester, Subject},
    base::{Error, Result},
    commit::record_quota,
    engine::{ACCOUNTS, AUTHOR_STATS, BY_JOINING, Read, View, signed_document},
    features::User,
};

const USERS_PER_READ: usize = 256;
const MAX_NAME_CHARS: usize = 100;

/// One user.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UserDetails {
    /// The account.
    #[serde(flatten)]
    pub user: User,
    /// The `username` of the main profile.
    pub name: Option<String>,
    /// The date of the first Entity Document that named this server.
    pub joined_at: Option<String>,
    /// The date of the last document.
    pub active_at: Option<String>,
    /// Who made the invite, and their note on it.
    pub inviter: Option<String>,
    /// Posts, replies and reroutes.
    pub posts: u64,
    /// What counts towards the quota for documents.
    pub record_bytes: u64,
    /// The same for files.
    pub file_bytes: u64,
    /// Whether all that the user has written is hidden.
    pub hidden: bool,
}

/// Some users, the latest to join first.
pub struct UserPage {
    /// The users.
    pub users: Vec<UserDetails>,
    /// What gives the following page.
    pub next: Option<String>,
}

impl Administration {
    /// Those of [`Accounts::users`](crate::Accounts::users), for the operator.
    pub async fn all_users(&self) -> Result<Vec<UserDetails>> {
        let (mut users, mut all) = (self.accounts().users().await?.into_iter().peekable(), Vec::new());
        while users.peek().is_some() {
            all.extend(
                self.add_details(users.by_ref().take(USERS_PER_READ).collect(), AdminRole::Operator).await?,
            );
        }
        Ok(all)
    }

    /// Any user, also one of another server.
    pub async fn user(&self, ccid: &Ccid, role: AdminRole) -> Result<UserDetails> {
        Ok(self.add_details(self.accounts().describe(&[ccid.to_string()]).await?, role).await?.remove(0))
    }

    /// Those who have joined, whose name, alias or CCID has `words`. Without words it reads no more than the page.
    pub async fn find_users(
        &self,
        words: &str,
        after: &str,
        limit: usize,
        role: AdminRole,
    ) -> Result<UserPage> {
        let fold = |text: &str| CaseMapper::new().fold_string(text).into_owned();
        let (words, mut after, mut users) = (fold(words.trim()), after.to_owned(), Vec::new());
        let per_read = if words.is_empty() { limit + 1 } else { USERS_PER_READ };
        loop {
            let rows = BY_JOINING.page(&mut *self.database.raw_snapshot().await?, &after, per_read).await?;
            let (keys, ccids): (Vec<String>, Vec<String>) = rows.into_iter().unzip();
            let is_last_read = keys.len() < per_read;
            for (key, found) in
                keys.into_iter().zip(self.add_details(self.accounts().describe(&ccids).await?, role).await?)
            {
                let names = [Some(&found.user.ccid), found.name.as_ref(), found.user.alias.as_ref()];
                if found.user.account != "none"
                    && names.into_iter().flatten().any(|name| fold(name).contains(&words))
                {
                    if users.len() == limit {
                        return Ok(UserPage { users, next: Some(after) });
                    }
                    users.push(found);
                }
                after = key;
            }
            if is_last_read {
                return Ok(UserPage { users, next: None });
            }
            tokio::task::yield_now().await;
        }
    }

    /// The most that a user's documents may take. `None` if there is no limit.
    pub async fn record_quota(&self, ccid: &Ccid) -> Result<Option<u64>> {
        self.database.read(QuotaOf(ccid.as_str())).await
    }

    /// The user as a requester, to export as, whether blocked or not. Fails if the user is unknown.
    pub async fn requester_for(&self, ccid: &Ccid) -> Result<Requester> {
        let User { domain, alias, tags, .. } = self.accounts().describe(&[ccid.to_string()]).await?.remove(0);
        let domain = domain.ok_or_else(|| Error::NotFound(format!("{ccid} is not known here")))?;
        Ok(Requester::entity(ccid.as_str(), &Entity { domain, alias }, tags))
    }

    async fn add_details(&self, users: Vec<User>, role: AdminRole) -> Result<Vec<UserDetails>> {
        let ccids = Vec::from_iter(users.iter().map(|user| user.ccid.clone()));
        let mut names = self.access.read(Names(&ccids, role)).await?.into_iter();
        let mut invites = self.accounts().invites_of(&ccids).await?.into_iter();
        let mut file_bytes = self.files().bytes_of(&ccids).await?.into_iter();
        let snapshot = &mut *self.database.raw_snapshot().await?;
        let mut accounts = ACCOUNTS.get_all(snapshot, &ccids).await?.into_iter();
        let hiding_keys = Vec::from_iter(ccids.iter().map(|ccid| Subject::User(ccid.clone()).key()));
        let rows = AUTHOR_STATS
            .get_all(snapshot, &ccids)
            .await?
            .into_iter()
            .zip(HIDDEN.get_all(snapshot, &hiding_keys).await?);

        let mut all = Vec::new();
        for (user, (stats, hiding)) in users.into_iter().zip(rows) {
            let (stats, date) =
                (stats.unwrap_or_default(), |nanos: i64| Time::from_unix_nanos(nanos).to_string());
            let invite = invites.next().flatten();
            // A takeover brings inviters who are users, and no invitations.
            let inviting_user =
                accounts.next().flatten().and_then(|it| it.inviter).filter(|it| it.parse::<Ccid>().is_ok());
            all.push(UserDetails {
                user,
                name: names.next().flatten(),
                joined_at: stats.joined_at_nanos.map(date),
                active_at: (stats.active_at_nanos > 0).then(|| date(stats.active_at_nanos)),
                inviter: invite
                    .map(|it| Vec::from_iter(it.issuer.into_iter().chain(it.note)).join(": "))
                    .or(inviting_user),
                posts: stats.posts,
                record_bytes: stats.held_bytes,
                file_bytes: file_bytes.next().unwrap_or_default(),
                hidden: hiding.is_some(),
            });
        }
        Ok(all)
    }
}

/// A moderator gets no name from a profile that is locked.
struct Names<'a>(&'a [String], AdminRole);

impl AccessRead for Names<'_> {
    type Answer = Vec<Option<String>>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Self::Answer> {
        let keys =
            Vec::from_iter(self.0.iter().map(|ccid| format!("cckv://{ccid}/concrnt.world/profiles/main")));
        let mut profiles =
            view.snapshot.entries(&Vec::from_iter(keys.iter().map(|key| Name::Record(key)))).await?;
        if self.1 == AdminRole::Moderator {
            let public = Gate { view, requester: &Requester::guest() }.admit_by_policy(profiles).await?;
            profiles = public.into_iter().map(|profile| profile.map(|it| it.entry().clone())).collect();
        }
        let name = |profile| {
            let value = signed_document(&profile).ok()?.parse().ok()?.value;
            Some(value["username"].as_str()?.chars().take(MAX_NAME_CHARS).collect())
        };
        Ok(profiles.into_iter().map(|profile| profile.and_then(name)).collect())
    }
}

struct QuotaOf<'a>(&'a str);

impl Read for QuotaOf<'_> {
    type Answer = Option<u64>;

    async fn run(&self, mut view: View<'_>) -> Result<Option<u64>> {
        let stats = AUTHOR_STATS.get(&mut *view.snapshot, self.0).await?.unwrap_or_default();
        record_quota(&mut view, self.0, &stats).await
    }
}
