//! The fogcep rule language: text to checked rules, values and time.

pub mod eval;
pub mod rules;
mod time;
mod value;

pub use eval::Zone;
pub use time::{Duration, Time};
pub use value::{Field, Name, Point, Type, Value};
