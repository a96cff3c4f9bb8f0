//! A zone map, which finds the next event that could meet a comparison without a scan.

use fogcep_model::rules::Comparison;

use crate::state::Cell;

/// A list of values, with the least and the greatest of each half, quarter and so on.
pub(crate) struct Zones {
    values: Vec<Cell>,
    /// A binary heap whose leaves are the values. A zone of nulls has no extremes.
    extremes: Vec<Option<(u32, u32)>>,
}

impl Zones {
    pub(super) fn new(values: Vec<Cell>) -> Self {
        let leaves = values.len().next_power_of_two();
        let mut extremes = vec![None; 2 * leaves];
        for (place, value) in (0..).zip(&values) {
            extremes[leaves + place as usize] = (!value.is_null()).then_some((place, place));
        }
        let value = |place: &u32| &values[*place as usize];
        for zone in (1..leaves).rev() {
            extremes[zone] = match (extremes[2 * zone], extremes[2 * zone + 1]) {
                (Some(a), Some(b)) => Some((
                    std::cmp::min_by_key(a.0, b.0, value),
                    std::cmp::max_by_key(a.1, b.1, value),
                )),
                (a, b) => a.or(b),
            };
        }
        Self { values, extremes }
    }

    /// Finds the first place from `start` on whose value compares like that with `other`, or else
    /// the length. Also returns how many zones were looked at.
    pub(super) fn seek(
        &self,
        start: usize,
        comparison: Comparison,
        other: &Cell,
    ) -> (usize, usize) {
        let leaves = self.extremes.len() / 2;
        let (mut zone, mut looks) = (leaves + start, 0);
        while start < self.values.len() && !other.is_null() {
            looks += 1;
            match self.extremes[zone] {
                Some(extremes) if self.may_hold(extremes, comparison, other) => {
                    if zone >= leaves {
                        return (zone - leaves, looks);
                    }
                    zone *= 2;
                }
                _ if (zone + 1).is_power_of_two() => break,
                // The search goes on with the greatest zone that begins where this one ends.
                _ => zone = (zone >> zone.trailing_ones()) + 1,
            }
        }
        (self.values.len(), looks)
    }

    fn may_hold(
        &self,
        (least, greatest): (u32, u32),
        comparison: Comparison,
        other: &Cell,
    ) -> bool {
        let (least, greatest) = (&self.values[least as usize], &self.values[greatest as usize]);
        match comparison {
            Comparison::Equal => least <= other && other <= greatest,
            Comparison::NotEqual => least != other || greatest != other,
            Comparison::Less => least < other,
            Comparison::LessOrEqual => least <= other,
            Comparison::Greater => greatest > other,
            Comparison::GreaterOrEqual => greatest >= other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Holds = fn(&i64, &i64) -> bool;

    #[test]
    fn seeking_finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..40 {
            let values: Vec<Option<i64>> =
                (0..length).map(|_| Some(random.i64(0..8)).filter(|&v| v > 0)).collect();
            let zones = Zones::new(
                values.iter().map(|value| value.map_or(Cell::Null, Cell::Int)).collect(),
            );
            let comparisons: [(_, Holds); 6] = [
                (Comparison::Equal, i64::eq),
                (Comparison::NotEqual, i64::ne),
                (Comparison::Less, i64::lt),
                (Comparison::LessOrEqual, i64::le),
                (Comparison::Greater, i64::gt),
                (Comparison::GreaterOrEqual, i64::ge),
            ];
            for (comparison, holds) in comparisons {
                for start in 0..=length {
                    let other = random.i64(0..9);
                    let scanned =
                        (start..length).find(|&at| values[at].is_some_and(|v| holds(&v, &other)));
                    assert_eq!(
                        zones.seek(start, comparison, &Cell::Int(other)).0,
                        scanned.unwrap_or(length)
                    );
                }
            }
        }
    }
}
