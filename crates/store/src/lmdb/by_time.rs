//! Listings in time order.

use precast_protocol::key::SCHEME;

use super::{
    layout::{END, Facet, Id, List, Posting, ROOT, Receipt, split},
    race::{Best, PAUSE_STEPS, Plan, SEEK_STEPS, Search, race, remaining},
    reader::{Reader, Span},
    snapshot::LmdbSnapshot,
};
use crate::{Entry, Listing, Position, Result, Set};

pub(super) async fn list(snapshot: &mut LmdbSnapshot<'_>, listing: &Listing<'_>) -> Result<Vec<Entry>> {
    let Some(facets) = snapshot.reader().facets(listing.filter)? else { return Ok(Vec::new()) };
    let mut search = ByTime { listing, facets, best: Best::new(listing.order, listing.limit) };
    let plans = search.plans(snapshot.reader())?;
    if !plans.is_empty() {
        race(snapshot, &mut search, plans).await?;
    }
    search.best.into_page().into_iter().map(|(_, receipt)| snapshot.reader().entry(receipt)).collect()
}

struct ByTime<'a> {
    listing: &'a Listing<'a>,
    facets: Vec<Facet>,
    best: Best<Position, Receipt>,
}

enum Walk<'a> {
    /// Follows a list. If that reaches beyond the listing, only keys that start with `prefix` count.
    List { list: List, span: Span, prefix: Option<&'a str> },
    /// Visits a range of names, and starts walks over what is below each.
    Names { directory: Id, range: (Vec<u8>, Vec<u8>) },
}

impl<'a> ByTime<'a> {
    /// The likeliest plan comes first. There is none if nothing can match.
    fn plans(&self, reader: Reader<'_>) -> Result<Vec<Plan<Walk<'a>>>> {
        let facets = self.facets.iter().copied();
        let alone = |list: List| Plan::from([self.walk(list, None)]);
        match self.listing.set {
            Set::Children(parent) => Ok(match reader.directory(&format!("{parent}/"))? {
                Some(directory) => facets.map(|facet| alone(List::Children(directory, facet))).collect(),
                None => Vec::new(),
            }),
            Set::Prefix(prefix) if SCHEME.starts_with(prefix) => {
                Ok(facets.map(|facet| alone(List::Deeper(ROOT, facet))).collect())
            }
            Set::Prefix(prefix) => self.prefix_plans(reader, prefix),
        }
    }

    fn prefix_plans(&self, reader: Reader<'_>, prefix: &'a str) -> Result<Vec<Plan<Walk<'a>>>> {
        let (directory, stem) = split(prefix);
        let Some(directory) = reader.directory(directory)? else { return Ok(Vec::new()) };
        let mut plans = Vec::new();
        // A prefix that ends inside a segment matches either few names, or so many that they are soon met.
        if !stem.is_empty() {
            let range = (stem.into(), [stem.as_bytes(), &[END]].concat());
            plans.push(Plan::from([Walk::Names { directory, range }]));
        }
        for &facet in &self.facets {
            plans.push(self.subtree(directory, facet, Some(prefix).filter(|_| !stem.is_empty())).into());
            if facet != Facet::All {
                plans.push(Plan::from([self.walk(List::Deeper(ROOT, facet), Some(prefix))]));
            }
        }
        Ok(plans)
    }

    fn subtree(&self, directory: Id, facet: Facet, prefix: Option<&'a str>) -> [Walk<'a>; 2] {
        [List::Children(directory, facet), List::Deeper(directory, Facet::All)]
            .map(|list| self.walk(list, prefix))
    }

    fn walk(&self, list: List, prefix: Option<&'a str>) -> Walk<'a> {
        Walk::List { list, span: (self.listing.since, self.listing.until), prefix }
    }

    fn passes(&self, posting: Posting) -> bool {
        self.facets.iter().all(|&facet| posting.has(facet))
    }
}

impl<'a> Search for ByTime<'a> {
    type Walk = Walk<'a>;

    fn advance(&mut self, reader: Reader<'_>, walk: Walk<'a>, plan: &mut Plan<Walk<'a>>) -> Result<usize> {
        let Listing { since, until, order, .. } = *self.listing;
        let mut steps = SEEK_STEPS;
        match walk {
            Walk::List { list, span, prefix } => {
                for found in reader.postings(list, span, order)? {
                    let (position, posting) = found?;
                    if !self.best.has_room_for(&position) {
                        break;
                    }
                    if steps >= PAUSE_STEPS {
                        plan.push_back(Walk::List { list, span: remaining(span, position, order), prefix });
                        break;
                    }
                    steps += 1;
                    if !self.passes(posting) {
                        continue;
                    }
                    if let Some(prefix) = prefix {
                        steps += SEEK_STEPS;
                        if !reader.key(posting)?.starts_with(prefix) {
                            continue;
                        }
                    }
                    self.best.offer(position, posting.receipt);
                }
            }
            Walk::Names { directory, range } => {
                for found in reader.nodes(directory, (&range.0, &range.1), order)? {
                    let (name, node) = found?;
                    if steps >= PAUSE_STEPS {
                        plan.push_back(Walk::Names {
                            directory,
                            range: remaining(range, name.into(), order),
                        });
                        break;
                    }
                    steps += 1;
                    if let Some((position, posting)) = node.record
                        && self.best.has_room_for(&position)
                        && (since..=until).contains(&position)
                        && self.passes(posting)
                    {
                        self.best.offer(position, posting.receipt);
                    }
                    if let Some(below) = node.directory {
                        plan.extend(self.subtree(below, self.facets[0], None));
                    }
                }
            }
        }
        Ok(steps)
    }
}
