//! The commands that speak of posts. They read and write what the official app does.

mod entries;
mod follow;
mod like;
mod member;
mod post;
mod publish;
mod reply;
mod timeline;
mod watching;

pub(super) use follow::Follow;
pub(super) use like::Like;
pub(super) use post::PostCommand;
pub(super) use reply::Reply;
pub(super) use timeline::{Notifications, Timeline};
