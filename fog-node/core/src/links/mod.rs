//! A node's links: to its parent, and from its children.

mod children;
mod inbox;
mod inboxes;
mod library;
mod routes;
mod serving;
mod traffic;
mod uplink;

pub(super) use children::Children;
pub(super) use inboxes::InboxId;
pub(super) use routes::Branch;
pub(super) use serving::Serving;
pub(super) use traffic::Traffic;
pub(super) use uplink::Uplink;
