//! A node without IO.
//!
//! This crate reads no clock, opens no socket and draws no unseeded random number. The simulator
//! therefore runs the code that ships, and every failure replays from a seed.
//!
//! Events come in through `intake` and are written to the node's `streams`. A `flow` reads those
//! streams and the flows of `children`. It feeds a `stage`, or the parent through `links`. A
//! stage's results go to the result log, from which each `sink` is served. Events that come `late`
//! take another way to the stage, which then corrects its results. [`Node`] owns these parts and
//! orders their work.

mod action;
mod children;
mod clock;
pub mod codec;
mod epoch;
mod event_cost;
mod flow;
mod homes;
mod intake;
mod late;
mod links;
mod mirror;
mod node;
mod orders;
mod result_log;
mod settings;
mod sink;
mod stage;
mod status;
mod streams;
mod survey;

pub use action::{Action, Incoming, Kept, LinkId, NotTaken, Posted};
pub use clock::{Bounds, Clock, Now};
pub use epoch::Epoch;
pub use fogcep_store::Error;
pub use homes::{HomeCounts, HomeOrders, Homes, Need, Origin, Setting};
pub use intake::IntakeHandle;
pub use late::{late_events, log_name};
pub use links::Links;
pub use mirror::{Elsewhere, Mirrors};
pub use node::{Core, Node};
pub use result_log::{Cue, Overlay, ResultBatch, StageId, Verdict};
pub use settings::{Bandwidth, Broker, Carries, Inlet, Settings, TopicRoute, check_name};
pub use sink::{Keying, OWN_BROKER, how_to_add_sink};
pub use stage::Stages;
pub use status::apply_change;
pub use survey::Tally;
