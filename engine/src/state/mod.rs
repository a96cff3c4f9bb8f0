//! What operators keep their state in: rows of cells, by time or by key, and timers.

mod cell;
mod keys;
mod partitions;
mod projection;
mod ring;
mod rows;
mod timers;

pub(crate) use cell::Cell;
pub(crate) use keys::{Keys, Slot};
pub(crate) use partitions::Partitions;
pub(crate) use projection::Projection;
pub(crate) use ring::{Position, Ring};
pub(crate) use rows::Rows;
pub(crate) use timers::Timers;

/// The memory that a vector holds, without what its items point to.
#[inline]
pub(crate) fn vec_bytes<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}

/// A slot's entry in a vector of state, which starts as the default.
#[inline]
pub(crate) fn entry<T: Default>(by_slot: &mut Vec<T>, slot: Slot) -> &mut T {
    if by_slot.len() <= slot as usize {
        by_slot.resize_with(slot as usize + 1, T::default);
    }
    &mut by_slot[slot as usize]
}
