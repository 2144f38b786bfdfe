//! Stores what a commit needs of other hosts, up to each table's ceiling.
//!
//! A copy protects documents while its host is down, so none is dropped to make room. At the ceiling the commit that
//! needs a new one is refused instead. Garbage collection removes the copies that nothing uses.

use precast_policy::Attachment;
use precast_protocol::{Address, Host, key};
use precast_store::{Effect, Record};

use crate::{
    base::{Error, Result},
    engine::{
        MAX_POLICY_COPIES, MAX_SERVERS, MAX_TIMELINE_POLICY_COPIES, Mutation, POLICY_COPIES, Plan,
        SERVER_DOMAINS, SERVERS, TIMELINE_POLICY_COPIES, Table, View, policy_changed,
    },
    remote::{CopyKind, stored_discovery},
};

/// The effects of making a server a known one. Anyone can claim any CSID, so the first to do so keeps it.
pub(super) async fn remember_server(view: &mut View<'_>, domain: &Host) -> Result<Vec<Effect>> {
    let server = view.lookups.server(domain)?;
    if !has_room(view, &SERVERS, domain.as_str(), MAX_SERVERS).await? {
        return Err(Error::Refused(format!(
            "this server knows {MAX_SERVERS} other servers, and takes no more"
        )));
    }
    let mut effects = vec![SERVERS.put(domain.as_str(), &stored_discovery(&server))];
    let is_csid = server.csid.parse::<Address>().is_ok_and(|address| address.csid() == server.csid);
    if is_csid
        && !SERVER_DOMAINS.contains(&mut *view.snapshot, &server.csid).await?
        && SERVER_DOMAINS.count(&mut *view.snapshot).await? < MAX_SERVERS
    {
        effects.push(SERVER_DOMAINS.put(&server.csid, &domain.to_string()));
    }
    Ok(effects)
}

/// The effects of storing a record's policies. Fails if there is no room for those, or for its timelines'.
pub(super) async fn store_policies(view: &mut View<'_>, record: &Record) -> Result<Vec<Effect>> {
    let attachments = record.policy.as_deref().map_or(Ok(Vec::new()), Attachment::parse_all);
    let mut effects = Vec::new();
    for attachment in attachments.map_err(|error| Error::invalid("policy", error))? {
        let url = attachment.url();
        // Asking has it fetched now, before its host can go down.
        let text = view.lookups.policy_text(url);
        if precast_policy::published_text(url).is_some()
            || POLICY_COPIES.contains(&mut *view.snapshot, url).await?
        {
            continue;
        }
        if POLICY_COPIES.count(&mut *view.snapshot).await? + effects.len() as u64 >= MAX_POLICY_COPIES {
            return Err(Error::Refused(format!(
                "policy: this server holds {MAX_POLICY_COPIES} policies, and takes no new URL; use one that is in use here"
            )));
        }
        effects.extend(text.map(|text| POLICY_COPIES.put(url, &text.to_string())));
    }
    check_room_for_timelines(view, &record.distributes).await?;
    Ok(effects)
}

async fn check_room_for_timelines(view: &mut View<'_>, timelines: &[String]) -> Result<()> {
    let mut new_copies = 0;
    for timeline in timelines {
        let is_local =
            view.server.is_named(key::owner(timeline)) || view.names_us(key::owner(timeline)).await?;
        if !is_local && !TIMELINE_POLICY_COPIES.contains(&mut *view.snapshot, timeline).await? {
            new_copies += 1;
        }
    }
    if new_copies > 0
        && TIMELINE_POLICY_COPIES.count(&mut *view.snapshot).await? + new_copies > MAX_TIMELINE_POLICY_COPIES
    {
        return Err(Error::Refused(format!(
            "distributes: this server sends to {MAX_TIMELINE_POLICY_COPIES} timelines on other servers, and takes no new one"
        )));
    }
    Ok(())
}

async fn has_room(view: &mut View<'_>, table: &Table<String>, key: &str, max_rows: u64) -> Result<bool> {
    Ok(table.count(&mut *view.snapshot).await? < max_rows || table.contains(&mut *view.snapshot, key).await?)
}

pub(super) fn table_of(kind: CopyKind) -> (Table<String>, u64) {
    match kind {
        CopyKind::Policy => (POLICY_COPIES, MAX_POLICY_COPIES),
        CopyKind::TimelinePolicy => (TIMELINE_POLICY_COPIES, MAX_TIMELINE_POLICY_COPIES),
        CopyKind::Server => (SERVERS, MAX_SERVERS),
    }
}

/// Stores a text that has just been fetched.
pub(super) struct StoreCopy {
    pub(super) kind: CopyKind,
    pub(super) key: String,
    pub(super) text: String,
}

impl Mutation for StoreCopy {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let (table, max_rows) = table_of(self.kind);
        if !has_room(&mut view, &table, &self.key, max_rows).await? {
            return Err(Error::Refused(format!("there are {max_rows} such copies already")));
        }
        let mut effects = vec![table.put(&self.key, &self.text)];
        if matches!(self.kind, CopyKind::TimelinePolicy)
            && table.get(&mut *view.snapshot, &self.key).await?.is_some_and(|before| before != self.text)
        {
            effects.extend(policy_changed(&self.key, view.now.to_string(), true));
        }
        Ok(Plan::apply(effects))
    }
}
