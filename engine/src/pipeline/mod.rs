//! Rules that advance together.
//!
//! A pipeline's *nodes* are its rules and its written tables, each after those that it reads. In a
//! step the filters wake the nodes that have events, and the timers those that have a deadline. The
//! woken nodes run in order, and what a rule gives goes through the filters in turn.

mod agenda;
mod build;
mod runner;
mod saved;
mod schedule;

mod writes;

use std::sync::Arc;

use fogcep_model::columns::{Events, Results};
use fogcep_model::rules::Rule;
use fogcep_model::{Name, Time};

use self::agenda::Agenda;
use self::runner::{RuleRunner, State};
use self::schedule::Schedule;
use self::writes::Writes;
use crate::filter::Filters;
use crate::pattern::Patterns;
use crate::state::{Slot, Timers};
use crate::step::{Decided, Step};
use crate::streams::Streams;
use crate::table::Table;
use crate::{Outage, Overload, RuleStatus};

pub(crate) struct Pipeline {
    nodes: Vec<Node>,
    streams: Streams,
    filters: Filters,
    pub(crate) patterns: Patterns,
    schedules: Vec<Schedule>,
    tables: Vec<Table>,
    /// The nodes that are tables.
    written: Vec<usize>,
    agenda: Agenda,
    /// Each node's next deadline.
    timers: Timers,
    memory_limit_bytes: usize,
    watermark: Time,
    batch: u64,
    next_to_tidy: usize,
    /// Counts how often a rule has been stopped.
    pub(crate) stops: usize,
    pub(crate) outages: Arc<[Outage]>,
    pub(crate) decided: Option<Decided>,
}

enum Node {
    Rule(Box<RuleRunner>),
    Table(Box<Writes>),
}

/// How far a step goes.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) until: Time,
    /// Alarms, schedules and `FILL` give nothing from here on.
    pub(crate) clocks_until: Time,
}

/// Receives a rule's results with the number of their stream, and may swap them for empty ones.
pub(crate) type Deliver<'a> = dyn FnMut(usize, &mut Results) + 'a;

impl Pipeline {
    /// All input before this time has been fed.
    pub(crate) fn watermark(&self) -> Time {
        self.watermark
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.streams
    }

    /// Sets the watermark of a pipeline that has not yet taken a step.
    pub(crate) fn start_at(&mut self, watermark: Time) {
        self.watermark = watermark;
        let begins = self.rules().map(|(_, runner)| runner.begins).min().unwrap_or(Time::MAX);
        self.schedules.iter_mut().for_each(|schedule| schedule.start_at(watermark.max(begins)));
    }

    /// Renews the limits that hold for one batch, which may take many steps.
    pub(crate) fn begin_batch(&mut self) {
        self.batch += 1;
        self.schedules.iter_mut().for_each(|schedule| schedule.ticks_in_batch = 0);
    }

    /// Returns a time that is no later than the first timer or tick, and not before the watermark.
    pub(crate) fn next_deadline(&self, clocks_until: Time) -> Option<Time> {
        let ticks = self.schedules.iter().map(|schedule| schedule.next_tick);
        let deadlines =
            ticks.filter(|&tick| tick < clocks_until).chain(self.timers.next_deadline());
        deadlines.min().map(|deadline| deadline.max(self.watermark))
    }

    /// Takes whole instants before `bounds.until`, which is not before the watermark.
    pub(crate) fn step(&mut self, input: &[Events], bounds: Bounds, deliver: &mut Deliver<'_>) {
        for (place, events) in input.iter().enumerate().filter(|(_, events)| !events.is_empty()) {
            if let Some(stream) = self.streams.admit(events, place) {
                self.filters.run(stream, events, &mut self.agenda);
            }
        }
        self.patterns.begin_step(self.watermark);
        self.tick(bounds);
        while let Some((_, node)) = self.timers.pop_before(bounds.until) {
            self.agenda.add(node as usize);
        }
        // Each step also wakes one rule in turn, so that even an idle rule drops its stale state.
        if !self.nodes.is_empty() {
            self.next_to_tidy = (self.next_to_tidy + 1) % self.nodes.len();
            self.agenda.add(self.next_to_tidy);
        }
        self.run_agenda(input, bounds, deliver);
        if !self.agenda.is_empty() {
            // In a cycle, a table may wake an alarm that stands before it.
            self.run_agenda(&[], bounds, deliver);
        }
        self.watermark = bounds.until;
        for &node in &self.written {
            if let Node::Table(writes) = &mut self.nodes[node] {
                writes.catches_up = false;
                self.tables[writes.table].end_step(bounds.until, writes.history);
            }
        }
    }

    fn tick(&mut self, bounds: Bounds) {
        let until = bounds.until.min(bounds.clocks_until);
        for number in 0..self.schedules.len() {
            let schedule = &mut self.schedules[number];
            let stream = schedule.stream;
            if self.streams.produce(stream, |ticks| schedule.tick(until, &mut ticks.events)) > 0 {
                self.filters.run(stream, self.streams.events(stream, &[]), &mut self.agenda);
            }
            if schedule.next_tick < until {
                schedule.next_tick = Time::MAX;
                let name = self.streams.events(stream, &[]).stream.clone();
                let cause = format!("time jumped over more than one million ticks of `{name}`");
                let overload = Overload::new(self.watermark, cause);
                self.stop_rules(&overload, |rule| rule.streams().contains(&name));
            }
        }
    }

    /// Stops the rules that `chosen` accepts, and then their readers, which would take the lack of
    /// results for silence.
    #[cold]
    pub(crate) fn stop_rules(&mut self, overload: &Overload, chosen: impl Fn(&Rule) -> bool) {
        let mut stopped = self.stop_only(overload, chosen);
        while let Some(name) = stopped.pop() {
            let written = self.nodes.iter().filter_map(|node| match node {
                Node::Table(writes) => Some(&writes.definition),
                Node::Rule(_) => None,
            });
            let written =
                written.filter(|table| table.writers.iter().any(|writer| writer.rule == name));
            let tables: Vec<Name> = written.map(|table| table.name.clone()).collect();
            let reads_it = |rule: &Rule| {
                rule.streams().contains(&name) || rule.tables().iter().any(|t| tables.contains(t))
            };
            let cause =
                Overload::new(self.watermark, format!("it reads `{name}`, which is overloaded"));
            stopped.extend(self.stop_only(&cause, reads_it));
        }
    }

    /// Returns the names of the chosen rules that were still running.
    fn stop_only(&mut self, overload: &Overload, chosen: impl Fn(&Rule) -> bool) -> Vec<Name> {
        let mut stopped = Vec::new();
        for (number, node) in self.nodes.iter_mut().enumerate() {
            if let Node::Rule(runner) = node
                && matches!(runner.state, State::Running(_))
                && chosen(&runner.rule)
            {
                runner.stop(overload.clone(), self.agenda.counts[number]);
                self.timers.cancel(number as Slot);
                self.stops += 1;
                stopped.push(runner.rule.name.clone());
            }
        }
        stopped
    }

    pub(crate) fn has_schedules(&self) -> bool {
        !self.schedules.is_empty()
    }

    fn run_agenda(&mut self, input: &[Events], bounds: Bounds, deliver: &mut Deliver<'_>) {
        let mut first = 0;
        while let Some(node) = self.agenda.take_from(first) {
            first = node + 1;
            match self.nodes[node] {
                Node::Rule(_) => self.run_rule(node, input, bounds),
                Node::Table(_) => self.write_table(node, input),
            }
        }
        self.filters.clear();
        self.streams.clear(deliver);
    }

    #[inline]
    fn run_rule(&mut self, node: usize, input: &[Events], bounds: Bounds) {
        let Bounds { until, clocks_until } = bounds;
        let Node::Rule(runner) = &mut self.nodes[node] else { return };
        let runner = &mut **runner;
        let RuleRunner { state: State::Running(operator), output, begins, .. } = runner else {
            return;
        };
        if until <= *begins {
            return;
        }
        if std::mem::replace(&mut runner.batch, self.batch) != self.batch {
            output.begin_batch();
        }
        let step = Step {
            from: self.watermark.max(*begins),
            until,
            clocks_until,
            tables: &self.tables,
            faults: &runner.faults,
            memory_limit_bytes: self.memory_limit_bytes,
            begins: *begins,
            outages: &self.outages,
            decided: self.decided.as_ref(),
            input,
            streams: &self.streams,
            filters: &self.filters,
        };
        let fed = operator.feed(&step, &mut self.patterns, output);
        let decided = operator.undecided_from().unwrap_or(until);
        let decided = fed.as_ref().err().map_or(decided, |overload| overload.at.min(decided));
        let outcome = fed.and_then(|()| {
            step.check_memory(decided, operator.memory_bytes() + output.memory_bytes())
        });
        self.timers.set(node as Slot, operator.next_deadline().unwrap_or(Time::MAX).max(until));

        let stream = runner.stream;
        let count = self.streams.produce(stream, |results| output.release(decided, results));
        if count > 0 {
            runner.results += count as u64;
            self.filters.run(stream, self.streams.events(stream, input), &mut self.agenda);
        }
        if let Err(overload) = outcome {
            let name = runner.rule.name.clone();
            self.stop_rules(&overload, |rule| rule.name == name);
        }
    }

    fn write_table(&mut self, node: usize, input: &[Events]) {
        let Node::Table(writes) = &mut self.nodes[node] else { return };
        if writes.is_dropped {
            return;
        }
        let table = &mut self.tables[writes.table];
        writes.apply(table, self.watermark, &self.streams, input);
        if !writes.order.is_empty() {
            writes.watchers.iter().for_each(|&watcher| self.agenda.add(watcher));
        }
        if table.memory_bytes() > self.memory_limit_bytes {
            *table = Table::empty(&writes.definition);
            writes.is_dropped = true;
            let name = writes.definition.name.clone();
            let what = format!("table `{name}`");
            let overload = Overload::memory(self.watermark, &what, self.memory_limit_bytes);
            self.stop_rules(&overload, |rule| rule.tables().contains(&name));
        }
    }

    /// Gives the results that wait only for earlier ones to be decided.
    pub(crate) fn release_held(&mut self, deliver: &mut Deliver<'_>) {
        for node in &mut self.nodes {
            if let Node::Rule(runner) = node {
                let release =
                    |results: &mut Results| runner.output.release(self.watermark, results);
                runner.results += self.streams.produce(runner.stream, release) as u64;
            }
        }
        self.streams.clear(deliver);
    }

    /// The watermark before which the results of that node's rule are complete.
    pub(crate) fn results_until(&self, node: usize) -> Time {
        match &self.nodes[node] {
            Node::Rule(runner) => runner.undecided_from().unwrap_or(self.watermark),
            Node::Table(_) => self.watermark,
        }
    }

    pub(crate) fn is_stopped(&self, node: usize) -> bool {
        matches!(&self.nodes[node], Node::Rule(own) if matches!(own.state, State::Stopped(..)))
    }

    /// Each rule's node and name.
    pub(crate) fn rule_names(&self) -> impl Iterator<Item = (usize, &Name)> {
        self.rules().map(|(node, runner)| (node, &runner.rule.name))
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = RuleStatus> {
        self.rules().map(|(node, runner)| runner.status(self.agenda.counts[node]))
    }

    fn rules(&self) -> impl Iterator<Item = (usize, &RuleRunner)> {
        self.nodes.iter().enumerate().filter_map(|(number, node)| match node {
            Node::Rule(runner) => Some((number, &**runner)),
            Node::Table(_) => None,
        })
    }
}
