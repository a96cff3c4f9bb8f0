//! Writes a stage's results to its rules' streams and to the result log.

use std::cell::Cell;
use std::collections::BTreeMap;

use fogcep_engine::Engine;
use fogcep_model::columns::{Cursor, EventId, Events, Origin, Results};
use fogcep_model::key::{Key, KeyHash, key_of};
use fogcep_model::rules::{Program, Rule};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Assignment, Gap, scoped};
use fogcep_store::Journal;

use super::absences::Absences;
use super::correction::{Correction, KeyResults, Row, Word, Yield};
use super::forgotten::{Forgotten, Owner};
use super::healed::Healed;
use super::outages;
use super::state::Fed;
use crate::clock::earliest;
use crate::codec::next_idle_step;
use crate::late::changes::Mark;
use crate::result_log::{ResultBatch, ResultLog, StageId, Verdict};
use crate::sink::Keying;
use crate::streams::{Demand, Streams, gap};

pub(super) struct Output {
    pub(super) assignment: Assignment,
    /// The time from which the cloud decides each key that has left this home.
    moved: BTreeMap<KeyHash, Time>,
    /// How many final results were given since this was last taken.
    pub(super) result_count: Cell<u64>,
    /// The spans in which a result says `missing`, each with the end of the gap behind it.
    doubtful: Vec<(Gap, Time)>,
    pub(super) forgotten: Forgotten,
    pub(super) healed: Healed,
    /// The end of the last gap that has one.
    pub(super) last_gap_end: Option<Time>,
    /// The outages behind the results, each with whether it makes them doubtful.
    outages: Vec<(Gap, bool)>,
}

impl Output {
    pub(super) fn new(assignment: Assignment) -> Self {
        Self {
            moved: moved_keys(&assignment),
            result_count: Cell::default(),
            assignment,
            doubtful: Vec::new(),
            forgotten: Forgotten::default(),
            healed: Healed::default(),
            last_gap_end: None,
            outages: Vec::new(),
        }
    }

    pub(super) fn follow(&mut self, assignment: Assignment) {
        (self.moved, self.assignment) = (moved_keys(&assignment), assignment);
    }

    /// They count from the next [`mark_doubtful`](Self::mark_doubtful) on.
    pub(super) fn set_outages(&mut self, known: &[Gap]) {
        self.outages = outages::for_results(known, &self.assignment.stage);
    }

    pub(super) fn stage_id(&self) -> StageId {
        (self.assignment.stage.name.clone(), self.assignment.incarnation)
    }

    /// Each rule, with the name of its stream in the journal.
    pub(super) fn streams(&self) -> impl Iterator<Item = (&Rule, Name)> {
        let stage = &self.assignment.stage;
        let name = |rule: &Rule| {
            if stage.is_at_home() {
                stage.name.clone()
            } else {
                scoped(&rule.name, stage.scope.as_ref())
            }
        };
        stage.program.rules.iter().map(move |rule| (&**rule, name(rule)))
    }

    /// A home's streams stay empty, so that it begins wherever the cloud says.
    pub(super) fn advance(&self, stream: &Name, until: Time, journal: &mut Journal) {
        if !self.assignment.stage.is_at_home() {
            journal.advance(stream, until, false);
        }
    }

    /// Makes a result batch of the results from `from` on that are not yet in the journal.
    pub(super) fn prepare(
        &self,
        mut results: Results,
        from: Time,
        journal: &Journal,
    ) -> Option<(&Rule, Name, ResultBatch)> {
        let (rule, stream) = self.streams().find(|(rule, _)| rule.name == results.events.stream)?;
        take_before(&mut results, journal.watermark(&stream).max(from));
        Some((rule, stream, self.batch_of(rule, results)))
    }

    fn batch_of(&self, rule: &Rule, Results { mut events, ids }: Results) -> ResultBatch {
        // The origin orders results of equal time from different copies of a rule by their scopes.
        let scope = self.assignment.stage.scope.as_deref().filter(|_| rule.at.is_some());
        events.origins.fill(scope.map(Origin::new).unwrap_or_default());
        ResultBatch {
            cursor: Cursor::START,
            stage: self.stage_id(),
            events,
            ids,
            verdict: Verdict::PLAIN,
            previous: None,
            sends: rule.sends.clone(),
            keying: Keying::of(rule),
        }
    }

    /// Stages results in the log, except those that the cloud gives in a home's place.
    fn emit(&self, log: &mut ResultLog, journal: &mut Journal, batch: &ResultBatch) {
        self.result_count.update(|count| count + batch.first_finals());
        if self.moved.is_empty() {
            return log.emit(journal, batch);
        }
        let key_count = self.assignment.stage.program.rules[0].key_count();
        let is_own = |row: &usize| {
            let from = self.moved.get(&KeyHash::of(&batch.key(*row, key_count)));
            from.is_none_or(|&from| batch.first_time(*row) < from)
        };
        log.emit(
            journal,
            &batch.select(Vec::from_iter((0..batch.ids.len()).filter(is_own)).into_iter()),
        );
    }

    /// Stages changes for the rules that read these results. None reads those of a home.
    fn file(&self, changes: Events, mark: Mark, streams: &mut Streams) {
        if !self.assignment.stage.is_at_home() {
            streams.late.file(changes, mark, &mut streams.journal);
        }
    }

    /// Makes a batch of what a silence alarm says about an absent node.
    pub(super) fn about_node(&self, rule: &Rule, results: Results, node: &Name) -> ResultBatch {
        let verdict = Verdict { missing: vec![node.clone()], ..Verdict::PLAIN };
        ResultBatch {
            verdict,
            keying: Some(Keying::new(rule, true)),
            ..self.batch_of(rule, results)
        }
    }

    /// Stages the results of a stage that was fed, and settles the provisional results that its
    /// engine has passed.
    pub(super) fn publish(
        &mut self,
        Fed { mut results, mut detached, decided, from, published, position, undecided_from }: Fed,
        engine: &Engine,
        absences: &mut Absences,
        log: &mut ResultLog,
        (node, streams): (&Name, &mut Streams),
    ) {
        if let Some(since) = self.last_gap_end {
            self.healed.take(decided, since, &mut streams.journal);
        }
        if let Some(from) = detached.overloaded {
            let lost = gap(node, &self.assignment.stage.name, from..position.next());
            absences.add_gaps(vec![lost], &mut streams.journal);
            self.mark_doubtful(absences.gaps(), streams);
        }
        let mut timely = Vec::new();
        for KeyResults { results: own, late_until, .. } in &mut detached.results {
            let watermark = self.streams().find(|(rule, _)| rule.name == own.events.stream);
            let watermark =
                watermark.map_or(published, |(_, name)| streams.journal.watermark(&name));
            let late = take_before(own, watermark.max(published).max(*late_until));
            timely.push(std::mem::replace(own, late));
        }
        self.publish_late(detached, position, log, streams);
        self.merge(&mut results, timely);

        let (mut ends, journal) = (BTreeMap::new(), &mut streams.journal);
        for results in results.into_iter().filter(|results| !results.ids.is_empty()) {
            let Some((rule, stream, mut batch)) = self.prepare(results, Time::MIN, journal) else {
                continue;
            };
            if self.doubtful.is_empty() && self.forgotten.is_empty() {
                self.emit(log, journal, &batch);
            } else {
                let (events, times) = (&batch.events, &batch.events.times);
                let verdict = |row: usize| Verdict {
                    missing: self.missing(&key(rule, events, row), times[row], times[row] < from),
                    ..Verdict::PLAIN
                };
                let parts = batch.judged(|row| Some(verdict(row)));
                parts.iter().for_each(|part| self.emit(log, journal, part));
            }
            ends.extend(batch.events.times.last().map(|last| (stream.clone(), last.next())));
            if !self.assignment.stage.is_at_home() {
                batch.events.stream = stream;
                journal.append(batch.events);
            }
        }
        for (rule, stream) in self.streams() {
            let until = engine.results_until(&rule.name);
            // A stopped rule keeps its watermark, so that its readers do not take it for silent.
            if !engine.is_overloaded(&rule.name) {
                self.advance(&stream, until, journal);
            } else if let Some(last) = ends.get(&stream) {
                self.advance(&stream, *last, journal);
            }
        }
        self.settle(engine, undecided_from, log, journal);
    }

    /// Retracts the provisional results before `limit` that the engine has passed without giving them.
    pub(super) fn settle(
        &self,
        engine: &Engine,
        limit: Time,
        log: &mut ResultLog,
        journal: &mut Journal,
    ) {
        for rule in &self.assignment.stage.program.rules {
            let until = engine.results_until(&rule.name).min(limit);
            log.retract_before(journal, &self.stage_id(), &rule.name, until);
        }
    }

    /// Adds the results of detached keys to the engine's, in the order that one engine would give.
    fn merge(&self, all: &mut Vec<Results>, mut more: Vec<Results>) {
        more.retain(|results| !results.ids.is_empty());
        for (rule, _) in self.streams() {
            let is_own = |results: &mut Results| results.events.stream == rule.name;
            let own = Vec::from_iter(more.extract_if(.., is_own));
            if own.is_empty() {
                continue;
            }
            let mut mixed = Results::new(rule);
            for part in all.extract_if(.., is_own).chain(own) {
                mixed.extend(&part, 0..part.ids.len());
            }
            let (events, mut order) = (&mixed.events, Vec::from_iter(0..mixed.ids.len()));
            let key = |row| Vec::from_iter((0..rule.key_count()).map(|key| events.value(row, key)));
            order.sort_by_cached_key(|&row| (events.times[row], key(row)));
            let mut sorted = Results::new(rule);
            sorted.extend(&mixed, order.into_iter());
            sorted.events.number();
            all.push(sorted);
        }
    }

    /// Stages new results that lie behind their stream's watermark, while the stage is at `position`.
    pub(super) fn publish_late(
        &self,
        given: Yield,
        position: Time,
        log: &mut ResultLog,
        streams: &mut Streams,
    ) {
        let revisions = BTreeMap::from_iter(given.revisions);
        for KeyResults { results, lag, .. } in given.results {
            let mut own = self.streams().filter(|(rule, _)| rule.name == results.events.stream);
            let Some((rule, stream)) = own.next().filter(|_| !results.ids.is_empty()) else {
                continue;
            };
            let batch = self.batch_of(rule, results);
            let verdict = |row: usize| Verdict {
                revision: revisions.get(&batch.ids[row]).copied().unwrap_or(0),
                late: true,
                lag,
                missing: self.missing(
                    &key(rule, &batch.events, row),
                    batch.events.times[row],
                    rule.look_ahead() > Duration::ZERO,
                ),
                ..Verdict::PLAIN
            };
            batch
                .judged(|row| Some(verdict(row)))
                .iter()
                .for_each(|part| self.emit(log, &mut streams.journal, part));
            let key_count = Some(rule.key_count());
            let mark = Mark { heard: position, withdraws: false, key_count, moved_from: None };
            self.file(Events { stream, ..batch.events }, mark, streams);
        }
    }

    /// Stages a correction of one key of the rule with that number, whose clock trails by `lag`.
    pub(super) fn correct(
        &self,
        rule: usize,
        Correction { words, withdrawn, added }: Correction,
        (position, lag): (Time, Duration),
        log: &mut ResultLog,
        streams: &mut Streams,
    ) {
        let (rule, stream) = self.streams().nth(rule).expect("the rule is the stage's");
        let batch_of = |rows: &mut dyn Iterator<Item = &Row>| {
            let mut results = Results::new(rule);
            for Row { id, time, values } in rows {
                results
                    .events
                    .push(EventId { time: *time, origin: Origin::default(), ordinal: 0 }, values);
                results.ids.push(*id);
            }
            self.batch_of(rule, results)
        };
        for run in words
            .chunk_by(|a, b| a.verdict == b.verdict && a.previous.is_some() == b.previous.is_some())
        {
            let previous =
                batch_of(&mut run.iter().filter_map(|word| word.previous.as_ref())).events;
            let batch = ResultBatch {
                verdict: Verdict { lag, ..run[0].verdict.clone() },
                previous: (!previous.is_empty()).then_some(previous),
                ..batch_of(&mut run.iter().map(|word| &word.row))
            };
            self.emit(log, &mut streams.journal, &batch);
        }
        let former = |word: &Word| Some((word.row.id, word.previous.as_ref()?.time));
        let former = BTreeMap::from_iter(words.iter().filter_map(former));
        let moved_from = |row: &Row| former.get(&row.id).copied().filter(|&own| own != row.time);
        let added = added.chunk_by(|a, b| moved_from(a) == moved_from(b)).map(|run| (run, false));
        for (rows, withdraws) in [(&withdrawn[..], true)].into_iter().chain(added) {
            let events = Events { stream: stream.clone(), ..batch_of(&mut rows.iter()).events };
            let (key_count, moved_from) =
                (Some(rule.key_count()), rows.first().and_then(moved_from));
            let mark = Mark { heard: position, withdraws, key_count, moved_from };
            self.file(events, mark, streams);
        }
    }

    /// Records what the result streams lack when new versions of the rules take over at `position`.
    /// They lack the new columns, and all results since an overloaded rule was stopped.
    pub(super) fn hand_over(
        &self,
        engine: &Engine,
        new: &Program,
        position: Time,
        node: &Name,
        Streams { journal, gaps, .. }: &mut Streams,
    ) {
        for ((old, stream), status) in self.streams().zip(engine.status()) {
            let fields = new.rule(&old.name).into_iter().flat_map(|rule| rule.fields.iter());
            for field in fields.filter(|field| !old.fields.contains(field)) {
                gaps.add_field(journal, &stream, field, position);
            }
            if status.overloaded.is_some() {
                let from = journal.watermark(&stream);
                gaps.add(journal, gap(node, &stream, from..position));
            }
        }
    }

    /// Records the spans in which the stage's gaps may have changed its results. The
    /// rules that read those results get these spans as gaps of their own.
    pub(super) fn mark_doubtful(&mut self, mut gaps: Vec<Gap>, streams: &mut Streams) {
        let ends = Vec::from_iter(gaps.iter().map(|gap| gap.until));
        let of_keys = self.forgotten.all().filter(|(_, owner)| *owner == Owner::Stage);
        let all_ends = of_keys.map(|(gap, _)| gap.until).chain(ends.iter().copied());
        self.last_gap_end = all_ends.filter(|end| end.is_finite()).max();
        gaps.iter_mut().for_each(|gap| gap.until = self.doubt_ends((gap, Owner::Stage)));
        let doubt = |own: (&Gap, Owner)| Gap { until: self.doubt_ends(own), ..own.0.clone() };
        gaps.extend(self.forgotten.all().map(doubt));
        for (_, stream) in self.streams() {
            let all = gaps.iter().chain(self.outages.iter().map(|(outage, _)| outage));
            streams.gaps.set_doubtful(&stream, all.cloned().collect());
        }
        let outages = self.outages.iter().filter(|own| own.1);
        let outages = outages.map(|(outage, _)| (outage.clone(), outage.until));
        self.doubtful = gaps.into_iter().zip(ends).chain(outages).collect();
    }

    /// The time from which a gap can no longer affect a result.
    fn doubt_ends(&self, (gap, owner): (&Gap, Owner)) -> Time {
        match &self.assignment.stage.program.rules[..] {
            _ if owner == Owner::Predecessor => gap.until,
            [rule] => rule.reach().map_or(Time::MAX, |reach| gap.until + reach),
            _ => Time::MAX,
        }
    }

    /// The nodes whose gaps may affect a result of that key and time. For a result that later input
    /// has decided, every gap counts that has not ended by its time.
    pub(super) fn missing(&self, key: &Key, time: Time, is_decided_later: bool) -> Vec<Name> {
        let of_stage = self.doubtful.iter().filter(|(gap, _)| time < gap.until);
        let of_stage = of_stage.map(|(gap, end)| (gap, *end));
        let of_key = self.forgotten.of(key).filter(|&own| time < self.doubt_ends(own));
        let all = of_stage.chain(of_key.map(|(gap, _)| (gap, gap.until)));
        let begun = all.filter(|(gap, _)| gap.from <= time || is_decided_later);
        let lasting = begun.filter(|&(_, end)| !self.healed.is_decided(key, end, time));
        let mut nodes = Vec::from_iter(lasting.map(|(gap, _)| gap.node.clone()));
        nodes.sort();
        nodes.dedup();
        nodes
    }

    /// The nearest watermark beyond `position` that would make `engine` give a result, or that a
    /// reader of the results waits for.
    pub(super) fn next_need(
        &self,
        engine: &Engine,
        position: Time,
        demand: &Demand,
    ) -> Option<Time> {
        let readers = self.streams().map(|(_, stream)| demand.of(&stream));
        let idle = next_idle_step(position).unwrap_or(step_after(position));
        let all = readers.chain([engine.next_deadline().map(Time::next), Some(idle)]);
        earliest(all.map(|time| time.filter(|&time| time > position)))
    }
}

fn moved_keys(assignment: &Assignment) -> BTreeMap<KeyHash, Time> {
    assignment.moved.iter().map(|moved| (KeyHash::of(&moved.key), moved.from)).collect()
}

fn key(rule: &Rule, results: &Events, row: usize) -> Key {
    key_of(results, &Vec::from_iter(0..rule.key_count()), row)
}

/// Removes and returns the results before `time`.
fn take_before(results: &mut Results, time: Time) -> Results {
    match results.events.count_before(time) {
        0 => Results { events: results.events.empty_like(), ids: Vec::new() },
        count => Results {
            events: results.events.take_before(time),
            ids: results.ids.drain(..count).collect(),
        },
    }
}

/// The nearest position beyond this one. Unlike [`Time::next`], it leaves the infinite past.
pub(super) fn step_after(position: Time) -> Time {
    Time::from_micros(position.micros().saturating_add(1))
}
