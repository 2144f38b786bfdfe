//! A server's settings. A flag outranks its variable, which outranks the file, which outranks the default.

use std::{
    any::TypeId,
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, Args, builder::BoolishValueParser};
use precast_http::{Acme, RateLimit, Tls};
use precast_node::{FileLocation, Outbound, PeerLimits, Rate, Registration};
use precast_protocol::{Host, batch::MAX_PARTS};
use serde::Deserialize;
use url::Url;

use super::{
    add_ons::{self, Service, WellKnown},
    meta::{self, Meta},
    site,
    storage::Storage,
    values::{BaseUrl, Email, FilePlace, Layer, LogFormat, NameServer, Range, Route, Size, Text},
};

const DEFAULT_LAYER: &str = "concrnt-mainnet";

/// Real programs drop data on a 429, so these are far above honest use: sixteen full batches at once.
const DEFAULT_REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(2000).unwrap();
const DEFAULT_BURST: NonZeroU32 = NonZeroU32::new(16 * MAX_PARTS as u32).unwrap();

/// Lets a switch be given bare, or as `--name=false` to overrule the file.
fn switch(flag: Arg) -> Arg {
    if flag.get_value_parser().type_id() != TypeId::of::<bool>() {
        return flag;
    }
    let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
    flag.value_name("BOOL").hide_possible_values(true).value_parser(BoolishValueParser::new())
}

#[derive(Args, Debug, Default, Deserialize)]
#[command(mut_args(switch))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Settings {
    #[arg(skip)]
    pub(super) data: Option<PathBuf>,
    #[arg(skip)]
    pub(super) database: Option<String>,
    #[arg(skip)]
    pub(super) files: Option<Text<FilePlace>>,
    #[arg(skip)]
    pub(super) services: Vec<Service>,
    #[arg(skip)]
    #[serde(alias = "well_known")]
    pub(super) well_known: BTreeMap<String, WellKnown>,

    /// The address to listen on [default: 127.0.0.1:8000, or with TLS port 443 of every address]
    #[arg(long, env = "PRECAST_LISTEN", value_name = "ADDR")]
    pub(crate) listen: Option<String>,
    /// Serve https with a certificate from Let's Encrypt, whose terms you so accept, and give it this address
    #[arg(long, env = "PRECAST_ACME", value_name = "EMAIL")]
    pub(super) acme: Option<Text<Email>>,
    /// The ACME directory of another certificate authority
    #[arg(long, env = "PRECAST_ACME_DIRECTORY", value_name = "URL")]
    #[serde(alias = "acme_directory")]
    pub(super) acme_directory: Option<Text<BaseUrl>>,
    /// Serve https with this PEM certificate chain
    #[arg(long, env = "PRECAST_TLS_CERT", value_name = "FILE")]
    #[serde(alias = "tls_cert")]
    pub(super) tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, env = "PRECAST_TLS_KEY", value_name = "FILE")]
    #[serde(alias = "tls_key")]
    pub(super) tls_key: Option<PathBuf>,
    /// Redirect plain HTTP on this address to https [default: port 80, with TLS and without --listen]
    #[arg(long, env = "PRECAST_REDIRECT_LISTEN", value_name = "ADDR")]
    #[serde(alias = "redirect_listen")]
    pub(crate) redirect_listen: Option<String>,
    /// The form of the log: text or json [default: text]
    #[arg(long, env = "PRECAST_LOG_FORMAT", value_name = "FORMAT")]
    #[serde(alias = "log_format")]
    pub(crate) log_format: Option<Text<LogFormat>>,
    /// Serve /health, /ready and /metrics on this address, such as 127.0.0.1:8001
    #[arg(long, env = "PRECAST_ADMIN_LISTEN", value_name = "ADDR")]
    #[serde(alias = "admin_listen")]
    pub(crate) admin_listen: Option<String>,

    /// The server's name in URIs. It is fixed by the first start [default: localhost]
    #[arg(long, env = "PRECAST_DOMAIN", value_name = "NAME")]
    pub(super) domain: Option<Text<Host>>,
    /// Who may sign up: open, invite or close [default: invite]
    #[arg(long, env = "PRECAST_REGISTRATION", value_name = "MODE")]
    pub(super) registration: Option<Text<Registration>>,
    /// Send calls for HOST to URL instead. May be repeated
    #[arg(long, env = "PRECAST_ROUTE", value_name = "HOST=URL", value_delimiter = ',')]
    pub(super) route: Vec<Text<Route>>,
    /// Call and look up no other host, except through --route
    #[arg(long, env = "PRECAST_OFFLINE")]
    pub(super) offline: Option<bool>,
    /// The DNS server to ask about aliases, even when offline [default: the system's]
    #[arg(long, env = "PRECAST_DNS", value_name = "ADDR")]
    pub(super) dns: Option<Text<NameServer>>,

    /// Turn rate limits off
    #[arg(long, env = "PRECAST_NO_RATE_LIMIT")]
    #[serde(alias = "no_rate_limit")]
    pub(super) no_rate_limit: Option<bool>,
    /// Serve sample documents from a throw-away folder, offline and with open registration
    #[arg(long, env = "PRECAST_DEMO")]
    pub(super) demo: Option<bool>,
    /// The network to belong to. It is fixed by the first start [default: concrnt-mainnet]
    #[arg(long, env = "PRECAST_LAYER", value_name = "NAME")]
    pub(super) layer: Option<Text<Layer>>,
    /// Where clients reach this server [default: https://DOMAIN, or the listening address for localhost]
    #[arg(long, env = "PRECAST_PUBLIC_URL", value_name = "URL")]
    #[serde(alias = "public_url")]
    pub(super) public_url: Option<Text<BaseUrl>>,
    /// A built single-page web app to serve at /
    #[arg(long, env = "PRECAST_WEB_ROOT", value_name = "DIR")]
    #[serde(alias = "web_root")]
    pub(super) web_root: Option<PathBuf>,
    /// A folder with your own tos.txt, code-of-conduct.txt, register-template.json or robots.txt
    #[arg(long, env = "PRECAST_TEXTS", value_name = "DIR")]
    pub(super) texts: Option<PathBuf>,
    /// What discovery says about the server, such as {"nickname": "Ours"}
    #[arg(long, env = "PRECAST_META", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Meta>(text))]
    #[serde(deserialize_with = "meta::from_toml")]
    pub(super) meta: Option<Meta>,
    /// Believe X-Forwarded-For from this address or range. May be repeated
    #[arg(long, env = "PRECAST_TRUSTED_PROXY", value_name = "RANGE", value_delimiter = ',')]
    #[serde(alias = "trusted_proxy")]
    pub(super) trusted_proxy: Vec<Text<Range>>,
    /// Requests a second from one address [default: 2000]
    #[arg(long, env = "PRECAST_RATE_LIMIT", value_name = "N")]
    #[serde(alias = "rate_limit")]
    pub(super) rate_limit: Option<NonZeroU32>,
    /// Requests at once from one address, at least 1024 [default: 16384]
    #[arg(long, env = "PRECAST_RATE_LIMIT_BURST", value_name = "N")]
    #[serde(alias = "rate_limit_burst")]
    pub(super) rate_limit_burst: Option<NonZeroU32>,
    /// Never limit this address or range. May be repeated
    #[arg(long, env = "PRECAST_RATE_LIMIT_EXEMPT", value_name = "RANGE", value_delimiter = ',')]
    #[serde(alias = "rate_limit_exempt")]
    pub(super) rate_limit_exempt: Vec<Text<Range>>,

    /// Commits a second from the users of one other server [default: 100]
    #[arg(long, env = "PRECAST_PEER_LIMIT", value_name = "N")]
    #[serde(alias = "peer_limit")]
    pub(super) peer_limit: Option<NonZeroU32>,

    /// Unknown authors a second from one other server [default: 2]
    #[arg(long, env = "PRECAST_NEWCOMER_LIMIT", value_name = "N")]
    #[serde(alias = "newcomer_limit")]
    pub(super) newcomer_limit: Option<NonZeroU32>,

    /// What one user's files may take [default: 1GiB]
    #[arg(long, env = "PRECAST_FILE_QUOTA", value_name = "SIZE")]
    #[serde(alias = "file_quota")]
    pub(super) file_quota: Option<Size>,

    /// The largest file that can be uploaded [default: 256MiB]
    #[arg(long, env = "PRECAST_MAX_FILE_SIZE", value_name = "SIZE")]
    #[serde(alias = "max_file_size")]
    pub(super) max_file_size: Option<Size>,

    /// What one user's documents may take. A user of another server gets a sixteenth [default: 1GiB]
    #[arg(long, env = "PRECAST_RECORD_QUOTA", value_name = "SIZE")]
    #[serde(alias = "record_quota")]
    pub(super) record_quota: Option<Size>,
    /// Refuse posts when the disk has less free than this, and uploads at four times as much [default: 128MiB]
    #[arg(long, env = "PRECAST_DISK_RESERVE", value_name = "SIZE")]
    #[serde(alias = "disk_reserve")]
    pub(super) disk_reserve: Option<Size>,

    /// Make backups into this folder, or into s3://bucket/prefix
    #[arg(long, env = "PRECAST_BACKUP_TO", value_name = "PLACE")]
    #[serde(alias = "backup_to")]
    pub(super) backup_to: Option<Text<FilePlace>>,
    /// The time between those backups [default: 1day]
    #[arg(long, env = "PRECAST_BACKUP_EVERY", value_name = "DURATION")]
    #[serde(alias = "backup_every")]
    pub(super) backup_every: Option<Text<humantime::Duration>>,
    /// How many good backups are kept [default: 7]
    #[arg(long, env = "PRECAST_BACKUP_KEEP", value_name = "N")]
    #[serde(alias = "backup_keep")]
    pub(super) backup_keep: Option<NonZeroU32>,

    /// Resize pictures and summarise links for the official app [default: true]
    #[arg(long, env = "PRECAST_MEDIA_PROXY")]
    #[serde(alias = "media_proxy")]
    pub(super) media_proxy: Option<bool>,

    /// What resized pictures may take on disk [default: 1GiB]
    #[arg(long, env = "PRECAST_MEDIA_CACHE_SIZE", value_name = "SIZE")]
    #[serde(alias = "media_cache_size")]
    pub(super) media_cache_size: Option<Size>,

    /// Ask for a reCAPTCHA v2 at sign-up, with this site key
    #[arg(long, env = "PRECAST_CAPTCHA_SITE_KEY", value_name = "KEY")]
    #[serde(alias = "captcha_site_key")]
    pub(super) captcha_site_key: Option<String>,

    /// The secret key that goes with --captcha-site-key
    #[arg(long, env = "PRECAST_CAPTCHA_SECRET", hide_env_values = true, value_name = "KEY")]
    #[serde(alias = "captcha_secret")]
    pub(super) captcha_secret: Option<String>,

    /// Publish events for bridges to this Redis, such as redis://127.0.0.1:6379. Empty turns that off
    #[arg(long, env = "PRECAST_REDIS", hide_env_values = true, value_name = "URL")]
    pub(super) redis: Option<String>,
}

impl Settings {
    pub(crate) fn is_demo(&self) -> bool {
        self.demo == Some(true)
    }

    pub(crate) fn data(&self) -> &Path {
        self.data.as_deref().unwrap_or(Path::new("precast-data"))
    }

    pub(crate) fn database_url(&self) -> Option<&str> {
        self.database.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub(crate) fn storage(&self) -> Result<Storage> {
        match self.database_url() {
            Some(url) => url.parse().map(Storage::Database).map_err(|error| anyhow!("database: {error}")),
            None => Ok(Storage::Folder(self.data().into())),
        }
    }

    pub(crate) fn file_location(&self, storage: &Storage) -> Option<FileLocation> {
        // The demo must not write into a real server's bucket.
        self.files
            .clone()
            .filter(|_| !self.is_demo())
            .map(|Text(FilePlace(location))| location)
            .or_else(|| storage.own_files())
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.acme.is_some() || self.tls_cert.is_some()
    }

    pub(crate) fn own_certificate(&self) -> Result<Option<Tls>> {
        ensure!(self.tls_cert.is_some() == self.tls_key.is_some(), "give both of tls-cert and tls-key");
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        files.map(|(chain, key)| Tls::from_files(chain, key).map_err(anyhow::Error::msg)).transpose()
    }

    pub(crate) fn acme(&self, domain: &Host) -> Result<Option<Acme>> {
        let directory = self.acme_directory.as_ref().map(|Text(BaseUrl(url))| url.clone());
        let Some(Text(Email(contact))) = self.acme.clone() else {
            ensure!(directory.is_none(), "acme-directory needs acme, with your e-mail address");
            return Ok(None);
        };
        ensure!(self.tls_cert.is_none(), "give either acme or tls-cert");
        ensure!(
            directory.as_ref().is_none_or(|url| url.scheme() == "https"),
            "acme-directory has to be an https URL"
        );
        if directory.is_none() {
            ensure!(!self.is_offline(), "acme calls Let's Encrypt, which offline and demo forbid");
            ensure!(domain.name().contains('.'), "acme needs a public domain, and {domain} is none");
        }
        Ok(Some(Acme { contact, directory }))
    }

    fn is_offline(&self) -> bool {
        self.offline == Some(true) || self.is_demo()
    }

    pub(crate) fn node(&self) -> Result<precast_node::Settings> {
        let registration = self.registration.as_ref().map_or(Registration::Invite, |mode| mode.0);
        // A peer that has been down comes back with a backlog, and a new server with all its users.
        let rate = |given: Option<NonZeroU32>, default: u32, burst_seconds: u32| {
            let per_second = given.map_or(default, NonZeroU32::get);
            Rate { per_second, burst: per_second.saturating_mul(burst_seconds) }
        };
        let peer_limits = PeerLimits {
            commits: rate(self.peer_limit, 100, 100),
            newcomers: rate(self.newcomer_limit, 2, 500),
        };
        Ok(precast_node::Settings {
            services: Default::default(),
            quotas: Default::default(),
            peer_limits: (self.no_rate_limit != Some(true)).then_some(peer_limits),
            domain: self.domain.clone().map_or_else(|| "localhost".parse(), |domain| Ok(domain.0))?,
            layer: self.layer.clone().map_or_else(|| DEFAULT_LAYER.into(), |Text(Layer(name))| name),
            registration: if self.is_demo() { Registration::Open } else { registration },
        })
    }

    pub(crate) fn outbound(&self) -> Outbound {
        let routes = self.route.iter().cloned().map(|Text(Route(host, url))| (host, url));
        Outbound::new(routes.collect(), self.is_offline())
            .with_name_server(self.dns.as_ref().map(|Text(NameServer(address))| *address))
    }

    /// How this machine reaches the public listener.
    pub(crate) fn local_url(&self, bound: SocketAddr) -> String {
        local_url(if self.has_tls() { "https" } else { "http" }, bound)
    }

    pub(crate) fn http(&self, domain: &Host, bound: SocketAddr) -> Result<precast_http::Options> {
        let ranges = |ranges: &[Text<Range>]| ranges.iter().map(|Text(Range(range))| *range).collect();
        let burst = self.rate_limit_burst.unwrap_or(DEFAULT_BURST);
        ensure!(
            burst.get() as usize >= MAX_PARTS,
            "rate-limit-burst must be at least {MAX_PARTS}, a full batch"
        );
        let per_second = self.rate_limit.unwrap_or(DEFAULT_REQUESTS_PER_SECOND);
        let rate_limit = RateLimit { per_second, burst, exempt: ranges(&self.rate_limit_exempt) };
        let public_url = match &self.public_url {
            Some(Text(BaseUrl(url))) => url.clone(),
            None if domain.name() == "localhost" => self.local_url(bound).parse()?,
            None => Url::parse(&format!("https://{domain}")).context("domain")?,
        };
        self.meta.iter().try_for_each(meta::check_no_password)?;
        let has_data_folder = !self.is_demo() && matches!(self.storage()?, Storage::Folder(_));
        let data = has_data_folder.then(|| self.data());
        if let (Some(root), Some(Text(FilePlace(FileLocation::Folder(files))))) =
            (&self.web_root, &self.files)
        {
            ensure!(
                !site::is_inside(files, root)?,
                "web-root: it contains the folder of `files`, so an upload could run as a page; keep them apart"
            );
        }
        Ok(precast_http::Options {
            certificate_expiry: Default::default(),
            public_url,
            rate_limit: (self.no_rate_limit != Some(true)).then_some(rate_limit),
            trusted_proxies: ranges(&self.trusted_proxy),
            meta: self.meta.clone().unwrap_or_default(),
            texts: [site::texts(self.texts.as_deref())?, add_ons::well_known(&self.well_known)?].concat(),
            add_ons: add_ons::add_ons(&self.services)?,
            web_root: self.web_root.as_deref().map(|root| site::web_root(root, data)).transpose()?,
        })
    }
}

/// How this machine reaches a listener.
pub(crate) fn local_url(scheme: &str, mut bound: SocketAddr) -> String {
    if bound.ip().is_unspecified() {
        bound.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{scheme}://{bound}")
}
