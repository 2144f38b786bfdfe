use std::sync::Arc;

use moka::sync::Cache;
use precast_protocol::{Discovery, Host, SecretKey};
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

/// The name of the note that records it.
const LAYER: &str = "layer";

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(Error);

impl Node {
    /// Starts a server on `store`. The first start records the domain, the key's CSID and the layer, and a later one
    /// fails if any differs.
    pub async fn start(
        settings: Settings,
        key: SecretKey,
        store: Arc<dyn Store>,
        clock: Clock,
        outbound: Outbound,
    ) -> std::result::Result<Self, StartError> {
        let node = Self::open(settings, key, store, clock, outbound).await.map_err(StartError)?;
        node.withdraw_moved_users().await.map_err(StartError)?;
        Ok(node)
    }

    async fn open(
        settings: Settings,
        key: SecretKey,
        store: Arc<dyn Store>,
        clock: Clock,
        outbound: Outbound,
    ) -> Result<Self> {
        let csid = key.address().csid();
        let bulletins = store.bulletins().await?;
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
        let node = Self { writer: Writer::start(core.clone(), events)?, core };
        realtime::announce_in_background(&node, queued_events, bulletins);
        node.write_one(Write::Start).await?;
        Ok(node)
    }

    /// Opens the store of a server that may be running, for an operator's command. It calls no other host.
    pub async fn attach(key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let domain = Self::recorded_domain(&*store).await?;
        let domain = domain.ok_or_else(|| Error::NotFound("no server has run on this store".into()))?;
        Self::start_offline(domain, key, store).await
    }

    /// The domain of the server that has run on a store, if one has.
    pub async fn recorded_domain(store: &dyn Store) -> Result<Option<Host>> {
        let domain = store.snapshot().await?.note(Shelf::Setting, "domain").await?;
        Ok(domain.map(|domain| domain.parse()).transpose()?)
    }

    /// The layer that the store's server is on, if that has been recorded.
    pub async fn recorded_layer(&self) -> Result<Option<String>> {
        self.recall(LAYER).await
    }

    /// Lets the next start be on this layer, and on no other.
    pub async fn record_layer(&self, layer: &str) -> Result<()> {
        self.remember(LAYER, layer.to_owned()).await
    }

    /// Starts a node that serves nobody and calls no other host, on a store that may be new.
    pub async fn start_offline(domain: Host, key: SecretKey, store: Arc<dyn Store>) -> Result<Self> {
        let settings =
            Settings { domain, layer: String::new(), registration: Registration::Close, peer_limits: None };
        Self::open(settings, key, store, Clock::system(), Outbound::new(Default::default(), true)).await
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
    // An operator's command is on no layer.
    if !core.settings.layer.is_empty() {
        effects.extend(check_layer(view).await?);
    }
    Ok(Decision::apply(effects))
}

/// On a mistyped layer the server would look healthy, and every delivery would be given up.
async fn check_layer(view: &mut View<'_>) -> Result<Option<Effect>> {
    let layer = &view.core.settings.layer;
    let recorded = view.snapshot.note(Shelf::Setting, LAYER).await?;
    // The first release did not record it, but the servers that it has met were on its layer.
    let peers = view.snapshot.notes(Shelf::Server, "", 16).await?;
    let peers = peers.iter().filter_map(|(_, text)| serde_json::from_str::<Discovery>(text).ok());
    let known: Vec<String> = match &recorded {
        Some(recorded) => vec![recorded.clone()],
        None => peers.map(|peer| peer.layer).collect(),
    };
    if let Some(other) = known.first().filter(|_| !known.contains(layer)) {
        return Err(Error::Refused(format!(
            "this data belongs to the layer {other:?}, not {layer:?}. Start with that layer, or add --change-layer \
             once to leave that network and all peers on it"
        )));
    }
    Ok(recorded.is_none().then(|| Effect::Note {
        shelf: Shelf::Setting,
        name: LAYER.into(),
        text: Some(layer.clone()),
    }))
}
