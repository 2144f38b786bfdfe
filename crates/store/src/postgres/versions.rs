//! The current and retained versions at and below a key.

use precast_protocol::Cdid;

use super::{
    listings,
    row::{read_cdid, using},
    session::{Parameters, Session, digest},
};
use crate::Result;

pub(super) async fn retained_at(session: &Session, key: &str, limit: usize) -> Result<Vec<Cdid>> {
    let mut parameters = Parameters::default();
    let text = format!("{} AND key = {}", select_retained(), parameters.bytes(key));
    first(session, &text, parameters, limit).await
}

pub(super) async fn below(session: &Session, key: &str, limit: usize) -> Result<Vec<Cdid>> {
    let mut parameters = Parameters::default();
    let text = format!(
        "SELECT cdid FROM ancestry WHERE {} AND ancestor = {} UNION ALL {} AND {}",
        using("descendants"),
        parameters.bind(digest(key)),
        select_retained(),
        listings::starts_with(&mut parameters, &format!("{key}/")),
    );
    first(session, &text, parameters, limit).await
}

pub(super) async fn has_other_author_below(session: &Session, key: &str, author: &str) -> Result<bool> {
    let mut parameters = Parameters::default();
    let (ancestor, author) = (parameters.bind(digest(key)), parameters.bind(digest(author)));
    let [lower, higher] = ["<", ">"].map(|side| {
        format!(
            "EXISTS (SELECT FROM ancestry WHERE ancestor = {ancestor} AND author {side} {author} AND {})",
            using("descendants_by_author")
        )
    });
    Ok(session.query(&format!("SELECT {lower} OR {higher}"), parameters).await?[0].try_get(0)?)
}

fn select_retained() -> String {
    format!(
        "SELECT cdid FROM entries WHERE {} AND kind = 'record' AND standing = 'retained'",
        using("versions")
    )
}

async fn first(session: &Session, text: &str, mut parameters: Parameters, limit: usize) -> Result<Vec<Cdid>> {
    let text = format!("{text} LIMIT {}", parameters.bind(limit as i64));
    session.query(&text, parameters).await?.iter().map(|row| read_cdid(row, 0)).collect()
}
