//! Whole numbers in as few bits as their neighbours allow.
//!
//! A header says by which power of ten they were divided, and whether each is given as its difference
//! from the one before. Blocks follow: the least of a block, a width, and how far each lies above the
//! least in that many bits, low bits first.

use super::{Malformed, Reader, Writer};

/// Short, so that an outlier widens few others. A block takes at least two bytes.
pub(super) const BLOCK: usize = 32;
/// Microseconds are most often whole seconds.
const MAX_ZEROS: u32 = 6;
/// This many integers are sampled to decide whether their differences are smaller.
const SAMPLE: usize = 4 * BLOCK;

impl Writer<'_> {
    /// Leaves `ints` changed.
    pub(super) fn ints(&mut self, ints: &mut [i64]) {
        let zeros = common_zeros(ints);
        if zeros > 0 {
            let unit = 10i64.pow(zeros);
            ints.iter_mut().for_each(|int| *int /= unit);
        }
        let as_deltas = has_smaller_deltas(&ints[..ints.len().min(SAMPLE)]);
        self.put(&(zeros << 1 | u32::from(as_deltas)));
        let rest = if as_deltas {
            self.put(&ints[0]);
            into_deltas(ints)
        } else {
            ints
        };
        rest.chunks(BLOCK).for_each(|block| self.block(block));
    }

    fn block(&mut self, block: &[i64]) {
        let (least, width) = frame(block);
        self.put(&(least, width as u8));
        let (mut pending, mut filled) = (0u64, 0);
        for int in block {
            let above = int.abs_diff(least);
            pending |= above << filled;
            filled += width;
            if filled >= u64::BITS {
                self.0.extend(pending.to_le_bytes());
                filled -= u64::BITS;
                pending = above.unbounded_shr(width - filled);
            }
        }
        self.0.extend(&pending.to_le_bytes()[..filled.div_ceil(8) as usize]);
    }
}

fn common_zeros(ints: &[i64]) -> u32 {
    let (mut zeros, mut unit) = (MAX_ZEROS, 10i64.pow(MAX_ZEROS));
    for int in ints {
        while int % unit != 0 {
            (zeros, unit) = (zeros - 1, unit / 10);
        }
        if zeros == 0 {
            break;
        }
    }
    zeros
}

fn has_smaller_deltas(sample: &[i64]) -> bool {
    let bits = |ints: &[i64]| -> usize {
        ints.chunks(BLOCK).map(|block| frame(block).1 as usize * block.len()).sum()
    };
    // The first number costs about a block's header.
    sample.len() > 2 && bits(into_deltas(&mut sample.to_vec())) + 16 < bits(sample)
}

/// The difference of each integer from the one before it.
fn into_deltas(ints: &mut [i64]) -> &mut [i64] {
    let mut before = ints[0];
    for int in &mut ints[1..] {
        (*int, before) = (int.wrapping_sub(before), *int);
    }
    &mut ints[1..]
}

/// The least of a block, and the bits that the greatest lies above it.
fn frame(block: &[i64]) -> (i64, u32) {
    let widen = |(least, most): (i64, i64), &int: &i64| (least.min(int), most.max(int));
    let (least, most) = block.iter().fold((i64::MAX, i64::MIN), widen);
    (least, u64::BITS - most.abs_diff(least).leading_zeros())
}

impl Reader<'_, '_> {
    pub(super) fn ints(&mut self, count: usize) -> Result<Vec<i64>, Malformed> {
        let header: u32 = self.take()?;
        let (zeros, as_deltas) = (header >> 1, header & 1 == 1);
        let mut ints = Vec::with_capacity(count);
        if as_deltas {
            ints.push(self.take()?);
        }
        if zeros > MAX_ZEROS || ints.len() > count {
            return Err(Malformed);
        }
        while ints.len() < count {
            self.block((count - ints.len()).min(BLOCK), &mut ints)?;
        }
        if as_deltas {
            (1..count).for_each(|row| ints[row] = ints[row].wrapping_add(ints[row - 1]));
        }
        if zeros > 0 {
            let unit = 10i64.pow(zeros);
            for int in &mut ints {
                *int = int.checked_mul(unit).ok_or(Malformed)?;
            }
        }
        Ok(ints)
    }

    fn block(&mut self, count: usize, ints: &mut Vec<i64>) -> Result<(), Malformed> {
        let (least, width): (i64, u8) = self.take()?;
        let spare_bits = u64::BITS.checked_sub(width.into()).ok_or(Malformed)?;
        let (mask, width) = (u64::MAX.unbounded_shr(spare_bits), usize::from(width));
        let packed = self.bytes((count * width).div_ceil(8))?;
        // With room behind it, every number is one load.
        let mut padded = [0; BLOCK * 8 + 16];
        padded[..packed.len()].copy_from_slice(packed);
        ints.extend((0..count).map(|row| row * width).map(|bit| {
            let around =
                u128::from_le_bytes(*padded[bit / 8..].first_chunk().expect("it is padded"));
            least.wrapping_add_unsigned((around >> (bit % 8)) as u64 & mask)
        }));
        Ok(())
    }
}

#[test]
fn every_width_and_length_comes_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for width in 0..=64 {
        for count in [0, 1, 2, 3, 31, 32, 33, 34, 200] {
            let mut step = || rng.u64(..).unbounded_shr(64 - width) as i64;
            let plain = Vec::from_iter((0..count).map(|_| step()));
            let walk = plain.iter().scan(-5i64, |sum, step| {
                *sum = sum.wrapping_add(*step);
                Some(*sum)
            });
            let round = plain.iter().map(|int| int / 1000 * 1000).collect();
            for ints in [walk.collect(), round, plain] {
                let mut bytes = Vec::new();
                Writer(&mut bytes).ints(&mut ints.clone());
                let mut rest = &bytes[..];
                assert_eq!(Reader(&mut rest).ints(count), Ok(ints), "{count} of {width} bits");
                assert!(rest.is_empty());
            }
        }
    }
}
