//! What a listing's rows stand for. A Reference stands for its target, wherever that is held.

use std::collections::BTreeSet;

use precast_client::world::schema;
use precast_node::Counts;
use precast_protocol::{Document, Proof, SignedDocument};

use super::{
    people::People,
    source::{Explorer, Match},
};
use crate::base::error::ApiResult;

pub(super) struct Row {
    pub(super) document: Document,
    /// The Reference that was listed, if `document` is its target.
    pub(super) reference: Option<Document>,
    /// Whether a server has made that Reference.
    pub(super) is_generated: bool,
    /// The document at [`Self::object_uri`], if that is public.
    pub(super) object: Option<Document>,
    pub(super) counts: Counts,
}

impl Row {
    pub(super) fn of(document: Document) -> Self {
        Self { document, reference: None, is_generated: false, object: None, counts: Counts::new() }
    }

    /// Keeps their order.
    pub(super) async fn load(explorer: &Explorer, matches: Vec<Match>) -> ApiResult<Vec<Self>> {
        let (mut rows, mut unbundled) = (Vec::new(), Vec::new());
        for Match { signed, counts } in matches {
            let is_generated = matches!(signed.proof, Proof::Reference { .. });
            let mut row = Self { counts, is_generated, ..Self::of(signed.parse()?) };
            match (row.document.href(), bundled_target(&signed)) {
                (Some(_), Some(target)) => row.point_at(target),
                (Some(href), None) => unbundled.push((rows.len(), href.to_owned())),
                (None, _) => {}
            }
            rows.push(row);
        }
        let targets =
            explorer.documents(&Vec::from_iter(unbundled.iter().map(|(_, href)| href.as_str()))).await?;
        for ((index, _), target) in unbundled.iter().zip(targets) {
            target.into_iter().for_each(|target| rows[*index].point_at(target));
        }
        let objects = explorer
            .documents(&Vec::from_iter(rows.iter().map(|row| row.object_uri().unwrap_or_default())))
            .await?;
        rows.iter_mut().zip(objects).for_each(|(row, object)| row.object = object);
        Ok(rows)
    }

    /// A generated Reference vouches for its author, and the key may have changed hands since.
    fn point_at(&mut self, target: Document) {
        if !self.is_generated || target.author == self.document.author {
            self.reference = Some(std::mem::replace(&mut self.document, target));
        }
    }

    /// What it likes, replies to, reroutes or follows.
    pub(super) fn object_uri(&self) -> Option<&str> {
        let is_response = [schema::REPLY, schema::REROUTE].contains(&&*self.document.schema);
        self.document
            .associate
            .as_deref()
            .or(self.document.value["targetURI"].as_str().filter(|_| is_response))
    }

    /// Its key, or its ccfs URI if it has none.
    pub(super) fn uri(&self) -> String {
        self.document.key.as_ref().map_or_else(|| self.document.ccfs(), ToString::to_string)
    }

    /// All whom these rows name.
    pub(super) async fn people(explorer: &Explorer, rows: &[Self], others: &[&str]) -> ApiResult<People> {
        let documents =
            rows.iter().flat_map(|row| row.reference.iter().chain(&row.object).chain([&row.document]));
        let authors = documents.map(|document| document.author.as_str());
        People::load(explorer, BTreeSet::from_iter(authors.chain(others.iter().copied()))).await
    }
}

fn bundled_target(signed: &SignedDocument) -> Option<Document> {
    signed.references.values().next()?.parse().ok()
}
