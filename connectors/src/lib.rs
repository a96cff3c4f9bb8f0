//! Internal to fogcep: inlets bring messages to a node, and sinks take its results away.
//!
//! Both answer for their own connection: they try again without end, and acknowledge nothing that
//! is not safe on the other side.

mod inlet;
#[cfg(feature = "cloud")]
pub mod kafka;
pub mod mqtt;
mod retry;
mod secret;
mod sink;
mod socket;
mod tls;
mod url;

pub use inlet::{Arrival, Controls, Dock, Inlet, Message, dock};
use secret::Secret;
pub use sink::{Courier, Home, News};
use sink::{Outage, Outcome, Sink};
use tls::Tls;
pub use url::BadAddress;
