use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::Client;
use precast_protocol::{Document, Kind, SignedDocument, parse_strict_json};
use serde_json::{Map, Value, json};

use super::{
    commits,
    connection::{Connection, absolute},
    policies,
    privacy::{Review, Wish},
    rm::Rm,
    stacks::{Protection, Stacks},
};
use crate::{
    files::text_file,
    output::{print_document, print_json, print_object, terminal},
};

const MEMBERS: &str =
    "kind key schema value author createdAt onUpdate distributes associate associationVariant policy nonce";

/// Sign and send any document.
#[derive(Args, Debug)]
#[command(after_help = r#"Example:
  echo '{"kind": "association", "associate": "notes/1", "schema": "https://example.org/star.json", "value": {}}' | precast commit"#)]
pub(crate) struct Commit {
    /// One JSON object, or - for standard input. `author` and `createdAt` are filled in, and `kind` is `record` unless it
    /// is given. One with `document` and `proof` is signed already, and is sent as it is
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Print the signed document, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Send it even if it would publish what a policy protects
    #[arg(long)]
    force: bool,
}

impl Commit {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let text = text_file::read(&self.file)?;
        let Value::Object(members) =
            parse_strict_json(&text).context("the input is not one JSON document")?
        else {
            bail!("a document is a JSON object");
        };
        let (client, signed) = if members.contains_key("document") && members.contains_key("proof") {
            (connection.client()?, serde_json::from_value::<SignedDocument>(members.into())?)
        } else {
            text_file::check_numbers(&text)?;
            self.check_member_names(&members)?;
            let (client, _) = connection.signing_client()?;
            let signed = client.sign_json(completed(&client, members)?).await?;
            (client, signed)
        };
        if self.dry_run {
            return print_json(&signed);
        }
        let document = signed.parse()?;
        let server = server_for(client, &document).await?;
        self.check_privacy(&server, &document).await?;
        let answer = match document.kind {
            Kind::Record => commits::store(&server, &signed).await?,
            _ => commits::send_any(&server, &signed).await?,
        };
        if document.kind == Kind::Delete {
            return print_object(connection.format(), &json!({ "deleted": document.value }));
        }
        if answer.ccfs.is_none() {
            terminal::warn("it has changed nothing: the server has it already, or a newer one");
        }
        print_document(connection.format(), &answer)
    }

    /// A server passes over a member that it does not know.
    fn check_member_names(&self, members: &Map<String, Value>) -> Result<()> {
        for name in members.keys().filter(|name| !MEMBERS.split(' ').any(|known| known == *name)) {
            let may_be_policy = name.to_lowercase().starts_with("pol") && !members.contains_key("policy");
            ensure!(
                self.force || !may_be_policy,
                "{name:?} is not `policy`, and would protect nothing; --force sends it all the same"
            );
            terminal::warn(format_args!("{name:?} is no member of a document, so it has no effect"));
        }
        Ok(())
    }

    /// The checks of `put` and `rm`. The document is never changed for them.
    async fn check_privacy(&self, server: &Client, document: &Document) -> Result<()> {
        match (document.kind, &document.key, document.value.as_str()) {
            (Kind::Delete, _, Some(target)) => Rm::check_delete(server, target, self.force).await,
            (Kind::Record, Some(key), _) => {
                let Protection { policy, distributes } = Protection::of(document);
                let wish = Wish { key: key.to_string(), policy: Some(policy), distributes };
                let mut review = Review::begin(Stacks::new(server).await?, &[&wish], self.force).await?;
                let before = review.publicity(&wish.key);
                review.add(&wish).await?;
                let after = review.publicity(&wish.key);
                ensure!(
                    self.force
                        || before.iter().zip(after).all(|(was_public, is_public)| *was_public || !is_public),
                    "{key} or what is below it is not public, and this document would make it so; give it a `policy`, or add --force"
                );
                review.finish().await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Keys are short for URIs in the signer's namespace, as in every command.
fn completed(client: &Client, mut members: Map<String, Value>) -> Result<Map<String, Value>> {
    let is_delete = members.entry("kind").or_insert("record".into()) == "delete";
    if let Some(name) = members.get("policy").filter(|policy| policy.is_string()).cloned() {
        members.remove("policy");
        members.extend(policies::parse(name).context("policy")?.map(|policy| ("policy".into(), policy)));
    }
    for (name, member) in &mut members {
        let uris = match (name.as_str(), member) {
            ("distributes", Value::Array(timelines)) => &mut timelines[..],
            ("key" | "associate", uri) => std::slice::from_mut(uri),
            ("value", uri) if is_delete => std::slice::from_mut(uri),
            _ => continue,
        };
        for uri in uris {
            if let Value::String(text) = uri {
                *text = absolute(client, text)?;
            }
        }
    }
    Ok(members)
}

/// An ack goes to one's own server, and all else to that of the namespace which it changes.
async fn server_for(client: Client, document: &Document) -> Result<Client> {
    if !matches!(document.kind, Kind::Record | Kind::Association | Kind::Delete) {
        return Ok(client);
    }
    let owner = document.owner();
    client
        .home_of(&format!("cckv://{owner}"))
        .await
        .with_context(|| format!("cannot find the server of {owner}"))
}
