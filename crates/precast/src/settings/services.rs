//! The settings of what the official app needs besides the protocol, and of how much users may store.

use anyhow::{Result, anyhow, bail};
use precast_node::{Captcha, FileSettings, MediaSettings, Quotas, ServiceSettings};

use super::{server::Settings, storage::Storage, values::Size};
use crate::files::temporary_folder::TemporaryFolder;

const DEFAULT_FILE_QUOTA: Size = Size(1 << 30);
const DEFAULT_RECORD_QUOTA: Size = Size(1 << 30);
const DEFAULT_DISK_RESERVE: Size = Size(128 << 20);
const DEFAULT_MAX_FILE_SIZE: Size = Size(256 << 20);
const DEFAULT_MEDIA_CACHE_SIZE: Size = Size(1 << 30);

/// A replica has no folder of its own, so it also gets a temporary one for its picture cache.
pub(crate) fn services(
    settings: &Settings,
    storage: &Storage,
) -> Result<(ServiceSettings, Option<TemporaryFolder>)> {
    let files = settings.file_location(storage).map(|location| FileSettings {
        location,
        quota_bytes: settings.file_quota.unwrap_or(DEFAULT_FILE_QUOTA).0,
        max_file_bytes: settings.max_file_size.unwrap_or(DEFAULT_MAX_FILE_SIZE).0,
    });
    let (cache_folder, temporary) = match storage {
        _ if settings.media_proxy == Some(false) => (None, None),
        Storage::Folder(data) => (Some(data.join("cache")), None),
        Storage::Database(_) => {
            // One on a read-only file system has to start all the same.
            let temporary = TemporaryFolder::new()
                .inspect_err(
                    |error| tracing::warn!(%error, "the media proxy is off: it needs a TMPDIR to write to"),
                )
                .ok();
            (temporary.as_ref().map(|folder| folder.path().join("cache")), temporary)
        }
    };
    let media = cache_folder.map(|cache_folder| MediaSettings {
        cache_folder,
        cache_bytes: settings.media_cache_size.unwrap_or(DEFAULT_MEDIA_CACHE_SIZE).0,
    });
    let [site_key, secret] = [&settings.captcha_site_key, &settings.captcha_secret]
        .map(|key| key.as_deref().map(str::trim).filter(|key| !key.is_empty()));
    let captcha = match (site_key, secret) {
        (Some(site_key), Some(secret)) => Some(Captcha { site_key: site_key.into(), secret: secret.into() }),
        (None, None) => None,
        _ => bail!("give both of captcha-site-key and captcha-secret"),
    };
    // The demo's posts must not reach a real server's bridges.
    let redis = settings.redis.as_deref().map(str::trim).filter(|url| !url.is_empty() && !settings.is_demo());
    let redis = redis.map(str::parse).transpose().map_err(|problem| anyhow!("redis: {problem}"))?;
    Ok((ServiceSettings { files, media, captcha, redis, backup_interval: None }, temporary))
}

pub(crate) fn quotas(settings: &Settings, storage: &Storage) -> Quotas {
    Quotas {
        record_bytes: Some(settings.record_quota.unwrap_or(DEFAULT_RECORD_QUOTA).0),
        disk_reserve_bytes: settings.disk_reserve.unwrap_or(DEFAULT_DISK_RESERVE).0,
        store_folder: if let Storage::Folder(folder) = storage { Some(folder.clone()) } else { None },
    }
}
