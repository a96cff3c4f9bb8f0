//! The containers of operators' state: rows of cells by time or by key, and timers.

pub(crate) mod cell;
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

/// The item's index in a short list, to which it is added if it is new.
pub(crate) fn intern<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) -> usize {
    list.iter().position(|own| own == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

/// Reserves room for more items. State lasts long, so a large vector grows only by a quarter.
#[inline]
pub(crate) fn make_room<T>(vector: &mut Vec<T>, more: usize) {
    const SMALL_BYTES: usize = 16 << 10;
    if vector.capacity() - vector.len() < more {
        match vec_bytes(vector) {
            ..SMALL_BYTES => vector.reserve(more),
            _ => vector.reserve_exact(more.max(vector.len() / 4)),
        }
    }
}

/// A slot's entry in a vector of state, which starts as the default.
#[inline]
pub(crate) fn entry<T: Default>(by_slot: &mut Vec<T>, slot: Slot) -> &mut T {
    if by_slot.len() <= slot as usize {
        make_room(by_slot, slot as usize + 1 - by_slot.len());
        by_slot.resize_with(slot as usize + 1, T::default);
    }
    &mut by_slot[slot as usize]
}
