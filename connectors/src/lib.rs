//! Internal to fogcep: inlets bring messages to a node, and sinks take its results away.
//!
//! Both answer for their own connection: they try again without end, and acknowledge nothing that
//! is not safe on the other side.

mod broker_url;
mod inlet;
#[cfg(feature = "cloud")]
pub mod kafka;
pub mod mqtt;
pub mod net;
mod retry;
mod secret;
mod sink;
mod tls;

pub use broker_url::BadAddress;
pub use inlet::{Arrival, Controls, Dock, Inlet, Message, dock};
use secret::Secret;
pub use sink::{Courier, Home, News};
use sink::{Outage, Outcome, Sink};
use tls::Tls;
