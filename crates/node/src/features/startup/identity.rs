//! A store belongs to one domain, one server key and one layer. The first start records them, and later ones check.

use precast_protocol::{Discovery, Host};
use precast_store::{Effect, Store};

use crate::{
    base::{Error, Result},
    engine::{Database, Mutation, Plan, RESTORED_AT, Read, SERVERS, SETTINGS, View},
};

const DOMAIN: &str = "domain";
const SERVER_KEY: &str = "server key";
const LAYER: &str = "layer";

/// The server's own values, which backups and replicas have too.
pub struct StoredSettings(Database);

impl StoredSettings {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// The domain of the server that has run on a store, if one has.
    pub async fn domain_of(store: &dyn Store) -> Result<Option<Host>> {
        let domain = SETTINGS.get(&mut *store.snapshot().await?, DOMAIN).await?;
        Ok(domain.map(|domain| domain.parse()).transpose()?)
    }

    /// What [`Self::set`] last stored under `name`.
    pub async fn get(&self, name: &str) -> Result<Option<String>> {
        self.0.get(&SETTINGS, name).await
    }

    /// Stores a value, such as the certificate.
    pub async fn set(&self, name: &str, value: String) -> Result<()> {
        self.0.write(vec![SETTINGS.put(name, &value)]).await.map(drop)
    }

    /// The layer that the store's server is on, if that has been recorded.
    pub async fn layer(&self) -> Result<Option<String>> {
        self.get(LAYER).await
    }

    /// Lets the next start be on this layer, and on no other.
    pub async fn set_layer(&self, layer: &str) -> Result<()> {
        self.set(LAYER, layer.to_owned()).await
    }

    /// Says that the store has just come from a backup. Readers of changes then start again, and no push is sent twice.
    pub async fn mark_restored(&self) -> Result<()> {
        self.set(RESTORED_AT, self.0.now().to_string()).await
    }

    /// Also upgrades a store of an older format.
    pub(crate) async fn record_identity(&self) -> Result<()> {
        self.0.write(CheckIdentity).await.map(drop)
    }

    /// Writes nothing, so that a backup is left as it is.
    pub(crate) async fn check_identity(&self) -> Result<()> {
        self.0.read(CheckIdentity).await
    }
}

struct CheckIdentity;

impl Mutation for CheckIdentity {
    type Output = ();

    async fn decide(&self, view: View<'_>) -> Result<Plan> {
        unrecorded_identity(view).await.map(Plan::apply)
    }
}

impl Read for CheckIdentity {
    type Answer = ();

    async fn run(&self, view: View<'_>) -> Result<()> {
        unrecorded_identity(view).await.map(drop)
    }
}

/// The effects of recording what has not been yet. Fails if anything differs from its record.
async fn unrecorded_identity(mut view: View<'_>) -> Result<Vec<Effect>> {
    let (server, mut effects) = (view.server, Vec::new());
    for (name, current, remedy) in [
        (DOMAIN, server.settings.domain.as_str(), "Start with that domain, or with other data"),
        (SERVER_KEY, server.csid.as_str(), "Put the original key back"),
    ] {
        match SETTINGS.get(&mut *view.snapshot, name).await? {
            None => effects.push(SETTINGS.put(name, &current.into())),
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
    if !server.settings.layer.is_empty() {
        effects.extend(check_layer(&mut view).await?);
    }
    Ok(effects)
}

/// On a mistyped layer the server would look healthy, and every delivery would be given up.
async fn check_layer(view: &mut View<'_>) -> Result<Option<Effect>> {
    let layer = &view.server.settings.layer;
    let recorded = SETTINGS.get(&mut *view.snapshot, LAYER).await?;
    // The first release did not record it, but the servers that it has met were on its layer.
    let peers = SERVERS.page(&mut *view.snapshot, "", 16).await?;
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
    Ok(recorded.is_none().then(|| SETTINGS.put(LAYER, layer)))
}
