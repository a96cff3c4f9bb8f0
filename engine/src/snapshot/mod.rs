//! How operators write their state to a checkpoint and read it back.
//!
//! An operator describes each key's state as entries of `checkpoint.proto`. It never writes a slot
//! or a position, so its structs can change while the stored bytes stay the same.

mod loader;
mod saver;

pub(crate) use fogcep_model::Malformed;
pub(crate) use fogcep_proto::checkpoint::{Entry, Kind};

pub(crate) use self::loader::{Cells, Loader, Restored, Stored, ensure};
pub(crate) use self::saver::{Chosen, Saver, put, put_values};
