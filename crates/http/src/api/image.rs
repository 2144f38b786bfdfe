//! `GET /api/v2/image/{operator}/{+url}`: a picture from anywhere, made to fit a box.

use std::{borrow::Cow, sync::Arc};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{CACHE_CONTROL, ETAG},
    },
    response::Response,
};
use precast_node::{File, MAX_PICTURE_BYTES, Node, Picture, Resize};
use precast_protocol::{Resource, endpoint};

use super::{
    common::{
        blob::{self, Blob},
        identifiers, proxy_loop,
    },
    resolve,
    storage::{download, view},
};
use crate::{
    base::{
        error::{ApiError, ApiResult},
        parameters::{self, Parameters},
        public_url::PublicUrl,
        untrusted,
    },
    gateway::Gateway,
    routing::{
        caching::{CacheRule, client_has},
        endpoint::Endpoint,
        openapi::{Operation, any_bytes},
    },
};

pub(crate) const PATH_PREFIX: &str = "/api/v2/image/";

enum Source<'a> {
    Own(File),
    Elsewhere(Cow<'a, str>),
}

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("image", "A picture that is upright, fits a box, and has no metadata")
        .path_parameter("operator", "<width>x<height>, either of which may be empty, and optionally ,webp.")
        .path_parameter("url", "An http or https URL as it is, with its slashes and its query.")
        .also(200, "The picture. One that cannot be converted, or is animated, is unchanged.", any_bytes())
        .also(304, "It has the ETag in If-None-Match.", any_bytes())
        .fails_with(&[400, 404, 413]);
    Endpoint::new("/api/v2/image/{operator}/{+url}")
        .advertised_as(endpoint::IMAGE_PROXY, "")
        .cache(CacheRule::NoHeaders)
        .not_in_batches()
        .get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    State(gateway): State<Arc<Gateway>>,
    State(public_url): State<PublicUrl>,
    request: Request,
) -> ApiResult {
    let (head, _) = request.into_parts();
    let target = head.uri.path_and_query().and_then(|target| target.as_str().strip_prefix(PATH_PREFIX));
    let (operator, url) = target.and_then(|target| target.split_once('/')).unwrap_or_default();
    let resize: Resize = parameters::decode("operator", operator)?.parse()?;
    let pictures = node.pictures().expect("the route is there only with them");

    let picture = match (source_of(&node, &gateway, &public_url, url).await?, node.files()) {
        (Source::Own(file), Some(files)) if file.size <= MAX_PICTURE_BYTES as u64 => {
            pictures
                .convert(
                    &file.id.to_string(),
                    &file.mime,
                    file.size as usize,
                    files.read_whole(&file),
                    resize,
                )
                .await?
        }
        (Source::Own(file), Some(files)) if file.mime.starts_with("image/") => {
            return Box::pin(download::respond(files, &file, &head.method, &head.headers)).await;
        }
        (Source::Own(_), _) => return Err(ApiError::invalid("url", "it leads to no picture")),
        (Source::Elsewhere(url), _) => {
            proxy_loop::refuse(&head.headers)?;
            pictures.fetch(&url, resize).await?
        }
    };
    Ok(respond(picture, &head.headers))
}

/// A file of our own is looked up each time, so that it is gone from here as soon as it is deleted.
async fn source_of<'a>(
    node: &Node,
    gateway: &Gateway,
    public_url: &PublicUrl,
    url: &'a str,
) -> ApiResult<Source<'a>> {
    let by_domain = || {
        url.strip_prefix("https://")?
            .strip_prefix(node.settings().domain.as_str())
            .filter(|it| it.starts_with('/'))
    };
    // A proxy in front of us may have merged the slashes.
    if let Some((scheme, rest)) = url.split_once(":/").filter(|(_, rest)| !rest.starts_with('/')) {
        let repaired = format!("{scheme}://{rest}");
        return Ok(match Box::pin(source_of(node, gateway, public_url, &repaired)).await? {
            Source::Own(file) => Source::Own(file),
            Source::Elsewhere(url) => Source::Elsewhere(url.into_owned().into()),
        });
    }
    let Some(target) = public_url.target_of(url).or_else(by_domain) else {
        return Ok(Source::Elsewhere(url.into()));
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    if let Some((files, (owner, id))) = node.files().zip(view::owner_and_id(path)) {
        return Ok(Source::Own(files.get(owner, id).await?));
    }
    if path == resolve::PATH
        && let uri = identifiers::uri(Parameters::new(query))?
        && let Resource::Blob(sha256) = &uri.resource
    {
        return Ok(match Box::pin(blob::find(node, gateway, &uri, sha256)).await? {
            Blob::Here(file) => Source::Own(file),
            Blob::Elsewhere(url) => Source::Elsewhere(url.into()),
        });
    }
    Ok(Source::Elsewhere(url.into()))
}

fn respond(Picture { mime, bytes, hash }: Picture, headers: &HeaderMap) -> Response {
    let tag = HeaderValue::try_from(format!("\"{hash:016x}\"")).expect("it is quoted hex");
    let is_known = client_has(headers, &tag);
    let mut response = untrusted::response(&mime, if is_known { Body::empty() } else { bytes.into() });
    *response.status_mut() = if is_known { StatusCode::NOT_MODIFIED } else { StatusCode::OK };
    response.headers_mut().insert(ETAG, tag);
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=86400, s-maxage=86400, immutable"));
    response
}
