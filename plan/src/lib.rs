//! Internal to fogcep: flows, stages and placements as plain data.
//!
//! The planner writes these and nodes run them. A node gets checked rules inside them, and never
//! parses.

mod canonical;
mod cover;
mod digest;
mod flow;
mod gap;
mod gather;
mod homes;
mod orders;
mod stage;
mod survey;

pub use cover::{Cover, DiskId, Supplier, Suppliers, scoped};
pub use digest::Digest;
pub use flow::{Cause, Flow, Op, PartialMatch, Pull};
pub use gap::Gap;
pub use gather::{EdgeFilter, Gather, Grid, Heartbeat, Local, NoChange, Source};
pub use homes::KeyHomes;
pub use orders::{Admission, Declared, Orders, OwnResults, Takes};
pub use stage::{Assignment, DatedKey, Stage};
pub use survey::{KeySketch, Sample, Survey};

/// The name of the coordinator's own node, the root of every tree.
pub const CLOUD: &str = "cloud";

/// A tree deeper than this is taken to hold a cycle.
pub const MAX_DEPTH: usize = 64;
