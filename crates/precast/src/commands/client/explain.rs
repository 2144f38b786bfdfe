use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use precast_client::Request;
use serde_json::Value;

use super::{
    connection::{Connection, absolute_parent},
    policies::url_of,
};
use crate::output::{print_json, print_line};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the policies above a record, and which statement decides. It succeeds whatever the verdict.
    #[command(
        after_help = "Examples:\n  precast policy explain diary/1 --as guest\n  precast policy explain cckv://example.org/club/1 --action create"
    )]
    Explain {
        /// A cckv URI, or a key in your own namespace. It need not hold a record
        uri: String,
        /// Decide for this user, or for `guest` [default: you]
        #[arg(long = "as", value_name = "CCID")]
        actor: Option<String>,
        /// What is to be done to the record
        #[arg(long, ignore_case = true, default_value = "read")]
        action: Action,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Action {
    Read,
    Create,
    Update,
    Delete,
}

impl Command {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let Self::Explain { uri, actor, action } = self;
        let client = connection.client()?;
        let uri = absolute_parent(&client, uri.trim_start())?;
        let actor = actor.map(|typed| typed.trim().trim_start_matches("cckv://").to_lowercase());
        let request = Request::explain(&uri, &format!("record:{action:?}").to_lowercase(), actor.as_deref());
        let explanation = client.home_of(&uri).await?.send(request).await?;
        if connection.wants_json() {
            print_json(&explanation)
        } else {
            lines(&explanation).iter().try_for_each(|line| print_line(line))
        }
    }
}

fn lines(explanation: &Value) -> Vec<String> {
    let text = |name: &str| explanation[name].as_str().unwrap_or_default();
    let stack = explanation["stack"].as_array().map_or(&[][..], Vec::as_slice);
    let mut lines = vec![
        format!("{} on {}", text("action"), text("uri")),
        format!("for {}: {}", text("as"), text("verdict")),
    ];
    if explanation["hasRecord"] == false && text("action") != "record:create" {
        lines.push("There is no record at this key.".into());
    }
    for (number, layer) in (1..).zip(stack) {
        lines.push(String::new());
        lines.push(match (layer["key"].as_str(), layer["via"].as_str()) {
            (None, _) => format!("{number}. The server's own policy"),
            (Some(key), None) => format!("{number}. {key}"),
            (Some(key), Some(via)) => format!("{number}. {key}, the timeline that {via} was sent to"),
        });
        lines.extend(layer_lines(layer).into_iter().map(|line| format!("   {line}")));
    }
    let note = match (text("verdict"), stack.iter().any(|layer| layer["decides"] == true)) {
        ("unknown", _) if explanation["isPartial"] == true => {
            "Another user's verdict is shown only to one who may read the whole stack."
        }
        ("unknown", _) => "The verdict depends on that user's tags, which are not public.",
        (_, false) => "It is decided by a policy on a record that you may not read.",
        _ if explanation["isPartial"] == true => {
            "The policies of records that you may not read are left out."
        }
        _ => return lines,
    };
    lines.extend([String::new(), note.into()]);
    lines
}

fn layer_lines(layer: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if layer["key"].is_string() {
        let params = layer["params"]
            .as_object()
            .filter(|params| !params.is_empty())
            .map(|_| format!(" {}", layer["params"]));
        lines.push(format!("{}{}", url_of(layer), params.unwrap_or_default()));
    }
    if layer["isUsable"] == false {
        lines.push("The server cannot fetch this policy, so only the entry's defaults count.".into());
    }
    let Some(held) = layer["held"].as_array() else { return lines };
    for entry in held {
        let statement = &entry["statement"];
        let why =
            statement["reason"].as_str().map_or_else(|| condition(&statement["condition"]), str::to_owned);
        lines.push(format!(
            "statement {} says {}: {why}",
            entry["number"],
            statement["emit"].as_str().unwrap_or("ng")
        ));
    }
    let outcome = match layer["conclusion"].as_str() {
        None => "not asked, since an allow or a deny above is final".into(),
        Some("unset") => "has no say".into(),
        Some(word) if held.is_empty() => format!("{word}, by default"),
        Some(word) => word.to_owned(),
    };
    lines.push(format!("=> {outcome}{}", if layer["decides"] == true { "   <- this decides" } else { "" }));
    lines
}

/// `Not(Contains(params.entities, requester.ccid))`.
fn condition(node: &Value) -> String {
    match (node["op"].as_str(), &node["const"]) {
        (Some("Load"), Value::String(path)) => path.clone(),
        (Some("Const"), constant) => constant.to_string(),
        (Some(operator), _) => {
            let arguments = node["args"].as_array().into_iter().flatten().map(condition);
            format!("{operator}({})", Vec::from_iter(arguments).join(", "))
        }
        (None, _) => node.to_string(),
    }
}
