//! Matches part of a pattern near its sources, so that fewer events travel.

use std::sync::Arc;

use fogcep_model::columns::{Batch, EventId, Events};
use fogcep_model::rules::{Expr, ExprKind, Pattern, Program, Stream};
use fogcep_model::{Duration, Time};
use foldhash::HashMap;

use super::Patterns;
use super::matcher::Matcher;
use super::model::Side;
use super::search::{Context, Floor, Flow};
use super::selection::{Candidate, Sink};
use super::store::{Head, KeyHash};
use crate::expr::{Faults, contains};
use crate::filter::{Filters, Subscription};
use crate::setup::Setup;
use crate::state::{Position, vec_bytes};
use crate::step::Step;
use crate::streams::Streams;
use crate::{Options, Overload};

/// Passes on only the events that take part in some match of a pattern, each once.
///
/// The pattern must be a nest of `SEQ` and `AND` whose steps are all `ANY`, with no `NOT` and no
/// quantifier. A rule that contains it then gives the same results from the prefilter's output as
/// from its input. `KEEP`, the skip, `HAVING` and conditions that read tables are left to that
/// rule.
///
/// A prefilter that runs into a rule's limits stays sound: from then on it passes on every event.
pub struct Prefilter {
    program: Program,
    /// This is None once the prefilter is overloaded.
    matching: Option<Box<Matching>>,
    overload: Option<Overload>,
    /// The recent events of each of the program's streams.
    held: Vec<Held>,
    window: Duration,
    until: Time,
}

struct Matching {
    matcher: Matcher,
    streams: Streams,
    filters: Filters,
    patterns: Patterns,
    subscriptions: Vec<Subscription>,
    options: Options,
}

/// The recent events of one stream that some step could take, with all their fields.
struct Held {
    events: Events,
    /// For each column, whether the input has had it.
    is_present: Vec<bool>,
    rows: HashMap<EventId, u32>,
    is_given: Vec<bool>,
    /// The rows that are given in this step.
    due: Vec<u32>,
    /// The time of the last sweep. Once that time has expired, so has everything that the sweep
    /// kept.
    swept_at: Time,
}

impl Prefilter {
    /// Makes a prefilter for a pattern over some of those streams.
    pub fn new(streams: &[Arc<Stream>], pattern: &Pattern, options: Options) -> Self {
        let mut pattern = pattern.clone();
        let reads_table =
            |own: &Expr| contains(own, |kind| matches!(kind, ExprKind::Lookup { .. }));
        pattern.variables.iter_mut().for_each(|own| own.conditions.retain(|c| !reads_table(c)));
        let mut program = Program { streams: streams.into(), ..Program::default() };
        program
            .streams
            .retain(|stream| pattern.variables.iter().any(|own| own.stream == stream.name));
        program.streams.sort_by(|a, b| a.name.cmp(&b.name));
        program.streams.dedup_by(|a, b| a.name == b.name);
        let (matching, overload) = match Matching::new(&program, &pattern, options) {
            Ok(matching) => (Some(Box::new(matching)), None),
            Err(overload) => (None, Some(overload)),
        };
        let held = program.streams.iter().map(|stream| Held::new(stream)).collect();
        Self { program, matching, overload, held, window: pattern.within, until: Time::MIN }
    }

    /// Returns the events of the matches that complete before `batch.until`, each only once. Both
    /// the input and the output may hold events from before the last batch's `until`.
    pub fn feed(&mut self, batch: &Batch) -> Batch {
        let from = self.until;
        self.until = from.max(batch.until);
        let declared = |events: &Events| self.program.stream(&events.stream).map(|own| &own.fields);
        let conformed =
            || batch.streams.iter().filter_map(|e| Some(e.clone().conform(declared(e)?)));
        let mut passed = Batch::empty(batch.until);
        let Some(matching) = &mut self.matching else {
            conformed().for_each(|events| passed.add(events));
            return passed;
        };
        let fits = batch.streams.iter().all(|e| declared(e).is_none_or(|own| *own == e.fields));
        let copies: Vec<Events> = conformed().take(if fits { 0 } else { usize::MAX }).collect();
        let input = if fits { &batch.streams } else { &copies };
        if let Err(overload) = matching.feed(input, (from, self.until), &mut self.held) {
            (self.matching, self.overload) = (None, Some(overload));
            self.held
                .iter_mut()
                .for_each(|held| (0..held.events.len() as u32).for_each(|row| held.give(row)));
        }
        let cutoff = if self.matching.is_some() { self.until - self.window } else { Time::MAX };
        for held in &mut self.held {
            passed.add(held.take_due());
            held.sweep(cutoff, self.until);
        }
        passed
    }

    /// About how much memory the prefilter holds.
    pub fn memory_bytes(&self) -> usize {
        self.matching.as_ref().map_or(0, |matching| matching.memory_bytes(&self.held))
    }

    /// Why the prefilter passes on every event, if it does.
    pub fn overloaded(&self) -> Option<&Overload> {
        self.overload.as_ref()
    }
}

impl Matching {
    fn new(program: &Program, pattern: &Pattern, options: Options) -> Result<Self, Overload> {
        let streams = Streams::new(program);
        let (mut filters, mut patterns) =
            (Filters::new(program.streams.len()), Patterns::default());
        let mut setup =
            Setup { program, options: &options, streams: &streams, filters: &mut filters, node: 0 };
        let matcher = Matcher::new(pattern, &mut setup, &mut patterns)?;
        filters.seal();
        let subscriptions =
            patterns.store.buffers.iter().map(|buffer| buffer.subscription).collect();
        Ok(Self { matcher, streams, filters, patterns, subscriptions, options })
    }

    fn feed(
        &mut self,
        input: &[Events],
        (from, until): (Time, Time),
        held: &mut [Held],
    ) -> Result<(), Overload> {
        for (place, events) in input.iter().enumerate().filter(|(_, events)| !events.is_empty()) {
            if let Some(stream) = self.streams.admit(events, place) {
                self.filters.run(stream, events, &mut &Faults::default());
            }
        }
        self.patterns.begin_step(from);
        let begins = self.options.start.unwrap_or(Time::MIN);
        let step = Step {
            from: from.max(begins),
            until,
            clocks_until: Time::MAX,
            tables: &[],
            faults: &Faults::default(),
            memory_limit_bytes: self.options.rule_memory_bytes,
            begins,
            outages: &[],
            decided: None,
            input,
            streams: &self.streams,
            filters: &self.filters,
        };
        for &subscription in &self.subscriptions {
            let selected =
                step.selected_from(begins.max(from - self.matcher.model.window), subscription);
            held[subscription.stream()].add(selected.events, selected.rows);
        }
        let last = vec![Position::MAX; self.matcher.model.variables.len()];
        self.matcher.feed(&step, &mut self.patterns, &mut Marking { held, last })?;
        step.check_memory(until, self.memory_bytes(held))?;
        self.filters.clear();
        self.streams.clear(&mut |_, _| {});
        Ok(())
    }

    fn memory_bytes(&self, held: &[Held]) -> usize {
        self.matcher.memory_bytes() + held.iter().map(Held::memory_bytes).sum::<usize>()
    }
}

impl Held {
    fn new(stream: &Stream) -> Self {
        let events = Events::new(stream.name.clone(), stream.fields.clone());
        let (is_present, (rows, is_given, due)) =
            (vec![false; stream.fields.len()], Default::default());
        Self { events, is_present, rows, is_given, due, swept_at: Time::MIN }
    }

    /// Adds those rows, unless their events are held already.
    fn add(&mut self, events: &Events, rows: &[u32]) {
        let mut new = Vec::with_capacity(rows.len());
        for row in rows.iter().map(|&row| row as usize) {
            self.rows.entry(events.id(row)).or_insert_with(|| {
                new.push(row);
                (self.events.len() + new.len() - 1) as u32
            });
        }
        for (is_present, column) in self.is_present.iter_mut().zip(&events.columns) {
            *is_present |= !new.is_empty() && !column.is_absent();
        }
        self.events.extend(events, new.iter().copied());
        self.is_given.resize(self.events.len(), false);
    }

    fn give(&mut self, row: u32) {
        if !std::mem::replace(&mut self.is_given[row as usize], true) {
            self.due.push(row);
        }
    }

    fn take_due(&mut self) -> Events {
        self.due.sort_unstable_by_key(|&row| self.events.id(row as usize));
        let mut due = self.events.empty_like();
        due.project(|field| self.is_present[field]);
        due.extend(&self.events, self.due.iter().map(|&row| row as usize));
        self.due.clear();
        due
    }

    /// Once a window, drops the events before `cutoff`.
    fn sweep(&mut self, cutoff: Time, now: Time) {
        if self.swept_at < cutoff {
            let kept = (0..self.events.len()).filter(|&row| self.events.times[row] >= cutoff);
            self.is_given = kept.clone().map(|row| self.is_given[row]).collect();
            self.events = self.events.select(kept);
            self.rows =
                (0..self.events.len()).map(|row| (self.events.id(row), row as u32)).collect();
            self.swept_at = now;
        }
    }

    fn memory_bytes(&self) -> usize {
        self.events.size_bytes()
            + self.rows.capacity() * size_of::<(EventId, u32)>()
            + vec_bytes(&self.is_given)
    }
}

/// Marks the events of each match as due.
struct Marking<'a> {
    held: &'a mut [Held],
    /// Each variable's event in the previous match, which need not be marked again.
    last: Vec<Position>,
}

impl Sink for Marking<'_> {
    fn floor(&self, _: KeyHash) -> Option<Floor> {
        None
    }

    fn refuses_start(&self, _: &Head) -> bool {
        false
    }

    fn begin(&mut self, _: Time, _: Side) {}

    fn offer(&mut self, cx: &Context<'_>, _: usize, candidate: Candidate<'_>) -> Flow {
        for (variable, event) in candidate.all() {
            if std::mem::replace(&mut self.last[variable], event) != event {
                let head = cx.head(variable, event);
                let held = &mut self.held[head.stream as usize];
                held.give(held.rows[&head.id()]);
            }
        }
        Ok(())
    }

    fn finish(&mut self, _: &Context<'_>) -> Result<(), Overload> {
        Ok(())
    }
}
