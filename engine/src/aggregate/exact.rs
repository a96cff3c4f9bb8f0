//! Sums of floats without rounding.
//!
//! A float is an integer times a power of two, and so is any sum of floats. Kept that way, a sum
//! is the same in whatever order its terms come, a term can be taken out again without a trace,
//! and the sums of parts add up to that of the whole. It is rounded once, when it is read.

use fogcep_model::{Canonical, Take};
use smallvec::{SmallVec, smallvec};

const DIGIT_BITS: i32 = 32;
/// No sum of products of two floats has a greater exponent.
const MAX_EXPONENT: u32 = 2_400;

/// `mantissa × 2^exponent + spill`. Terms of like size, as a sensor's are, never spill.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExactSum {
    mantissa: i128,
    exponent: i32,
    spill: Option<Box<Digits>>,
}

/// Splits a finite float into an odd or zero integer and a power of two.
#[inline]
fn split(float: f64) -> (i64, i32) {
    let bits = float.to_bits();
    let (biased, fraction) = ((bits >> 52 & 0x7ff) as i32, (bits & ((1 << 52) - 1)) as i64);
    let magnitude = if biased == 0 { fraction } else { fraction | 1 << 52 };
    let zeros = magnitude.trailing_zeros() & 63;
    let odd = magnitude >> zeros;
    (if float < 0.0 { -odd } else { odd }, biased.max(1) - 1075 + zeros as i32)
}

/// `float × 2^exponent`.
#[inline]
pub(super) fn scale(mut float: f64, mut exponent: i32) -> f64 {
    while exponent != 0 {
        let step = exponent.clamp(-1000, 1000);
        float *= f64::from_bits(((1023 + step) as u64) << 52);
        exponent -= step;
    }
    float
}

impl ExactSum {
    #[inline]
    pub(crate) fn add(&mut self, float: f64) {
        let (mantissa, exponent) = split(float);
        // A mantissa of 53 bits that is shifted by at most 64 still fits.
        if let shift @ 0..=64 = exponent - self.exponent
            && let Some(sum) = self.mantissa.checked_add(i128::from(mantissa) << shift)
        {
            self.mantissa = sum;
        } else {
            self.add_scaled(mantissa.into(), exponent);
        }
    }

    /// Adds `a × b`.
    pub(crate) fn add_product(&mut self, a: f64, b: f64) {
        let ((a, a_exponent), (b, b_exponent)) = (split(a), split(b));
        self.add_scaled(i128::from(a) * i128::from(b), a_exponent + b_exponent);
    }

    /// Adds `float × factor`.
    pub(super) fn add_multiple(&mut self, float: f64, factor: i64) {
        let (mantissa, exponent) = split(float);
        self.add_scaled(i128::from(mantissa) * i128::from(factor), exponent);
    }

    /// Adds `sign × a × b`.
    pub(super) fn add_product_of_sums(&mut self, sign: i128, a: &Self, b: &Self) {
        let small = |sum: &Self| i64::try_from(sum.mantissa).ok().filter(|_| sum.spill.is_none());
        if let (Some(x), Some(y)) = (small(a), small(b)) {
            return self.add_scaled(sign * i128::from(x) * i128::from(y), a.exponent + b.exponent);
        }
        let (a, b) = (a.digits(), b.digits());
        for ((x, x_exponent), (y, y_exponent)) in
            a.terms().flat_map(|x| b.terms().map(move |y| (x, y)))
        {
            self.add_scaled(sign * x * y, x_exponent + y_exponent);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.add_scaled(other.mantissa, other.exponent);
        for (mantissa, exponent) in other.spill.iter().flat_map(|spill| spill.terms()) {
            self.add_scaled(mantissa, exponent);
        }
    }

    /// Splits the sum into a float near it and the exact rest, as bytes. No rest gives no bytes.
    ///
    /// A sum of readings with few decimals is close to a number with few decimals. That number
    /// packs well, and leaves a rest of a few bits.
    pub(crate) fn to_parts(&self) -> (f64, Vec<u8>) {
        let nearest = self.round();
        let decimal = (nearest * 1e6).round() / 1e6;
        let near = match nearest {
            _ if (decimal - nearest).abs() <= nearest.abs() * 1e-12 => decimal,
            _ if nearest.is_finite() && nearest.abs() > 1e-9 => nearest,
            _ => 0.0,
        };
        let (mut rest, mut bytes) = (self.clone(), Vec::new());
        rest.add(-near);
        let spilt = rest.spill.iter().flat_map(|spill| spill.terms());
        for (mantissa, exponent) in spilt.chain([(rest.mantissa, rest.exponent)]) {
            if mantissa != 0 {
                let zeros = mantissa.trailing_zeros();
                (mantissa >> zeros, exponent + zeros as i32).write(&mut bytes);
            }
        }
        (near, bytes)
    }

    /// Adds what [`ExactSum::to_parts`] gave.
    pub(crate) fn add_parts(&mut self, near: f64, mut rest: &[u8]) {
        self.add(near);
        while let (Ok(mantissa), Ok(exponent)) = (i128::take(&mut rest), i32::take(&mut rest))
            && exponent.unsigned_abs() <= MAX_EXPONENT
        {
            self.add_scaled(mantissa, exponent);
        }
    }

    /// The sum as odd mantissas with their exponents. Equal sums give equal terms.
    pub(super) fn terms(&self) -> SmallVec<[(i64, i32); 4]> {
        let odd = |(mantissa, exponent): (i128, i32)| {
            let zeros = mantissa.trailing_zeros();
            Some((i64::try_from(mantissa.checked_shr(zeros)?).ok()?, exponent + zeros as i32))
        };
        let as_one = |sum: &Self| odd((sum.mantissa, sum.exponent)).filter(|_| sum.spill.is_none());
        if let Some(term) = as_one(self) {
            return smallvec![term];
        }
        let terms: SmallVec<_> = self.digits().terms().filter_map(odd).collect();
        let short = Self::of_terms(terms.iter().copied()).as_ref().and_then(as_one);
        short.map_or(terms, |term| smallvec![term])
    }

    /// None if an exponent is beyond that of any sum.
    pub(super) fn of_terms(mut terms: impl Iterator<Item = (i64, i32)>) -> Option<Self> {
        terms.try_fold(Self::default(), |mut sum, (mantissa, exponent)| {
            (exponent.unsigned_abs() <= MAX_EXPONENT)
                .then(|| sum.add_scaled(mantissa.into(), exponent))?;
            Some(sum)
        })
    }

    /// The sum as a whole number, if it is one and fits.
    pub(super) fn to_int(&self) -> Option<i128> {
        self.terms().into_iter().try_fold(0_i128, |sum, (mantissa, exponent)| {
            let power = 2_i128.checked_pow(exponent.try_into().ok()?)?;
            sum.checked_add(power.checked_mul(mantissa.into())?)
        })
    }

    /// Resets the sum to zero, and keeps its memory.
    pub(super) fn clear(&mut self) {
        self.mantissa = 0;
        self.spill.iter_mut().for_each(|spill| spill.digits.clear());
    }

    /// The nearest float, or an infinity.
    #[inline]
    pub(crate) fn round(&self) -> f64 {
        // A sum of floats that is subnormal needs no rounding, so none is rounded twice.
        let (float, exponent) = self.round_scaled();
        scale(float, exponent)
    }

    /// Rounds the sum to a float times a power of two, a form that cannot overflow.
    #[inline]
    pub(super) fn round_scaled(&self) -> (f64, i32) {
        match &self.spill {
            Some(spill) if !spill.digits.is_empty() => self.digits().round_scaled(),
            _ => (to_float(self.mantissa), self.exponent),
        }
    }

    fn add_scaled(&mut self, mantissa: i128, exponent: i32) {
        if mantissa == 0 {
            return;
        }
        let lowest = exponent.min(self.exponent);
        let aligned = |mantissa: i128, exponent: i32| {
            let shift = (exponent - lowest) as u32;
            (shift < mantissa.unsigned_abs().leading_zeros()).then(|| mantissa << shift)
        };
        let terms = aligned(mantissa, exponent).zip(aligned(self.mantissa, self.exponent));
        (self.mantissa, self.exponent) = match terms.and_then(|(a, b)| a.checked_add(b)) {
            _ if self.mantissa == 0 => (mantissa, exponent),
            Some(sum) => (sum, lowest),
            None => {
                self.spill.get_or_insert_default().add(self.mantissa, self.exponent);
                (mantissa, exponent)
            }
        };
    }

    fn digits(&self) -> Digits {
        let mut digits = self.spill.as_deref().cloned().unwrap_or_default();
        digits.add(self.mantissa, self.exponent);
        digits
    }
}

impl From<i128> for ExactSum {
    fn from(mantissa: i128) -> Self {
        Self { mantissa, ..Self::default() }
    }
}

/// Converts to the nearest float, with one instruction if the number fits a word.
#[inline]
pub(super) fn to_float(int: i128) -> f64 {
    #[inline(never)]
    fn wide(int: i128) -> f64 {
        int as f64
    }
    i64::try_from(int).map_or_else(|_| wide(int), |int| int as f64)
}

/// A number of any size in base 2^32. The digits have either sign, and the last is not zero.
#[derive(Clone, Debug, Default)]
struct Digits {
    /// The power of the base that the first digit stands for.
    lowest: i32,
    /// Each digit lies from -2^31 up to 2^31, so the last digit gives the sign.
    digits: SmallVec<[i32; 16]>,
}

impl Digits {
    fn terms(&self) -> impl Iterator<Item = (i128, i32)> {
        let powers = self.digits.iter().zip(self.lowest..);
        powers.map(|(&digit, power)| (digit.into(), power * DIGIT_BITS))
    }

    fn add(&mut self, mut mantissa: i128, exponent: i32) {
        let (power, shift) = (exponent.div_euclid(DIGIT_BITS), exponent.rem_euclid(DIGIT_BITS));
        if self.digits.is_empty() {
            self.lowest = power;
        }
        while power < self.lowest {
            self.digits.insert(0, 0);
            self.lowest -= 1;
        }
        let (mut index, mut carry) = ((power - self.lowest) as usize, 0_i128);
        while mantissa != 0 || carry != 0 {
            if self.digits.len() <= index {
                self.digits.resize(index + 1, 0);
            }
            let low = mantissa as i32;
            mantissa = (mantissa >> DIGIT_BITS) + i128::from(low < 0);
            let sum = carry + (i128::from(low) << shift) + i128::from(self.digits[index]);
            self.digits[index] = sum as i32;
            carry = (sum - i128::from(sum as i32)) >> DIGIT_BITS;
            index += 1;
        }
        while self.digits.last() == Some(&0) {
            self.digits.pop();
        }
    }

    fn round_scaled(&self) -> (f64, i32) {
        // Three digits hold over 62 bits. Of the rest only the sign counts, to break a tie.
        let (rest, top) = self.digits.split_at(self.digits.len().saturating_sub(3));
        let top = top.iter().rev().fold(0, |sum: i128, &d| (sum << DIGIT_BITS) + i128::from(d));
        let beyond = rest.iter().rfind(|&&digit| digit != 0).map_or(0, |digit| digit.signum());
        let exponent = (self.lowest + rest.len() as i32) * DIGIT_BITS;
        ((2 * top + i128::from(beyond)) as f64, exponent - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&term| sum.add(term));
        sum
    }

    #[test]
    fn it_rounds_once() {
        let ulp = f64::EPSILON;
        assert_eq!(sum(&[0.1; 10]).round(), 1.0);
        assert_eq!(sum(&[1e100, 1.0, -1e100]).round(), 1.0);
        assert_eq!(sum(&[1.0, ulp / 2.0]).round(), 1.0);
        assert_eq!(sum(&[1.0, ulp / 2.0, 1e-300]).round(), 1.0 + ulp);
        assert_eq!(sum(&[1.0 + ulp, ulp / 2.0, -1e-300]).round(), 1.0 + ulp);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]).round(), f64::MAX);
        assert_eq!(sum(&[f64::MAX, f64::MAX]).round(), f64::INFINITY);
        assert_eq!(sum(&[5e-324, 1e300, 5e-324, -1e300]).round(), 1e-323);
    }

    #[test]
    fn a_sum_of_decimals_is_a_decimal_and_a_short_rest() {
        let (near, rest) = sum(&[21.3; 60]).to_parts();
        assert_eq!((near, rest.len()), (1278.0, 2));
        assert_eq!(sum(&[0.25, 7.0]).to_parts(), (7.25, Vec::new()));
    }

    /// The processor's own addition is the correctly rounded sum of two floats.
    #[test]
    fn terms_come_and_go_and_merge_without_a_trace() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let spread = [4, 60, 200, 1000][seed as usize % 4];
            let mut float = || scale(random.f64() - 0.5, random.i32(-spread..spread));
            let (a, b) = (float(), float());
            let mut terms: Vec<f64> = (0..20).map(|_| float()).flat_map(|x| [x, -x]).collect();
            terms.extend([a, b]);
            random.shuffle(&mut terms);
            let (left, right) = terms.split_at(random.usize(..terms.len()));
            let mut merged = sum(left);
            merged.merge(&sum(right));
            assert_eq!((sum(&terms).round(), merged.round()), (a + b, a + b), "seed {seed}");
            assert_eq!(merged.terms(), sum(&[b, a]).terms(), "seed {seed}");
            assert_eq!(ExactSum::of_terms(merged.terms().into_iter()).unwrap().round(), a + b);

            let (mut sent, mut squares) = (ExactSum::default(), ExactSum::default());
            for (near, rest) in [sum(left), sum(right)].iter().map(ExactSum::to_parts) {
                sent.add_parts(near, &rest);
            }
            left.iter().for_each(|&term| squares.add_product(term, term));
            let ((near, rest), mut squares) = (squares.to_parts(), ExactSum::default());
            squares.add_parts(near, &rest);
            left.iter().for_each(|&term| squares.add_product(-term, term));
            assert_eq!((sent.round(), squares.round_scaled().0), (a + b, 0.0), "seed {seed}");

            let mut product = ExactSum::default();
            product.add_product_of_sums(1, &merged, &sum(&[3.0]));
            [a, b].into_iter().for_each(|term| product.add_multiple(term, -3));
            assert_eq!(product.round(), 0.0, "seed {seed}");
        }
    }
}
