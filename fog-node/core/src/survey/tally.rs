//! The counts of one survey, and whether they have drifted from those last reported.

use fogcep_engine::Filter;
use fogcep_model::Duration;
use fogcep_model::columns::Events;
use fogcep_model::key::key_of;
use fogcep_plan::{Digest, KeySketch, Sample, Survey};

/// Fewer events than this are not worth reporting.
const LEAST_EVENTS: u32 = 32;
/// All counts are halved once they hold this many events and seconds, so that the past fades.
const MEMORY: (u32, f32) = (8192, 600.0);
/// Counts younger than this are reported whenever they span four times as long as before.
const MATURE_SECONDS: f64 = 86_400.0;
/// A rate has drifted when it has changed by this factor and by more than this many events.
const DRIFT: (f64, f64) = (2.0, 24.0);

/// Counts events as a [`Survey`] asks.
pub struct Tally {
    sample: Sample,
    /// These identify the survey's conditions and keys, so that counts carry over to the next one.
    conditions: Vec<u64>,
    key_columns: Vec<Vec<usize>>,
    /// The keys since the counts were last halved.
    recent_keys: Vec<KeySketch>,
    /// How long this survey has been counted. `reported` holds the same for the last report.
    seconds: f64,
    reported: Option<(Sample, f64)>,
}

impl Tally {
    /// Starts with no events.
    pub fn new(survey: &Survey) -> Self {
        let keys = vec![KeySketch::default(); survey.keys.len()];
        let passed = vec![(0, 0); survey.conditions.len()];
        Self {
            sample: Sample { survey: survey.id(), passed, keys: keys.clone(), ..Sample::default() },
            conditions: survey.conditions.iter().map(|own| Digest::of(own).short()).collect(),
            key_columns: survey.keys.clone(),
            recent_keys: keys,
            seconds: 0.0,
            reported: None,
        }
    }

    /// Carries the counts over to another survey of the stream. If the key columns differ, all
    /// counts start afresh, so that they cover the same time.
    pub(super) fn carried_over(self, survey: &Survey) -> Self {
        let mut next = Self::new(survey);
        if next.key_columns != self.key_columns {
            return next;
        }
        for (condition, counts) in next.conditions.iter().zip(&mut next.sample.passed) {
            let old = self.conditions.iter().position(|old| old == condition);
            *counts = old.map_or((0, 0), |old| self.sample.passed[old]);
        }
        next.sample =
            Sample { survey: next.sample.survey, passed: next.sample.passed, ..self.sample };
        Self { recent_keys: self.recent_keys, ..next }
    }

    /// Adds the events that the stream had during `span`.
    pub fn count(&mut self, survey: &Survey, events: Option<Events>, span: Duration) {
        let sample = &mut self.sample;
        sample.seconds += span.seconds() as f32;
        self.seconds += span.seconds();
        let Some(events) = events.map(|events| events.conform(&survey.fields)) else { return };
        sample.events = sample.events.saturating_add(events.len() as u32);
        let grain = events
            .times
            .iter()
            .fold(sample.grain.micros(), |grain, time| gcd(grain, time.micros()));
        sample.grain = Duration::from_micros(grain);
        for (condition, (passed, of)) in survey.conditions.iter().zip(&mut sample.passed) {
            *passed += Filter::new(condition, &survey.fields).rows(&events).len() as u32;
            *of += events.len() as u32;
        }
        for ((columns, all), recent) in
            survey.keys.iter().zip(&mut sample.keys).zip(&mut self.recent_keys)
        {
            for row in 0..events.len() {
                let hash = xxhash_rust::xxh3::xxh3_64(&key_of(&events, columns, row)) as u32;
                all.insert(hash);
                recent.insert(hash);
            }
        }
        if sample.events >= MEMORY.0 && sample.seconds >= MEMORY.1 || sample.events > u32::MAX / 2 {
            (sample.events, sample.seconds) = (sample.events / 2, sample.seconds / 2.0);
            sample
                .passed
                .iter_mut()
                .for_each(|(passed, of)| (*passed, *of) = (*passed / 2, *of / 2));
            sample.keys = self.recent_keys.iter_mut().map(std::mem::take).collect();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sample.events == 0
    }

    /// Whether each condition has met enough events to be worth a report.
    pub(super) fn is_telling(&self) -> bool {
        self.sample.passed.iter().map(|&(_, of)| of).fold(self.sample.events, u32::min)
            >= LEAST_EVENTS
    }

    pub(super) fn has_news(&self) -> bool {
        let Some((old, seconds)) = &self.reported else { return true };
        let new = &self.sample;
        let drifts = |count: u32, of: f64, (old_count, old_of): (u32, f64)| {
            let (count, expected) =
                (f64::from(count), f64::from(old_count) / old_of.max(1e-9) * of);
            count.max(expected) > DRIFT.0 * count.min(expected) + DRIFT.1
        };
        let has_other_keys = |(new, old): (&KeySketch, &KeySketch)| {
            let strangers = new.hashes().iter().filter(|hash| !old.hashes().contains(hash));
            4 * strangers.count() > new.hashes().len()
        };
        *seconds < MATURE_SECONDS && self.seconds >= 4.0 * seconds
            || drifts(new.events, new.seconds.into(), (old.events, old.seconds.into()))
            || new
                .passed
                .iter()
                .zip(&old.passed)
                .any(|(new, old)| drifts(new.0, new.1.into(), (old.0, old.1.into())))
            || new.keys.iter().zip(&old.keys).any(has_other_keys)
    }

    /// Returns the counts, and remembers them as reported.
    pub fn report(&mut self) -> Sample {
        self.reported = Some((self.sample.clone(), self.seconds));
        self.sample.clone()
    }
}

fn gcd(one: i64, other: i64) -> i64 {
    if other == 0 { one.saturating_abs() } else { gcd(other, one.wrapping_rem(other)) }
}
