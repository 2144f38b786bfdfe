//! The pictures and other files that a post or a profile names, and how a page may show them.

use precast_node::Node;
use precast_protocol::Document;
use serde_json::Value;
use url::Url;

use crate::{
    api::{image, storage::view},
    base::public_url::PublicUrl,
};

const MAX_MEDIA: usize = 16;

pub(super) struct Media {
    pub(super) url: Url,
    pub(super) is_picture: bool,
    /// Its author's description.
    pub(super) alt: Option<String>,
    /// Its author's warning, such as `nsfw`.
    pub(super) flag: Option<String>,
}

impl Media {
    /// A post's attachments and the pictures in its Markdown, and a profile's avatar and banner.
    pub(super) fn all_of(document: &Document) -> Vec<Self> {
        let value = &document.value;
        let attached = value["medias"].as_array().into_iter().flatten().filter_map(|media| {
            let words = |name: &str| media[name].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            Some(Self {
                is_picture: media["mediaType"].as_str().is_none_or(|mime| mime.starts_with("image")),
                alt: words("altText"),
                flag: words("flag"),
                ..Self::picture(media["mediaURL"].as_str()?)?
            })
        });
        let body = value["body"].as_str().unwrap_or_default();
        let inline =
            body.split("![").skip(1).filter_map(|rest| Some(rest.split_once("](")?.1.split_once(')')?.0));
        let pictures =
            inline.chain([&value["avatar"], &value["banner"]].into_iter().filter_map(Value::as_str));
        attached.chain(pictures.filter_map(Self::picture)).take(MAX_MEDIA).collect()
    }

    /// `None` unless it is an http(s) URL.
    pub(super) fn picture(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self { url, is_picture: true, alt: None, flag: None })
    }

    /// A path on this server, so that a reader's browser calls no other. `None` if there is none.
    pub(super) fn source(&self, node: &Node, public_url: &PublicUrl, width: u32) -> Option<String> {
        let own = || public_url.target_of(self.url.as_str()).filter(|it| it.starts_with(view::PATH_PREFIX));
        match node.pictures() {
            _ if !self.is_picture => None,
            Some(_) => Some(format!("{}{width}x/{}", image::PATH_PREFIX, self.url)),
            None => own().map(str::to_owned),
        }
    }

    pub(super) fn file_name(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }
}
