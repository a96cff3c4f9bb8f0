//! What the planner asks an origin about a stream, and the answer.

use std::sync::Arc;

use fogcep_model::rules::Expr;
use fogcep_model::{Duration, Field, Name};

use crate::Digest;

/// What an origin counts on one stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    /// The stream's name.
    pub stream: Name,
    /// The fields that the rest refers to.
    pub fields: Arc<[Field]>,
    /// The origin counts how many events satisfy each of these conditions.
    pub conditions: Vec<Expr>,
    /// The origin sketches the values that each of these sets of columns takes.
    pub keys: Vec<Vec<usize>>,
}

impl Survey {
    /// The number by which a [`Sample`] refers to this survey.
    pub fn id(&self) -> u32 {
        Digest::of(self).short() as u32
    }
}

/// An origin's counts. Older events weigh less.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// The [`Survey::id`] that it answers.
    pub survey: u32,
    /// The span of event time that was counted.
    pub seconds: f32,
    /// The events in it.
    pub events: u32,
    /// The greatest duration that divides all their times.
    pub grain: Duration,
    /// For each condition, how many events satisfied it and how many were tested.
    pub passed: Vec<(u32, u32)>,
    /// A sketch for each set of columns.
    pub keys: Vec<KeySketch>,
}

/// The least hashes of a set of keys, ascending. They tell its size, and its overlap with another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeySketch(Vec<u32>);

impl KeySketch {
    /// How many hashes it keeps.
    const SIZE: usize = 16;

    /// Adds a key by its hash.
    pub fn insert(&mut self, hash: u32) {
        if let Err(place @ ..Self::SIZE) = self.0.binary_search(&hash) {
            self.0.insert(place, hash);
            self.0.truncate(Self::SIZE);
        }
    }

    /// The hashes that it holds.
    pub fn hashes(&self) -> &[u32] {
        &self.0
    }

    /// The sketch holds every key of the set whose hash is at most this.
    pub fn bound(&self) -> u32 {
        self.0.get(Self::SIZE - 1).copied().unwrap_or(u32::MAX)
    }

    /// About how many keys the set has.
    pub fn count(&self) -> f64 {
        match self.0.len() {
            exact @ ..Self::SIZE => exact as f64,
            _ => (Self::SIZE - 1) as f64 * f64::from(u32::MAX) / f64::from(self.bound().max(1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_counts_few_keys_exactly_and_many_roughly() {
        let count = |keys: u32| {
            let mut sketch = KeySketch::default();
            (0..3 * keys).for_each(|key| sketch.insert(Digest::of(&(key % keys)).short() as u32));
            sketch.count()
        };
        assert_eq!(count(9), 9.0);
        assert!((5_000.0..20_000.0).contains(&count(10_000)), "{}", count(10_000));
    }
}
