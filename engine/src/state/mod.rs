//! What operators keep their state in: rows of cells, by time or by key, and timers.

mod cell;
mod keys;
mod projection;
mod ring;
mod rows;
mod timers;

pub(crate) use cell::Cell;
pub(crate) use keys::{Keys, Slot};
pub(crate) use projection::Projection;
pub(crate) use ring::{Position, Ring};
pub(crate) use rows::Rows;
pub(crate) use timers::Timers;

/// The memory that a vector holds, without what its items point to.
#[inline]
pub(crate) fn vec_bytes<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}
