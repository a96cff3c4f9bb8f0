//! A node without IO.
//!
//! It reads no clock, opens no socket and draws no unseeded random number, so the simulator runs
//! the very code that ships, and every failure replays from a seed.

mod action;
mod backlog;
mod clock;
pub mod codec;
mod context;
mod flow;
mod holes;
mod intake;
mod ledger;
mod links;
mod messages;
mod mirror;
mod node;
mod peek;
mod settings;
mod sink;
mod stage;
mod status;
mod survey;
mod view;
mod yardstick;

pub use action::{Action, Incoming, LinkId, NotTaken, Posted};
pub use clock::Now;
use fogcep_model::Time;
pub use fogcep_store::Error;
pub use ledger::{ResultBatch, StageId, Verdict, last_cursor};
pub use mirror::Elsewhere;
pub use node::Node;
pub use settings::{Bandwidth, Broker, Carries, Inlet, Settings, TopicRoute};
pub use sink::{OWN_BROKER, how_to_add_sink};
pub use survey::Tally;

/// What a driver needs of a [`Node`], and of a coordinator around one.
pub trait Core: Send {
    /// For its `handle_*` and `poll_*` methods.
    fn node(&mut self) -> &mut Node;

    /// Acts on all that was handed in. Once it returns, that is on disk and may be acknowledged.
    /// After an error the core must be opened again.
    fn work(&mut self) -> Result<(), Error>;

    /// The steady time at which to call `work` even if nothing was handed in. It may have passed.
    /// Ask after polling the actions.
    fn next_deadline(&self) -> Option<Time>;
}

/// The longest name of a node.
const MAX_NAME_BYTES: usize = 64;

/// Refuses a node's name that would not stay plain text in a topic, a URL, a label or a terminal.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.chars().all(is_plain)
    {
        return Ok(());
    }
    let shown = &name[..name.floor_char_boundary(MAX_NAME_BYTES + 1)];
    Err(format!(
        "{shown:?} is no name for a node: use up to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, \
         and begin with a letter or a digit"
    ))
}
