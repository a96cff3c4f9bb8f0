//! Patterns, windows, joins and alarms over ordered events.

#![allow(dead_code, unused_imports, reason = "the operators are not all there yet")]

mod aggregate;
mod alarm;
mod calendar;
mod circuit;
pub mod columns;
mod engine;
mod expr;
mod filter;
mod input;
mod operator;
mod options;
mod output;
mod reference;
mod query;
mod state;
mod status;
mod table;

pub use engine::{Engine, RestoreError};
pub use filter::Filter;
pub use options::{Mechanism, Options, UnknownMechanism};
pub use status::{Overload, RuleStatus};
