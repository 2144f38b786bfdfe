//! The file of `precast batch`. All of it is checked before anything is sent.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{Method, Response};
use precast_client::{Batch, Request, Ticket};
use precast_protocol::batch::MAX_PARTS;
use serde::Deserialize;
use serde_json::Value;

use crate::files::text_file;

/// Percent-encoding can treble this, and a URL has to stay under 64 KiB.
const MAX_PATH_BYTES: usize = 16_384;

/// The claim to each answer, with the id of its line.
type Tickets = Vec<(Value, Ticket<Response<Bytes>>)>;

pub(super) struct BatchFile(Vec<Step>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Line {
    id: Option<Value>,
    method: Option<String>,
    path: String,
    body: Option<Value>,
    headers: Option<BTreeMap<String, String>>,
    depends_on: Option<Vec<Value>>,
    atomicity_group: Option<String>,
}

struct Step {
    id: Value,
    request: Request<Response<Bytes>>,
    is_read: bool,
    /// Both by index. A group is known by its first step.
    depends_on: Vec<usize>,
    group: Option<usize>,
}

/// The ids and groups so far.
#[derive(Default)]
struct Names {
    /// The index and line number of each id, by its JSON.
    ids: HashMap<String, (usize, usize)>,
    groups: HashMap<String, usize>,
    last_group: Option<String>,
}

impl BatchFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut names = Names::default();
        text_file::read_json_lines(path, |number, line: Line| names.add(number, line)).map(Self)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has_read(&self) -> bool {
        self.0.iter().any(|step| step.is_read)
    }

    /// Without links between its lines it comes in pieces, so that answers are printed as they arrive.
    pub(super) fn batches(&self) -> impl Iterator<Item = (Batch, Tickets)> {
        let has_links = self.0.iter().any(|step| step.group.is_some() || !step.depends_on.is_empty());
        self.0.chunks(if has_links { usize::MAX } else { MAX_PARTS }).map(|steps| {
            let (mut batch, mut tickets) = (Batch::new(), Vec::new());
            for run in steps.chunk_by(|step, next| step.group == next.group) {
                let requests = run.iter().map(|step| step.request.clone());
                match run[0].group {
                    Some(_) => tickets.extend(batch.add_atomic(requests)),
                    None => tickets.extend(requests.map(|request| batch.add(request))),
                }
            }
            for (step, ticket) in steps.iter().zip(&tickets) {
                step.depends_on.iter().for_each(|&earlier| batch.add_dependency(ticket, &tickets[earlier]));
            }
            (batch, steps.iter().map(|step| step.id.clone()).zip(tickets).collect())
        })
    }
}

impl Names {
    fn add(&mut self, number: usize, mut line: Line) -> Result<Step> {
        let (index, id, group) =
            (self.ids.len(), line.id.take().unwrap_or(number.into()), line.atomicity_group.take());
        let depends_on = line.depends_on.iter().flatten().map(|name| self.index_of(name, group.as_deref()));
        let depends_on = depends_on.collect::<Result<_>>()?;
        if let Some((_, earlier)) = self.ids.insert(id.to_string(), (index, number)) {
            bail!("the id {id} is also that of line {earlier}");
        }
        let first = group.clone().map(|name| *self.groups.entry(name).or_insert(index));
        if let Some(first) = first {
            ensure!(
                first == index || self.last_group == group,
                "atomicityGroup: the lines of a group must be adjacent"
            );
            let is_commit =
                line.method() == "POST" && line.path.trim().split('?').next() == Some("/api/v2/commit");
            ensure!(is_commit, "atomicityGroup: only a POST to /api/v2/commit can be in a group");
        }
        self.last_group = group;
        Ok(Step { id, is_read: line.is_read(), request: line.into_request()?, depends_on, group: first })
    }

    fn index_of(&self, name: &Value, own_group: Option<&str>) -> Result<usize> {
        let group =
            name.as_str().filter(|name| Some(*name) != own_group).and_then(|name| self.groups.get(name));
        // An id that is a number may be named as a string too.
        let line = self.ids.get(&name.to_string()).or_else(|| self.ids.get(name.as_str()?));
        match (line, group) {
            (Some((index, _)), None) | (None, Some(index)) => Ok(*index),
            (Some(_), Some(_)) => bail!("dependsOn: {name} is both an id and a group"),
            (None, None) => bail!("dependsOn: {name} is no earlier id or group"),
        }
    }
}

impl Line {
    fn method(&self) -> String {
        let usual = if self.body.is_some() { "POST" } else { "GET" };
        self.method.as_deref().unwrap_or(usual).trim().to_ascii_uppercase()
    }

    fn is_read(&self) -> bool {
        ["GET", "HEAD"].contains(&self.method().as_str())
    }

    fn into_request(self) -> Result<Request<Response<Bytes>>> {
        let method = self.method();
        ensure!(
            ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str()),
            "method: {method:?} is no HTTP method"
        );
        let path = self.path.trim();
        ensure!(path.starts_with('/'), "path: must start with /, as in /api/v2/resolve?uri=...");
        ensure!(!path.contains(char::is_control), "path: percent-encode its control characters");
        ensure!(path.len() <= MAX_PATH_BYTES, "path: more than {MAX_PATH_BYTES} bytes");
        let body = self.body.map(|body| if let Value::String(text) = body { text } else { body.to_string() });
        let mut request = Request::raw(method.parse::<Method>()?, path, body.map(Into::into));
        for (name, value) in self.headers.unwrap_or_default() {
            let header = name.trim().parse().ok().zip(value.trim().parse().ok());
            let (name, value) = header.with_context(|| format!("headers: {name:?} is no valid header"))?;
            request = request.header(name, value);
        }
        Ok(request)
    }
}
