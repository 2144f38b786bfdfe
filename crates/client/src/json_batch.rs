//! Sends a batch that has dependencies or atomic groups, as the JSON batch of OData 4.01. Only precast offers that.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode};
use precast_protocol::{
    batch::{
        MAX_BYTES, MAX_PARTS,
        json::{MAX_GROUP_PARTS, decode_body, encode_body},
    },
    endpoint,
};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use url::{Position, Url};

use crate::{Client, Error, Result, request::Message, transport};

const OPENING: &[u8] = b"{\"requests\":[";

/// How a request is tied to earlier ones, by their places in the batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Links {
    pub(crate) depends_on: Vec<usize>,
    /// The first request of its group.
    pub(crate) group: Option<usize>,
}

#[derive(Deserialize)]
struct Envelope {
    responses: Vec<JsonResponse>,
}

#[derive(Deserialize)]
struct JsonResponse {
    id: String,
    status: u16,
    #[serde(default)]
    headers: HashMap<String, String>,
    body: Option<Box<RawValue>>,
}

impl Client {
    /// Nothing is sent unless all can be. `responses` has a place for each message.
    pub(crate) async fn run_linked(
        &self,
        messages: &[Message],
        links: &[Links],
        responses: &mut [Option<Result<Response<Bytes>>>],
    ) -> Result<()> {
        let (url, pieces) = match self.encode_pieces(messages, links).await {
            Ok(encoded) => encoded,
            Err(error) => {
                responses.fill(Some(Err(error)));
                return Ok(());
            }
        };
        let mut start = 0;
        for requests in pieces {
            let places = start..start + requests.len();
            start = places.end;
            let body = [OPENING, &requests.join(&b','), b"]}"].concat();
            let answered = self.send_envelope(&url, &messages[places.clone()], body.into()).await;
            let mut by_id =
                answered.inspect_err(|error| responses[places.clone()].fill(Some(Err(error.clone()))))?;
            for index in places {
                let answer = by_id
                    .remove(&index.to_string())
                    .ok_or_else(|| Error::malformed("the batch has no response for this request"));
                responses[index] = Some(answer.and_then(JsonResponse::into_http));
            }
        }
        Ok(())
    }

    async fn encode_pieces(&self, messages: &[Message], links: &[Links]) -> Result<(Url, Vec<Vec<Vec<u8>>>)> {
        self.require(endpoint::JSON_BATCH, "it has neither atomic groups nor dependencies").await?;
        let (batch_url, mut requests) = (self.endpoint(endpoint::JSON_BATCH, &[]).await?, Vec::new());
        for (index, (message, links)) in messages.iter().zip(links).enumerate() {
            if links.depends_on.iter().any(|&earlier| earlier >= index) {
                return Err(Error::invalid("a request can depend only on an earlier one of the same batch"));
            }
            if links.group.is_some_and(|first| index - first >= MAX_GROUP_PARTS) {
                return Err(Error::Invalid(format!("an atomic group has at most {MAX_GROUP_PARTS} commits")));
            }
            let url = message.url(self).await?;
            let target = if url.origin() == batch_url.origin() {
                &url[Position::BeforePath..Position::AfterQuery]
            } else {
                url.as_str()
            };
            requests.push(encode(index, links, &message.to_request(target)?));
        }
        Ok((batch_url, split(requests, links, self.0.max_batch_parts)?))
    }

    async fn send_envelope(
        &self,
        url: &Url,
        messages: &[Message],
        body: Bytes,
    ) -> Result<HashMap<String, JsonResponse>> {
        let (is_repeatable, is_read) =
            (messages.iter().all(Message::is_repeatable), messages.iter().all(|it| it.method.is_safe()));
        let request = self.authorised(Method::POST, url, Some(("application/json", body))).await?;
        let Envelope { responses } =
            transport::json(self.exchange_authorised(request, is_repeatable, is_read).await?)?;
        Ok(responses.into_iter().map(|response| (response.id.clone(), response)).collect())
    }
}

fn encode(index: usize, links: &Links, request: &http::Request<Bytes>) -> Vec<u8> {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let mut members = json!({
        "id": index.to_string(),
        "method": request.method().as_str(),
        "url": request.uri().to_string(),
        "headers": BTreeMap::from_iter(headers),
        "dependsOn": Vec::from_iter(links.depends_on.iter().map(usize::to_string)),
    });
    if let Some(first) = links.group {
        members["atomicityGroup"] = format!("g{first}").into();
    }
    let mut json = members.to_string().into_bytes();
    if !request.body().is_empty() {
        // The body goes in as it is, so the object is opened again.
        json.pop();
        json.extend_from_slice(b",\"body\":");
        encode_body(&mut json, request.headers(), request.body());
        json.push(b'}');
    }
    json
}

/// Cuts only where no link crosses. What is linked stays together even if it has more than `max_parts`.
fn split(mut requests: Vec<Vec<u8>>, links: &[Links], max_parts: usize) -> Result<Vec<Vec<Vec<u8>>>> {
    let (mut blocks, mut earliest) = (Vec::new(), usize::MAX);
    for (index, links) in links.iter().enumerate().rev() {
        earliest = links
            .depends_on
            .iter()
            .chain(&links.group)
            .fold(earliest.min(index), |earliest, &other| earliest.min(other));
        if earliest == index {
            blocks.push(requests.split_off(index));
        }
    }
    let (mut pieces, mut free_bytes) = (Vec::<Vec<Vec<u8>>>::new(), 0);
    for block in blocks.into_iter().rev() {
        let (bytes, max_bytes) =
            (block.iter().map(|request| request.len() + 1).sum::<usize>(), MAX_BYTES - 2 * OPENING.len());
        if block.len() > MAX_PARTS || bytes > max_bytes {
            return Err(Error::Invalid(format!(
                "linked requests go into one batch, which has at most {MAX_PARTS} parts and {MAX_BYTES} bytes"
            )));
        }
        match pieces.last_mut() {
            Some(piece) if piece.len() + block.len() <= max_parts && bytes <= free_bytes => {
                piece.extend(block)
            }
            _ => {
                pieces.push(block);
                free_bytes = max_bytes;
            }
        }
        free_bytes -= bytes;
    }
    Ok(pieces)
}

impl JsonResponse {
    fn into_http(self) -> Result<Response<Bytes>> {
        let headers = HeaderMap::try_from(&self.headers).map_err(Error::malformed)?;
        let body =
            self.body.map(|body| decode_body(&headers, body.get())).transpose().map_err(Error::malformed)?;
        let mut response = Response::new(body.unwrap_or_default());
        *response.status_mut() = StatusCode::from_u16(self.status).map_err(Error::malformed)?;
        *response.headers_mut() = headers;
        Ok(response)
    }
}
