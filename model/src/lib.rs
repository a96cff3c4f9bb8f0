//! fogcep's data model: values, time, events in columns, keys, and checked rules.
//!
//! What `fogcep-engine` re-exports of this crate is supported. The rest is internal to fogcep.

pub mod canonical;
pub mod columns;
pub mod eval;
pub mod key;
pub mod rules;
mod time;
mod value;

pub use canonical::{Canonical, Malformed, Take};
pub use eval::Zone;
pub use time::{Duration, Time};
pub use value::{Field, Name, Point, Type, Value};
