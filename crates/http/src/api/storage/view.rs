//! How a file shows to clients.

use precast_node::File;
use serde_json::{Value, json};

use crate::base::public_url::PublicUrl;

/// Signed documents hold such URLs for good, so this can never change.
pub(crate) const PATH_PREFIX: &str = "/api/v2/files/";

/// Some programs go by a URL's extension. The server does not.
const EXTENSIONS: [(&str, &str); 16] = [
    ("application/pdf", ".pdf"),
    ("audio/mp4", ".m4a"),
    ("audio/mpeg", ".mp3"),
    ("audio/ogg", ".ogg"),
    ("audio/wav", ".wav"),
    ("image/avif", ".avif"),
    ("image/gif", ".gif"),
    ("image/jpeg", ".jpg"),
    ("image/png", ".png"),
    ("image/svg+xml", ".svg"),
    ("image/webp", ".webp"),
    ("model/gltf-binary", ".glb"),
    ("text/plain", ".txt"),
    ("video/mp4", ".mp4"),
    ("video/quicktime", ".mov"),
    ("video/webm", ".webm"),
];

pub(crate) fn url_of(public_url: &PublicUrl, file: &File) -> String {
    let extension = usual_extension(&file.mime).unwrap_or_default();
    public_url.join(&format!("{PATH_PREFIX}{}/{}{extension}", file.owner, file.id))
}

/// The URL of a file on the server at `public_url`.
pub fn file_url(public_url: &url::Url, file: &File) -> String {
    url_of(&PublicUrl::new(public_url), file)
}

/// The extension that files of a common media type have, with its dot.
pub fn usual_extension(mime: &str) -> Option<&'static str> {
    let essence = mime.split(';').next().unwrap_or_default().trim();
    EXTENSIONS.iter().find(|(mime, _)| mime.eq_ignore_ascii_case(essence)).map(|(_, extension)| *extension)
}

/// The owner and the id in the path of such a URL.
pub(crate) fn owner_and_id(path: &str) -> Option<(&str, &str)> {
    let (owner, name) = path.strip_prefix(PATH_PREFIX)?.split_once('/')?;
    Some((owner, name.split('.').next()?))
}

pub(super) fn to_json(public_url: &PublicUrl, file: &File) -> Value {
    json!({
        "id": file.id,
        "sha256": file.sha256,
        "url": url_of(public_url, file),
        "ccfs": file.blob_uri(),
        "ownerId": file.owner,
        "size": file.size,
        "mime": file.mime,
        "cdate": file.created_at().to_string(),
    })
}
