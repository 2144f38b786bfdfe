use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::TryStreamExt;
use precast_client::{
    Acks,
    world::{self, Profile},
};
use precast_protocol::{
    Item, Owner, Resource, Uri,
    key::{self, SCHEME},
};
use serde_json::json;

use super::{
    member::{Member, with_hint_advice},
    watching,
};
use crate::{
    commands::client::{commits, connection::Connection},
    output::{print_object, terminal},
};

/// Follow a user, on any server.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast follow con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3@example.org --watch\n  precast follow --undo @alice.example.org"
)]
pub(crate) struct Follow {
    /// A CCID, CCID@DOMAIN for a user whom your server has not met, or an @alias
    #[arg(value_name = "CCID")]
    user: String,
    /// Also put their posts into your `precast timeline` and the app's home view. With --undo, take them out
    #[arg(long)]
    watch: bool,
    /// Stop following
    #[arg(long)]
    undo: bool,
}

impl Follow {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let typed = world::uri_in(self.user.trim()).trim_end_matches('/').to_lowercase();
        let typed = typed.strip_prefix(SCHEME).unwrap_or(&typed);
        if !typed.starts_with('@') {
            typed.split(['@', '/']).next().unwrap_or_default().parse::<precast_protocol::Ccid>()?;
        }
        let uri: Uri = format!("{SCHEME}{typed}").parse()?;
        ensure!(uri.resource == Resource::Owner, "{uri} is a key; give only its owner");
        let member = Member::sign_in(connection).await?;
        let user = match &uri.owner {
            // Their server may be gone.
            Owner::Entity(ccid) if self.undo => Profile::of(ccid),
            _ => {
                let entity = member.client.resolve_itself(&uri.to_string()).await;
                Profile::of(
                    &entity.map_err(|error| with_hint_advice(error, &uri.to_string()))?.parse()?.author,
                )
            }
        };
        ensure!(user != member.profile, "that is you");

        if self.undo && !self.watch {
            let mut follows =
                member.client.list(Acks::by(member.profile.ccid().as_str()).schema(world::schema::FOLLOW));
            let is_theirs = |item: &Item| matches!(item, Item::Document(ack) if ack.parse().is_ok_and(|it| it.associate.is_some_and(|it| key::owner(&it) == user.ccid().as_str())));
            while !is_theirs(
                &follows.try_next().await?.with_context(|| format!("you do not follow {}", user.ccid()))?,
            ) {}
        }
        let draft = if self.undo { world::unfollow(&user) } else { world::follow(&member.profile, &user) };
        commits::send_any(&member.client, &member.client.sign(&draft).await?).await?;
        match (self.watch, self.undo) {
            (true, false) => watching::add(&member, &user.home_timeline()).await?,
            (true, true) => watching::remove(&member, &user.home_timeline()).await?,
            (false, false) if !connection.wants_json() => terminal::note(
                "As in the app, a follow alone does not put their posts into your timeline. --watch does.",
            ),
            (false, _) => {}
        }
        print_object(
            connection.format(),
            &json!({ if self.undo { "unfollowed" } else { "followed" }: user.ccid().as_str() }),
        )
    }
}
