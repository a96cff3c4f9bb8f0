//! The engine, which turns batches of events into batches of results.

mod backlog;
mod checkpoint;
mod drive;
mod outbox;
mod split;

use std::sync::Arc;

use fogcep_model::columns::{Batch, Events, Results};
use fogcep_model::key::Key;
use fogcep_model::rules::{Program, Rule, Slicing, Source, Stream};
use fogcep_model::{Duration, Field, Name, Time};
use foldhash::HashMap;

use self::backlog::Backlog;
pub use self::checkpoint::RestoreError;
pub use self::drive::{Input, Stride};
use self::outbox::Outbox;
use self::split::Part;
use crate::pipeline::{Bounds, Pipeline};
use crate::{Mechanism, Options, Outage, Overload, RuleStatus};

/// A schedule ticks at most once a minute, so a batch this long stays within the limit on ticks.
const LONGEST_TICKING_BATCH: Duration = Duration::from_seconds(180 * 86_400);

/// Runs a program's rules over batches of events.
///
/// Call [`feed`](Self::feed) with each batch, and [`drain_batches`](Self::drain_batches) after it.
/// When no events come, feed an empty batch once time has passed
/// [`next_deadline`](Self::next_deadline). The engine reads no clock, and its results do not
/// depend on how the input is cut into batches.
pub struct Engine {
    /// Each pipeline depends only on those before it.
    feeders: Vec<Feeder>,
    /// The fields of each declared stream, and of each rule's slice rows.
    fields: HashMap<Name, Arc<[Field]>>,
    rules: HashMap<Name, Address>,
    outbox: Outbox,
    watermark: Time,
    clocks_until: Time,
    /// This is false while the rules wait for their first event.
    has_begun: bool,
    is_reference: bool,
    takes_slices: bool,
    memory_limit_bytes: usize,
}

/// A pipeline, and how it is fed.
struct Feeder {
    pipeline: Pipeline,
    /// This is None if the pipeline takes each batch as it comes.
    backlog: Option<Backlog>,
    is_cycle: bool,
    /// The rules of other pipelines whose results this one reads.
    upstream: Vec<Address>,
    /// For each of the pipeline's streams that is one of its rules, that rule's number.
    rule_numbers: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Address {
    /// The rule's place in the program.
    number: usize,
    feeder: usize,
    node: usize,
}

impl Engine {
    /// An engine with no state.
    pub fn new(program: &Program, options: Options) -> Self {
        let numbers: HashMap<&Name, usize> =
            program.rules.iter().map(|rule| &rule.name).zip(0..).collect();
        let mut rules: HashMap<Name, Address> = HashMap::default();
        let mut feeders = Vec::new();
        let named = |stream: &Arc<Stream>| (stream.name.clone(), stream.fields.clone());
        let mut fields: HashMap<_, _> = program.streams.iter().map(named).collect();
        for Part { mut program, is_cycle } in split::split(program) {
            let sliced = program.rules.iter().filter(|_| options.takes_slices);
            let rows: Vec<_> = sliced.filter_map(|rule| slice_rows(rule, &program)).collect();
            fields.extend(rows.iter().map(named));
            program.streams.extend(rows);
            program.streams.sort_by(|a, b| a.name.cmp(&b.name));
            let mut pipeline = Pipeline::new(&program, &options);
            if is_cycle {
                let cause = "FILL LINEAR in a cycle would wait for its own results";
                pipeline.stop_rules(&Overload::new(Time::MIN, cause), split::may_decide_late);
            }
            let inputs = program.streams.iter();
            let upstream: Vec<_> = inputs.filter_map(|s| rules.get(&s.name).copied()).collect();
            let mut rule_numbers = vec![0; program.streams.len() + program.rules.len()];
            for (node, name) in pipeline.rule_names() {
                let number = numbers[name];
                rules.insert(name.clone(), Address { number, feeder: feeders.len(), node });
                rule_numbers[pipeline.streams().number(name).expect("a rule is a stream")] = number;
            }
            let backlog = (is_cycle || !upstream.is_empty()).then(|| Backlog::new(&program));
            pipeline.start_at(Time::MIN);
            feeders.push(Feeder { pipeline, backlog, is_cycle, upstream, rule_numbers });
        }
        Self {
            feeders,
            fields,
            rules,
            outbox: Outbox::new(program),
            watermark: Time::MIN,
            clocks_until: Time::MAX,
            has_begun: options.start.is_some(),
            is_reference: options.mechanism == Mechanism::Reference,
            takes_slices: options.takes_slices,
            memory_limit_bytes: options.rule_memory_bytes,
        }
    }

    /// Takes the batch's events, and runs every timer before `batch.until`.
    ///
    /// Events of streams that no rule reads are ignored, and fields are matched by name and type.
    /// Events before the last batch's `until` are *backfill*, which only patterns and alarms of
    /// [plain silence](Rule::plain_silence) take.
    ///
    /// With [`Options::takes_slices`], a rule's slice rows come as the events of the stream that
    /// [`Slicing::stream_of`] names. Each row must come once, before any of its windows has closed.
    ///
    /// # Panics
    /// If the batch has an event that is not before its `until`, or two entries for one stream.
    pub fn feed(&mut self, batch: &Batch) {
        assert!(batch.last_time().is_none_or(|last| last < batch.until), "an event is too new");
        // A sparse recording may be one batch that spans years. It is cut up, so that its ticks are
        // not mistaken for a jump in time.
        let too_long = |batch: &Batch| {
            let end = batch.first_time()? + LONGEST_TICKING_BATCH;
            (batch.last_time()? >= end).then_some(end)
        };
        if too_long(batch).is_none()
            || !self.feeders.iter().any(|feeder| feeder.pipeline.has_schedules())
        {
            return self.feed_whole(batch);
        }
        let mut rest = batch.clone();
        while let Some(end) = too_long(&rest) {
            self.feed_whole(&rest.take_before(end));
        }
        self.feed_whole(&rest);
    }

    fn feed_whole(&mut self, batch: &Batch) {
        if !self.has_begun
            && let Some(first) = batch.first_time()
        {
            self.has_begun = true;
            self.feeders
                .iter_mut()
                .for_each(|feeder| feeder.pipeline.start_at(first.max(self.watermark)));
        }
        self.watermark = self.watermark.max(batch.until);
        if !self.has_begun {
            return;
        }
        let fields = |events: &Events| self.fields.get(&events.stream);
        let fits = |events: &Events| fields(events).is_none_or(|own| *own == events.fields);
        if batch.streams.iter().all(fits) {
            self.advance(&batch.streams, false);
        } else {
            let conform = |events: &Events| Some(events.clone().conform(fields(events)?));
            self.advance(&Vec::from_iter(batch.streams.iter().filter_map(conform)), false);
        }
    }

    /// Ends the input although windows may be open. Those windows give nothing, but results that
    /// waited for `FILL LINEAR` are released.
    pub fn stop(&mut self) {
        if self.has_begun {
            self.advance(&[], true);
        }
    }

    fn advance(&mut self, input: &[Events], is_last: bool) {
        let clocks_until = self.clocks_until;
        for number in 0..self.feeders.len() {
            let upstream = self.feeders[number].upstream.iter().filter(|_| !is_last);
            let until =
                upstream.map(|&rule| self.complete_until(rule)).fold(self.watermark, Time::min);
            let [feeder, later @ ..] = &mut self.feeders[number..] else { unreachable!() };
            let Feeder { pipeline, backlog, is_cycle, rule_numbers, .. } = feeder;
            let deliver = &mut |stream: usize, results: &mut Results| {
                let backlogs = later.iter_mut().filter_map(|feeder| feeder.backlog.as_mut());
                backlogs.for_each(|backlog| backlog.add(&results.events));
                self.outbox.add(rule_numbers[stream], results);
            };
            let until = until.max(pipeline.watermark());
            pipeline.begin_batch();
            match backlog {
                None => pipeline.step(input, Bounds { until, clocks_until }, deliver),
                Some(backlog) => {
                    let declared = input.iter().filter(|e| self.fields.contains_key(&e.stream));
                    declared.for_each(|events| backlog.add(events));
                    let mut reached = None;
                    while reached != Some(until) {
                        let busy = pipeline.next_deadline(clocks_until).into_iter();
                        let busy = busy.chain(backlog.first_time()).min().filter(|_| *is_cycle);
                        // `Time::next` would stay at `Time::MIN`, where a rule without a start begins.
                        let next = busy.map_or(until, |busy| {
                            Time::from_micros(busy.micros().saturating_add(1))
                        });
                        let next = next.clamp(pipeline.watermark(), until);
                        let bounds = Bounds { until: next, clocks_until };
                        pipeline.step(backlog.take_before(next), bounds, deliver);
                        reached = Some(next);
                    }
                    if backlog.memory_bytes() > self.memory_limit_bytes {
                        backlog.take_before(Time::MAX);
                        let what = "input, which waits for FILL LINEAR,";
                        let overload = Overload::memory(until, what, self.memory_limit_bytes);
                        pipeline.stop_rules(&overload, |_| true);
                    }
                }
            }
            if is_last {
                pipeline.release_held(deliver);
            }
        }
    }

    /// The results since the last drain, for each rule that has any, in the program's order.
    pub fn drain_batches(&mut self) -> impl Iterator<Item = Results> + use<> {
        let mut drained = Vec::new();
        self.outbox.drain(|results| {
            let none = Results { events: results.events.empty_like(), ids: Vec::new() };
            drained.push(std::mem::replace(results, none));
        });
        drained.into_iter()
    }

    /// As [`drain_batches`](Self::drain_batches), but it only lends the results, and so allocates
    /// nothing.
    pub fn drain_with(&mut self, mut read: impl FnMut(&Results)) {
        self.outbox.drain(|results| read(results));
    }

    /// The watermark of a rule's results. That is the last batch's `until`, unless the rule has
    /// `FILL LINEAR` or depends on a rule that has.
    pub fn results_until(&self, rule: &str) -> Time {
        match self.rules.get(rule) {
            Some(&rule) if self.has_begun => self.complete_until(rule),
            _ => self.watermark,
        }
    }

    fn complete_until(&self, rule: Address) -> Time {
        self.feeders[rule.feeder].pipeline.results_until(rule.node)
    }

    /// A batch without events gives no result unless its `until` lies beyond this.
    pub fn next_deadline(&self) -> Option<Time> {
        let pipelines =
            self.feeders.iter().filter(|_| self.has_begun).map(|feeder| &feeder.pipeline);
        // A pipeline that has stayed behind goes on when a deadline upstream is met.
        let deadlines = pipelines.filter_map(|pipeline| pipeline.next_deadline(self.clocks_until));
        deadlines.filter(|&deadline| deadline >= self.watermark).min()
    }

    /// Says that a recording's last event has that time. Alarms, schedules and `FILL` stop after
    /// it, because the end of a file is not silence. Call it before feeding beyond that time; then
    /// an empty batch until [`Time::MAX`] closes the open windows and completes the absences.
    pub fn end_recording_at(&mut self, last_event_time: Time) {
        self.clocks_until = last_event_time.next();
    }

    /// As [`feed`](Self::feed). Also returns the key and the time of each event that leaves its alarm
    /// clear whatever events came before, as far as `RAISE` and `CLEAR` go.
    pub fn feed_noting_decided(&mut self, batch: &Batch) -> Vec<(Key, Time)> {
        self.feeders.iter_mut().for_each(|own| own.pipeline.decided = Some(Default::default()));
        self.feed(batch);
        let noted = self.feeders.iter_mut().filter_map(|own| own.pipeline.decided.take());
        noted.flat_map(|own| own.into_inner()).collect()
    }

    /// Says when the origins did not listen, which alarms then do not take for silence. The outages
    /// are sorted by their start. They are no part of a checkpoint, and the reference ignores them.
    pub fn set_outages(&mut self, outages: &Arc<[Outage]>) {
        self.feeders.iter_mut().for_each(|feeder| feeder.pipeline.outages = outages.clone());
    }

    /// The last batch's `until`.
    pub(crate) fn watermark(&self) -> Time {
        self.watermark
    }

    #[cfg(test)]
    pub(crate) fn patterns(&self) -> &crate::pattern::Patterns {
        &self.feeders[0].pipeline.patterns
    }

    /// Counts how often a rule has been stopped.
    pub(crate) fn stops(&self) -> usize {
        self.feeders.iter().map(|feeder| feeder.pipeline.stops).sum()
    }

    /// Whether that rule has been stopped.
    pub fn is_overloaded(&self, rule: &str) -> bool {
        self.rules
            .get(rule)
            .is_some_and(|own| self.feeders[own.feeder].pipeline.is_stopped(own.node))
    }

    /// How each rule is doing, in the program's order.
    pub fn status(&self) -> Vec<RuleStatus> {
        let mut all: Vec<_> =
            self.feeders.iter().flat_map(|feeder| feeder.pipeline.status()).collect();
        all.sort_by_cached_key(|status| self.rules[&status.rule].number);
        all
    }
}

/// The stream of a rule's slice rows, if it can have any.
fn slice_rows(rule: &Rule, program: &Program) -> Option<Arc<Stream>> {
    let fields = Slicing::of(rule, program).ok()?.row_fields();
    Some(Arc::new(Stream { name: Slicing::stream_of(&rule.name), fields, source: Source::Results }))
}
