//! Flows, stages and placements as versioned data.
//!
//! The planner writes these and nodes run them. A node gets checked rules inside them, and never
//! parses.

mod flow;
mod gap;
mod orders;
mod route;
mod stage;
pub mod versioned;

pub use flow::{DiskId, Flow, FlowId, PartialMatch, Remote, Source, scoped};
pub use gap::Gap;
pub use orders::{Admission, Declared, Orders, Takes};
pub use route::MAX_DEPTH;
pub use stage::{Assignment, Stage};

/// The name of the coordinator's own node, the root of every tree.
pub const CLOUD: &str = "cloud";
