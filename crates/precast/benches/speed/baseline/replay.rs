//! The statements of a query and of a commit, one after another as the reference sends them.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use chrono::DateTime;
use precast_protocol::{Document, SignedDocument, key};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_postgres::{Row, Statement, types::ToSql};

use super::Listing;
use crate::load::Client;

const ROWS: &str = "SELECT k.*, c.* FROM record_keys k LEFT JOIN commit_logs c ON c.id = k.record_id";
const ENTITY: &str =
    "SELECT e.*, c.* FROM entities e JOIN commit_logs c ON c.id = e.document_id WHERE e.id = $1 LIMIT 1";

/// A connection that prepares each statement once.
pub(super) struct Session {
    client: tokio_postgres::Client,
    prepared: HashMap<String, Statement>,
}

impl Session {
    pub(super) fn new(client: tokio_postgres::Client) -> Self {
        Self { client, prepared: HashMap::new() }
    }

    async fn run(&mut self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql.into(), self.client.prepare(sql).await?);
        }
        Ok(self.client.query(&self.prepared[sql], parameters).await?)
    }

    /// The policies at and above a key.
    async fn stack(&mut self, uri: &str) -> Result<()> {
        let root = format!("cckv://{}/", key::owner(uri));
        let levels: Vec<&str> = [&root[..]].into_iter().chain(key::ancestors(uri)).chain([uri]).collect();
        let places = &"$1,$2,$3,$4,$5,$6"[..levels.len() * 3 - 1];
        let sql = format!(
            "SELECT uri, policies, distributions FROM record_keys WHERE uri IN ({places}) AND record_id IS NOT NULL"
        );
        self.run(&sql, &levels.iter().map(|level| level as _).collect::<Vec<_>>()).await.map(drop)
    }

    /// 13 round trips, one more for a second bundled document, and one more for `distributes`.
    async fn commit(
        &mut self,
        signed: &SignedDocument,
        document: &Document,
        target: Option<&Document>,
        transactions: &Semaphore,
    ) -> Result<()> {
        let (id, author) = (document.cdid.to_string(), document.author.as_str());
        let uri = document.key.as_ref().context("no key")?.as_str();
        self.run("SELECT id FROM commit_logs WHERE id = $1 LIMIT 1", &[&id]).await?;
        self.run(ENTITY, &[&author]).await?;
        ensure!(self.run(ENTITY, &[&author]).await?.len() == 1, "the author is unknown");
        let turn = transactions.acquire().await?;
        self.client.batch_execute("BEGIN").await?;
        self.stack(uri).await?;
        self.run(&format!("{ROWS} WHERE k.uri = $1 LIMIT 1"), &[&uri]).await?;
        let log = "INSERT INTO commit_logs (id, ip, document, proof, owner) VALUES ($1, '127.0.0.1', $2, $3, $4) ON CONFLICT DO NOTHING RETURNING c_date";
        self.run(log, &[&id, &signed.document, &json!(signed.proof).to_string(), &document.owner()]).await?;
        self.run("SELECT * FROM record_keys WHERE uri = $1 LIMIT 1 FOR UPDATE", &[&uri]).await?;
        let parent = self
            .run("SELECT * FROM record_keys WHERE uri = $1 LIMIT 1 FOR KEY SHARE", &[&key::parent(uri)])
            .await?;
        let parent: i64 = parent.first().context("no parent")?.get("id");
        let insert = "INSERT INTO record_keys AS k (parent_id, uri, record_id, owner, author, schema, redirect, distributions, \
            record_created_at, clean_on_update) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, true) ON CONFLICT (uri) DO UPDATE \
            SET record_id = $3, owner = $4, author = $5, schema = $6, redirect = $7, distributions = $8, record_created_at = $9 \
            WHERE k.record_id IS NULL OR k.record_created_at < $9 RETURNING id";
        let (sorted_as, destinations) =
            (target.unwrap_or(document), Vec::from_iter(document.distributes.iter().map(|it| it.as_str())));
        let time = DateTime::from_timestamp_nanos(sorted_as.created_at.unix_nanos());
        let inserted = self
            .run(
                insert,
                &[
                    &parent,
                    &uri,
                    &id,
                    &document.owner(),
                    &author,
                    &sorted_as.schema,
                    &document.href(),
                    &destinations,
                    &time,
                ],
            )
            .await?;
        ensure!(inserted.len() == 1, "the record was not stored");
        if !destinations.is_empty() {
            self.run(ENTITY, &[&author]).await?;
        }
        self.client.batch_execute("COMMIT").await?;
        drop(turn);
        for judged in [uri, &format!("cckv://{author}")].into_iter().chain(document.href()) {
            self.stack(judged).await?;
        }
        Ok(())
    }
}

pub(super) struct Reader {
    pub(super) session: Session,
    pub(super) listing: Listing,
    pub(super) selectors: Rc<Vec<String>>,
    pub(super) limit: usize,
}

#[async_trait(?Send)]
impl Client for Reader {
    async fn work(&mut self) -> Result<bool> {
        let selector = fastrand::choice(self.selectors.iter()).context("no selector")?;
        let (condition, parameter) = match self.listing {
            Listing::Prefix => ("k.uri LIKE $1", format!("{selector}%")),
            Listing::Parent => (
                "k.record_created_at IS NOT NULL AND k.parent_id = (SELECT id FROM record_keys WHERE uri = $1)",
                selector.clone(),
            ),
        };
        let sql = format!(
            "{ROWS} WHERE k.record_id IS NOT NULL AND {condition} ORDER BY k.record_created_at DESC, k.record_id DESC LIMIT {}",
            self.limit + 1
        );
        let rows = self.session.run(&sql, &[&parameter]).await?;
        ensure!(rows.len() == self.limit + 1, "the baseline has too few rows at {selector}");
        for row in &rows[..self.limit] {
            self.session.stack(row.get("uri")).await?;
        }
        Ok(true)
    }
}

#[derive(Clone)]
pub(super) struct Poster {
    pub(super) posts: Rc<RefCell<Vec<SignedDocument>>>,
    pub(super) sessions: Rc<(Semaphore, RefCell<Vec<Session>>)>,
    pub(super) transactions: Rc<Semaphore>,
}

#[async_trait(?Send)]
impl Client for Poster {
    /// A post and its Reference: 28 round trips and two durable transactions.
    async fn work(&mut self) -> Result<bool> {
        let Some(signed) = self.posts.borrow_mut().pop() else { return Ok(false) };
        let post = signed.parse()?;
        let href = post.key.as_ref().context("no key")?.as_str();
        let reference = SignedDocument::generated_reference(
            &post.distributes[0].reference_key(href)?,
            href,
            &post.author,
            post.created_at,
        );
        let _turn = self.sessions.0.acquire().await?;
        let mut session = self.sessions.1.borrow_mut().pop().context("no session")?;
        session.commit(&signed, &post, None, &self.transactions).await?;
        session.commit(&reference, &reference.parse()?, Some(&post), &self.transactions).await?;
        self.sessions.1.borrow_mut().push(session);
        Ok(true)
    }
}
