//! Rules that advance together.
//!
//! A circuit's *nodes* are its rules and its written tables, each after those that it reads. In a
//! step the filters wake the nodes that have events, and the timers those that have a deadline.
//! These run in order, and what a rule gives goes through the filters in turn.

mod agenda;
mod build;
mod running;
mod saved;
mod schedule;
mod streams;
mod writes;

use std::cell::RefCell;

use fogcep_model::rules::Rule;
use fogcep_model::{Name, Time};

use self::agenda::Agenda;

use self::running::{Health, Running};

use self::schedule::Schedule;
pub(crate) use self::streams::Streams;
use self::writes::Writes;
use crate::filter::Filters;
use crate::operator::Step;
use crate::pattern::Store;
use crate::state::{Slot, Timers};
use crate::table::Table;
use crate::{Overload, RuleStatus};
use fogcep_model::columns::{Events, Results};

pub(crate) struct Circuit {
    nodes: Vec<Node>,
    streams: Streams,
    filters: Filters,
    pub(crate) patterns: RefCell<Store>,
    schedules: Vec<Schedule>,
    tables: Vec<Table>,
    /// The nodes that are tables.
    written: Vec<usize>,
    agenda: Agenda,
    /// By node.
    timers: Timers,
    memory_limit_bytes: usize,
    position: Time,
    batch: u64,
    next_to_tidy: usize,
    /// Grows whenever a rule is stopped.
    pub(crate) stops: usize,
}

enum Node {
    Rule(Box<Running>),
    Table(Box<Writes>),
}

/// How far a step goes.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) until: Time,
    /// Alarms, schedules and `FILL` give nothing from here on.
    pub(crate) clocks_until: Time,
}

/// Is given a rule's results with the number of their stream, and may swap them for none.
pub(crate) type Deliver<'a> = dyn FnMut(usize, &mut Results) + 'a;

impl Circuit {
    /// All before this has been fed.
    pub(crate) fn position(&self) -> Time {
        self.position
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.streams
    }

    /// Sets the position of a circuit that has not yet taken a step.
    pub(crate) fn start_at(&mut self, position: Time) {
        self.position = position;
        let begins = self.rules().map(|(_, running)| running.begins).min().unwrap_or(Time::MAX);
        self.schedules.iter_mut().for_each(|schedule| schedule.start_at(position.max(begins)));
    }

    /// Renews the limits that hold for one batch, which may take many steps.
    pub(crate) fn begin_batch(&mut self) {
        self.batch += 1;
        self.schedules.iter_mut().for_each(|schedule| schedule.ticks_in_batch = 0);
    }

    /// No later than the first timer or tick, and not before the position.
    pub(crate) fn next_deadline(&self, clocks_until: Time) -> Option<Time> {
        let ticks = self.schedules.iter().map(|schedule| schedule.next_tick);
        let deadlines =
            ticks.filter(|&tick| tick < clocks_until).chain(self.timers.next_deadline());
        deadlines.min().map(|deadline| deadline.max(self.position))
    }

    /// Takes whole instants before `bounds.until`, which is not before the position.
    pub(crate) fn step(&mut self, input: &[Events], bounds: Bounds, deliver: &mut Deliver<'_>) {
        for (place, events) in input.iter().enumerate().filter(|(_, events)| !events.is_empty()) {
            if let Some(stream) = self.streams.admit(events, place) {
                self.filters.run(stream, events, &mut self.agenda);
            }
        }
        self.patterns.get_mut().begin_step(self.position);
        self.tick(bounds);
        while let Some((_, node)) = self.timers.pop_before(bounds.until) {
            self.agenda.add(node as usize);
        }
        // One rule in turn, so that even one that no event wakes again drops its stale state.
        if !self.nodes.is_empty() {
            self.next_to_tidy = (self.next_to_tidy + 1) % self.nodes.len();
            self.agenda.add(self.next_to_tidy);
        }
        self.run_agenda(input, bounds, deliver);
        if !self.agenda.is_empty() {
            // In a cycle, a table may wake an alarm that stands before it.
            self.run_agenda(&[], bounds, deliver);
        }
        self.position = bounds.until;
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
                let overload = Overload::new(self.position, cause);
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
                Overload::new(self.position, format!("it reads `{name}`, which is overloaded"));
            stopped.extend(self.stop_only(&cause, reads_it));
        }
    }

    /// Gives the names of those that were running.
    fn stop_only(&mut self, overload: &Overload, chosen: impl Fn(&Rule) -> bool) -> Vec<Name> {
        let mut stopped = Vec::new();
        for (number, node) in self.nodes.iter_mut().enumerate() {
            if let Node::Rule(running) = node
                && matches!(running.health, Health::Well(_))
                && chosen(&running.rule)
            {
                running.stop(overload.clone(), self.agenda.counts[number]);
                self.timers.cancel(number as Slot);
                self.stops += 1;
                stopped.push(running.rule.name.clone());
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
        let Node::Rule(running) = &mut self.nodes[node] else { return };
        let running = &mut **running;
        let Running { health: Health::Well(operator), output, begins, .. } = running else {
            return;
        };
        if until <= *begins {
            return;
        }
        if std::mem::replace(&mut running.batch, self.batch) != self.batch {
            output.begin_batch();
        }
        let step = Step {
            from: self.position.max(*begins),
            until,
            clocks_until,
            tables: &self.tables,
            faults: &running.faults,
            memory_limit_bytes: self.memory_limit_bytes,
            begins: *begins,
            input,
            streams: &self.streams,
            filters: &self.filters,
            patterns: &self.patterns,
        };
        let fed = operator.feed(&step, output);
        let decided = operator.undecided_from().unwrap_or(until);
        let decided = fed.as_ref().err().map_or(decided, |overload| overload.at.min(decided));
        let outcome = fed.and_then(|()| {
            step.check_memory(decided, operator.memory_bytes() + output.memory_bytes())
        });
        self.timers.set(node as Slot, operator.next_deadline().unwrap_or(Time::MAX).max(until));

        let stream = running.stream;
        let count = self.streams.produce(stream, |results| output.release(decided, results));
        if count > 0 {
            running.results += count as u64;
            self.filters.run(stream, self.streams.events(stream, input), &mut self.agenda);
        }
        if let Err(overload) = outcome {
            let name = running.rule.name.clone();
            self.stop_rules(&overload, |rule| rule.name == name);
        }
    }

    fn write_table(&mut self, node: usize, input: &[Events]) {
        let Node::Table(writes) = &mut self.nodes[node] else { return };
        if writes.is_dropped {
            return;
        }
        let table = &mut self.tables[writes.table];
        writes.apply(table, self.position, &self.streams, input);
        if !writes.order.is_empty() {
            writes.watchers.iter().for_each(|&watcher| self.agenda.add(watcher));
        }
        if table.memory_bytes() > self.memory_limit_bytes {
            *table = Table::empty(&writes.definition);
            writes.is_dropped = true;
            let name = writes.definition.name.clone();
            let what = format!("table `{name}`");
            let overload = Overload::memory(self.position, &what, self.memory_limit_bytes);
            self.stop_rules(&overload, |rule| rule.tables().contains(&name));
        }
    }

    /// Gives the results that wait only for earlier ones to be decided.
    pub(crate) fn release_held(&mut self, deliver: &mut Deliver<'_>) {
        for node in &mut self.nodes {
            if let Node::Rule(running) = node {
                let release =
                    |results: &mut Results| running.output.release(self.position, results);
                running.results += self.streams.produce(running.stream, release) as u64;
            }
        }
        self.streams.clear(deliver);
    }

    /// The position before which the results of that node's rule are complete.
    pub(crate) fn results_until(&self, node: usize) -> Time {
        match &self.nodes[node] {
            Node::Rule(running) => running.undecided_from().unwrap_or(self.position),
            Node::Table(_) => self.position,
        }
    }

    pub(crate) fn is_stopped(&self, node: usize) -> bool {
        matches!(&self.nodes[node], Node::Rule(own) if matches!(own.health, Health::Stopped(..)))
    }

    /// Each rule's node and name.
    pub(crate) fn rule_names(&self) -> impl Iterator<Item = (usize, &Name)> {
        self.rules().map(|(node, running)| (node, &running.rule.name))
    }

    pub(crate) fn status(&self) -> impl Iterator<Item = RuleStatus> {
        self.rules().map(|(node, running)| running.status(self.agenda.counts[node]))
    }

    fn rules(&self) -> impl Iterator<Item = (usize, &Running)> {
        self.nodes.iter().enumerate().filter_map(|(number, node)| match node {
            Node::Rule(running) => Some((number, &**running)),
            Node::Table(_) => None,
        })
    }
}
