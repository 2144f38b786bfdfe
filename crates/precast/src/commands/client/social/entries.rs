//! Prints what a timeline lists: posts, and likes, replies and follows with the posts that they are about.

use std::collections::HashMap;

use anyhow::Result;
use precast_client::{
    Client,
    world::{Profile, schema},
};
use precast_protocol::{Document, SignedDocument, key};
use serde::Serialize;

use crate::{
    commands::client::{connection::Connection, documents::fetch_all},
    output::{print_json, print_line},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    r#type: &'a str,
    /// For a reply or a reroute, that post's, so that it can be replied to.
    uri: String,
    author: &'a str,
    username: Option<String>,
    created_at: String,
    text: Option<String>,
    /// The post or the user that it is about.
    target: Option<&'a str>,
    target_text: Option<String>,
    files: Vec<&'a str>,
    #[serde(flatten)]
    signed: &'a SignedDocument,
}

/// Keeps their order.
pub(super) async fn print(connection: &Connection, client: &Client, listed: &[SignedDocument]) -> Result<()> {
    let documents = Vec::from_iter(listed.iter().filter_map(|signed| Some((signed, signed.parse().ok()?))));
    let wanted = documents.iter().flat_map(|(_, document)| {
        let named = [document.associate.as_deref(), document.value["targetURI"].as_str()];
        named.into_iter().flatten().map(str::to_owned).chain([Profile::of(&document.author).key()])
    });
    let related = fetch_all(client, wanted).await?;
    let related =
        HashMap::from_iter(related.into_iter().filter_map(|(uri, signed)| Some((uri, signed.parse().ok()?))));
    if documents.is_empty() && !connection.wants_json() {
        return print_line("(nothing)");
    }
    for (signed, document) in &documents {
        let entry = Entry::of(signed, document, &related);
        if connection.wants_json() { print_json(&entry) } else { entry.print() }?;
    }
    Ok(())
}

impl<'a> Entry<'a> {
    fn of(signed: &'a SignedDocument, document: &'a Document, related: &HashMap<String, Document>) -> Self {
        let member =
            |document: Option<&Document>, name: &str| Some(document?.value[name].as_str()?.to_owned());
        let named = document.value["targetURI"].as_str();
        // Anyone can attach anything, so the post that an association names counts only if it is by the same author.
        let own_key =
            named.filter(|uri| document.associate.is_some() && key::owner(uri) == document.author.as_str());
        let post = own_key
            .and_then(|uri| related.get(uri))
            .filter(|post| post.author == document.author)
            .unwrap_or(document);
        let target = document.associate.as_deref().or(named);
        let r#type = match document.schema.as_str() {
            schema::MARKDOWN | schema::PLAINTEXT | schema::MEDIA => "post",
            other => other.rsplit('/').next().unwrap_or_default().trim_end_matches(".json"),
        };
        let medias = document.value["medias"].as_array().into_iter().flatten();
        Self {
            r#type: if r#type.is_empty() { "record" } else { r#type },
            uri: own_key
                .map(Into::into)
                .or(document.key.as_ref().map(ToString::to_string))
                .unwrap_or_else(|| document.ccfs()),
            author: document.author.as_str(),
            username: member(related.get(&Profile::of(&document.author).key()), "username"),
            created_at: document.created_at.to_created_at(),
            text: member(Some(post), "body")
                .or(member(Some(post), "shortcode"))
                .or(post.value.as_str().map(Into::into)),
            target,
            target_text: member(target.and_then(|uri| related.get(uri)), "body"),
            files: medias.filter_map(|media| media["mediaURL"].as_str()).collect(),
            signed,
        }
    }

    /// Users' lines are marked, so that none can pass for a heading.
    fn print(&self) -> Result<()> {
        let name = self
            .username
            .as_ref()
            .map(|name| name.chars().take(32).collect::<String>() + "  ")
            .unwrap_or_default();
        let time = self.created_at[..16].replace('T', " ");
        print_line(&format!("{name}{}  {time} UTC  {}", self.author, self.r#type))?;
        if let Some(target) = self.target.filter(|_| self.r#type != "follow" || self.text.is_some()) {
            let start = self.target_text.as_deref().and_then(|text| text.lines().next()).unwrap_or(target);
            print_line(&format!(
                "  > {}",
                if start == target { start.into() } else { start.chars().take(72).collect::<String>() }
            ))?;
        }
        for line in self.text.iter().flat_map(|text| text.lines()).chain(self.files.iter().copied()) {
            print_line(&format!("  | {line}"))?;
        }
        let about =
            if self.uri.starts_with("ccfs://") { self.target.unwrap_or(&self.uri) } else { &self.uri };
        print_line(&format!("  {about}"))?;
        print_line("")
    }
}
