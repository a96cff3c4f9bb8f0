//! The state of aggregate functions.

use fogcep_model::{Malformed, Value};
use fogcep_proto::checkpoint::{Accumulator, Sum};

use super::state::{Cell, Packed, Result, cells};
use crate::v1::{Decode, Input, get, variant};

const DIGIT_BITS: i32 = 32;

layout! {
    /// For each slot, an accumulator for each of a query's aggregates.
    pub(super) struct Groups {
        of_empty_group: Vec<Accumulator>,
        _input_offsets: Vec<u64>,
        _input_width: u64,
        _has_fixed_size: bool,
        accumulators: Packed<Accumulator>,
        _heap_bytes: u64,
    }

    /// A sum of floats, without rounding: `mantissa × 2^exponent + spill`.
    pub(super) struct ExactSum {
        mantissa: i128,
        exponent: i32,
        /// Digits in base 2^32, lowest first, after the power of the base that the first stands for.
        spill: Option<(i32, Vec<i32>)>,
    }

    struct Queue {
        values: Vec<Cell>,
        _heap_bytes: u64,
    }

    /// Different values in order, each with the number of its repeats.
    struct Bag {
        repeats: Vec<(Cell, u64)>,
        _length: u64,
        _cursor: (Cell, u64),
        _heap_bytes: u64,
    }
}

impl Groups {
    pub(super) fn get(&self, slot: usize) -> Result<Vec<Accumulator>> {
        self.accumulators.row(slot, self.of_empty_group.len())
    }
}

impl ExactSum {
    /// The terms that add up to the sum, each as a mantissa and a power of two.
    pub(super) fn terms(&self) -> impl Iterator<Item = (i128, i32)> {
        let digits = self.spill.iter().flat_map(|(lowest, digits)| {
            let exponent = |place| lowest.saturating_add(place).saturating_mul(DIGIT_BITS);
            digits.iter().zip(0..).map(move |(&digit, place)| (digit.into(), exponent(place)))
        });
        digits.chain([(self.mantissa, self.exponent)]).filter(|&(mantissa, _)| mantissa != 0)
    }
}

impl Decode for Sum {
    fn decode(bytes: &mut Input) -> Result<Self> {
        Ok(narrowed(get::<ExactSum>(bytes)?.terms()))
    }
}

/// Cuts each wide mantissa into pieces that fit 64 bits with their sign.
fn narrowed(terms: impl IntoIterator<Item = (i128, i32)>) -> Sum {
    const PIECE_BITS: i32 = 62;
    let mut sum = Sum::default();
    for (mut mantissa, mut exponent) in terms {
        while mantissa != 0 {
            sum.mantissas.push((mantissa % (1 << PIECE_BITS)) as i64);
            sum.exponents.push(exponent);
            (mantissa, exponent) =
                (mantissa / (1 << PIECE_BITS), exponent.saturating_add(PIECE_BITS));
        }
    }
    sum
}

impl Decode for Accumulator {
    fn decode(bytes: &mut Input) -> Result<Self> {
        let present = |Cell(value)| if value.is_null() { Vec::new() } else { cells(&[value]) };
        let count = |count: i64| u64::try_from(count).map_err(|_| Malformed);
        let mut new = Self::default();
        match variant(bytes)? {
            // count
            0 => new.count = count(get(bytes)?)?,
            // sum, avg and increase, of INTs and then of FLOATs
            1 => (new.sum, new.count) = (Some(narrowed([(get(bytes)?, 0)])), count(get(bytes)?)?),
            2 => (new.count, new.sum) = (count(get(bytes)?)?, Some(get(bytes)?)),
            // stddev
            3 => {
                new.count = count(get(bytes)?)?;
                (new.sum, new.second_sum) = (Some(get(bytes)?), Some(get(bytes)?));
            }
            // duration and integral
            4 => {
                new.values =
                    present(Cell(get::<Option<f64>>(bytes)?.map_or(Value::Null, Value::Float)));
                (new.sum, new.second_sum) = (Some(get(bytes)?), Some(get(bytes)?));
            }
            // min and max, after a number that tells which
            5 => new.values = present(get::<(u32, Cell)>(bytes)?.1),
            // first
            6 => new.values = present(get(bytes)?),
            // last, whose value is stale if its count is zero
            7 => {
                if let (value, 1_i64..) = get(bytes)? {
                    new.values = present(value);
                }
            }
            // list
            9 => new.values = cells(&get::<Queue>(bytes)?.values),
            // count(DISTINCT), median and percentile
            10 => {
                let (values, repeats): (Vec<_>, _) = get::<Bag>(bytes)?.repeats.into_iter().unzip();
                (new.values, new.repeats) = (cells(&values), repeats);
            }
            // Only windows that events leave have these two. Format 2 keeps their events instead.
            8 => _ = get::<(u32, Queue)>(bytes)?,
            11 => _ = get::<(Vec<(u64, Cell)>, u64)>(bytes)?,
            _ => return Err(Malformed),
        }
        Ok(new)
    }
}
