//! The documents of the official app, concrnt.world. What is built here shows there.
//!
//! ```no_run
//! use precast_client::{Client, world::{self, Post, Profile}};
//!
//! # async fn run(client: Client) -> precast_client::Result<()> {
//! let me = client.prepare_profile().await?;
//! let (key, post) = Post::new("Hello").draft(&me, std::time::SystemTime::now().into());
//! client.commit(&post).await?;
//! client.home_of(&key).await?.commit(&world::like(&me, &key, &me)).await?;
//! # Ok(()) }
//! ```

mod links;
mod policy;
mod post;
mod profile;
mod responses;
pub mod schema;

pub use links::uri_in;
pub use policy::Policy;
pub use post::Post;
pub use profile::Profile;
pub use responses::{follow, like, reaction, replied, rerouted, unfollow};
