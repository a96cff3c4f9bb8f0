//! One rule in a pipeline: its operator, its output and its counts.

use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::rules::Rule;
use fogcep_proto::checkpoint;

use super::agenda::FilterCounts;
use crate::expr::Faults;
use crate::operator::Operator;
use crate::output::Output;
use crate::snapshot::{Loader, Restored, Saver, ensure};
use crate::{Overload, RuleStatus};

pub(super) struct RuleRunner {
    pub(super) rule: Arc<Rule>,
    /// The number of the stream of its results.
    pub(super) stream: usize,
    /// The rule sees no event before this time.
    pub(super) begins: Time,
    pub(super) state: State,
    pub(super) output: Output,
    /// The last batch in which the rule ran.
    pub(super) batch: u64,
    pub(super) faults: Faults,
    pub(super) results: u64,
}

pub(super) enum State {
    Running(Box<dyn Operator>),
    /// Also holds what the filters had counted for the rule by then.
    Stopped(Overload, FilterCounts),
}

impl RuleRunner {
    /// Frees the rule's state. An overloaded rule stays stopped until it is changed.
    pub(super) fn stop(&mut self, overload: Overload, counts: FilterCounts) {
        if matches!(self.state, State::Running(_)) {
            self.state = State::Stopped(overload, counts);
            self.output = Output::new(&self.rule, 0);
        }
    }

    /// The earliest past time for which the rule may still give a result.
    pub(super) fn undecided_from(&self) -> Option<Time> {
        match &self.state {
            State::Running(operator) => operator.undecided_from(),
            State::Stopped(..) => None,
        }
    }

    pub(super) fn status(&self, counts: FilterCounts) -> RuleStatus {
        let (counts, memory_bytes, overloaded) = match &self.state {
            State::Running(operator) => {
                (counts, operator.memory_bytes() + self.output.memory_bytes(), None)
            }
            State::Stopped(overload, counts) => (*counts, 0, Some(overload.clone())),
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

    pub(super) fn save(&self, counts: FilterCounts, mut saver: Saver<'_>) -> checkpoint::Rule {
        if let State::Running(operator) = &self.state {
            operator.save(&mut saver);
            self.output.save(operator.undecided_from().unwrap_or(saver.watermark), &mut saver);
        }
        let RuleStatus { events, results, faults, overloaded, .. } = self.status(counts);
        checkpoint::Rule {
            pipeline: 0,
            name: self.rule.name.to_string(),
            version: self.rule.version.0,
            begins: self.begins.micros(),
            events,
            results,
            faults,
            overload: overloaded
                .map(|own| checkpoint::Overload { at: own.at.micros(), cause: own.cause.into() }),
            alarm: saver.alarm.take(),
            sections: saver.finish(),
        }
    }

    /// Takes over the state of the same version of the rule, or else only its raised alarms. Returns what
    /// the filters had counted for it.
    pub(super) fn restore(
        &mut self,
        saved: &checkpoint::Rule,
        watermark: Time,
    ) -> Restored<FilterCounts> {
        let State::Running(operator) = &mut self.state else { return Ok(FilterCounts::default()) };
        let mut loader = Loader::new(watermark, &saved.sections);
        loader.alarm = saved.alarm.as_ref();
        if saved.version != self.rule.version.0 {
            return operator.inherit(&mut loader).map(|()| FilterCounts::default());
        }
        let &checkpoint::Rule { events, results, faults, .. } = saved;
        // The counters must have room to grow.
        ensure(events.max(results).max(faults) <= u64::MAX / 2)?;
        let counts = FilterCounts { events, faults };
        (self.begins, self.results) = (Time::from_micros(saved.begins), results);
        if let Some(overload) = &saved.overload {
            self.stop(Overload::new(Time::from_micros(overload.at), &*overload.cause), counts);
        } else {
            operator.restore(&mut loader)?;
            self.output.restore(&mut loader)?;
        }
        loader.finish().map(|()| counts)
    }
}
