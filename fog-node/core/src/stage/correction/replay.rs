//! Runs some keys of a stage again, from a saved state and over the journals.

use std::collections::BTreeMap;
use std::ops::Range;

use fogcep_model::columns::{Batch, Cursor, Events, ResultId};
use fogcep_model::key::{Key, key_of};
use fogcep_model::rules::{Body, Rule};
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Cover, Digest, Gap};
use fogcep_store::{Error, Journal};

use super::compare::{Correction, Ledger, Row, Terms};
use super::detached::{KeyResults, Yield};
use super::evaluator::{Evaluator, KeyId};
use super::keys::{Replayed, Stale};
use super::sources::Sources;
use super::start::Start;
use crate::codec::Span;
use crate::flow::{FlowContext, RunningFlow};
use crate::result_log::{self, StageId};
use crate::stage::output::Output;
use crate::stage::state::State;
use crate::streams::gap;

/// Waking a key costs as much as many events do, so pulled events wait until there are this many.
const WAITING_ROWS: usize = 32_768;
/// One turn reads the result log this often, so that other keys' alerts are not held up.
const LOG_READS: usize = 8;

/// A replay lives only in memory. The keys stay stale until it ends, so a crash makes it start again.
///
/// It pulls the events from before the position at which it began, and the stage's watch brings those
/// from there on. Meanwhile it reads from the result log what stands.
pub(super) struct Replay {
    keys: BTreeMap<KeyId, Rerun>,
    began: Time,
    cover: Digest,
    /// The pull, and the position at which it ends.
    pull: Option<(RunningFlow, Time)>,
    /// The result log has been read up to this cursor.
    cursor: Cursor,
    has_read_all: bool,
    /// Whether the log is being read again, for what stood before the keys' replays begin.
    looks_back: bool,
    /// The input that the replay lacks, whichever key it may concern.
    pub(super) gaps: Vec<Gap>,
}

/// One key of a replay.
struct Rerun {
    start: Start,
    /// Its events are pulled until this time, and have come until that one.
    pull_until: Time,
    pulled: Time,
    pulled_rows: usize,
    /// The changes that came during the replay, and too late for it.
    again: Option<Stale>,
    /// The results by the number of their rule and by that rule's key.
    ledgers: BTreeMap<(usize, Key), Ledger>,
}

/// What a replay has found.
pub(super) struct Outcome {
    pub(super) replayed: Replayed,
    /// Each with the number of its rule and the lag of its key.
    pub(super) corrections: Vec<(usize, Correction, Duration)>,
    /// How many events were pulled for each key.
    pub(super) costs: Vec<(KeyId, usize)>,
}

impl Replay {
    pub(super) fn begin(
        starts: Vec<Start>,
        gaps: Vec<Gap>,
        state: &State,
        (sources, cover): (&Sources, &Cover),
        cx: &mut FlowContext,
    ) -> Self {
        let (rules, began) = (&state.rules, state.input.position);
        let rerun = |start: Start| {
            let key = start.key.key.clone();
            // What a change does to a rule of a short reach may be over long before the present.
            let reach = rules.warm_up.filter(|_| rules.look_ahead == Duration::ZERO);
            let is_past = |&end: &Time| {
                end + sources.shadow < began
                    && state.late.detached.get(&key).is_none_or(|own| end <= own.position)
            };
            let end =
                reach.map(|reach| (state.late.stale[&key].last + reach).next()).filter(is_past);
            let (pull_until, pulled) = (end.unwrap_or(began), start.pull_from);
            let ledgers = BTreeMap::new();
            (key, Rerun { start, pull_until, pulled, pulled_rows: 0, again: None, ledgers })
        };
        let cursor = starts.iter().map(|start| start.cursor).min().unwrap_or_default();
        let keys = starts.into_iter().map(rerun).collect();
        let cover_digest = cover.digest();
        let mut replay = Self {
            keys,
            began,
            cover: cover_digest,
            pull: None,
            cursor,
            has_read_all: false,
            looks_back: false,
            gaps,
        };
        replay.pull_rest(state, (sources, cover), cx);
        replay
    }

    /// Pulls what the keys still lack.
    fn pull_rest(
        &mut self,
        State { rules, late, .. }: &State,
        (sources, cover): (&Sources, &Cover),
        cx: &mut FlowContext,
    ) {
        for (key, own) in self.keys.iter_mut().filter(|(_, own)| own.pulled >= own.pull_until) {
            // Only the later events can tell whether a late one is the newest of its key.
            if own.start.key.lag > Duration::ZERO && !late.detached.contains_key(key) {
                own.pull_until = self.began;
            }
        }
        let lacking = || self.keys.iter().filter(|(_, own)| own.pulled < own.pull_until);
        let lacks_history = lacking().any(|(_, own)| own.start.lacks_history);
        let writers = cover.streams().map(|(stream, _)| stream.clone());
        let whole =
            Vec::from_iter(writers.filter(|own| lacks_history && rules.program.is_writer(own)));
        let span = |(key, own): (&KeyId, &Rerun)| Span {
            key: key.bytes.clone(),
            from: if whole.is_empty() { own.pulled } else { Time::MIN },
            until: own.pull_until,
        };
        let from = lacking().map(|(_, own)| own.pulled).min().unwrap_or(Time::MAX);
        let until = lacking().map(|(_, own)| own.pull_until).max().unwrap_or(Time::MIN);
        let spans = lacking().map(span).collect();
        self.pull = sources.pull(spans, (from, whole), cover, cx).map(|flow| (flow, until));
        *cx.moved = true;
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &KeyId> + Clone {
        self.keys.keys()
    }

    pub(super) fn contains(&self, key: &KeyId) -> bool {
        self.keys.contains_key(key)
    }

    pub(super) fn reads(&self, cover: &Cover) -> bool {
        self.cover == cover.digest()
    }

    /// The span whose events the replay pulls.
    pub(super) fn span(&self) -> Range<Time> {
        self.keys.values().map(|own| own.start.pull_from).min().unwrap_or(self.began)..self.began
    }

    /// Takes the events that the stage's watch has brought.
    pub(super) fn take_events(&mut self, watched: &Batch, rules: &Evaluator) {
        for (key, events) in rules.split(watched, |key| self.keys.contains_key(key)) {
            self.keys.entry(key).and_modify(|own| own.start.key.take_events(events));
        }
    }

    /// Takes changes that reach the stage at `position`.
    pub(super) fn take_changes(&mut self, changes: &Batch, position: Time, rules: &Evaluator) {
        for (key, mut changes) in rules.split(changes, |key| self.keys.contains_key(key)) {
            let Some(Rerun { start, pull_until, again, .. }) = self.keys.get_mut(&key) else {
                continue;
            };
            let first = start.key.position.max(start.from + rules.look_ahead);
            let behind =
                changes.take_before(if *pull_until < self.began { Time::MAX } else { first });
            start.key.take_changes(changes, position, rules);
            *again = Stale::of(&behind).map(|stale| stale.and(*again)).or(*again);
        }
    }

    /// Goes on with the pull and with the result log. Returns whether both are complete.
    pub(super) fn work(
        &mut self,
        (state, stage): (&State, &StageId),
        (sources, cover): (&Sources, &Cover),
        cx: &mut FlowContext,
    ) -> Result<bool, Error> {
        let rules = &state.rules;
        if let Some((flow, until)) = &mut self.pull
            && let Some(next) = flow.poll(cx)?
        {
            let until = *until;
            // The stage knows the outages already.
            let lost = next.gaps.iter().filter(|gap| !gap.is_outage);
            self.gaps.extend(lost.filter_map(|gap| gap.clipped(state.input.began, until)));
            self.take_pulled(&next.batch, rules);
            if next.batch.until >= until {
                self.pull.take().into_iter().for_each(|(flow, _)| flow.close(cx));
                self.pull_rest(state, (sources, cover), cx);
            } else if self.keys.values().map(|own| own.start.key.waiting_rows()).sum::<usize>()
                > WAITING_ROWS
            {
                let node = cx.settings.name.clone();
                for own in self.keys.values_mut() {
                    let until = own.pulled.min(own.start.key.clock(state.input.position, rules));
                    own.advance(until, (state, &node), &mut cx.streams.journal)?;
                }
            }
        }
        self.read_log(state, stage, cx)?;
        *cx.moved |= !self.has_read_all;
        Ok(self.pull.is_none() && self.has_read_all)
    }

    fn take_pulled(&mut self, batch: &Batch, rules: &Evaluator) {
        for (key, mut events) in rules.split(batch, |key| self.keys.contains_key(key)) {
            let Some(own) = self.keys.get_mut(&key) else { continue };
            for events in &mut events.streams {
                if !(own.start.lacks_history && rules.program.is_writer(&events.stream)) {
                    events.take_before(own.start.pull_from);
                }
            }
            own.pulled_rows += events.len();
            own.start.key.take_events(events.take_before(own.pull_until));
        }
        for own in self.keys.values_mut() {
            own.pulled = own.pulled.max(batch.until.min(own.pull_until));
        }
    }

    fn read_log(
        &mut self,
        state: &State,
        stage: &StageId,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let (rules, journal) = (&state.rules, &mut cx.streams.journal);
        for _ in 0..if self.has_read_all { usize::MAX } else { LOG_READS } {
            if self.cursor >= journal.last_cursor() {
                self.has_read_all = true;
                break;
            }
            let (batches, span) = result_log::read_stage(journal, stage, self.cursor)?;
            if span.start > self.cursor.next() && !self.looks_back {
                self.gaps.push(gap(&cx.settings.name, &stage.0, self.span()));
            }
            self.cursor = span.end.previous();
            for batch in batches.into_iter().filter(|batch| batch.about_node().is_none()) {
                let events = &batch.events;
                for row in 0..batch.ids.len() {
                    // What first lay before the rules began, and came in time, is of their earlier version.
                    if let Some(own) = self.keys.get_mut(&rules.key_of_result(events, row))
                        && batch.cursor + row > own.start.cursor
                        && let Some((ledger, row)) = own.ledger(events, row, batch.ids[row], rules)
                        && (row.time >= state.input.began
                            || batch.verdict.late
                            || ledger.has(row.id))
                    {
                        ledger.read(row, &batch.verdict);
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn want(&mut self, cx: &mut FlowContext) {
        if let Some((flow, until)) = &mut self.pull {
            flow.set_wanted(Some(*until));
            flow.want(cx);
        }
    }

    /// Brings each key up to its clock.
    pub(super) fn catch_up(&mut self, state: &State, cx: &mut FlowContext) -> Result<(), Error> {
        let (rules, position) = (&state.rules, state.input.position);
        let is_silence = rules.program.rules.iter().any(|rule| awaits_silence(rule));
        for own in self.keys.values_mut() {
            // A key's clock may go back, but that takes back no result unless it was a false silence.
            let key = &own.start.key;
            let given = own.ledgers.values().flat_map(Ledger::given);
            let standing = given.filter(|word| word.stands());
            let times = standing.map(|word| word.row.time);
            let kept = times.filter(|&time| !is_silence || time <= key.newest).max();
            let until = match own.pull_until < self.began {
                true => own.pull_until,
                false => {
                    key.clock(position, rules).max(kept.map_or(Time::MIN, Time::next)).min(position)
                }
            };
            own.advance(until, (state, &cx.settings.name), &mut cx.streams.journal)?;
        }
        Ok(())
    }

    /// Starts on the whole result log if the present or the former values of an `ON CHANGE` rule's key
    /// lie further back, since they decide what its receivers hear. Returns whether it does.
    pub(super) fn look_back(&mut self, rules: &Evaluator) -> bool {
        for Rerun { start, ledgers, .. } in self.keys.values_mut() {
            let lacks_earlier = |(&(rule, _), ledger): (&(usize, Key), &Ledger)| {
                rules.program.rules[rule].on_change.is_some() && ledger.lacks_earlier(start.from)
            };
            if start.cursor > Cursor::START && ledgers.iter().any(lacks_earlier) {
                (start.cursor, self.cursor) = (Cursor::START, Cursor::START);
                (self.looks_back, self.has_read_all) = (true, false);
            }
        }
        !self.has_read_all
    }

    /// For each key that lacks any, the input that the stage did not know to be missing.
    pub(super) fn forgotten(&self, is_known: impl Fn(&Gap) -> bool) -> BTreeMap<KeyId, Vec<Gap>> {
        let common = Vec::from_iter(self.gaps.iter().filter(|gap| !is_known(gap)));
        let of_key = |(key, Rerun { start, pull_until, .. }): (&KeyId, &Rerun)| {
            let from = start.pull_from.min(start.from);
            let common = common.iter().filter_map(|gap| gap.clipped(from, *pull_until));
            let gaps = Vec::from_iter(common.chain(start.lost.iter().cloned()));
            (!gaps.is_empty()).then(|| (key.clone(), gaps))
        };
        self.keys.iter().filter_map(of_key).collect()
    }

    /// The keys that have only their late events in some span.
    pub(super) fn partial(&self) -> impl Iterator<Item = (&KeyId, &Gap)> {
        self.keys.iter().filter_map(|(key, own)| Some((key, own.start.partial.as_ref()?)))
    }

    /// Compares the results with those that stand.
    pub(super) fn end(
        self,
        state: &State,
        output: &Output,
        forgotten: &BTreeMap<KeyId, Vec<Gap>>,
    ) -> Outcome {
        let (reach, look_ahead) = (state.rules.warm_up.unwrap_or_default(), state.rules.look_ahead);
        let (mut replayed, mut corrections, mut costs) =
            (Replayed::default(), Vec::new(), Vec::new());
        for (id, Rerun { start, pull_until, pulled_rows, again, ledgers, .. }) in self.keys {
            let Start { mut key, from, upstream, has_only_moved, .. } = start;
            let is_past = pull_until < self.began;
            let gaps = forgotten.get(&id).into_iter().flatten();
            let blind = &Vec::from_iter(gaps.map(|gap| gap.from - look_ahead..gap.until + reach));
            let missing = &|time| output.missing(&id.bytes, time, look_ahead > Duration::ZERO);
            let lag = if is_past {
                state.late.detached.get(&id).map(|own| own.lag)
            } else {
                Some(key.lag)
            };
            for ((number, _), ledger) in ledgers {
                let rule = &state.rules.program.rules[number];
                let span = from..if is_past { pull_until } else { Time::MAX };
                let published = state.engine.results_until(&rule.name).max(key.touched);
                let correction = ledger.compare(&Terms {
                    rule,
                    upstream: &upstream,
                    span,
                    blind,
                    published,
                    has_only_moved,
                    missing,
                });
                key.used_ids.extend(ledger.used_ids(&correction, key.position - look_ahead));
                corrections.extend(
                    (!correction.words.is_empty())
                        .then(|| (number, correction, lag.unwrap_or_default())),
                );
            }
            replayed.detached.extend((!is_past).then_some(key));
            replayed.stale.extend(again.map(|stale| (id.clone(), stale)));
            costs.push((id.clone(), pulled_rows));
            replayed.keys.push(id);
        }
        Outcome { replayed, corrections, costs }
    }

    pub(super) fn close(self, cx: &mut FlowContext) {
        self.pull.into_iter().for_each(|(flow, _)| flow.close(cx));
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let keys = self.keys.values().map(|own| own.start.key.memory_bytes());
        keys.chain(self.pull.iter().map(|(flow, _)| flow.memory_bytes())).sum()
    }
}

impl Rerun {
    fn advance(
        &mut self,
        until: Time,
        (State { rules, history, input, .. }, node): (&State, &Name),
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let mut out = Yield::default();
        let (key, stops) = (&mut self.start.key, history.stops());
        // Before its first change the key may only be warming up, so it must not stop there.
        let first_change = (self.start.from + rules.look_ahead).min(self.pulled);
        if key.position < first_change {
            key.advance_to(first_change, (rules, &stops), &mut out)?;
        }
        key.advance(until, (rules, &stops), &mut out)?;
        history.amend(out.states, journal);
        for KeyResults { results, .. } in out.results {
            for (row, &id) in results.ids.iter().enumerate() {
                if results.events.times[row] >= self.start.from
                    && let Some((ledger, row)) = self.ledger(&results.events, row, id, rules)
                {
                    ledger.replayed.push(row);
                }
            }
        }
        let rule = &rules.program.rules[0].name;
        self.start.lost.extend(out.overloaded.map(|from| gap(node, rule, from..input.position)));
        Ok(())
    }

    /// A result, and the ledger in which it belongs.
    fn ledger(
        &mut self,
        results: &Events,
        row: usize,
        id: ResultId,
        rules: &Evaluator,
    ) -> Option<(&mut Ledger, Row)> {
        let is_own = |rule: &std::sync::Arc<Rule>| {
            rule.name == results.stream && rule.fields == results.fields
        };
        let number = rules.program.rules.iter().position(is_own)?;
        let key = key_of(results, &Vec::from_iter(0..rules.program.rules[number].key_count()), row);
        let row = Row { id, time: results.times[row], values: results.values(row) };
        Some((self.ledgers.entry((number, key)).or_default(), row))
    }
}

fn awaits_silence(rule: &Rule) -> bool {
    let Body::Alarm(alarm) = &rule.body else { return false };
    alarm.clear.iter().chain([&alarm.raise]).any(|trigger| trigger.condition.is_none())
}
