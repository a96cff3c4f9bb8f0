//! Accumulators in a checkpoint. Only those from which no input leaves are stored; the others are
//! rebuilt from the rows of their window.

use fogcep_model::Type;
use fogcep_proto::checkpoint::{self, Sum};

use super::accumulator::Accumulator;
use super::exact::ExactSum;
use crate::snapshot::{Cells, Malformed, Restored, ensure, put};
use crate::state::Cell;

/// No window counts this many events, so adding to a restored count cannot overflow.
const MAX_COUNT: u64 = 1 << 48;
const MAX_INT_SUM: u128 = (MAX_COUNT as u128) << i64::BITS;

impl Accumulator {
    pub(super) fn save(&self) -> checkpoint::Accumulator {
        let mut saved = checkpoint::Accumulator::default();
        let (count, sum, second_sum) = match self {
            Self::Count(count) => (*count, None, None),
            Self::Ints(sum, count) => (*count, Some(&ExactSum::from(*sum)), None),
            Self::Floats(count, sum) => (*count, Some(sum), None),
            Self::Moments(own) => (own.count, Some(&own.sum), Some(&own.squares)),
            Self::Area(own) => (0, Some(&own.changes), Some(&own.weighted)),
            _ => (0, None, None),
        };
        (saved.count, saved.sum, saved.second_sum) =
            (count as u64, sum.map(save_sum), second_sum.map(save_sum));
        match self {
            Self::Area(own) => put(&own.standing.map(Cell::Float), &mut saved.values),
            Self::Extreme(_, value) | Self::First(value) | Self::Last(value, 1..) => {
                put(Some(value).filter(|value| !value.is_null()), &mut saved.values);
            }
            Self::Queue(queue) => put(&queue.values, &mut saved.values),
            Self::Bag(bag) => {
                put(bag.counts.keys(), &mut saved.values);
                saved.repeats.extend(bag.counts.values());
            }
            _ => {}
        }
        saved
    }

    /// Fills an empty accumulator, whose values have that type.
    pub(super) fn restore(&mut self, saved: &checkpoint::Accumulator, ty: &Type) -> Restored {
        ensure(saved.repeats.iter().all(|repeats| (1..MAX_COUNT).contains(repeats)))?;
        ensure(saved.count < MAX_COUNT)?;
        let (count, mut values) = (saved.count as i64, Cells(&saved.values));
        let (sum, second_sum) = (restore_sum(&saved.sum)?, restore_sum(&saved.second_sum)?);
        match self {
            Self::Count(own) => *own = count,
            Self::Ints(..) => {
                let sum = sum.to_int().filter(|sum| sum.unsigned_abs() < MAX_INT_SUM);
                *self = Self::Ints(sum.ok_or(Malformed)?, count);
            }
            Self::Floats(..) => *self = Self::Floats(count, sum),
            Self::Moments(own) => (own.count, own.sum, own.squares) = (count, sum, second_sum),
            Self::Area(own) => {
                (own.changes, own.weighted) = (sum, second_sum);
                if !values.is_empty() {
                    own.standing = values.cell(&Type::Float)?.float();
                }
            }
            Self::Bag(bag) => {
                for &repeats in &saved.repeats {
                    let value = values.cell(ty)?;
                    ensure(!value.is_null() && bag.len() < MAX_COUNT)?;
                    bag.add(&value, repeats);
                }
            }
            _ => {
                while !values.is_empty() {
                    self.add(&[values.cell(ty)?], 0);
                }
            }
        }
        ensure(values.is_empty())
    }
}

fn save_sum(sum: &ExactSum) -> Sum {
    let (mantissas, exponents) = sum.terms().into_iter().unzip();
    Sum { mantissas, exponents }
}

fn restore_sum(saved: &Option<Sum>) -> Restored<ExactSum> {
    let Some(Sum { mantissas, exponents }) = saved else { return Ok(ExactSum::default()) };
    ensure(mantissas.len() == exponents.len())?;
    ExactSum::of_terms(mantissas.iter().copied().zip(exponents.iter().copied())).ok_or(Malformed)
}
