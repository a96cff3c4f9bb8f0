//! One rule in a circuit: its operator, its output and its counts.

use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::rules::{Body, Rule};
use serde::{Deserialize, Serialize};

use super::agenda::FilterCounts;
use crate::expr::Faults;
use crate::operator::Operator;
use crate::output::{Output, SavedOutput};
use crate::{Overload, RuleStatus};

pub(super) struct Running {
    pub(super) rule: Arc<Rule>,
    /// The number of the stream of its results.
    pub(super) stream: usize,
    /// It sees no event before this.
    pub(super) begins: Time,
    pub(super) health: Health,
    pub(super) output: Output,
    /// The last batch in which it ran.
    pub(super) batch: u64,
    pub(super) faults: Faults,
    pub(super) results: u64,
}

pub(super) enum Health {
    Well(Box<dyn Operator>),
    /// With what the filters had counted for it by then.
    Stopped(Overload, FilterCounts),
}

/// A rule in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedRule {
    pub(super) begins: Time,
    is_alarm: bool,
    pub(super) status: RuleStatus,
    pub(super) operator: Vec<u8>,
    pub(super) output: SavedOutput,
}

impl Running {
    /// Frees its state. An overloaded rule stays so until it is changed.
    pub(super) fn stop(&mut self, overload: Overload, counts: FilterCounts) {
        if matches!(self.health, Health::Well(_)) {
            self.health = Health::Stopped(overload, counts);
            self.output = Output::new(&self.rule, 0);
        }
    }

    /// The earliest time for which it may still give a result, if that lies in the past.
    pub(super) fn undecided_from(&self) -> Option<Time> {
        match &self.health {
            Health::Well(operator) => operator.undecided_from(),
            Health::Stopped(..) => None,
        }
    }

    pub(super) fn status(&self, counts: FilterCounts) -> RuleStatus {
        let (counts, memory_bytes, overloaded) = match &self.health {
            Health::Well(operator) => {
                (counts, operator.memory_bytes() + self.output.memory_bytes(), None)
            }
            Health::Stopped(overload, counts) => (*counts, 0, Some(overload.clone())),
        };
        RuleStatus {
            rule: self.rule.name.clone(),
            events: counts.events,
            results: self.results,
            faults: counts.faults + self.faults.count(),
            memory_bytes,
            overloaded,
        }
    }

    pub(super) fn save(&self, counts: FilterCounts) -> postcard::Result<SavedRule> {
        let operator = match &self.health {
            Health::Well(operator) => operator.checkpoint()?,
            Health::Stopped(..) => Vec::new(),
        };
        // How much room the vectors have is no part of the state.
        let status = RuleStatus { memory_bytes: 0, ..self.status(counts) };
        let (begins, is_alarm) = (self.begins, self.is_alarm());
        Ok(SavedRule { begins, is_alarm, status, operator, output: self.output.save() })
    }

    fn is_alarm(&self) -> bool {
        matches!(self.rule.body, Body::Alarm(_))
    }

    /// Keeps open the alarms that another version of the rule has raised.
    pub(super) fn inherit(&mut self, saved: &SavedRule) -> postcard::Result<()> {
        let inherits = self.is_alarm() && saved.is_alarm && saved.status.overloaded.is_none();
        match &mut self.health {
            Health::Well(operator) if inherits => operator.inherit(&saved.operator),
            _ => Ok(()),
        }
    }

    /// Returns what the filters had counted for it.
    pub(super) fn restore(&mut self, saved: SavedRule) -> postcard::Result<FilterCounts> {
        let RuleStatus { events, results, faults, overloaded, .. } = saved.status;
        let counts = FilterCounts { events, faults };
        (self.begins, self.results) = (saved.begins, results);
        if let Some(overload) = overloaded {
            self.stop(overload, counts);
        } else if let Health::Well(operator) = &mut self.health {
            operator.restore(&saved.operator)?;
            self.output.restore(saved.output);
        }
        Ok(counts)
    }
}
