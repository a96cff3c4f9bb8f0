//! The state of one aggregate over one window.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use super::bag::{Bag, ENTRY_BYTES};
use super::exact::ExactSum;
use super::moments::{Area, Moments};
use crate::state::Cell;

/// Adds and removes values in constant time, unless the aggregate has to keep them sorted.
///
/// An *input* is what [`Aggregator::prepare`](super::Aggregator) makes of one event. Inputs have
/// ascending *serials*, which matter only in a window that any of them may leave.
#[derive(Clone, Debug)]
#[repr(u8)] // A tag that is packed into a field takes longer to read.
pub(crate) enum Accumulator {
    Count(i64),
    /// The sum and the count.
    Ints(i128, i64),
    /// The count and the sum. In this order the count fits beside the tag.
    Floats(i64, ExactSum),
    Moments(Box<Moments>),
    Area(Box<Area>),
    /// The least or the greatest value of a window that no value leaves.
    Extreme(Side, Cell),
    /// The earliest value of a window that no value leaves.
    First(Cell),
    /// The newest value, and how many there are.
    Last(Cell, i64),
    /// A monotonic queue: the values that no later value beats, with the best in front.
    Monotonic(Side, Queue),
    /// All values, oldest first.
    Queue(Queue),
    Bag(Box<Bag>),
    /// All values by serial, and the memory that they hold.
    Serials(BTreeMap<u64, Cell>, usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    Least,
    Greatest,
}

impl Side {
    #[inline]
    pub(crate) fn prefers<T: Ord>(self, a: &T, b: &T) -> bool {
        match self {
            Self::Least => a.cmp(b) == Ordering::Less,
            Self::Greatest => a.cmp(b) == Ordering::Greater,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Queue {
    pub(super) values: VecDeque<Cell>,
    heap_bytes: usize,
}

impl Queue {
    fn push(&mut self, value: &Cell) {
        let value = value.clone();
        self.heap_bytes += value.heap_bytes();
        self.values.push_back(value);
    }

    fn pop(&mut self, end: impl FnOnce(&mut VecDeque<Cell>) -> Option<Cell>) {
        let freed = end(&mut self.values).map_or(0, |value| value.heap_bytes());
        self.heap_bytes = self.heap_bytes.saturating_sub(freed);
    }
}

impl Accumulator {
    #[inline(always)]
    pub(super) fn add(&mut self, input: &[Cell], serial: u64) {
        match (&mut *self, &input[0]) {
            (_, Cell::Null) => {}
            (Self::Count(count), _) => *count += 1,
            (Self::Ints(..), &Cell::Int(int)) => self.add_int(int),
            (Self::Floats(count, sum), Cell::Float(float)) => {
                sum.add(*float);
                *count += 1;
            }
            _ => self.add_any(input, serial),
        }
    }

    /// As [`Accumulator::add`], for a sum of INTs.
    #[inline(always)]
    pub(super) fn add_int(&mut self, int: i64) {
        let Self::Ints(sum, count) = self else { unreachable!("of another type") };
        *sum += i128::from(int);
        *count += 1;
    }

    fn add_any(&mut self, input: &[Cell], serial: u64) {
        let value = &input[0];
        match self {
            Self::Count(_) | Self::Ints(..) | Self::Floats(..) => unreachable!("of another type"),
            Self::Moments(moments) => moments.change(value.float().unwrap_or(0.0), 1),
            Self::Area(area) => area.change(input, 1),
            Self::Extreme(side, best) if best.is_null() || side.prefers(value, best) => {
                best.clone_from(value);
            }
            Self::First(first) if first.is_null() => first.clone_from(value),
            Self::Extreme(..) | Self::First(_) => {}
            Self::Last(last, count) => {
                last.clone_from(value);
                *count += 1;
            }
            Self::Monotonic(side, queue) => {
                while queue.values.back().is_some_and(|older| side.prefers(value, older)) {
                    queue.pop(VecDeque::pop_back);
                }
                queue.push(value);
            }
            Self::Queue(queue) => queue.push(value),
            Self::Bag(bag) => bag.add(value, 1),
            Self::Serials(values, heap_bytes) => {
                *heap_bytes += values.entry(serial).or_insert(value.clone()).heap_bytes();
            }
        }
    }

    /// Removes the oldest input, or any input if the accumulator was made for `Leaving::Any`.
    #[inline(always)]
    pub(super) fn remove(&mut self, input: &[Cell], serial: u64) {
        match (&mut *self, &input[0]) {
            (_, Cell::Null) => {}
            (Self::Count(count) | Self::Last(_, count), _) => *count -= 1,
            (Self::Ints(sum, count), Cell::Int(int)) => {
                *sum -= i128::from(*int);
                *count -= 1;
            }
            (Self::Floats(count, sum), Cell::Float(float)) => {
                sum.add(-float);
                *count -= 1;
            }
            _ => self.remove_any(input, serial),
        }
    }

    fn remove_any(&mut self, input: &[Cell], serial: u64) {
        let value = &input[0];
        match self {
            Self::Moments(moments) => moments.change(value.float().unwrap_or(0.0), -1),
            Self::Area(area) => area.change(input, -1),
            Self::Monotonic(_, queue) if queue.values.front() != Some(value) => {}
            Self::Monotonic(_, queue) | Self::Queue(queue) => queue.pop(VecDeque::pop_front),
            Self::Bag(bag) => bag.remove(value),
            Self::Serials(values, heap_bytes) => {
                let freed = values.remove(&serial).map_or(0, |value| value.heap_bytes());
                *heap_bytes = heap_bytes.saturating_sub(freed);
            }
            _ => unreachable!("nothing leaves this accumulator"),
        }
    }

    /// Adds all the inputs of an accumulator of the same kind, as if they had come one by one after
    /// this one's. Both must have been made for `Leaving::Never`.
    pub(super) fn merge(&mut self, later: &Self) {
        match (&mut *self, later) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Ints(sum, count), Self::Ints(other, more)) => {
                *sum += other;
                *count += more;
            }
            (Self::Floats(count, sum), Self::Floats(more, other)) => {
                sum.merge(other);
                *count += more;
            }
            (Self::Moments(own), Self::Moments(other)) => own.merge(other),
            (Self::Area(own), Self::Area(other)) => own.merge(other),
            (Self::Bag(own), Self::Bag(other)) => own.merge(other),
            (Self::Queue(own), Self::Queue(other)) => other.values.iter().for_each(|v| own.push(v)),
            (_, Self::Last(_, 0)) => {}
            (_, Self::Extreme(_, value) | Self::First(value) | Self::Last(value, _)) => {
                self.add(std::slice::from_ref(value), 0);
            }
            _ => unreachable!("these accumulators do not merge"),
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        match self {
            Self::Count(count) | Self::Last(_, count) => *count = 0,
            Self::Ints(sum, count) => (*sum, *count) = (0, 0),
            Self::Floats(count, sum) => {
                sum.clear();
                *count = 0;
            }
            Self::Moments(moments) => moments.clear(),
            Self::Area(area) => area.clear(),
            Self::Extreme(_, value) | Self::First(value) => *value = Cell::Null,
            Self::Monotonic(_, queue) | Self::Queue(queue) => {
                queue.values.clear();
                queue.values.shrink_to(16);
                queue.heap_bytes = 0;
            }
            Self::Bag(bag) => **bag = Bag::default(),
            Self::Serials(values, heap_bytes) => (*values, *heap_bytes) = Default::default(),
        }
    }

    /// Whether the accumulator holds every value, and so grows with its window.
    pub(super) fn keeps_values(&self) -> bool {
        matches!(self, Self::Queue(_) | Self::Bag(_) | Self::Serials(..))
    }

    /// Whether [`Accumulator::heap_bytes`] never changes.
    pub(super) fn has_fixed_size(&self) -> bool {
        use Accumulator::{Area, Count, Floats, Ints, Moments};
        matches!(self, Count(_) | Ints(..) | Floats(..) | Moments(_) | Area(_))
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Count(_) | Self::Ints(..) | Self::Floats(..) => 0,
            Self::Moments(_) | Self::Area(_) => 2 * size_of::<Moments>(),
            Self::Extreme(_, cell) | Self::First(cell) | Self::Last(cell, _) => cell.heap_bytes(),
            Self::Monotonic(_, queue) | Self::Queue(queue) => {
                queue.values.capacity() * size_of::<Cell>() + queue.heap_bytes
            }
            Self::Bag(bag) => bag.memory_bytes(),
            Self::Serials(values, heap_bytes) => values.len() * ENTRY_BYTES + heap_bytes,
        }
    }
}
