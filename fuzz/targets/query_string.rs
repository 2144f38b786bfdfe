#![no_main]

#[allow(dead_code)]
#[path = "../../crates/precast/tests/it/parsers/targets.rs"]
mod targets;

use std::sync::{Arc, LazyLock};

use precast_http::{Options, Service, Services};
use precast_node::{Clock, Node, Outbound, Registration, Settings};
use precast_protocol::{Draft, Signer};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static SERVICE: LazyLock<Service> = LazyLock::new(|| RUNTIME.block_on(start()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| RUNTIME.block_on(targets::query_string(&SERVICE, input)));

/// An offline server with a few records of the CCID that the seeds name.
async fn start() -> Service {
    // The store outlives its folder, since its files are open.
    let store = Arc::new(precast_store::Lmdb::open(tempfile::tempdir().unwrap().path()).unwrap());
    let (domain, layer) = ("a.test".parse().unwrap(), String::new());
    let settings = Settings { domain, layer, registration: Registration::Open, peer_limits: None, services: Default::default(), quotas: Default::default() };
    let [user_key, server_key] = [1, 2].map(|number| format!("{number:064x}").parse().unwrap());
    let offline = Outbound::new(Default::default(), true);
    let node = Node::start(settings, server_key, store, Clock::system(), offline).await.unwrap();
    let user = Signer::master(user_key);
    let sign = |draft: Draft| serde_json::to_vec(&user.sign(&draft, Clock::system().now())).unwrap();
    node.accounts().register(&sign(Draft::entity("a.test")), "").await.unwrap();
    let records = ["a", "b", "c/d"].map(|path| sign(Draft::record(format!("cckv://{}/{path}", user.ccid()), 1)));
    assert!(node.committer().commit(&records.each_ref().map(|body| precast_node::CommitRequest::new(body))).await.iter().all(Result::is_ok));
    let options = Options {
        public_url: "https://a.test".parse().unwrap(),
        rate_limit: None,
        trusted_proxies: Vec::new(),
        meta: Default::default(),
        texts: Vec::new(),
        web_root: None,
        add_ons: Vec::new(),
        certificate_expiry: Default::default(),
    };
    Services::new(node, options).public
}
