//! Abuse reports (CIP-15). They are kept for the operator, and go nowhere else.

use std::net::IpAddr;

use futures_util::future::try_join_all;
use precast_protocol::Cdid;
use serde_json::{Value, json};

use super::report_details::{Describe, ReadableVersion, ReportDetails};
use crate::{
    access::{AccessControl, Requester},
    base::{Error, Result},
    commit::Submission,
    engine::{Database, Mutation, Plan, Table, View},
    read::Reader,
};

const MAX_TARGET_BYTES: usize = 2048;
const MAX_BODY_BYTES: usize = 16_384;

/// No open report is ever dropped, so past these a new one is refused. All of them take at most 200 MB.
const MAX_OPEN_REPORTS: u64 = 10_000;
const MAX_OPEN_REPORTS_OF_ONE: u64 = 200;

/// By an id that sorts by time.
const REPORTS: Table<Value> = Table::json(5, "reports");

/// How many open reports each user has made.
const COUNTS: Table<u64> = Table::json(18, "report counts");

/// The open abuse reports.
pub struct Reports {
    access: AccessControl,
    database: Database,
    reader: Reader,
}

impl Reports {
    pub(crate) fn new(access: AccessControl, reader: Reader) -> Self {
        Self { database: access.database.clone(), access, reader }
    }

    /// Records a report, from a body of `target` and `body`.
    pub async fn add(&self, requester: &Requester, address: IpAddr, body: &[u8]) -> Result<()> {
        let (reporter, now) = (requester.ccid()?, self.database.now());
        let body = Submission::parse_body(body)?;
        let text = |name: &str, max_bytes: usize| {
            let text = body[name].as_str().filter(|text| text.len() <= max_bytes);
            text.ok_or_else(|| Error::invalid(name, format!("must be a string of at most {max_bytes} bytes")))
        };
        let mut report = json!({
            "receivedAt": now.to_string(),
            "reporter": reporter,
            "address": address,
            "target": text("target", MAX_TARGET_BYTES)?,
            "body": text("body", MAX_BODY_BYTES)?,
        });
        // Recorded now, since the author may delete the document.
        self.add_author(&mut report).await?;
        if let Some(Ok(target)) = report["target"].as_str().map(|target| target.trim().parse())
            && let Some(cdid) = self.access.read(ReadableVersion(requester, &target)).await?
        {
            report["version"] = cdid.to_string().into();
        }
        let id = Cdid::of(&report.to_string(), now).to_string();
        self.database.write(AddReport { id, reporter: reporter.to_owned(), report }).await.map(drop)
    }

    /// Every report, oldest first, each with its `id`, and with its target's `author` if that is known.
    pub async fn list(&self) -> Result<Vec<Value>> {
        let mut reports = Vec::new();
        let add = |id: &str, mut report: Value| {
            report["id"] = id.into();
            reports.push(report);
        };
        self.database.for_each_row(&REPORTS, "", add).await?;
        for report in reports.iter_mut().filter(|report| report["author"].is_null()) {
            self.add_author(report).await?;
        }
        Ok(reports)
    }

    /// How many are open.
    pub async fn count(&self) -> Result<u64> {
        REPORTS.count(&mut *self.database.raw_snapshot().await?).await
    }

    /// The oldest reports whose ids are after `after`, with what they are about.
    pub async fn page(&self, after: &str, limit: usize) -> Result<Vec<ReportDetails>> {
        let rows = REPORTS.page(&mut *self.database.raw_snapshot().await?, after, limit).await?;
        let describe = async |(id, mut report): (String, Value)| {
            report["id"] = id.into();
            if report["author"].is_null() {
                self.add_author(&mut report).await?;
            }
            self.access.read(Describe(report)).await
        };
        try_join_all(rows.into_iter().map(describe)).await
    }

    async fn add_author(&self, report: &mut Value) -> Result<()> {
        if let Some(Ok(target)) = report["target"].as_str().map(|target| target.trim().parse())
            && let Some(author) = self.reader.author_of(&target).await?
        {
            report["author"] = author.into();
        }
        Ok(())
    }

    /// Removes a report, and gives it. Fails if there is none.
    pub async fn dismiss(&self, id: &str) -> Result<Value> {
        Ok(self.database.write(DismissReport(id.to_owned())).await?.output)
    }
}

struct AddReport {
    id: String,
    reporter: String,
    report: Value,
}

impl Mutation for AddReport {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let snapshot = &mut *view.snapshot;
        if REPORTS.contains(snapshot, &self.id).await? {
            return Ok(Plan::default());
        }
        let own = COUNTS.get(snapshot, &self.reporter).await?.unwrap_or(0);
        if own >= MAX_OPEN_REPORTS_OF_ONE {
            return Err(Error::Refused(format!(
                "you have {own} open reports; wait until the operator has dealt with some"
            )));
        }
        if REPORTS.count(snapshot).await? >= MAX_OPEN_REPORTS {
            tracing::warn!("report refused, since {MAX_OPEN_REPORTS} are open; dismiss some");
            return Err(Error::Refused(format!(
                "this server has {MAX_OPEN_REPORTS} open reports, and takes no more for now"
            )));
        }
        Ok(Plan::apply(vec![REPORTS.put(&self.id, &self.report), COUNTS.put(&self.reporter, &(own + 1))]))
    }
}

struct DismissReport(String);

impl Mutation for DismissReport {
    type Output = Value;

    async fn decide(&self, mut view: View<'_>) -> Result<Plan<Value>> {
        let report = REPORTS.get(&mut *view.snapshot, &self.0).await?;
        let report = report.ok_or_else(|| Error::NotFound(format!("there is no report {}", self.0)))?;
        let reporter = report["reporter"].as_str().unwrap_or_default();
        // Reports of the first release have not been counted.
        let count = match COUNTS.get(&mut *view.snapshot, reporter).await? {
            Some(count @ 2..) => COUNTS.put(reporter, &(count - 1)),
            _ => COUNTS.remove(reporter),
        };
        Ok(Plan { output: report, ..Plan::apply(vec![REPORTS.remove(&self.0), count]) })
    }
}
