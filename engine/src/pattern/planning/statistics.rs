//! What a rule measures of its own input.
//!
//! Rates are counted, and selectivities sampled from the buffers. So measuring costs the hot path
//! nothing, and does not depend on the plan that happens to run.

use fogcep_model::Time;

use crate::pattern::model::{Condition, Model};
use crate::pattern::search::{Context, Missing, Skeleton};
use crate::pattern::set::{MAX_VARIABLES, Set};
use crate::pattern::store::KeyHash;
use crate::state::Position;

const SAMPLES: u64 = 128;

pub(crate) struct Statistics {
    /// For each variable, its events in one window.
    pub(super) events: Vec<f64>,
    /// The chance that two events are of one partition.
    pub(super) same_partition: f64,
    /// For each variable and each of its conditions, the share of events that pass.
    pub(super) selectivities: Vec<Vec<f64>>,
    /// When measuring began, and when the last measurement ended.
    span: Option<(Time, Time)>,
    /// For each variable, where its log ended then.
    counted_to: Vec<Position>,
}

impl Statistics {
    pub(super) fn new(model: &Model) -> Self {
        let count = model.variables.len();
        let selectivities =
            model.variables.iter().map(|own| vec![0.5; own.conditions.len()]).collect();
        Self {
            events: vec![1.0; count],
            same_partition: 1.0,
            selectivities,
            span: None,
            counted_to: vec![0; count],
        }
    }

    /// Updates the statistics with the events since the last measurement.
    pub(super) fn measure(&mut self, cx: &Context<'_>) {
        let logs = || (0..self.events.len()).map(|variable| cx.buffer(variable).log());
        let held = || logs().filter(|log| !log.is_empty());
        let Some(now) = held().map(|log| log.header(log.end() - 1).time).max() else { return };
        let oldest = held().map(|log| log.header(log.start()).time).min().unwrap_or(now);
        let (began, last) = self.span.unwrap_or((oldest, oldest));
        // A window that has not yet filled holds only what has come.
        let micros = |time: Time| (now - time).micros().max(1) as f64;
        let window = micros(began).min(cx.model.window.micros().max(1) as f64);
        let scale = window / micros(last);
        for (variable, log) in logs().enumerate().collect::<Vec<_>>() {
            let counted_to = std::mem::replace(&mut self.counted_to[variable], log.end());
            let counted =
                if self.span.is_some() { log.end() - counted_to } else { log.len() as u64 };
            // A stream that has just become rare still fills its window.
            let recent = log
                .front()
                .map_or(0.0, |oldest| log.len() as f64 * (window / micros(oldest.time)).min(1.0));
            self.events[variable] = ((counted as f64 + 0.5) * scale).max(recent);
        }
        self.span = Some((began, now));
        self.sample(cx);
    }

    fn sample(&mut self, cx: &Context<'_>) {
        let variables = &cx.model.variables;
        let fullest = (0..variables.len()).max_by_key(|&variable| cx.buffer(variable).log().len());
        if let Some(variable) = fullest.filter(|&variable| !variables[variable].keys.is_empty()) {
            let partitions = |salt| {
                samples(cx, variable, salt)
                    .map(move |event| Some(cx.head(variable, event).partition))
            };
            self.same_partition = chance_of_equal(partitions(0), partitions(1));
        }
        let present: Set = (0..variables.len())
            .filter(|&variable| !cx.buffer(variable).log().is_empty())
            .collect();
        for owner in present.iter() {
            for (condition, share) in
                variables[owner].conditions.iter().zip(&mut self.selectivities[owner])
            {
                if condition.formula.names().is_within(present) {
                    *share = selectivity(cx, owner, condition);
                }
            }
        }
    }
}

fn selectivity(cx: &Context<'_>, owner: usize, condition: &Condition) -> f64 {
    if let Some(sides) = condition.equality()
        && let Some(other) = &sides.other_term
    {
        let [own, other] = [(&sides.own, 0), (other, 1)].map(|(term, salt)| {
            let log = cx.buffer(term.variable).log();
            samples(cx, term.variable, salt)
                .map(|event| term.extend(KeyHash::NONE, log.cells(event), cx.faults))
        });
        return chance_of_equal(own, other);
    }
    let (present, mut binding) = (condition.formula.names() | Set::of(owner), [0; MAX_VARIABLES]);
    let passed = (0..SAMPLES).filter(|&number| {
        present.iter().for_each(|variable| binding[variable] = sample(cx, variable, number));
        let trial = cx.trial(owner, binding[owner], Err(Missing::Unbound));
        condition.formula.test(cx, &Skeleton { binding: &binding, present }, &trial) != Ok(false)
    });
    (passed.count() as f64 + 0.5) / (SAMPLES as f64 + 0.5)
}

/// Every sample is compared with every other, so even a small chance shows.
fn chance_of_equal(
    left: impl Iterator<Item = Option<KeyHash>>,
    right: impl Iterator<Item = Option<KeyHash>>,
) -> f64 {
    let mut sorted = [None; SAMPLES as usize];
    sorted.iter_mut().zip(left).for_each(|(place, key)| *place = key);
    sorted.sort_unstable();
    let equals = |key| {
        sorted[sorted.partition_point(|&own| own < key)..]
            .iter()
            .take_while(|&&own| own == key)
            .count()
    };
    let pairs: usize = right.filter(Option::is_some).map(equals).sum();
    (pairs as f64 + 0.25) / (SAMPLES * SAMPLES) as f64
}

fn samples(cx: &Context<'_>, variable: usize, salt: u64) -> impl Iterator<Item = Position> {
    (salt * SAMPLES..(salt + 1) * SAMPLES).map(move |number| sample(cx, variable, number))
}

/// Picks the n-th sample from a variable's events, which must not be empty.
fn sample(cx: &Context<'_>, variable: usize, number: u64) -> Position {
    let log = cx.buffer(variable).log();
    let scattered = xxhash_rust::xxh3::xxh3_64(&(number << 6 | variable as u64).to_le_bytes());
    log.start() + ((u128::from(scattered) * log.len() as u128) >> 64) as u64
}
