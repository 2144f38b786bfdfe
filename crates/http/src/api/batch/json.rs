//! `POST /api/v2/$batch`: the JSON batch of OData 4.01 (JSON Format §19).

use std::{collections::HashMap, io::Write};

use axum::{
    body::Bytes,
    http::{Response, header::CONTENT_LENGTH},
};
use precast_protocol::{
    batch::{
        MAX_BYTES,
        json::{MAX_GROUP_PARTS, encode_body},
    },
    endpoint,
};
use serde_json::{Value, json};

use super::{
    inner_request::Targets,
    json_body::{self, JsonRequest},
    step::{Framing, Label, Step},
};
use crate::{
    base::{
        error::{ApiError, ApiResult},
        logging::shorten,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, integer, list_of, map_of, object, text},
        request_body::BodyRule,
    },
};

const PATH: &str = "/api/v2/$batch";
const OPENING: &[u8] = b"{\"responses\":[";

pub(crate) fn endpoint() -> Endpoint {
    let body = json!({ "description": "JSON as it is, text as a string, and any other type in base64url." });
    let members = |own: Value| {
        let mut all =
            json!({ "id": text(), "atomicityGroup": text(), "headers": map_of(text()), "body": body });
        all.as_object_mut().expect("it is an object").extend(own.as_object().cloned().unwrap_or_default());
        all
    };
    let request = object(
        &["id", "method", "url"],
        members(json!({ "method": text(), "url": text(), "dependsOn": list_of(text()) })),
    );
    let response = object(&["id", "status", "headers"], members(json!({ "status": integer() })));
    let operation =
        Operation::new("jsonBatch", "Many requests in one, with dependencies and atomic groups (OData 4.01)")
            .takes(as_json(object(&["requests"], json!({ "requests": list_of(request) }))))
            .answers(object(&["responses"], json!({ "responses": list_of(response) })))
            .fails_with(&[400, 413]);
    Endpoint::new(PATH)
        .also_at("/api/v2/%24batch")
        .advertised_as(endpoint::JSON_BATCH, "")
        .body(BodyRule::UpTo(MAX_BYTES))
        .post_batch(operation)
}

/// Checks every id, dependency and group before anything runs.
pub(super) fn parse(body: &[u8], targets: &Targets<'_>) -> ApiResult<(Vec<Step>, Box<dyn Framing>)> {
    let (requests, mut envelope) = (json_body::requests(body)?, Envelope::default());
    for request in &requests {
        envelope
            .add(request, targets)
            .map_err(|problem| ApiError::Invalid(format!("request {:?}: {problem}", shorten(&request.id))))?;
    }
    Ok((envelope.steps, Box::new(JsonFraming { has_begun: false })))
}

#[derive(Default)]
struct Envelope<'a> {
    steps: Vec<Step>,
    /// The step that each id or group stands for. A group's commits all end alike, so its first will do.
    indexes: HashMap<&'a str, usize>,
}

impl<'a> Envelope<'a> {
    fn add(&mut self, request: &'a JsonRequest<'_>, targets: &Targets<'_>) -> Result<(), String> {
        let (index, group) = (self.steps.len(), request.atomicity_group.as_deref());
        let group_start = match group {
            Some(group) => self.join_group(group)?,
            None => index,
        };
        let mut depends_on = Vec::new();
        for name in request.depends_on().map_err(ApiError::into_message)? {
            let earlier = self.indexes.get(name.as_str()).filter(|_| group != Some(&name));
            depends_on.push(
                *earlier.ok_or_else(|| {
                    format!("dependsOn: {:?} is no earlier request or group", shorten(&name))
                })?,
            );
        }
        depends_on.retain(|&earlier| earlier < group_start);
        if request.id.is_empty() || self.indexes.insert(&request.id, index).is_some() {
            return Err("id: is empty, or another request or a group has it".into());
        }

        let inner = match request.to_http().and_then(|request| targets.prepare(request)) {
            Err(error) if group.is_some() => return Err(error.into_message()),
            Ok(inner) if group.is_some() && !inner.is_commit() => {
                return Err("atomicityGroup: only a POST to commit can be in a group".into());
            }
            inner => inner,
        };
        let label = Label { id: request.id.as_bytes().into(), group: group.map(str::to_owned) };
        self.steps.push(Step { label, inner, depends_on });
        Ok(())
    }

    /// Gives the index of the group's first step.
    fn join_group(&mut self, group: &'a str) -> Result<usize, String> {
        let (index, previous) =
            (self.steps.len(), self.steps.last().and_then(|step| step.label.group.as_deref()));
        match *self.indexes.entry(group).or_insert(index) {
            start if start < index && previous != Some(group) => {
                Err("atomicityGroup: its requests must be adjacent, and no request may have its name as id"
                    .into())
            }
            start if index - start >= MAX_GROUP_PARTS => {
                Err(format!("atomicityGroup: the most is {MAX_GROUP_PARTS} commits"))
            }
            start => Ok(start),
        }
    }
}

struct JsonFraming {
    has_begun: bool,
}

impl Framing for JsonFraming {
    fn content_type(&self) -> String {
        "application/json".into()
    }

    fn write_response(&mut self, out: &mut Vec<u8>, label: &Label, response: &Response<Bytes>) {
        out.extend_from_slice(if std::mem::replace(&mut self.has_begun, true) { b"," } else { OPENING });
        write_string(out, "{\"id\":", &label.id);
        if let Some(group) = &label.group {
            write_string(out, ",\"atomicityGroup\":", group.as_bytes());
        }
        write!(out, ",\"status\":{},\"headers\":{{", response.status().as_u16())
            .expect("a Vec takes any write");
        let headers = response.headers();
        // §19.5: the length is that of other bytes than those here.
        for (index, name) in headers.keys().filter(|name| *name != CONTENT_LENGTH).enumerate() {
            write_string(out, if index == 0 { "" } else { "," }, name.as_ref());
            write_string(
                out,
                ":",
                &Vec::from_iter(headers.get_all(name).iter().map(|value| value.as_bytes())).join(&b", "[..]),
            );
        }
        out.push(b'}');
        if !response.body().is_empty() {
            out.extend_from_slice(b",\"body\":");
            encode_body(out, headers, response.body());
        }
        out.push(b'}');
    }

    fn write_end(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.has_begun { b"" } else { OPENING });
        out.extend_from_slice(b"]}");
    }
}

fn write_string(out: &mut Vec<u8>, opening: &str, text: &[u8]) {
    out.extend_from_slice(opening.as_bytes());
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a Vec takes any write");
}
