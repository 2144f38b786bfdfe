//! The settings of what the official app needs besides the protocol.

use std::path::Path;

use anyhow::{Result, bail};
use precast_node::{Captcha, FileSettings, MediaSettings, ServiceSettings};

use super::{server::Settings, storage::Storage, values::Size};

const DEFAULT_FILE_QUOTA: Size = Size(1 << 30);
const DEFAULT_MAX_FILE_SIZE: Size = Size(256 << 20);
const DEFAULT_MEDIA_CACHE_SIZE: Size = Size(1 << 30);

/// `scratch` is a folder that is this server's alone.
pub(crate) fn services(settings: &Settings, storage: &Storage, scratch: &Path) -> Result<ServiceSettings> {
    let files = settings.file_location(storage).map(|location| FileSettings {
        location,
        quota_bytes: settings.file_quota.unwrap_or(DEFAULT_FILE_QUOTA).0,
        max_file_bytes: settings.max_file_size.unwrap_or(DEFAULT_MAX_FILE_SIZE).0,
    });
    let media = (settings.media_proxy != Some(false)).then(|| MediaSettings {
        cache_folder: scratch.join("cache"),
        cache_bytes: settings.media_cache_size.unwrap_or(DEFAULT_MEDIA_CACHE_SIZE).0,
    });
    let [site_key, secret] = [&settings.captcha_site_key, &settings.captcha_secret]
        .map(|key| key.as_deref().map(str::trim).filter(|key| !key.is_empty()));
    let captcha = match (site_key, secret) {
        (Some(site_key), Some(secret)) => Some(Captcha { site_key: site_key.into(), secret: secret.into() }),
        (None, None) => None,
        _ => bail!("give both of captcha-site-key and captcha-secret"),
    };
    Ok(ServiceSettings { files, media, captcha })
}
