//! Taking documents and files down, hiding users and servers, and undoing either.

use precast_protocol::{Owner, Resource, Time, Uri, key};
use precast_store::{Entry, Name, Reach, Role, Status};

use super::visibility::{Sweep, tell_readers};
use crate::{
    access::{AccessControl, AccessView, FILE_TAKEDOWNS, HIDDEN, Hiding, Subject, can_be_hidden},
    base::{Error, Result},
    commit::references_to,
    engine::{Mutation, Plan, View},
};

/// Every reader holds them in memory, at about half a KiB each.
const MAX_HIDDEN: u64 = 20_000;
const MAX_VERSIONS: usize = 10_000;

/// What moderators keep from readers.
pub struct Takedowns(pub(super) AccessControl);

/// One take-down, or one hidden user or server.
pub struct Takedown {
    /// What it covers.
    pub subject: Subject,
    /// When it was made.
    pub at: Time,
    /// As the moderator gave it.
    pub reason: String,
    /// Of a document that is held here, or of a file.
    pub author: Option<String>,
    /// False once it is too old for that.
    pub can_be_undone: bool,
}

impl Takedowns {
    pub(crate) fn new(access: AccessControl) -> Self {
        Self(access)
    }

    /// Takes down a record with all its versions, an association, or the file at a blob's URI. `None` if it was already.
    pub(crate) async fn take_down(&self, uri: &Uri, reason: &str) -> Result<Option<Takedown>> {
        let take_down = TakeDown { access: self.0.clone(), uri: uri.without_hint(), reason: reason.into() };
        let hiding = self.0.database.write(take_down).await?.output;
        Ok(hiding.map(|hiding| self.describe(hiding)))
    }

    /// Fails if there is no such take-down, or it is too old.
    pub(crate) async fn undo(&self, uri: &Uri) -> Result<Takedown> {
        let hiding =
            self.0.database.write(Undo { access: self.0.clone(), uri: uri.without_hint() }).await?.output;
        Ok(self.describe(hiding.expect("an undo gives its take-down")))
    }

    /// Hides a user or a server, or with no reason shows it again. Says whether that changed anything.
    pub(crate) async fn set_hidden(&self, subject: Subject, reason: Option<&str>) -> Result<bool> {
        Ok(self.0.database.write(SetHidden { subject, reason: reason.map(str::to_owned) }).await?.is_applied)
    }

    /// All of them, the newest first.
    pub async fn list(&self) -> Result<Vec<Takedown>> {
        let mut all = Vec::new();
        for table in [&HIDDEN, &FILE_TAKEDOWNS] {
            self.0.database.for_each_row(table, "", |_, hiding| all.push(self.describe(hiding))).await?;
        }
        all.retain(|takedown| !matches!(takedown.subject, Subject::ErasedUser(_)));
        all.sort_by_key(|takedown| std::cmp::Reverse(takedown.at));
        Ok(all)
    }

    fn describe(&self, hiding: Hiding) -> Takedown {
        let can_be_undone =
            !matches!(hiding.subject, Subject::Document(_)) || can_undo(&hiding, self.0.database.now());
        let Hiding { subject, at_nanos, reason, author, .. } = hiding;
        Takedown { subject, at: Time::from_unix_nanos(at_nanos), reason, author, can_be_undone }
    }
}

fn can_undo(hiding: &Hiding, now: Time) -> bool {
    hiding.is_foreign() || !hiding.is_due(now)
}

async fn check_room(view: &mut View<'_>) -> Result<()> {
    if HIDDEN.count(&mut *view.snapshot).await? >= MAX_HIDDEN {
        return Err(Error::Refused(format!(
            "{MAX_HIDDEN} things are hidden already; undo some, and hide their authors"
        )));
    }
    Ok(())
}

/// A record goes by its key, whichever version is named.
async fn canonical_name(view: &mut View<'_>, uri: &Uri) -> Result<String> {
    let named = match uri.resource {
        Resource::Document(cdid) => view.snapshot.entry(Name::Cdid(cdid)).await?,
        _ => None,
    };
    Ok(named
        .filter(|entry| entry.owner() == uri.owner.to_string())
        .map_or_else(|| uri.to_string(), |entry| entry.href()))
}

/// Oldest first, and so the current one last.
async fn held_versions(view: &mut View<'_>, name: &str) -> Result<Vec<Entry>> {
    let cdids = match name.parse::<Uri>()?.resource {
        Resource::Document(cdid) => vec![cdid],
        _ => view.snapshot.versions(name, Reach::Key, MAX_VERSIONS + 1).await?,
    };
    if cdids.len() > MAX_VERSIONS {
        return Err(Error::Refused(format!("{name} has over {MAX_VERSIONS} versions; hide its author")));
    }
    let entries = view.snapshot.entries(&Vec::from_iter(cdids.into_iter().map(Name::Cdid))).await?;
    let mut entries = Vec::from_iter(
        entries.into_iter().flatten().filter(|it| it.is_held() && it.owner() == key::owner(name)),
    );
    entries.sort_by_key(|entry| (entry.status == Status::Current, entry.received_at));
    Ok(entries)
}

/// Adds to `plan` what live clients and readers of changes are to be told of a document and its timeline rows.
async fn tell_of<T>(
    view: &mut AccessView<'_>,
    hiding: &Hiding,
    is_back: bool,
    plan: &mut Plan<T>,
) -> Result<()> {
    if hiding.is_foreign() {
        plan.effects.push(Sweep::enqueue(&hiding.subject, is_back, view.now));
    }
    let newest = hiding.cdids.last().map(|cdid| cdid.parse()).transpose()?;
    let Some(cdid) = newest else { return Ok(()) };
    let Some(entry) = view.snapshot.entry(Name::Cdid(cdid)).await?.filter(|it| it.status == Status::Current)
    else {
        return Ok(());
    };
    let mut entries =
        references_to(view, &entry.href(), cdid, entry.distributes().iter().map(String::as_str).collect())
            .await?;
    entries.insert(0, entry);
    tell_readers(view, &entries, is_back, plan).await
}

struct TakeDown {
    access: AccessControl,
    uri: Uri,
    reason: String,
}

impl Mutation for TakeDown {
    type Output = Option<Hiding>;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Option<Hiding>>> {
        let (mut view, uri) = (self.access.view(view), &self.uri);
        if uri.resource == Resource::Owner || matches!(uri.owner, Owner::Alias(_)) {
            return Err(Error::Invalid(format!(
                "{uri} is no document's address; a user or a server can be hidden"
            )));
        }
        let name = canonical_name(&mut view, uri).await?;
        let mut hiding = Hiding::new(Subject::Document(name.clone()), &self.reason, view.now);
        if let Resource::Blob(_) = uri.resource {
            if FILE_TAKEDOWNS.contains(&mut *view.snapshot, &name).await? {
                return Ok(Plan::default());
            }
            hiding.author = Some(uri.owner.to_string());
            return Ok(Plan {
                output: Some(hiding.clone()),
                ..Plan::apply(vec![FILE_TAKEDOWNS.put(&name, &hiding)])
            });
        }

        let mut versions = held_versions(&mut view, &name).await?;
        let stored = HIDDEN.get(&mut *view.snapshot, &hiding.subject.key()).await?;
        // A post can have replaced a subkey's record, which stays as an earlier version.
        let is_held = !versions.is_empty();
        versions.retain(|entry| can_be_hidden(entry) && !matches!(entry.role, Role::Ack(_)));
        if is_held && versions.is_empty() {
            return Err(Error::Refused(
                "only records and associations can be taken down, and no subkey's".into(),
            ));
        }
        if stored
            .as_ref()
            .is_some_and(|stored| versions.iter().all(|entry| stored.cdids.contains(&entry.cdid.to_string())))
        {
            return Ok(Plan::default());
        }
        if versions.is_empty() {
            let owner = key::owner(&name);
            if view.server.is_named(owner) || view.names_us(owner).await? {
                return Err(Error::NotFound(format!("this server holds nothing at {name}")));
            }
            hiding.dated_until_nanos = i64::MAX;
        }
        check_room(&mut view).await?;
        hiding.cdids =
            stored.filter(|stored| !stored.is_collected).map(|stored| stored.cdids).unwrap_or_default();
        versions.iter().for_each(|entry| hiding.cover(entry));

        let mut plan = Plan { output: Some(hiding.clone()), ..Plan::apply(hiding.store()) };
        tell_of(&mut view, &hiding, false, &mut plan).await.map(|()| plan)
    }
}

struct Undo {
    access: AccessControl,
    uri: Uri,
}

impl Mutation for Undo {
    type Output = Option<Hiding>;

    async fn decide(&self, view: View<'_>) -> Result<Plan<Option<Hiding>>> {
        let mut view = self.access.view(view);
        let name = canonical_name(&mut view, &self.uri).await?;
        let subject = Subject::Document(name.clone());
        let (hiding, effects) = match self.uri.resource {
            Resource::Blob(_) => {
                (FILE_TAKEDOWNS.get(&mut *view.snapshot, &name).await?, vec![FILE_TAKEDOWNS.remove(&name)])
            }
            _ => (HIDDEN.get(&mut *view.snapshot, &subject.key()).await?, subject.unhide()),
        };
        let hiding = hiding.ok_or_else(|| Error::NotFound(format!("{name} is not taken down")))?;
        if !can_undo(&hiding, view.now) {
            return Err(Error::Refused(format!(
                "{name} was taken down over 30 days ago, which cannot be undone"
            )));
        }
        let mut plan = Plan { output: Some(hiding.clone()), ..Plan::apply(effects) };
        tell_of(&mut view, &hiding, true, &mut plan).await.map(|()| plan)
    }
}

struct SetHidden {
    subject: Subject,
    reason: Option<String>,
}

impl Mutation for SetHidden {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        if view.server.is_named(self.subject.name()) {
            return Err(Error::Invalid(format!("{} is this server", self.subject.name())));
        }
        if self.subject.is_hidden(&mut *view.snapshot).await? == self.reason.is_some() {
            return Ok(Plan::default());
        }
        let mut effects = match &self.reason {
            Some(reason) => {
                check_room(&mut view).await?;
                Hiding::new(self.subject.clone(), reason, view.now).store()
            }
            None => self.subject.unhide(),
        };
        effects.push(Sweep::enqueue(&self.subject, self.reason.is_none(), view.now));
        Ok(Plan::apply(effects))
    }
}
