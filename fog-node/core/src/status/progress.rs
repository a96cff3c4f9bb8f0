//! Remembers when each stage last moved, so that a status can tell rest from lag.
//!
//! An idle stage does not follow the clock, since each step would cost a question to every origin.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};

/// A stage that was told to catch up, and has not moved in this time, is held up.
const ANSWER: Duration = Duration::from_seconds(5);

#[derive(Default)]
pub(crate) struct Progress(BTreeMap<Name, Step>);

/// The times are times of day.
struct Step {
    position: Time,
    moved: Option<Time>,
    /// When the stage was first told to catch up, since it moved.
    urged: Option<Time>,
}

impl Progress {
    pub(crate) fn follow(
        &mut self,
        positions: impl Iterator<Item = (Name, Time)>,
        now: Option<Time>,
    ) {
        for (stage, position) in positions {
            let step = self.0.entry(stage).or_insert(Step { position, moved: None, urged: None });
            if step.position != position {
                *step = Step { position, moved: now, urged: None };
            }
        }
    }

    /// Forgets all other stages.
    pub(crate) fn keep(&mut self, stages: impl Iterator<Item = Name>) {
        self.0 = stages.filter_map(|stage| self.0.remove_entry(&stage)).collect();
    }

    /// Every stage has been told to catch up with the present.
    pub(crate) fn urge(&mut self, now: Option<Time>) {
        self.0.values_mut().for_each(|step| step.urged = step.urged.or(now));
    }

    /// The time of day against which that stage's position shows its lag.
    pub(crate) fn as_of(&self, stage: &str, now: Time) -> Time {
        let step = self.0.get(stage).filter(|step| step.urged.is_none_or(|at| now < at + ANSWER));
        step.and_then(|step| step.moved).unwrap_or(now)
    }
}
