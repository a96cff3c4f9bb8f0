//! Finds patterns that seem to report one incident many times, so that `run` can give a hint.

use std::collections::{BTreeMap, HashMap};

use fogcep_model::columns::Events;
use fogcep_model::rules::{Body, Rule};
use fogcep_model::{Duration, Name, Time, Value};

/// How many results are looked at, of all rules together.
const SAMPLED_RESULTS: usize = 5_000;
/// Fewer results than this are no nuisance.
const MIN_RESULTS: usize = 10;

/// Counts the results that complete within the window of their partition's last one.
pub(super) struct Overlaps {
    rules: BTreeMap<Name, Sample>,
    results_left: usize,
}

#[derive(Default)]
struct Sample {
    within: Duration,
    key_count: usize,
    last: HashMap<Vec<Value>, Time>,
    results: usize,
    overlapping: usize,
}

impl Overlaps {
    /// Watches the patterns that neither skip nor suppress.
    pub(super) fn new(rules: &[&Rule]) -> Self {
        let watched = rules.iter().filter_map(|rule| match &rule.body {
            Body::Pattern(pattern)
                if pattern.skip.is_none()
                    && rule.suppress.is_none()
                    && pattern.variables.len() > 1 =>
            {
                let sample = Sample {
                    within: pattern.within,
                    key_count: rule.key_count(),
                    ..Sample::default()
                };
                Some((rule.name.clone(), sample))
            }
            _ => None,
        });
        Self { rules: watched.collect(), results_left: SAMPLED_RESULTS }
    }

    pub(super) fn sample(&mut self, results: &Events) {
        if self.results_left > 0
            && let Some(sample) = self.rules.get_mut(&results.stream)
        {
            for (row, &time) in results.times.iter().enumerate().take(self.results_left) {
                let key = (0..sample.key_count).map(|field| results.value(row, field)).collect();
                let last = sample.last.insert(key, time);
                sample.overlapping +=
                    usize::from(last.is_some_and(|last| time - last < sample.within));
                sample.results += 1;
                self.results_left -= 1;
            }
        }
    }

    /// The rules of which most results overlap.
    pub(super) fn rules(&self) -> impl Iterator<Item = &Name> {
        let mostly = |sample: &Sample| {
            sample.results >= MIN_RESULTS && sample.overlapping * 2 > sample.results
        };
        self.rules.iter().filter(move |(_, sample)| mostly(sample)).map(|(name, _)| name)
    }
}
