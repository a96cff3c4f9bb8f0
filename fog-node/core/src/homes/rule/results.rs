//! Judges the results that homes give, and writes those that count as the cloud's own.

use std::cell::LazyCell;

use fogcep_formats::Status;
use fogcep_model::columns::{Events, Origin};
use fogcep_model::key::KeyHash;
use fogcep_model::rules::{ExprKind, Rule};
use fogcep_model::{Duration, Name, Time, Value};

use super::HousedRule;
use crate::clock::TOLERANCE;
use crate::flow::FlowContext;
use crate::homes::Need;
use crate::homes::census::Census;
use crate::homes::directory::Directory;
use crate::homes::held::Given;
use crate::homes::tenure::Ending;
use crate::result_log::{AlarmChange, ResultBatch, ResultLog, Verdict};
use crate::sink::Keying;
use crate::stage::StageRunner;

/// A key is new for this long after its first event. Its results then wait for the other gateways.
const SETTLING: Duration = Duration::from_seconds(25);

/// What becomes of a result that a home has given.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Adopted,
    Held,
    /// The cloud's stage gives it, if it is right.
    Dropped,
}

impl HousedRule {
    /// Whether those are results that this rule's homes were ordered to give.
    fn is_own(&self, batch: &ResultBatch) -> bool {
        let (ResultBatch { events, verdict, previous, .. }, key_count) =
            (batch, self.tenure.key_count());
        let keeps_keys = |earlier: &Events| {
            (0..events.len())
                .all(|row| (0..key_count).all(|at| earlier.value(row, at) == events.value(row, at)))
        };
        let is_first_word =
            verdict.status == Status::Final && verdict.revision == 0 && previous.is_none();
        let is_correction = || {
            key_count > 0
                && verdict.status != Status::Provisional
                && verdict.revision < u32::MAX / 2
                && previous.iter().all(keeps_keys)
        };
        self.tenure.incarnation.is_some_and(|own| own <= batch.stage.1)
            && self
                .tenure
                .version_with(&events.fields)
                .is_some_and(|rule| rule.key_count() >= key_count)
            && !verdict.settles
            && (is_first_word || is_correction())
    }

    /// A result shows that its home has seen its key, and may come before the news of that.
    pub(in crate::homes) fn add_sightings(
        &self,
        Given { home, batch }: &Given,
        directory: &mut Directory,
        cx: &mut FlowContext,
    ) {
        let key_count = self.tenure.key_count();
        let Some(id) = directory.find(home).filter(|_| key_count > 0 && self.is_own(batch)) else {
            return;
        };
        let keys =
            (0..batch.ids.len()).map(|row| (batch.key(row, key_count), batch.first_time(row)));
        let is_known = |key: &[Value]| {
            directory
                .keys
                .get(&KeyHash::of(key))
                .is_some_and(|seen| seen.at.iter().any(|own| own.0 == id))
        };
        let new = Vec::from_iter(keys.filter(|(key, _)| !is_known(key)));
        directory.take(id, new, None, &mut cx.streams.journal);
    }

    /// Judges new results, after the held ones that may be due.
    pub(in crate::homes) fn judge(
        &mut self,
        new: Vec<Given>,
        census: &Census,
        (stage, log): (&mut StageRunner, &mut ResultLog),
        cx: &mut FlowContext,
    ) {
        let (patience, now) = (self.tenure.rule().patience, cx.clock.steady());
        let is_overdue =
            self.held.is_full() || self.held.overdue(patience).is_some_and(|limit| limit <= now);
        let told =
            LazyCell::new(
                || if is_overdue { Time::MAX } else { census.told_by_all(patience, now).0 },
            );
        let is_due = self.held.due.is_some_and(|due| due <= *told);
        let held = if is_due { self.held.take() } else { Vec::new() };
        if held.is_empty() && new.is_empty() {
            return;
        }
        for given in held.into_iter().chain(new) {
            let rows = 0..if self.is_own(&given.batch) { given.batch.ids.len() } else { 0 };
            let fates = Vec::from_iter(
                rows.map(|row| self.fate(&given, row, (&census.directory, &|| *told))),
            );
            let part = |fate| {
                let rows = (0..fates.len()).filter(|&row| fates[row] == fate);
                fates.contains(&fate).then(|| given.batch.select(rows))
            };
            if let Some(batch) = part(Fate::Held) {
                self.held.push(Given { home: given.home.clone(), batch });
            }
            if let Some(batch) = part(Fate::Adopted) {
                self.adopt(&given.home, batch, log, cx);
            }
        }
        self.held.since = self.held.due.map(|_| self.held.since.unwrap_or(now));
        stage.set_given_until(self.keys.all_given_until());
    }

    /// `told` gives the time up to which the gateways have told of their keys.
    fn fate(
        &mut self,
        Given { home, batch }: &Given,
        row: usize,
        (directory, told): (&Directory, &dyn Fn() -> Time),
    ) -> Fate {
        let (key, time) = (batch.key(row, self.tenure.key_count()), batch.first_time(row));
        let (hash, ending) = (KeyHash::of(&key), self.tenure.ending.as_ref());
        let is_before_end = time < self.tenure.end();
        // An earlier rule of this name has given the results before the start.
        if time < self.tenure.start && !batch.verdict.late && batch.verdict.revision == 0 {
            return Fate::Dropped;
        } else if key.is_empty() {
            return if is_before_end { Fate::Adopted } else { Fate::Dropped };
        }
        let is_moved = self.keys.moved().contains_key(&hash);
        let first = match directory.keys.get(&hash).map(|seen| &seen.at[..]) {
            Some(&[(only, first)]) if !is_moved && directory.find(home) == Some(only) => {
                Some(first)
            }
            _ => None,
        };
        match (ending, first) {
            // The new version corrects from now on, and nothing replays the old.
            (Some(Ending { is_edit: true, .. }), first) => {
                let is_plain = !batch.verdict.late && batch.verdict.revision == 0;
                if first.is_some() && is_before_end && is_plain {
                    return Fate::Adopted;
                }
            }
            _ if is_moved => {
                self.replay_from(&key, time, directory);
                self.need = self.need.max(Need::Renewal);
            }
            (Some(Ending { position: None, .. }), _) => self.move_key(&key, time, directory),
            (None, Some(first)) => {
                let is_new = time < (first + SETTLING).max(self.opened);
                if self.held.first(&hash).is_none() && (!is_new || time < told()) {
                    return Fate::Adopted;
                }
                self.held.add_key(hash, time);
                return Fate::Held;
            }
            _ => {}
        }
        Fate::Dropped
    }

    /// Writes results as if the cloud's stage had given them. A home has no say in where they are sent.
    fn adopt(
        &mut self,
        home: &Name,
        mut batch: ResultBatch,
        log: &mut ResultLog,
        cx: &mut FlowContext,
    ) {
        let Some((rule, incarnation)) =
            self.tenure.version_with(&batch.events.fields).cloned().zip(self.tenure.incarnation)
        else {
            return;
        };
        batch.events.origins.fill(Origin::default());
        let batch = ResultBatch {
            stage: (rule.name.clone(), incarnation),
            verdict: Verdict { overlay: None, ..batch.verdict },
            sends: rule.sends.clone(),
            keying: Keying::of(&rule),
            ..batch
        };
        // A result from the far future would hold up every replay.
        let last = batch.events.times.iter().copied().fold(Time::MIN, Time::max);
        self.keys.add_given(home, last.next().min(cx.clock.time_or_steady() + TOLERANCE));
        self.follow_alarms(&rule, &batch);
        self.keys.result_count += batch.first_finals();
        log.emit(&mut cx.streams.journal, &batch);
    }

    fn follow_alarms(&mut self, rule: &Rule, batch: &ResultBatch) {
        let Some(change) = rule.alarm_column() else { return };
        let since = rule.values.iter().position(|value| value.kind == ExprKind::AlarmSince);
        for row in 0..batch.ids.len() {
            let key = batch.key(row, rule.key_count());
            let by_itself = AlarmChange::of(&batch.events.value(row, change)).leaves_open();
            let since = match since.map(|own| batch.events.value(row, own)) {
                Some(Value::Time(since)) => since,
                _ => batch.events.times[row],
            };
            let is_open = batch.verdict.alarm_is_open.unwrap_or(by_itself);
            if is_open != self.keys.open_alarms().contains_key(&KeyHash::of(&key)) {
                self.keys.set_alarm(key, is_open.then_some(since));
            }
        }
    }
}
