//! Internal to fogcep: the journal, and indexes that can be rebuilt from it.
//!
//! The [`Journal`] holds all that a node must not lose. It is written over the [`Disk`] trait, and an
//! [`Index`] is a trait too, so the simulator runs this very code on memory.

mod disk;
mod error;
mod index;
mod journal;

pub use disk::{Disk, Folder, MemoryDisk};
pub use error::Error;
pub use index::{Index, MemoryIndex, SledIndex};
pub use journal::{Journal, Limits, Read, Ring, Usage};
