//! A stream as the planner sees it: the samples of its origins, pooled.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::rules::Expr;
use fogcep_plan::{KeySketch, Supplier};

use crate::Statistics;
use crate::statistics::name;

/// Without samples, an origin is assumed to have this rate and this many keys, this share of its
/// events to pass a condition, and its figures to hold for this long.
const RATE: f64 = 10.0;
const KEYS: f64 = 1000.0;
const SHARE: f64 = 0.02;
const SECONDS: f64 = 86_400.0;

#[derive(Debug)]
pub(crate) struct Profile {
    /// Whether its figures can be planned by. Otherwise they are placeholders.
    pub(crate) is_known: bool,
    pub(super) is_measured: bool,
    /// The events a second at all origins together.
    pub(super) rate: f64,
    /// Each supplier's share of that rate.
    pub(crate) shares_of_origins: Vec<f64>,
    pub(super) grain_seconds: f64,
    /// How long the stream has been watched, and so how far ahead the figures are trusted.
    pub(super) seconds: f64,
    shares: BTreeMap<u64, f64>,
    keys: BTreeMap<Vec<usize>, Keys>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    /// The number of different keys.
    pub(super) count: f64,
    /// The number of keys if each is counted at every origin that has it.
    pub(super) held: f64,
    /// The share of the keys that has been at more than one origin.
    pub(super) shared: f64,
}

impl Profile {
    pub(crate) fn of(stream: &Name, suppliers: &[Supplier], statistics: &Statistics) -> Self {
        let answer = |supplier: &Supplier| statistics.answer(stream, &supplier.node);
        let answers = Vec::from_iter(suppliers.iter().filter_map(answer));
        let rate =
            |sample: &fogcep_plan::Sample| f64::from(sample.events) / f64::from(sample.seconds);
        let mean = match answers.len() {
            0 => RATE,
            count => answers.iter().map(|(_, sample)| rate(sample)).sum::<f64>() / count as f64,
        };
        let rates =
            Vec::from_iter(suppliers.iter().map(|own| answer(own).map_or(mean, |own| rate(own.1))));
        let total = rates.iter().sum::<f64>().max(f64::MIN_POSITIVE);

        // For each condition: the rate that passes, the rate that was tested, and the events tested.
        let mut tests = BTreeMap::<u64, [f64; 3]>::new();
        let mut sketches = BTreeMap::<_, Vec<_>>::new();
        for (question, sample) in &answers {
            let counts = question.conditions.iter().zip(&sample.passed);
            for (&condition, &(passed, of)) in counts.filter(|(_, (_, of))| *of > 0) {
                let [passing, tested, events] = tests.entry(condition).or_default();
                *passing += rate(sample) * f64::from(passed) / f64::from(of);
                (*tested, *events) = (*tested + rate(sample), *events + f64::from(of));
            }
            for (columns, sketch) in question.survey.keys.iter().zip(&sample.keys) {
                sketches.entry(columns.clone()).or_default().push(sketch);
            }
        }
        // A condition that no event has passed is taken to be rare, and not impossible.
        let share = |[passing, tested, events]: [f64; 3]| {
            (passing / tested.max(f64::MIN_POSITIVE) + 1.0 / events).min(1.0)
        };
        let mut spans = Vec::from_iter(answers.iter().map(|(_, sample)| f64::from(sample.seconds)));
        spans.sort_by(f64::total_cmp);
        let grains = answers.iter().map(|(_, sample)| sample.grain.seconds());
        let shares = tests.into_iter().map(|(condition, counts)| (condition, share(counts)));
        let keys = sketches.into_iter().map(|(own, all)| (own, Keys::of(&all, suppliers.len())));
        let is_measured = !answers.is_empty() && 2 * answers.len() >= suppliers.len();
        Self {
            is_known: is_measured || statistics.is_assumed,
            is_measured,
            rate: total,
            shares_of_origins: rates.iter().map(|rate| rate / total).collect(),
            grain_seconds: grains.reduce(f64::min).unwrap_or(0.0),
            seconds: spans.get(spans.len() / 2).copied().unwrap_or(SECONDS),
            shares: shares.collect(),
            keys: keys.collect(),
        }
    }

    /// The share of the events that satisfies the condition, if that has been counted.
    pub(super) fn share(&self, condition: &Expr) -> Option<f64> {
        if self.is_measured { self.shares.get(&name(condition)).copied() } else { Some(SHARE) }
    }

    /// The share that is assumed for a condition which has not been counted.
    pub(super) fn usual_share(&self) -> f64 {
        (self.shares.values().sum::<f64>() + SHARE) / (self.shares.len() + 1) as f64
    }

    /// The keys in those columns, if they have been counted.
    pub(super) fn keys(&self, columns: &[usize]) -> Option<Keys> {
        let origins = self.shares_of_origins.len() as f64;
        match columns {
            [] => Some(Keys { count: 1.0, held: origins, shared: f64::from(origins > 1.0) }),
            _ if self.is_measured => self.keys.get(columns).copied(),
            _ => Some(Keys { count: KEYS * origins, held: KEYS * origins, shared: 0.0 }),
        }
    }
}

impl Keys {
    /// Extrapolates from the key sketches of some origins to all `origins`.
    fn of(sketches: &[&KeySketch], origins: usize) -> Self {
        let bound = sketches.iter().map(|sketch| sketch.bound()).min().unwrap_or(u32::MAX);
        let mut holders = BTreeMap::<u32, usize>::new();
        let hashes = sketches.iter().flat_map(|sketch| sketch.hashes());
        for &hash in hashes.filter(|&&hash| hash <= bound) {
            *holders.entry(hash).or_default() += 1;
        }
        let (sampled, holds) =
            (holders.len().max(1) as f64, holders.values().sum::<usize>().max(1));
        let each =
            sketches.iter().map(|sketch| sketch.count()).sum::<f64>() / sketches.len() as f64;
        let held = (each * origins as f64).max(1.0);
        Self {
            count: (held * sampled / holds as f64).max(1.0),
            held,
            shared: holders.values().filter(|&&count| count > 1).count() as f64 / sampled,
        }
    }
}
