//! Listings in time order.

use precast_protocol::key::SCHEME;

use super::{
    layout::{END, Facet, Id, List, Posting, ROOT, Sequence, split},
    race::{Best, PAUSE_STEPS, Plan, SEEK_STEPS, Search, race, remaining},
    reader::{Reader, Span},
    snapshot::LmdbSnapshot,
};
use crate::{Entry, Listing, Position, Result, Role, Set};

pub(super) async fn list(snapshot: &mut LmdbSnapshot<'_>, listing: &Listing<'_>) -> Result<Vec<Entry>> {
    if let Set::Log(None) = listing.set {
        let is_within =
            |entry: &Entry| (listing.since..=listing.until).contains(&listing.set.position(entry));
        let entries = snapshot.reader().log((listing.since, listing.until), listing.order)?;
        return entries.filter(|entry| entry.as_ref().map_or(true, is_within)).take(listing.limit).collect();
    }
    let Some(facets) = snapshot.reader().facets(listing.filter)? else { return Ok(Vec::new()) };
    let mut search = ByTime { listing, facets, best: Best::new(listing.order, listing.limit) };
    let plans = search.plans(snapshot.reader())?;
    if !plans.is_empty() {
        race(snapshot, &mut search, plans).await?;
    }
    snapshot
        .reader()
        .entries(&Vec::from_iter(search.best.into_page().into_iter().map(|(_, sequence)| sequence)))
}

struct ByTime<'a> {
    listing: &'a Listing<'a>,
    facets: Vec<Facet>,
    best: Best<Position, Sequence>,
}

enum Walk<'a> {
    /// Follows a list. If that reaches beyond the listing, only the entries that pass `check` count.
    List { list: List, span: Span, check: Option<Check<'a>> },
    /// Visits a range of names, and starts walks over what is below each.
    Names { directory: Id, range: (Vec<u8>, Vec<u8>) },
}

/// What a posting does not show.
#[derive(Clone, Copy)]
enum Check<'a> {
    KeyPrefix(&'a str),
    Variant(&'a str),
}

impl Check<'_> {
    fn passes(self, entry: &Entry) -> bool {
        match (self, &entry.role) {
            (Self::KeyPrefix(prefix), Role::Record(record)) => record.key.starts_with(prefix),
            (Self::Variant(variant), Role::Association(association)) => association.variant == variant,
            _ => false,
        }
    }
}

impl<'a> ByTime<'a> {
    /// The likeliest plan comes first. There is none if nothing can match.
    fn plans(&self, reader: Reader<'_>) -> Result<Vec<Plan<Walk<'a>>>> {
        // One plan for each facet, if the set has a list at all.
        let by_facet = |id: Option<Id>, list: &dyn Fn(Id, Facet) -> List, check: Option<Check<'a>>| {
            let plans = id.into_iter().flat_map(|id| self.facets.iter().map(move |&facet| list(id, facet)));
            plans.map(|list| Plan::from([self.walk(list, check)])).collect::<Vec<_>>()
        };
        Ok(match self.listing.set {
            Set::Prefix(prefix) if SCHEME.starts_with(prefix) => by_facet(Some(ROOT), &List::Deeper, None),
            Set::Prefix(prefix) => self.prefix_plans(reader, prefix)?,
            Set::Children(parent) => {
                by_facet(reader.directory(&[parent, "/"].concat())?, &List::Children, None)
            }
            Set::ChildrenOfAny(parents) => {
                let directories =
                    parents.iter().filter_map(|parent| reader.directory(&format!("{parent}/")).transpose());
                let walks = directories.map(|id| Ok(self.walk(List::Children(id?, self.facets[0]), None)));
                vec![walks.collect::<Result<_>>()?]
            }
            Set::Removed(parent) => by_facet(reader.word(parent)?, &|id, _| List::Removed(id), None),
            Set::Log(owner) => {
                by_facet(reader.word(owner.unwrap_or_default())?, &|id, _| List::Logged(id), None)
            }
            Set::Spent => vec![Plan::from([self.walk(List::Spent, None)])],
            Set::Acks(side, holder) => {
                by_facet(reader.word(holder)?, &|id, facet| List::Acks(side, id, facet), None)
            }
            Set::Associations(target, None) => by_facet(reader.word(target)?, &List::Associations, None),
            Set::Associations(target, Some(variant)) => {
                let Some((target, id)) = reader.word(target)?.zip(reader.word(variant)?) else {
                    return Ok(Vec::new());
                };
                let mut plans = by_facet(Some(target), &List::Associations, Some(Check::Variant(variant)));
                plans.insert(0, Plan::from([self.walk(List::Variant(target, id), None)]));
                plans
            }
        })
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
            plans.push(
                self.subtree(directory, facet, Some(Check::KeyPrefix(prefix)).filter(|_| !stem.is_empty()))
                    .into(),
            );
            if facet != Facet::All {
                plans
                    .push(Plan::from([self.walk(List::Deeper(ROOT, facet), Some(Check::KeyPrefix(prefix)))]));
            }
        }
        Ok(plans)
    }

    fn subtree(&self, directory: Id, facet: Facet, check: Option<Check<'a>>) -> [Walk<'a>; 2] {
        [List::Children(directory, facet), List::Deeper(directory, Facet::All)]
            .map(|list| self.walk(list, check))
    }

    fn walk(&self, list: List, check: Option<Check<'a>>) -> Walk<'a> {
        Walk::List { list, span: (self.listing.since, self.listing.until), check }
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
            Walk::List { list, span, check } => {
                for found in reader.postings(list, span, order)? {
                    let (position, posting) = found?;
                    if !self.best.has_room_for(&position) {
                        break;
                    }
                    if steps >= PAUSE_STEPS {
                        plan.push_back(Walk::List { list, span: remaining(span, position, order), check });
                        break;
                    }
                    steps += 1;
                    if !self.passes(posting) {
                        continue;
                    }
                    if let Some(check) = check {
                        steps += 2 * SEEK_STEPS;
                        if !check.passes(&reader.entry(posting.sequence)?) {
                            continue;
                        }
                    }
                    self.best.offer(position, posting.sequence);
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
                        self.best.offer(position, posting.sequence);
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
