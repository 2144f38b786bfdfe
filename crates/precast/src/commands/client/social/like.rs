use anyhow::{Context, Result};
use clap::Args;
use precast_client::world::{self, schema};
use precast_protocol::SignedDocument;
use serde_json::json;

use super::member::Member;
use crate::{
    commands::client::connection::Connection,
    output::{print_json, print_object, terminal},
};

/// Like a post, on any server.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast like cckv://con1…/posts/…\n  precast like --undo cckv://con1…/posts/…"
)]
pub(crate) struct Like {
    /// The post
    uri: String,
    /// Take the like back
    #[arg(long)]
    undo: bool,
}

impl Like {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let member = Member::sign_in(connection).await?;
        let target = member.target(&self.uri).await?;
        let likes = target.associations(&member, schema::LIKE).await?;
        if self.undo {
            let mut deleted = None;
            for like in &likes {
                deleted = Some(target.remove(like).await?);
            }
            let deleted = deleted.with_context(|| format!("you have not liked {}", target.key))?;
            return print_object(connection.format(), &json!({ "deleted": deleted }));
        }
        if let Some(like) = likes.first() {
            terminal::note("You have liked it already.");
            return print(connection, &target.key, like);
        }
        let like = target.attach(&world::like(&member.profile, &target.key, &target.author())).await?;
        print(connection, &target.key, &like)
    }
}

fn print(connection: &Connection, post: &str, like: &SignedDocument) -> Result<()> {
    if connection.wants_json() {
        print_json(like)
    } else {
        print_object(connection.format(), &json!({ "liked": post }))
    }
}
