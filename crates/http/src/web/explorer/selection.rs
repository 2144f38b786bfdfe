//! Works out which listing a form asks for.

use precast_node::{KeyPageRequest, KeyRange, Search, SearchOutput};
use precast_protocol::{Order, Owner, Uri, key::SCHEME};

use super::{
    form::{DEFAULT_LIMIT, Form, VIEWS},
    names, pasted,
    source::{Explorer, newest},
};
use crate::{
    api::{common::paging::parse_limit, query::parse_key_bound},
    base::error::{ApiError, ApiResult},
};

/// Enough to tell a timeline from a folder that has one Reference in it.
const CHILDREN_LOOKED_AT: usize = 5;

pub(super) enum Selection {
    ByKey(KeyPageRequest),
    ByTime(Search),
}

/// The URI that was typed or pasted, without a hint, an alias or a name. It is empty for the front page.
pub(super) async fn uri_of(explorer: &Explorer, form: &Form) -> ApiResult<String> {
    let has_final_space = form.uri.ends_with(char::is_whitespace) && form.uri.starts_with(SCHEME);
    if has_final_space
        && !explorer.search(&newest(KeyRange::Prefix(form.uri.clone()), 1)).await?.items.is_empty()
    {
        return Ok(form.uri.clone());
    }
    let typed = precast_client::world::uri_in(form.uri.trim());
    let (scheme, rest) = typed.split_once("://").unwrap_or(("cckv", &typed));
    let (scheme, (owner, path)) =
        (scheme.to_lowercase(), rest.split_at(rest.find('/').unwrap_or(rest.len())));
    if !["cckv", "ccfs"].contains(&&*scheme) {
        return Err(ApiError::invalid(
            "In",
            "give the name of a user or a community, a CCID, or a cckv or ccfs URI",
        ));
    }
    // A prefix may end inside an owner.
    if rest.is_empty()
        || (form.view == "prefix" && path.is_empty() && typed.contains("://") && !owner.contains('@'))
    {
        return Ok(typed);
    }
    let owner = match format!("{SCHEME}{owner}").parse::<Uri>().map(|uri| uri.owner) {
        Ok(known @ (Owner::Entity(_) | Owner::Server(_))) => known.to_string(),
        Ok(Owner::Domain(host)) if host == explorer.node.settings().domain => host.to_string(),
        Ok(Owner::Domain(host)) if typed.contains("://") && host.as_str().contains('.') => host.to_string(),
        _ => match names::user(explorer, "In", owner, &KeyRange::Prefix(SCHEME.into())).await {
            Ok(ccid) => ccid,
            Err(no_user) => return names::community(explorer, &typed).await?.ok_or(no_user),
        },
    };
    Ok(format!("{scheme}://{owner}{path}"))
}

impl Selection {
    /// The size of a full page.
    pub(super) fn limit(&self) -> usize {
        match self {
            Self::ByKey(KeyPageRequest { limit, .. })
            | Self::ByTime(Search { output: SearchOutput::Items { limit, .. }, .. }) => *limit,
            Self::ByTime(_) => 0,
        }
    }

    /// Writes the full schema and author into the form, for the next page. The text explains a change of view.
    pub(super) async fn of(explorer: &Explorer, form: &mut Form) -> ApiResult<(Self, Option<&'static str>)> {
        if !VIEWS.iter().any(|(view, _)| *view == form.view) {
            return Err(ApiError::invalid("view", "must be keys, children or prefix"));
        }
        let parent = parent_of(&form.uri).to_owned();
        let has_time =
            [&form.since, &form.until].iter().any(|bound| !bound.is_empty() && !bound.starts_with(SCHEME));
        let is_search = has_time || !form.words.is_empty() || !form.filter.is_empty();
        let range = range_of(explorer, form, is_search).await?;
        let looked_at = range.clone().unwrap_or_else(|| {
            if parent == SCHEME { below(&parent) } else { KeyRange::Children(parent.clone()) }
        });
        if !form.schema.is_empty() {
            form.schema = names::schema(explorer, &form.schema, &looked_at).await?;
        }
        if !form.author.is_empty() {
            form.author = names::user(explorer, "author", &form.author, &looked_at).await?;
        }
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let (schema, author, cursor) = (given(&form.schema), given(&form.author), given(form.cursor()));
        let limit = parse_limit(if form.limit.is_empty() { DEFAULT_LIMIT } else { &form.limit });
        let limit = limit.map_err(|problem| ApiError::invalid("limit", problem))?;
        let order = given(&form.order)
            .map(|order| order.parse())
            .transpose()
            .map_err(|it| ApiError::invalid("order", it))?;

        let Some(range) = range else {
            let bound = |text: &str| given(text).and_then(|text| parse_key_bound(&text).ok());
            let (since, until, order) = (bound(&form.since), bound(&form.until), order.unwrap_or(Order::Asc));
            return Ok((
                Self::ByKey(KeyPageRequest {
                    max_rows: KeyPageRequest::MAX_ROWS,
                    parent,
                    schema,
                    author,
                    since,
                    until,
                    order,
                    limit,
                    cursor,
                }),
                None,
            ));
        };
        let span =
            |name: &str, text: &str| given(text).map(|text| pasted::time_span(name, &text)).transpose();
        let search = Search {
            range,
            schema,
            author,
            since: span("since", &form.since)?.map(|(first, _)| first),
            until: span("until", &form.until)?.map(|(_, last)| last),
            order: order.unwrap_or(Order::Desc),
            filter: given(&form.filter),
            words: form.words.clone(),
            cursor,
            lists_posts_once: true,
            output: SearchOutput::Items { limit, with_counts: true },
        };
        let note = "Words, conditions and dates cannot be looked up by key, so this listing is by time.";
        Ok((Self::ByTime(search), (form.view == "keys").then_some(note)))
    }
}

/// `None` for a listing by key.
async fn range_of(explorer: &Explorer, form: &Form, is_search: bool) -> ApiResult<Option<KeyRange>> {
    let parent = parent_of(&form.uri);
    let children = if parent == SCHEME { below(parent) } else { KeyRange::Children(parent.into()) };
    let has_key_bound = form.since.starts_with(SCHEME) || form.until.starts_with(SCHEME);
    // A user's posts lie several levels below the namespace.
    let has_filter = !form.schema.is_empty() || !form.author.is_empty();
    let is_filtered = is_search || (has_filter && !has_key_bound);
    Ok(match form.view.as_str() {
        "prefix" => Some(KeyRange::Prefix(if form.uri.is_empty() { SCHEME } else { &form.uri }.into())),
        "children" => Some(children),
        "keys" => is_search.then_some(children),
        _ if form.uri.is_empty() => Some(children),
        _ if parent != SCHEME && !has_key_bound && is_timeline(explorer, &children).await? => Some(children),
        _ => is_filtered.then(|| below(parent)),
    })
}

async fn is_timeline(explorer: &Explorer, children: &KeyRange) -> ApiResult<bool> {
    let found = explorer.search(&newest(children.clone(), CHILDREN_LOOKED_AT)).await?.items;
    Ok(!found.is_empty()
        && found.iter().all(|it| it.signed.parse().is_ok_and(|document| document.is_reference())))
}

fn below(parent: &str) -> KeyRange {
    KeyRange::Prefix(if parent == SCHEME { parent.into() } else { format!("{parent}/") })
}

pub(super) fn parent_of(uri: &str) -> &str {
    if uri.len() <= SCHEME.len() { SCHEME } else { uri.trim_end_matches('/') }
}
