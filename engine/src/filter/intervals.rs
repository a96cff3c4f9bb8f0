//! A segment tree, which finds the ranges that hold a number.

/// Finds the k ranges that hold a number in O(log n + k), in O(n log n) memory.
///
/// The ranges' bounds cut the numbers into segments, which are the leaves of a binary tree. Each
/// range is listed at the few nodes that together cover it, so a leaf's ancestors list its ranges.
#[derive(Default)]
pub(super) struct Intervals {
    /// Where each segment starts, ascending.
    starts: Vec<i64>,
    /// Node n has the children 2n and 2n + 1; the leaves start at `starts.len()`.
    listed: Vec<Vec<u32>>,
    /// For each node, the nearest node on its path to the root that lists a range, or else 0.
    nearest: Vec<u32>,
}

impl Intervals {
    /// The ranges are inclusive and not empty. Each comes with its label.
    pub(super) fn new(ranges: &[(i64, i64, u32)]) -> Self {
        let bounds = ranges.iter().flat_map(|&(low, high, _)| [Some(low), high.checked_add(1)]);
        let mut starts: Vec<i64> = bounds.flatten().chain([i64::MIN]).collect();
        starts.sort_unstable();
        starts.dedup();
        let listed = vec![Vec::new(); 2 * starts.len()];
        let mut index = Self { starts, nearest: vec![0; listed.len()], listed };
        for &(low, high, label) in ranges {
            let (mut left, mut right) = (index.leaf(low), index.leaf(high) + 1);
            while left < right {
                if left % 2 == 1 {
                    index.listed[left].push(label);
                }
                if right % 2 == 1 {
                    index.listed[right - 1].push(label);
                }
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        for node in 1..index.listed.len() {
            let lists = !index.listed[node].is_empty();
            index.nearest[node] = if lists { node as u32 } else { index.nearest[node / 2] };
        }
        index
    }

    pub(super) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Calls `found` with the label of each range that holds the number.
    #[inline]
    pub(super) fn find(&self, number: i64, mut found: impl FnMut(u32)) {
        let mut node = self.nearest[self.leaf(number)] as usize;
        while node != 0 {
            self.listed[node].iter().for_each(|&label| found(label));
            node = self.nearest[node / 2] as usize;
        }
    }

    #[inline]
    fn leaf(&self, number: i64) -> usize {
        self.starts.len() + self.starts.partition_point(|&start| start <= number) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_each_range_that_holds_a_number_once() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bound = || [i64::MIN, i64::MAX, random.i64(-9..9)][random.usize(..8).min(2)];
            let bounds = (0..seed as u32 % 30 + 1).map(|label| (bound(), bound(), label));
            let ranges: Vec<_> = bounds.map(|(a, b, label)| (a.min(b), a.max(b), label)).collect();
            let index = Intervals::new(&ranges);
            for number in (-10..10).chain([i64::MIN, i64::MAX]) {
                let mut found = Vec::new();
                index.find(number, |label| found.push(label));
                found.sort_unstable();
                let holding = ranges.iter().filter(|range| (range.0..=range.1).contains(&number));
                assert_eq!(found, Vec::from_iter(holding.map(|range| range.2)), "seed {seed}");
            }
        }
    }
}
