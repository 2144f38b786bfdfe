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
        let mut report = json!({
            "receivedAt": now.to_string(),
            "reporter": reporter,
            "address": address,
            "target": text("target", MAX_TARGET_BYTES)?,
            "body": text("body", MAX_BODY_BYTES)?,
        });
        // Kept now, since the author may delete the document.
        self.add_author(&mut report).await?;
        let text = report.to_string();
        let note =
            Effect::Note { shelf: Shelf::Abuse, name: Cdid::of(&text, now).to_string(), text: Some(text) };
        self.write_one(Write::Plain(vec![note])).await.map(drop)
    }

    /// Every report, oldest first, each with its `id`, and with its target's `author` if that is known.
    pub async fn abuse_reports(&self) -> Result<Vec<Value>> {
        let mut reports = Vec::new();
        self.visit_notes(Shelf::Abuse, "", |id, text| {
            let mut report: Value = serde_json::from_str(text).map_err(Error::internal)?;
            report["id"] = id.into();
            reports.push(report);
            Ok(Vec::new())
        })
        .await?;
        for report in reports.iter_mut().filter(|report| report["author"].is_null()) {
            self.add_author(report).await?;
        }
        Ok(reports)
    }

    async fn add_author(&self, report: &mut Value) -> Result<()> {
        if let Some(Ok(target)) = report["target"].as_str().map(|target| target.trim().parse())
            && let Some(author) = self.author_of(&target).await?
        {
            report["author"] = author.into();
        }
        Ok(())
    }

    /// Removes a report, and gives it. Fails if there is none.
    pub async fn dismiss_report(&self, id: &str) -> Result<Value> {
        let report = self.core.store.snapshot().await?.note(Shelf::Abuse, id).await?;
        let report = report.ok_or_else(|| Error::NotFound(format!("there is no report {id}")))?;
        self.write_one(Write::Plain(vec![removal(Shelf::Abuse, id)])).await?;
        serde_json::from_str(&report).map_err(Error::internal)
    }
}
