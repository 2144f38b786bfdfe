use std::sync::Arc;

use moka::sync::Cache;
use precast_protocol::{Host, SecretKey};
use precast_store::{Effect, Shelf, Store};
use serde_json::json;

use crate::{
    Clock, Core, Error, Node, Outbound, Registration, Result, Settings,
    commit::Ingress,
    cursor::Cipher,
    kept::Kept,
    realtime,
    view::View,
    writer::{Decision, Write, Writer},
};

/// One for each device that was active in the last few minutes. A miss costs one signature recovery.
const MAX_CACHED_KEYS: u64 = 8192;

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(Error);

impl Node {
    /// Starts a server on `store`. The first start records the domain and the key's CSID, and a later one
    /// fails if either differs.
    pub async fn start(
        settings: Settings,
        key: SecretKey,
        store: Arc<dyn Store>,
        clock: Clock,
        outbound: Outbound,
    ) -> std::result::Result<Self, StartError> {
        let csid = key.address().csid();
        let bulletins = store.bulletins().await.map_err(|error| StartError(error.into()))?;
        let core = Arc::new(Core {
            globals: json!({ "fqdn": settings.domain.as_str(), "csid": csid }),
            cursors: Cipher::new(&key),
            tokens: Cache::builder().max_capacity(MAX_CACHED_KEYS).build_with_hasher(Default::default()),
            requesters: Kept::new(),
            layers: Kept::new(),
            levels: Kept::new(),
            refusals: Default::default(),
            subkeys: Cache::new(MAX_CACHED_KEYS),
            memo: Default::default(),
            traffic: Default::default(),
            ingress: Ingress::new(settings.peer_limits),
            doorbell: Default::default(),
            relays: Default::default(),
            subscribers: Default::default(),
            is_shared: bulletins.is_some(),
            settings,
            key,
            csid,
            store,
            clock,
            outbound: Arc::new(outbound),
        });
        let (events, queued_events) = realtime::queue();
        let node = Self { writer: Writer::start(core.clone(), events).map_err(StartError)?, core };
        realtime::announce_in_background(&node, queued_events, bulletins);
        node.write_one(Write::Start).await.map_err(StartError)?;
        Ok(node)
    }

    /// Opens the store of a server that may be running, for an operator's command. It calls no other host.
    pub async fn attach(key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let domain = store.snapshot().await?.note(Shelf::Setting, "domain").await?;
        let domain =
            domain.ok_or_else(|| Error::NotFound("no server has run on this store".into()))?.parse()?;
        Self::start_offline(domain, key, store).await
    }

    /// Starts a node that serves nobody and calls no other host, on a store that may be new.
    pub async fn start_offline(domain: Host, key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let settings =
            Settings { domain, layer: String::new(), registration: Registration::Close, peer_limits: None };
        let started =
            Self::start(settings, key, store, Clock::system(), Outbound::new(Default::default(), true));
        started.await.map_err(|StartError(error)| error)
    }
}

/// Records what the store belongs to, or checks it against the record.
pub(crate) async fn decide(view: &mut View<'_>) -> Result<Decision> {
    let core = view.core;
    let mut effects = Vec::new();
    for (name, current, remedy) in [
        ("domain", core.settings.domain.as_str(), "Start with that domain, or with other data"),
        ("server key", core.csid.as_str(), "Put the original key back"),
    ] {
        match view.snapshot.note(Shelf::Setting, name).await? {
            None => effects.push(Effect::Note {
                shelf: Shelf::Setting,
                name: name.into(),
                text: Some(current.into()),
            }),
            Some(recorded) if recorded == current => {}
            Some(recorded) => {
                return Err(Error::Refused(format!(
                    "this data belongs to the {name} {recorded}, not {current}. Users have signed documents \
                     for it and peers remember it, so it cannot change. {remedy}"
                )));
            }
        }
    }
    Ok(Decision::apply(effects))
}
