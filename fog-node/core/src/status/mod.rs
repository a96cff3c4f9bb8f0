//! When a node reports its status, and in how few bytes.

mod numbers;
mod progress;
mod reporter;

pub use self::numbers::apply_change;
pub(crate) use self::progress::Progress;
pub(crate) use self::reporter::{Reporter, Traffic};
