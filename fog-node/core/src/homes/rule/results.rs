//! Judges the results that homes give, and writes those that count as the cloud's own.

use std::cell::LazyCell;

use fogcep_formats::Status;
use fogcep_model::columns::Origin;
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
use crate::result_log::{AlarmChange, ResultBatch, ResultLog, Verdict};
use crate::sink::Keying;
use crate::stage::StageRunner;

/// A key is new for this long after its first event. Its results then wait for the other gateways.
const SETTLING: Duration = Duration::from_seconds(25);

impl HousedRule {
    /// The number of keys of those results, unless they are no results of this rule's homes.
    fn key_count(&self, batch: &ResultBatch) -> Option<usize> {
        let is_current = self.tenure.incarnation.is_some_and(|own| own <= batch.stage.1);
        let is_plain = batch.verdict.status != Status::Provisional && !batch.verdict.settles;
        self.tenure
            .version_with(&batch.events.fields)
            .filter(|_| is_current && is_plain)
            .map(|own| own.key_count())
    }

    /// A result shows that its home has seen its key, and may come before the news of that.
    pub(in crate::homes) fn add_sightings(
        &self,
        Given { home, batch }: &Given,
        directory: &mut Directory,
        cx: &mut FlowContext,
    ) {
        let Some((id, key_count)) = directory.find(home).zip(self.key_count(batch)) else { return };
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
        census: Option<&Census>,
        (stage, log): (&mut StageRunner, &mut ResultLog),
        cx: &mut FlowContext,
    ) {
        let (patience, now) = (self.tenure.rule().patience, cx.clock.steady());
        let told =
            LazyCell::new(|| census.map_or(Time::MAX, |own| own.told_by_all(patience, now).0));
        let is_due = self.held.due.is_some_and(|due| due <= *told);
        let held = if is_due { self.held.take() } else { Vec::new() };
        if held.is_empty() && new.is_empty() {
            return;
        }
        for Given { home, batch } in held.into_iter().chain(new) {
            let Some(key_count) = self.key_count(&batch) else { continue };
            let (mut taken, mut waiting) = (Vec::new(), Vec::new());
            for row in 0..batch.ids.len() {
                let (key, time) = (batch.key(row, key_count), batch.first_time(row));
                let hash = KeyHash::of(&key);
                let is_moved = self.keys.moved().contains_key(&hash);
                match (&self.tenure.ending, census.map(|own| &own.directory)) {
                    (Some(ending), _) if ending.is_edit => {
                        taken.extend(
                            (!is_moved && ending.position.is_some_and(|end| time < end))
                                .then_some(row),
                        );
                    }
                    (_, Some(directory)) if is_moved => {
                        self.replay_from(&key, time, directory);
                        self.need = self.need.max(Need::Orders);
                    }
                    // The stage is about to take over the key.
                    (Some(ending), Some(directory)) if ending.position.is_none() => {
                        self.move_key(&key, time, directory)
                    }
                    (None, Some(directory)) => {
                        let Some(seen) = directory.keys.get(&hash) else { continue };
                        let (place, first) = seen.at[0];
                        let is_new = time < (first + SETTLING).max(self.tenure.began);
                        if directory.find(&home) != Some(place) {
                            continue;
                        } else if self.held.first(&hash).is_some() || is_new && *told <= time {
                            self.held.add_key(hash, time);
                            waiting.push(row);
                        } else {
                            taken.push(row);
                        }
                    }
                    _ => {}
                }
            }
            if !waiting.is_empty() {
                self.held
                    .push(Given { home: home.clone(), batch: batch.select(waiting.into_iter()) });
            }
            if !taken.is_empty() {
                self.adopt(&home, batch.select(taken.into_iter()), log, cx);
            }
        }
        stage.set_given_until(self.keys.all_given_until());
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
