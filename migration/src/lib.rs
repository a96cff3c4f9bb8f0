//! Internal to fogcep: converts what version 1 stored to version 2.
//!
//! No other crate knows version 1's bytes. This code is frozen: it reads those bytes straight into
//! the messages of `fogcep_proto`, so a change to a working type never has to touch it.

pub mod checkpoint;
#[cfg(feature = "folders")]
pub mod folder;
mod v1;
