//! Patterns, windows, joins and alarms over ordered events.
//!
//! [`Runtime`] runs rules inside your program, on events that you push one at a time:
//!
//! ```
//! use fogcep_engine::{Runtime, Time};
//!
//! let mut runtime = Runtime::compile(
//!     "STREAM freezer (id TEXT, temp FLOAT);
//!      RULE warm ALARM ON freezer PARTITION BY id RAISE WHEN temp > -15 FOR 10 MINUTES;",
//! )?;
//! runtime.push("freezer", Time::from_seconds(0), [("id", "f1".into()), ("temp", (-9.5).into())])?;
//! runtime.advance_to(Time::from_seconds(3600))?;
//! assert_eq!(
//!     runtime.results()[0].to_string(),
//!     "1970-01-01T00:10:00Z warm id=f1 alarm=raised since=1970-01-01T00:00:00Z temp=-9.5"
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It starts no thread, reads no clock and does no IO.
//!
//! What these pages show is the supported API. The items that they hide serve fogcep's own commands
//! and nodes, and may change with any release.

mod aggregate;
mod alarm;
mod calendar;
#[doc(hidden)]
pub mod checkpoints;
mod engine;
mod expr;
mod filter;
mod input;
mod operator;
mod options;
mod output;
mod pattern;
mod pipeline;
mod query;
mod reference;
mod runtime;
mod setup;
#[doc(hidden)]
pub mod shard;
mod slices;
mod snapshot;
mod state;
mod status;
mod step;
mod streams;
mod table;

pub use engine::RestoreError;
#[cfg(feature = "library")]
pub use fogcep_language::{Errors, compile};
#[doc(inline)]
pub use fogcep_model::columns::ResultId;
pub use fogcep_model::rules::Program;
pub use fogcep_model::{Duration, Field, Name, Point, Time, Type, Value};
pub use options::{Mechanism, Options, UnknownMechanism};
pub use runtime::{Outcome, Overloaded, PushError, Runtime};
pub use status::{Overload, RuleStatus};

// For fogcep's own crates.
#[doc(hidden)]
pub use {
    alarm::{Concerns, Outage},
    engine::{Engine, Input, Stride},
    filter::Filter,
    pattern::Prefilter,
    slices::{Having, Slicer},
};
