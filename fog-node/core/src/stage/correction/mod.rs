//! Corrects a stage's results after late events, one key at a time.
//!
//! A change that lies behind its key makes the key stale. The stage then *replays* the key: it takes
//! the key's state from its [`History`], pulls the key's events since then, and runs them with the
//! changes in their place. It compares the results with those in the result log, and gives the
//! difference as corrections. The key then stays detached from the stage's engine for a while, or for
//! as long as it runs on its own clock.

mod compare;
mod cues;
mod detached;
mod evaluator;
mod history;
mod keys;
mod moves;
mod pairing;
mod replay;
mod sources;
mod start;
mod watch;

use std::collections::BTreeMap;

use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::Assignment;
use fogcep_store::Error;

pub(super) use self::compare::{Correction, Row, Word};
pub(super) use self::detached::{KeyResults, Yield};
pub(super) use self::evaluator::{Evaluator, KeyId};
pub(super) use self::history::{History, Snapshot};
pub(super) use self::keys::{LateKeys, Replayed};
pub(crate) use self::moves::Move;
pub(super) use self::moves::presumed_state;
use self::replay::{Outcome, Replay};
use self::sources::Sources;
use self::watch::Watch;
use super::absences::Absences;
use super::forgotten::Owner;
use super::output::Output;
use super::state::State;
use crate::flow::FlowContext;
use crate::late::inbox_name;
use crate::result_log::ResultLog;
use crate::streams::gap;

/// A replay begins once no change has come for this long, so that a backlog is corrected once.
const PAUSE: Duration = Duration::from_millis(100);
/// It begins no later than this after the first change.
const LONGEST_WAIT: Duration = Duration::from_seconds(1);
/// One replay runs at most so many keys, which bounds the turn in which it ends.
const MAX_KEYS: usize = 1024;
/// After a replay its key rests this long for each event that was pulled, up to the longest rest. So a
/// key with many events and one slow device cannot fill the links.
const REST_FOR_EACH_ROW: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_seconds(300);

/// The parts of a stage that a correction concerns.
pub(super) struct Parts<'a> {
    pub(super) state: &'a mut State,
    pub(super) output: &'a mut Output,
    pub(super) absences: &'a mut Absences,
    pub(super) log: &'a mut ResultLog,
}

/// What a stage does about late events. All of it can be rebuilt from the stage's [`LateKeys`].
#[derive(Default)]
pub(super) struct Corrector {
    pub(super) watch: Watch,
    /// Each input, and its stream in the inbox.
    inputs: Vec<(Name, Name)>,
    /// Most stages never see a change, so this is made when it is first needed.
    sources: Option<Sources>,
    replay: Option<Replay>,
    /// The steady times at which the first and the last change came that no replay has taken up.
    heard: Option<(Time, Time)>,
    /// The steady time until which each key rests.
    resting: BTreeMap<KeyId, Time>,
    /// The steady time at which the next replay is due.
    deadline: Option<Time>,
    /// Whether the watch has the right keys and suppliers.
    is_reviewed: bool,
}

impl Corrector {
    /// The stage's plan or its suppliers may have changed.
    pub(super) fn follow(&mut self, Assignment { stage, .. }: &Assignment) {
        let streams =
            stage.program.streams.iter().filter(|own| !stage.program.is_schedule(&own.name));
        let is_excused =
            stage.late_cover.as_ref().is_some_and(|own| own.streams().next().is_none());
        self.inputs = streams
            .filter(|_| !is_excused)
            .map(|own| (own.name.clone(), inbox_name(&own.name)))
            .collect();
        (self.sources, self.is_reviewed) = (None, false);
    }

    /// The suppliers that the stage reads, or its detached keys, may have changed.
    pub(super) fn review_again(&mut self) {
        self.is_reviewed = false;
    }

    /// Ends all pulls. The next `work` takes up again whatever is still needed.
    pub(super) fn stop(&mut self, cx: &mut FlowContext) {
        self.watch.close(cx);
        self.replay.take().into_iter().for_each(|replay| replay.close(cx));
        (self.deadline, self.is_reviewed) = (None, false);
    }

    /// Ends the running replay if one of its keys has moved. Its keys stay stale.
    pub(super) fn take_moves(&mut self, moves: &[Move], cx: &mut FlowContext) {
        let is_outdated =
            |replay: &mut Replay| moves.iter().any(|moved| replay.contains(&KeyId::of(&moved.key)));
        self.replay.take_if(is_outdated).into_iter().for_each(|replay| replay.close(cx));
        self.is_reviewed = false;
    }

    /// For how long after a change its key must stay detached.
    pub(super) fn shadow(&self) -> Option<Duration> {
        self.sources.as_ref().map(|sources| sources.shadow)
    }

    /// Reads new changes, and begins or continues a replay. Returns the changes, and whether a replay
    /// has ended. The stage must have staged no result since the last commit.
    pub(super) fn work(
        &mut self,
        mut parts: Parts,
        cx: &mut FlowContext,
    ) -> Result<(Batch, bool), Error> {
        let (state, journal) = (&*parts.state, &cx.streams.journal);
        let has_news = |(stream, inbox): &(Name, Name)| {
            journal.watermark(inbox) > state.inbox_position(stream)
        };
        if state.late.stale.is_empty()
            && !state.late.has_detached()
            && !self.watch.is_active()
            && !self.inputs.iter().any(has_news)
        {
            return Ok((Batch::empty(Time::MAX), false));
        }
        let Assignment { stage, start, .. } = &parts.output.assignment;
        let mut sources =
            self.sources.take().unwrap_or_else(|| Sources::new(stage, *start, &state.rules));
        let has_ended = self.continue_replay(&mut parts, &sources, cx)?;
        let changes = self.hear(&mut parts, &mut sources, cx)?;
        // The states that a replay has just added to the snapshots can be read only after a commit.
        if !has_ended {
            self.begin_replay(&parts, &mut sources, cx)?;
        }
        if !std::mem::replace(&mut self.is_reviewed, true) {
            let (state, cover) =
                (&parts.state, parts.absences.read(&parts.output.assignment.stage.cover));
            let keys = state.late.detached.keys().chain(self.replay.iter().flat_map(Replay::keys));
            self.watch.follow(keys, (&sources, &cover), state.input.position, cx);
        }
        self.sources = Some(sources);
        Ok((changes, has_ended))
    }

    fn hear(
        &mut self,
        parts: &mut Parts,
        sources: &mut Sources,
        cx: &mut FlowContext,
    ) -> Result<Batch, Error> {
        let Parts { state, output, absences, log } = parts;
        let (mut changes, mut read) = (Batch::empty(Time::MAX), BTreeMap::new());
        for (stream, _) in &self.inputs {
            let from = state.inbox_position(stream);
            if let Some(heard) =
                sources.read_inbox(stream, (from, Time::MAX), &mut cx.streams.journal)?
            {
                if heard.is_lost {
                    let lost = gap(&cx.settings.name, stream, state.input.began..heard.until);
                    absences.add_gaps(vec![lost], &mut cx.streams.journal);
                    output.mark_doubtful(absences.gaps(), cx.streams);
                }
                heard.changes.into_iter().for_each(|own| changes.add(own));
                read.insert(stream.clone(), heard.until);
            }
        }
        if read.is_empty() {
            return Ok(changes);
        }
        let (position, now) = (state.input.position, cx.clock.steady());
        state.share.keep_own_changes(&mut changes, &state.rules, now);
        let (none, rules) = (Batch::empty(Time::MAX), &state.rules);
        let is_stateless = rules.is_stateless();
        if is_stateless && let Some(last) = changes.last_time() {
            let mut engine = rules.setup.start(&rules.program, Time::MIN);
            engine.feed(&Batch { until: last.next(), ..changes.clone() });
            let results = engine
                .drain_batches()
                .map(|results| KeyResults { results, lag: Duration::ZERO, late_until: Time::MAX })
                .collect();
            output.publish_late(Yield { results, ..Yield::default() }, position, log, cx.streams);
        }
        self.replay.iter_mut().for_each(|replay| replay.take_changes(&changes, position, rules));
        let fed = state.hear(
            if is_stateless { &none } else { &changes },
            read,
            &mut cx.streams.journal,
        )?;
        output.publish(fed, &state.engine, absences, log, (&cx.settings.name, cx.streams));
        if !changes.is_empty() {
            self.heard = Some((self.heard.map_or(now, |(first, _)| first), now));
        }
        *cx.moved = true;
        Ok(changes)
    }

    fn begin_replay(
        &mut self,
        parts: &Parts,
        sources: &mut Sources,
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        let (state, now, assignment) = (&*parts.state, cx.clock.steady(), &parts.output.assignment);
        self.deadline = None;
        if state.late.stale.is_empty() {
            self.heard = None;
        }
        // A stage that fills its tables first must have done so. One that is full waits for keys to settle.
        let is_filling = state.input.lacks_history
            && state.rules.program.tables.iter().any(|own| !own.writers.is_empty());
        if self.replay.is_some()
            || state.late.stale.is_empty()
            || is_filling
            || state.is_overloaded()
        {
            return Ok(());
        }
        self.resting.retain(|_, until| *until > now);
        let due = self.heard.map_or(now, |(first, last)| (last + PAUSE).min(first + LONGEST_WAIT));
        let is_ready = |key: &&KeyId| match state.late.moves.get(*key) {
            Some(moved) => moved.due <= state.input.position,
            None => !self.resting.contains_key(*key),
        };
        let rested = state.late.stale.keys().filter(is_ready);
        let is_full =
            due <= now && state.late.memory_bytes() > state.rules.setup.rule_memory_bytes();
        let has_room = |key: &&KeyId| !is_full || state.late.detached.contains_key(*key);
        let keys = Vec::from_iter(rested.filter(has_room).take(MAX_KEYS).cloned());
        if due > now || keys.is_empty() {
            self.deadline =
                if due > now { Some(due) } else { self.resting.values().copied().min() };
            return Ok(());
        }
        let node = &cx.settings.name;
        let gone =
            Vec::from_iter(parts.absences.given_up().chain(assignment.departed.iter().cloned()));
        let (starts, lost) =
            start::prepare((&keys, &gone), state, (sources, node), &mut cx.streams.journal)?;
        let cover = parts.absences.read(&assignment.stage.cover);
        let mut replay = Replay::begin(starts, lost, state, (sources, &cover), cx);
        let span = replay.span();
        replay.gaps.extend(gone.iter().filter_map(|gap| gap.clipped(span.start, span.end)));
        tracing::debug!(keys = keys.len(), from = %span.start, "replaying");
        (self.replay, self.heard, self.is_reviewed) = (Some(replay), None, false);
        Ok(())
    }

    fn continue_replay(
        &mut self,
        parts: &mut Parts,
        sources: &Sources,
        cx: &mut FlowContext,
    ) -> Result<bool, Error> {
        let Parts { state, output, absences, log } = parts;
        let Some(mut replay) = self.replay.take() else { return Ok(false) };
        let cover = absences.read(&output.assignment.stage.cover);
        if !replay.reads(&cover) {
            replay.close(cx);
            return Ok(false);
        }
        if !replay.work((state, &output.stage_id()), (sources, &cover), cx)? {
            self.replay = Some(replay);
            return Ok(false);
        }
        replay.catch_up(state, cx)?;
        if replay.look_back(&state.rules) {
            (self.replay, *cx.moved) = (Some(replay), true);
            return Ok(false);
        }

        let forgotten = replay.forgotten(|gap| absences.includes(gap));
        let own = forgotten.iter().flat_map(|(key, gaps)| gaps.iter().map(move |gap| (key, gap)));
        let partial = replay.partial().map(|it| (it, Owner::Predecessor));
        for ((key, gap), owner) in own.map(|it| (it, Owner::Stage)).chain(partial) {
            output.forgotten.add(&key.bytes, (gap, owner), &mut cx.streams.journal);
        }
        output.mark_doubtful(absences.gaps(), cx.streams);
        let Outcome { replayed, corrections, costs } = replay.end(state, output, &forgotten);
        for (rule, correction, lag) in corrections {
            output.correct(rule, correction, (state.input.position, lag), log, cx.streams);
        }
        let has_moves = !state.late.moves.is_empty();
        state.take_replayed(replayed, &mut cx.streams.journal);
        if has_moves {
            output.settle(&state.engine, state.late.undecided_from(), log, &mut cx.streams.journal);
        }

        for (key, rows) in costs {
            let rest =
                Duration::from_micros(REST_FOR_EACH_ROW.micros() * rows as i64).min(LONGEST_REST);
            self.resting.insert(key, cx.clock.steady() + rest);
        }
        (self.is_reviewed, *cx.moved) = (false, true);
        Ok(true)
    }

    /// Takes the events that the watch has brought.
    pub(super) fn take_events(&mut self, watched: &Batch, rules: &Evaluator) {
        self.replay.iter_mut().for_each(|replay| replay.take_events(watched, rules));
    }

    pub(super) fn want(&mut self, cx: &mut FlowContext) {
        self.replay.iter_mut().for_each(|replay| replay.want(cx));
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.deadline
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.watch.memory_bytes() + self.replay.as_ref().map_or(0, Replay::memory_bytes)
    }
}
