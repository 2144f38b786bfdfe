//! The flags that every command of the operator's takes, and reading the settings file that they may name.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::{Arg, Args, Command};
use precast_node::FileLocation;

use super::{
    meta,
    server::Settings,
    storage::Storage,
    values::{FilePlace, Text},
};
use crate::files::text_file;

/// Where a server's files are. Every command of the operator's takes these.
#[derive(Args, Debug)]
pub(crate) struct Location {
    /// The folder for the store and the server key [default: precast-data]
    #[arg(long, global = true, env = "PRECAST_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep the store and the server key in this PostgreSQL database instead, which replicas can share
    #[arg(long, global = true, env = "PRECAST_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,

    /// Keep users' files in this folder, or in s3://bucket/prefix [default: files, in the data folder]
    #[arg(long, global = true, env = "PRECAST_FILES", hide_env_values = true, value_name = "PLACE")]
    files: Option<Text<FilePlace>>,

    /// A TOML file of settings, whose keys are the names of the flags of `serve`
    #[arg(long, global = true, env = "PRECAST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Location {
    pub(crate) fn storage(self) -> Result<Storage> {
        self.settings(Settings::default())?.storage()
    }

    /// The store, and where its files are, if anywhere.
    pub(crate) fn storage_with_files(self) -> Result<(Storage, Option<FileLocation>)> {
        let settings = self.settings(Settings::default())?;
        let storage = settings.storage()?;
        let files = settings.file_location(&storage);
        Ok((storage, files))
    }

    /// `given`, completed from the file.
    pub(crate) fn settings(self, given: Settings) -> Result<Settings> {
        fn or<T>(given: Vec<T>, file: Vec<T>) -> Vec<T> {
            if given.is_empty() { file } else { given }
        }
        let file = self.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        Ok(Settings {
            data: self.data.or(file.data),
            database: self.database.or(file.database),
            files: self.files.or(file.files),
            file_quota: given.file_quota.or(file.file_quota),
            max_file_size: given.max_file_size.or(file.max_file_size),
            record_quota: given.record_quota.or(file.record_quota),
            disk_reserve: given.disk_reserve.or(file.disk_reserve),
            backup_to: given.backup_to.or(file.backup_to),
            backup_every: given.backup_every.or(file.backup_every),
            backup_keep: given.backup_keep.or(file.backup_keep),
            media_proxy: given.media_proxy.or(file.media_proxy),
            media_cache_size: given.media_cache_size.or(file.media_cache_size),
            captcha_site_key: given.captcha_site_key.or(file.captcha_site_key),
            captcha_secret: given.captcha_secret.or(file.captcha_secret),
            redis: given.redis.or(file.redis),
            services: file.services,
            well_known: file.well_known,

            admin_listen: given.admin_listen.or(file.admin_listen),
            listen: given.listen.or(file.listen),
            acme: given.acme.or(file.acme),
            acme_directory: given.acme_directory.or(file.acme_directory),
            tls_cert: given.tls_cert.or(file.tls_cert),
            tls_key: given.tls_key.or(file.tls_key),
            redirect_listen: given.redirect_listen.or(file.redirect_listen),
            log_format: given.log_format.or(file.log_format),
            domain: given.domain.or(file.domain),
            registration: given.registration.or(file.registration),
            route: or(given.route, file.route),
            offline: given.offline.or(file.offline),
            dns: given.dns.or(file.dns),
            peer_limit: given.peer_limit.or(file.peer_limit),
            newcomer_limit: given.newcomer_limit.or(file.newcomer_limit),
            no_rate_limit: given.no_rate_limit.or(file.no_rate_limit),
            demo: given.demo.or(file.demo),
            layer: given.layer.or(file.layer),
            public_url: given.public_url.or(file.public_url),
            web_root: given.web_root.or(file.web_root),
            texts: given.texts.or(file.texts),
            meta: given.meta.or(file.meta),
            trusted_proxy: or(given.trusted_proxy, file.trusted_proxy),
            rate_limit: given.rate_limit.or(file.rate_limit),
            rate_limit_burst: given.rate_limit_burst.or(file.rate_limit_burst),
            rate_limit_exempt: or(given.rate_limit_exempt, file.rate_limit_exempt),
        })
    }
}

fn read_file(path: &Path) -> Result<Settings> {
    let text = text_file::read(path)?;
    let at = |place: usize, problem: &str| {
        anyhow!("{}, line {}: {problem}", path.display(), 1 + text[..place].matches('\n').count())
    };
    let mut settings: Settings = toml::from_str(&text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
    if let Some((place, problem)) = meta::misplaced_setting(&text, &is_setting) {
        return Err(at(place, &problem));
    }
    // A service is started from anywhere, so a relative path goes by the file.
    let Settings { data, web_root, texts, tls_cert, tls_key, files, backup_to, .. } = &mut settings;
    let folders = [files, backup_to].into_iter().filter_map(|place| match place {
        Some(Text(FilePlace(FileLocation::Folder(folder)))) => Some(folder),
        _ => None,
    });
    for named in [data, web_root, texts, tls_cert, tls_key].into_iter().flatten().chain(folders) {
        *named = path.with_file_name("").join(&named);
    }
    Ok(settings)
}

/// Whether a name is that of a setting, in any spelling.
pub(crate) fn is_setting(name: &str) -> bool {
    let (flags, name) =
        (Location::augment_args(Settings::augment_args(Command::new("serve"))), name.replace('_', "-"));
    flags.get_arguments().filter_map(Arg::get_long).any(|flag| flag.eq_ignore_ascii_case(&name))
}
