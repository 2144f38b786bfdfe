use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use precast_protocol::Host;

/// What an operator decides about the server's behaviour.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The server's name in URIs and Entity Documents.
    pub domain: Host,
    /// The network that it belongs to (CIP-0 §9.1).
    pub layer: String,
    /// Who may sign up.
    pub registration: Registration,
    /// What is taken from users of other servers. `None` takes any amount.
    pub peer_limits: Option<PeerLimits>,
    /// What it offers besides the protocol.
    pub services: ServiceSettings,
    /// How much may be stored.
    pub quotas: Quotas,
}

/// What keeps users from filling the disk. The default limits nothing.
#[derive(Clone, Debug, Default)]
pub struct Quotas {
    /// For the documents of one resident, unless a tag says otherwise.
    pub record_bytes: Option<u64>,
    /// What is kept free on the disks of the store and the files.
    pub disk_reserve_bytes: u64,
    /// The folder that has the store, if it is on this machine.
    pub store_folder: Option<PathBuf>,
}

/// What the official app needs besides the protocol. Each is off while it is `None`.
#[derive(Clone, Debug, Default)]
pub struct ServiceSettings {
    /// Uploads.
    pub files: Option<FileSettings>,
    /// The picture proxy and link summaries.
    pub media: Option<MediaSettings>,
    /// A reCAPTCHA at sign-up.
    pub captcha: Option<Captcha>,
    /// Where events are published for bridges.
    pub redis: Option<RedisAddress>,
    /// The time between scheduled backups.
    pub backup_interval: Option<Duration>,
}

/// Where uploads go, and how large they may be.
#[derive(Clone, Debug)]
pub struct FileSettings {
    /// Where their bytes are kept.
    pub location: FileLocation,
    /// For all the files of one user, unless a tag says otherwise.
    pub quota_bytes: u64,
    /// For one file.
    pub max_file_bytes: u64,
}

/// A place for the bytes of files.
#[derive(Clone, Debug, PartialEq)]
pub enum FileLocation {
    /// A folder, which is made when it is first needed.
    Folder(PathBuf),
    /// An S3 bucket, which the `AWS_*` variables say how to reach.
    Bucket {
        /// Its name.
        name: String,
        /// What all object keys start with. It may be empty.
        prefix: String,
    },
}

/// Where converted pictures are kept.
#[derive(Clone, Debug)]
pub struct MediaSettings {
    /// A folder that is used for nothing else.
    pub cache_folder: PathBuf,
    /// The most that is kept there.
    pub cache_bytes: u64,
}

/// The two keys of a site at Google's reCAPTCHA v2.
#[derive(Clone)]
pub struct Captcha {
    /// The public one.
    pub site_key: String,
    /// The one that the server verifies with.
    pub secret: String,
}

/// A Redis server, with its password if it has one.
#[derive(Clone)]
pub struct RedisAddress(pub(crate) redis::Client);

impl FromStr for RedisAddress {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        redis::Client::open(url).map(Self).map_err(|_| "give a URL such as redis://127.0.0.1:6379")
    }
}

impl fmt::Debug for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.get_connection_info().addr())
    }
}

impl fmt::Debug for Captcha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Captcha").field("site_key", &self.site_key).finish_non_exhaustive()
    }
}

impl fmt::Display for FileLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket { name, prefix } => write!(f, "s3://{name}/{prefix}"),
        }
    }
}

/// How much is taken from the users of one other server.
#[derive(Clone, Copy, Debug)]
pub struct PeerLimits {
    /// Their commits, and the deliveries that those cause.
    pub commits: Rate,
    /// Authors and servers that are not known here yet. All servers together get five times this.
    pub newcomers: Rate,
}

/// A sustained rate, and how much may come at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The sustained rate.
    pub per_second: u32,
    /// How many may come at once.
    pub burst: u32,
}

/// Who may sign up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    /// Anyone.
    Open,
    /// Whoever brings an invite.
    Invite,
    /// Nobody.
    Close,
}

impl FromStr for Registration {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Open, Self::Invite, Self::Close]
            .into_iter()
            .find(|mode| text.eq_ignore_ascii_case(&mode.to_string()))
            .ok_or("the modes are open, invite and close")
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Invite => "invite",
            Self::Close => "close",
        })
    }
}
