//! Internal to fogcep: the schemas of all that is sent or stored.
//!
//! The files in `proto/` describe each message, and each of their packages is a module here. The link's
//! messages stand at the top. [`Wire`] converts between messages and the types that do the work.

pub mod billing;
pub mod checkpoint;
mod convert;
mod wire;

#[allow(
    missing_docs,
    unreachable_pub,
    clippy::all,
    reason = "generated from the documented .proto file"
)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

pub use fogcep_model::Malformed;
pub use generated::fogcep::v1::*;
pub use generated::fogcep::*;
pub use prost::Message;
pub use wire::{Plain, Stored, Wire};

/// The protocol that this release speaks, as [`Hello`] names it.
pub const PROTOCOL: u32 = 2;

/// Refuses a child that speaks another protocol than its parent, in words that name the remedy.
pub fn check_protocol(parent: &str, child: &str, child_protocol: u32) -> Result<(), String> {
    let remedy = match child_protocol.cmp(&PROTOCOL) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Less => {
            &format!("{child}, which keeps journalling its events until then")
        }
        std::cmp::Ordering::Greater => parent,
    };
    Err(format!(
        "{parent} speaks protocol {PROTOCOL}, not {child_protocol}: upgrade fogcep on {remedy}"
    ))
}

/// The largest message that a link takes. Only definitions come near it; data is cut into parts.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// How much data a child may send for a subscription before it is given more [`Credit`].
pub const CREDIT_BYTES: u64 = 256 << 10;

/// How soon a message is acknowledged, until a [`Ping`] of its sender says otherwise.
pub const DEFAULT_KEEPALIVE: std::time::Duration = std::time::Duration::from_secs(2);

/// How many flows a link has numbers for. Beyond that a number is given to another.
pub const MAX_SLOTS: usize = 4096;

macro_rules! envelope {
    ($envelope:ident, $module:ident: $($message:ident),*) => {$(
        impl From<$message> for $envelope {
            fn from(message: $message) -> Self {
                Self { body: Some($module::Body::$message(message)) }
            }
        }
    )*};
}

envelope!(Up, up: Hello, Members, Fetch, Report, AskTime, SinkAnswer, JournalPage);
envelope!(Down, down: Credit, Subscribe, Unsubscribe, Define);
envelope!(Down, down: SinkRequest, JournalQuery);
envelope!(Down, down: Path, Orders, Fallbacks, Poll, Refusal, TellTime);
envelope!(Up, up: Samples, Expiry, ReportChange);
envelope!(Down, down: Surveys, Probe);
