//! What the demo prints.

use anyhow::Result;
use precast_http::sign_in_link;
use precast_node::{Action, Actor, AdminRole, Node};
use url::Url;

use super::samples::{MODERATOR, Samples};
use crate::commands::operator::perform::perform_quietly;

pub(super) async fn text(node: &Node, url: &str, public_url: &Url, samples: &Samples) -> Result<String> {
    let Samples { documents, lobby, open, locked } = samples;
    let moderator = Action::MakeSignInLink(Actor { name: MODERATOR.into(), role: AdminRole::Moderator });
    let token = perform_quietly(node, moderator, Some("demo")).await?.secret.unwrap_or_default();
    let link = sign_in_link(public_url.as_str(), &token);
    Ok(format!(
        "
The demo holds {documents} signed documents: posts, likes, replies and follows. They are thrown away when it stops.
Here are three things to try.

1. Read the lobby in a browser. Then sign in as {MODERATOR}, its moderator, within ten minutes: a report is waiting.

  {url}/explore?uri={lobby}
  {link}

2. Join it from a second terminal.

  export PRECAST_SERVER={url} PRECAST_IDENTITY=demo-user.json
  precast identity new; precast register
  precast post Hello --to {lobby}
  precast timeline {lobby} --limit 3

3. Ask the API. A query gives the three newest posts of alice.

curl '{url}/api/v2/query?parent={open}/posts&limit=3'

A batch gives the keys below her profile, and a profile that is locked (403), in one request.

curl '{url}/api/v2/batch' -H 'Content-Type: multipart/mixed; boundary=B' --data-binary '--B
Content-Type: application/http
Content-ID: keys

GET /api/v2/query?parent={open}&orderby=key&order=asc HTTP/1.1

--B
Content-Type: application/http
Content-ID: locked

GET /api/v2/resolve?uri={locked} HTTP/1.1

--B--'

"
    ))
}
