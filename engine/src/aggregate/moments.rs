//! The aggregates that are formulas over exact sums.

use fogcep_model::Time;

use super::exact::{ExactSum, scale};
use crate::state::Cell;

/// The state of `stddev`. The variance is found exactly before it is rounded, so large values that
/// differ little lose nothing to cancellation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Moments {
    pub(crate) count: i64,
    pub(crate) sum: ExactSum,
    pub(crate) squares: ExactSum,
}

impl Moments {
    /// Adds a value with the sign 1, and removes it with -1.
    pub(super) fn change(&mut self, value: f64, sign: i8) {
        self.count += i64::from(sign);
        self.sum.add(value * f64::from(sign));
        self.squares.add_product(value * f64::from(sign), value);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum.merge(&other.sum);
        self.squares.merge(&other.squares);
    }

    pub(super) fn clear(&mut self) {
        self.count = 0;
        self.sum.clear();
        self.squares.clear();
    }

    /// The root of `(n Σx² - (Σx)²) / (n (n - 1))`.
    pub(super) fn deviation(&self) -> Option<f64> {
        if self.count < 2 {
            return None;
        }
        let mut spread = ExactSum::default();
        spread.add_product_of_sums(1, &i128::from(self.count).into(), &self.squares);
        spread.add_product_of_sums(-1, &self.sum, &self.sum);
        let (spread, exponent) = spread.round_scaled();
        let pairs = self.count as f64 * (self.count - 1) as f64;
        Some(scale((scale(spread, exponent & 1) / pairs).sqrt(), exponent >> 1))
    }
}

/// The state of `integral` and `duration`: the area under readings that each stand until the next.
///
/// If reading i changes the value by dᵢ at tᵢ, and x is the last one, then the area from s to e is
/// `x (e - s) + s Σdᵢ - Σdᵢtᵢ` over the readings in the window. These are plain sums, so they slide
/// and merge like any other, and the reading that stood at s needs no special care.
#[derive(Clone, Debug, Default)]
pub(crate) struct Area {
    pub(super) standing: Option<f64>,
    pub(super) changes: ExactSum,
    /// Minus the sum of each change times its time.
    pub(super) weighted: ExactSum,
}

impl Area {
    /// The cells of an input: the value from now on, the value until now, and the time.
    pub(super) const INPUT_WIDTH: usize = 3;

    /// Adds an input with the sign 1, and removes one that is not the newest with -1.
    pub(super) fn change(&mut self, input: &[Cell], sign: i8) {
        let [Cell::Float(new), old, Cell::Int(time), ..] = input else { return };
        if sign > 0 {
            self.standing = Some(*new);
        }
        for term in [*new, -old.float().unwrap_or(0.0)].map(|term| term * f64::from(sign)) {
            self.changes.add(term);
            self.weighted.add_multiple(-term, *time);
        }
    }

    pub(super) fn merge(&mut self, later: &Self) {
        self.standing = later.standing.or(self.standing);
        self.changes.merge(&later.changes);
        self.weighted.merge(&later.weighted);
    }

    pub(super) fn clear(&mut self) {
        self.standing = None;
        self.changes.clear();
        self.weighted.clear();
    }

    /// The area of a window that has no readings of its own.
    pub(super) fn flat(standing: Option<f64>) -> Self {
        Self { standing, ..Self::default() }
    }

    /// The area between two times. Its unit of time is `unit_micros` long.
    pub(super) fn between(&self, start: Time, end: Time, unit_micros: f64) -> Option<f64> {
        let mut area = ExactSum::default();
        area.add_multiple(self.standing?, end.micros());
        area.add_multiple(-self.standing?, start.micros());
        area.add_product_of_sums(1, &self.changes, &i128::from(start.micros()).into());
        area.merge(&self.weighted);
        let (area, exponent) = area.round_scaled();
        Some(scale(area / unit_micros, exponent))
    }
}
