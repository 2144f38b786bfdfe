//! Listings in key order.

use precast_protocol::Order;

use super::{
    layout::{END, Facet, Id, List, Posting, split},
    race::{Best, PAUSE_STEPS, Plan, SEEK_STEPS, Search, race, remaining},
    reader::{ALL_TIME, Reader, Span},
    snapshot::LmdbSnapshot,
};
use crate::{Child, KeyListing, Result};

type Names = (Vec<u8>, Vec<u8>);

pub(super) async fn list(snapshot: &mut LmdbSnapshot<'_>, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
    let base = format!("{}/", listing.parent);
    let (Some(directory), Some(facets), Some(names)) = (
        snapshot.reader().directory(&base)?,
        snapshot.reader().facets(listing.filter)?,
        names(&base, listing),
    ) else {
        return Ok(Vec::new());
    };
    // Where a filter passes few records, sorting those few beats stepping over the others.
    let filtered =
        facets.iter().filter(|&&facet| facet != Facet::All).map(|&facet| Walk::Facet(facet, ALL_TIME));
    let plans =
        [Walk::Names(names.clone())].into_iter().chain(filtered).map(|walk| Plan::from([walk])).collect();
    let best = Best::new(listing.order, listing.limit);
    let mut search = ByKey { directory, facets, names, order: listing.order, best };
    race(snapshot, &mut search, plans).await?;

    let page = search.best.into_page();
    let sequences = Vec::from_iter(page.iter().filter_map(|(_, posting)| Some(posting.as_ref()?.sequence)));
    let mut entries = snapshot.reader().entries(&sequences)?.into_iter();
    let child = |(name, posting): (Vec<u8>, Option<Posting>)| Child {
        key: format!("{base}{}", String::from_utf8_lossy(&name)),
        entry: posting.and_then(|_| entries.next()),
    };
    Ok(page.into_iter().map(child).collect())
}

/// The bounds as names below `base`, or `None` if one of them shuts out all of it.
fn names(base: &str, listing: &KeyListing<'_>) -> Option<Names> {
    let first = match listing.since {
        Some(since) if since >= base => since.strip_prefix(base)?.into(),
        _ => Vec::new(),
    };
    let last = match listing.until {
        Some(until) if until < base => return None,
        until => until.and_then(|until| until.strip_prefix(base)).map_or(vec![END], Vec::from),
    };
    Some((first, last))
}

struct ByKey {
    directory: Id,
    facets: Vec<Facet>,
    names: Names,
    order: Order,
    best: Best<Vec<u8>, Option<Posting>>,
}

enum Walk {
    Names(Names),
    Facet(Facet, Span),
}

impl ByKey {
    fn passes(&self, posting: Option<Posting>) -> bool {
        self.facets.iter().all(|&facet| posting.map_or(facet == Facet::All, |posting| posting.has(facet)))
    }
}

impl Search for ByKey {
    type Walk = Walk;

    fn advance(&mut self, reader: Reader<'_>, walk: Walk, plan: &mut Plan<Walk>) -> Result<usize> {
        let mut steps = SEEK_STEPS;
        match walk {
            Walk::Names(range) => {
                for found in reader.nodes(self.directory, (&range.0, &range.1), self.order)? {
                    let (name, node) = found?;
                    let (name, posting) = (name.to_vec(), node.record.map(|(_, posting)| posting));
                    if !self.best.has_room_for(&name) {
                        break;
                    }
                    if steps >= PAUSE_STEPS {
                        plan.push_back(Walk::Names(remaining(range, name, self.order)));
                        break;
                    }
                    steps += 1;
                    if self.passes(posting) {
                        self.best.offer(name, posting);
                    }
                }
            }
            Walk::Facet(facet, span) => {
                for found in reader.postings(List::Children(self.directory, facet), span, self.order)? {
                    let (position, posting) = found?;
                    if steps >= PAUSE_STEPS {
                        plan.push_back(Walk::Facet(facet, remaining(span, position, self.order)));
                        break;
                    }
                    steps += SEEK_STEPS;
                    let name = Vec::from(split(&reader.key(posting)?).1);
                    if self.passes(Some(posting)) && (&self.names.0..=&self.names.1).contains(&&name) {
                        self.best.offer(name, Some(posting));
                    }
                }
            }
        }
        Ok(steps)
    }
}
