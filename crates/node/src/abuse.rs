//! Abuse reports (CIP-15). They are kept for the operator, and go nowhere else.

use std::net::IpAddr;

use precast_protocol::Cdid;
use precast_store::{Effect, Shelf};
use serde_json::{Value, json};

use crate::{Error, Node, Requester, Result, commit::Submission, notes::removal, writer::Write};

const MAX_TARGET_BYTES: usize = 2048;
const MAX_BODY_BYTES: usize = 16_384;

impl Node {
    /// Records a report, from a body of `target` and `body`.
    pub async fn report_abuse(&self, reporter: &Requester, address: IpAddr, body: &[u8]) -> Result<()> {
        let (reporter, now) = (reporter.ccid()?, self.core.clock.now());
        let body = Submission::parse_body(body)?;
        let text = |name: &str, max_bytes: usize| {
            let text = body[name].as_str().filter(|text| text.len() <= max_bytes);
            text.ok_or_else(|| Error::invalid(name, format!("must be a string of at most {max_bytes} bytes")))
        };
        let report = json!({
            "receivedAt": now.to_string(),
            "reporter": reporter,
            "address": address,
            "target": text("target", MAX_TARGET_BYTES)?,
            "body": text("body", MAX_BODY_BYTES)?,
        });
        let text = report.to_string();
        let note =
            Effect::Note { shelf: Shelf::Abuse, name: Cdid::of(&text, now).to_string(), text: Some(text) };
        self.write_one(Write::Plain(vec![note])).await.map(drop)
    }

    /// Every report, oldest first, each with its `id`.
    pub async fn abuse_reports(&self) -> Result<Vec<Value>> {
        let mut reports = Vec::new();
        self.visit_notes(Shelf::Abuse, "", |id, text| {
            let mut report: Value = serde_json::from_str(text).map_err(Error::internal)?;
            report["id"] = id.into();
            reports.push(report);
            Ok(Vec::new())
        })
        .await?;
        Ok(reports)
    }

    /// Removes a report. Fails if there is none.
    pub async fn dismiss_report(&self, id: &str) -> Result<()> {
        let report = self.core.store.snapshot().await?.note(Shelf::Abuse, id).await?;
        report.ok_or_else(|| Error::NotFound(format!("there is no report {id}")))?;
        self.write_one(Write::Plain(vec![removal(Shelf::Abuse, id)])).await.map(drop)
    }
}
