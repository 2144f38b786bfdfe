//! Listings. Each is one statement over one index, except for a prefix that ends inside a segment.

use precast_protocol::{Order, key::SCHEME};

use super::{
    row::{
        self, COLUMNS, CURRENT_ASSOCIATION, CURRENT_RECORD, REMOVED_RECORD, SPENT, ack_kind, read_text, using,
    },
    session::{Parameters, Session, digest, identifier},
    tree::ROOT,
};
use crate::{Child, Entry, Filter, KeyListing, Listing, Result, Set};

/// A prefix that ends inside a segment is first tried on this many names, and then on this many times more.
const FIRST_BUDGET: i64 = 64;
const BUDGET_GROWTH: i64 = 32;

/// One statement of a listing by time, as it is put together.
struct TimeQuery<'a> {
    listing: &'a Listing<'a>,
    parameters: Parameters,
}

pub(super) async fn by_time(session: &Session, listing: &Listing<'_>) -> Result<Vec<Entry>> {
    let mut statement = TimeQuery::new(listing);
    let text = match listing.set {
        Set::Prefix(prefix) if SCHEME.starts_with(prefix) => statement.subtree(ROOT),
        Set::Prefix(prefix) => match prefix.rsplit_once('/') {
            None => return Ok(Vec::new()),
            Some((directory, "")) => statement.subtree(directory),
            Some((directory, _)) => return by_stem(session, listing, directory, prefix).await,
        },
        Set::Children(parent) => {
            let parent = statement.parameters.bind(digest(parent));
            statement.entries(
                &filtered("children", listing.filter),
                &format!("{CURRENT_RECORD} AND parent = {parent}"),
                "author",
            )
        }
        Set::ChildrenOfAny(parents) => {
            session.charge(parents.len() * listing.limit)?;
            let parents = statement.parameters.array("bytea", parents.iter().map(|parent| digest(parent)));
            let each = statement.entries(
                &filtered("children", listing.filter),
                &format!("{CURRENT_RECORD} AND parent = asked"),
                "author",
            );
            format!(
                "SELECT found.* FROM unnest({parents}) AS asked, LATERAL ({each}) AS found {}",
                statement.first("effective_at")
            )
        }
        Set::Removed(parent) => {
            let (parent, span, index) =
                (statement.parameters.bind(digest(parent)), statement.span("removed_at"), using("removals"));
            format!(
                "SELECT {COLUMNS} FROM entries WHERE {index} AND {REMOVED_RECORD} AND parent = {parent} AND {span} {}",
                statement.first("removed_at")
            )
        }
        Set::Associations(target, variant) => {
            // One author has few on one record, and most associations have the empty variant.
            let index = match (listing.filter.author, variant, listing.filter.schema) {
                (Some(_), ..) => "associations_by_author",
                (_, None | Some(""), Some(_)) => "associations_by_schema",
                (_, Some(_), _) => "associations_by_variant",
                (None, None, None) => "associations",
            };
            let target = statement.parameters.bytes(target);
            let variant =
                variant.map(|variant| format!(" AND variant = {}", statement.parameters.bytes(variant)));
            statement.entries(
                index,
                &format!("{CURRENT_ASSOCIATION} AND key = {target}{}", variant.unwrap_or_default()),
                "author",
            )
        }
        Set::Acks(side, holder) => {
            let holder = statement.parameters.bind(identifier(holder));
            // Two entities have few acks between them, and the index of their states finds those.
            let index = match listing.filter.author {
                Some(_) => "ack_states".into(),
                None => filtered("acks", listing.filter),
            };
            statement.entries(
                &index,
                &format!(
                    "is_on AND standing = 'current' AND owner = {holder} AND kind = '{}'",
                    ack_kind(side)
                ),
                "party",
            )
        }
        Set::Log(_) | Set::Spent => return log(session, listing).await,
    };
    statement.run(session, &text).await
}

impl<'a> TimeQuery<'a> {
    fn new(listing: &'a Listing<'a>) -> Self {
        Self { listing, parameters: Parameters::default() }
    }

    async fn run(self, session: &Session, text: &str) -> Result<Vec<Entry>> {
        session.query(text, self.parameters).await?.iter().map(row::read).collect()
    }

    /// The page among the rows of `entries` that meet a condition.
    fn entries(&mut self, index: &str, condition: &str, author_column: &str) -> String {
        let (filter, span) =
            (filter(&mut self.parameters, self.listing.filter, author_column), self.span("effective_at"));
        format!(
            "SELECT {COLUMNS} FROM entries WHERE {} AND {condition}{filter} AND {span} {}",
            using(index),
            self.first("effective_at")
        )
    }

    fn subtree(&mut self, directory: &str) -> String {
        let ancestor = self.parameters.bind(digest(directory));
        let descendants = format!("{} {}", self.descendants(&ancestor), self.first("effective_at"));
        self.rows_of(&descendants, "")
    }

    /// The places of all that are below a directory and pass the filter.
    fn descendants(&mut self, ancestor: &str) -> String {
        let Filter { schema, author } = self.listing.filter;
        let filters = [("schema", schema), ("author", author)].into_iter();
        let filter: String = filters
            .filter_map(|(column, value)| {
                Some(format!(" AND {column} = {}", self.parameters.bind(digest(value?))))
            })
            .collect();
        format!(
            "SELECT effective_at, cdid, receipt FROM ancestry WHERE {} AND ancestor = {ancestor}{filter} AND {}",
            using(&filtered("descendants", self.listing.filter)),
            self.span("effective_at")
        )
    }

    /// The page among some places, which come in order.
    fn rows_of(&mut self, places: &str, condition: &str) -> String {
        let (direction, limit) =
            (direction(self.listing.order), self.parameters.bind(self.listing.limit as i64));
        format!(
            "SELECT found.* FROM ({places}) AS places(at, tie, place), \
             LATERAL (SELECT {COLUMNS} FROM entries WHERE receipt = place OFFSET 0) AS found {condition} \
             ORDER BY at {direction}, tie {direction} LIMIT {limit}"
        )
    }

    fn span(&mut self, time_column: &str) -> String {
        let [since, until] = [self.listing.since, self.listing.until].map(|bound| {
            format!(
                "({}, {})",
                self.parameters.bind(bound.time.unix_nanos()),
                self.parameters.bytes(bound.cdid.to_bytes())
            )
        });
        format!("({time_column}, cdid) >= {since} AND ({time_column}, cdid) <= {until}")
    }

    fn first(&mut self, time_column: &str) -> String {
        self.first_of(self.listing.limit as i64, time_column)
    }

    fn first_of(&mut self, limit: i64, time_column: &str) -> String {
        let direction = direction(self.listing.order);
        format!("ORDER BY {time_column} {direction}, cdid {direction} LIMIT {}", self.parameters.bind(limit))
    }
}

/// Such a prefix matches either few names, whose subtrees are then merged, or so many that a scan in time order
/// soon meets them. The two are tried in turn on a growing budget, so it costs a multiple of the cheaper.
async fn by_stem(
    session: &Session,
    listing: &Listing<'_>,
    directory: &str,
    prefix: &str,
) -> Result<Vec<Entry>> {
    let named = |parameters: &mut Parameters| {
        format!("parent = {} AND {}", parameters.bind(digest(directory)), starts_with(parameters, prefix))
    };
    let (mut budget, by_key) = (FIRST_BUDGET, using("children_in_key_order"));
    loop {
        session.charge(budget as usize * listing.limit.min(16))?;
        let mut parameters = Parameters::default();
        let (is_named, limit) = (named(&mut parameters), parameters.bind(budget + 1));
        let count = format!(
            "SELECT count(*) FROM ((SELECT FROM entries WHERE {by_key} AND {CURRENT_RECORD} AND {is_named} ORDER BY key LIMIT {limit}) \
             UNION ALL (SELECT FROM directories WHERE {is_named} ORDER BY key LIMIT {limit})) AS names"
        );
        let mut statement = TimeQuery::new(listing);
        if session.query(&count, parameters).await?[0].try_get::<_, i64>(0)? <= budget {
            let is_named = named(&mut statement.parameters);
            let (filter, span) =
                (filter(&mut statement.parameters, listing.filter, "author"), statement.span("effective_at"));
            let below = format!("{} {}", statement.descendants("id"), statement.first("effective_at"));
            let places = format!(
                "SELECT * FROM ((SELECT effective_at, cdid, receipt FROM entries WHERE {by_key} AND {CURRENT_RECORD} AND {is_named}{filter} AND {span}) \
                 UNION ALL (SELECT below.* FROM directories, LATERAL ({below}) AS below WHERE {is_named})) AS merged {}",
                statement.first("effective_at")
            );
            let text = statement.rows_of(&places, "");
            return statement.run(session, &text).await;
        }

        let scanned = budget * listing.limit.min(16) as i64;
        let scan = |statement: &mut TimeQuery<'_>| {
            let ancestor = statement.parameters.bind(digest(directory));
            format!("{} {}", statement.descendants(&ancestor), statement.first_of(scanned, "effective_at"))
        };
        let (places, condition) =
            (scan(&mut statement), format!("WHERE {}", starts_with(&mut statement.parameters, prefix)));
        let text = statement.rows_of(&places, &condition);
        let page = statement.run(session, &text).await?;
        // A short page is whole too, if the scan came to its end.
        let mut statement = TimeQuery::new(listing);
        let text = format!("SELECT count(*) FROM ({}) AS places", scan(&mut statement));
        if page.len() == listing.limit
            || session.query(&text, statement.parameters).await?[0].try_get::<_, i64>(0)? < scanned
        {
            return Ok(page);
        }
        budget *= BUDGET_GROWTH;
    }
}

/// No two entries have one receipt, so a bound's CDID matters only at the two ends.
async fn log(session: &Session, listing: &Listing<'_>) -> Result<Vec<Entry>> {
    let mut parameters = Parameters::default();
    let [first, last] =
        [listing.since, listing.until].map(|bound| parameters.bind(bound.time.unix_nanos().div_euclid(1000)));
    let (receipt, condition) = match listing.set {
        Set::Log(Some(owner)) => {
            ("receipt + 0", format!(" AND owner = {}", parameters.bind(identifier(owner))))
        }
        Set::Spent => ("receipt + 0", format!(" AND {SPENT} AND {}", using("spent"))),
        _ => ("receipt", String::new()),
    };
    let (direction, limit) = (direction(listing.order), parameters.bind(listing.limit as i64 + 1));
    let text = format!(
        "SELECT {COLUMNS} FROM entries WHERE {receipt} BETWEEN {first} AND {last}{condition} ORDER BY {receipt} {direction} LIMIT {limit}"
    );
    let mut entries = TimeQuery { listing, parameters }.run(session, &text).await?;
    entries.retain(|entry| (listing.since..=listing.until).contains(&listing.set.position(entry)));
    entries.truncate(listing.limit);
    Ok(entries)
}

pub(super) async fn by_key(session: &Session, listing: &KeyListing<'_>) -> Result<Vec<Child>> {
    let page = |parameters: &mut Parameters| {
        let (parent, since) =
            (parameters.bind(digest(listing.parent)), parameters.bytes(listing.since.unwrap_or_default()));
        let (until, limit) = (
            parameters.bytes(listing.until.map_or(&[0xff][..], str::as_bytes)),
            parameters.bind(listing.limit as i64),
        );
        format!(
            "parent = {parent} AND key BETWEEN {since} AND {until} ORDER BY key {} LIMIT {limit}",
            direction(listing.order)
        )
    };
    let records = async {
        let mut parameters = Parameters::default();
        let (filter, page) = (filter(&mut parameters, listing.filter, "author"), page(&mut parameters));
        let index = using(&filtered("children_in_key_order", listing.filter));
        session
            .query(
                &format!(
                    "SELECT {COLUMNS} FROM entries WHERE {index} AND {CURRENT_RECORD}{filter} AND {page}"
                ),
                parameters,
            )
            .await
    };
    let directories = async {
        if listing.filter != Filter::default() {
            return Ok(Vec::new());
        }
        let mut parameters = Parameters::default();
        session
            .query(&format!("SELECT key FROM directories WHERE {}", page(&mut parameters)), parameters)
            .await
    };
    let (records, directories) = futures_util::try_join!(records, directories)?;

    let records = records
        .iter()
        .map(|found| row::read(found).map(|entry| Child { key: entry.href(), entry: Some(entry) }));
    let directories = directories.iter().map(|found| Ok(Child { key: read_text(found, 0)?, entry: None }));
    let mut children: Vec<Child> = records.chain(directories).collect::<Result<_>>()?;
    // The sort is stable, so of a record and a directory at one key, the record stays.
    children.sort_by(|left, right| {
        if listing.order == Order::Asc { left.key.cmp(&right.key) } else { right.key.cmp(&left.key) }
    });
    children.dedup_by(|later, earlier| later.key == earlier.key);
    children.truncate(listing.limit);
    Ok(children)
}

/// A range of bytes, so no character of the prefix has a meaning. UTF-8 never holds 0xff.
pub(super) fn starts_with(parameters: &mut Parameters, prefix: &str) -> String {
    format!(
        "key >= {} AND key < {}",
        parameters.bytes(prefix),
        parameters.bytes([prefix.as_bytes(), &[0xff]].concat())
    )
}

fn filter(parameters: &mut Parameters, Filter { schema, author }: Filter<'_>, author_column: &str) -> String {
    let schema = schema.map(|schema| format!(" AND schema = {}", parameters.bytes(schema)));
    let author =
        author.map(|author| format!(" AND {author_column} = {}", parameters.bind(identifier(author))));
    schema.into_iter().chain(author).collect()
}

/// The variety of an index that serves a filter.
fn filtered(index: &str, filter: Filter<'_>) -> String {
    match (filter.schema, filter.author) {
        (None, None) => index.into(),
        (Some(_), None) => format!("{index}_by_schema"),
        (_, Some(_)) => format!("{index}_by_author"),
    }
}

fn direction(order: Order) -> &'static str {
    if order == Order::Asc { "ASC" } else { "DESC" }
}
