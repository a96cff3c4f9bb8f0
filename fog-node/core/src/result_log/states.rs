//! The present state of each key of the alarms and the `ON CHANGE` rules that send. It is that of the
//! key's latest result that stands, and so may change or stay when a provisional result is settled.

use std::collections::{BTreeMap, VecDeque};

use fogcep_formats::{Status, write_value};
use fogcep_model::columns::ResultId;
use fogcep_model::rules::Delivery;
use fogcep_model::{Canonical, Name, Time, Value};
use fogcep_proto::{Plain, Wire, node as pb};
use fogcep_store::{Error, Journal};
use xxhash_rust::xxh3::xxh3_64;

use super::batch::{ResultBatch, StageId, Verdict};
use super::cue::{AlarmChange, Cue, Overlay};

const NOTE: &str = "alarms";
/// Beyond so many keys of one `ON CHANGE` rule, a further key is held only while it has provisional results.
const MAX_CHANGING_KEYS: usize = 100_000;

/// A rule's name and its copy's scope. A stage that takes over a rule goes on with its keys.
type CopyId = (Name, Name);

/// Only the keys that are not [`State::Clear`] or have provisional results are held.
#[derive(Default)]
pub(super) struct States {
    copies: BTreeMap<CopyId, RuleCopy>,
    noted_keys: usize,
}

#[derive(Default)]
struct RuleCopy {
    /// The stage that gave its last result.
    stage: StageId,
    keys: BTreeMap<String, KeyState>,
}

/// What a result says of its key.
#[derive(Clone, PartialEq)]
enum State {
    /// The alarm is not open, or the `ON CHANGE` rule has given nothing.
    Clear,
    Open,
    /// The values of an `ON CHANGE` rule. `columns` is a hash of their fields, which an edit may change.
    Shows {
        columns: u64,
        values: Vec<Value>,
    },
}

struct KeyState {
    /// What the last final result says, and its time.
    settled: State,
    time: Time,
    /// Whether a final result has come since the latest provisional one.
    is_overtaken: bool,
    /// The unsettled results by time.
    provisional: VecDeque<(Time, ResultId, State)>,
}

impl States {
    pub(super) fn load(journal: &mut Journal, unsettled: &[ResultBatch]) -> Result<Self, Error> {
        let mut all = Self::default();
        for Plain(pb::KeyStates { stage, incarnation, rule, scope, states }) in
            journal.read_note(NOTE)?
        {
            let copy = all.copies.entry((rule.into(), scope.into())).or_default();
            copy.stage = (stage.into(), incarnation);
            all.noted_keys += states.len();
            for pb::KeyState { key, is_open, time, is_overtaken, columns, values } in states {
                let values = Vec::from_wire(values).map_err(Error::unreadable(NOTE))?;
                let settled = match values.is_empty() {
                    true => State::of_alarm(is_open),
                    false => State::Shows { columns, values },
                };
                let time = Time::from_micros(time);
                copy.keys.insert(key, KeyState { settled, time, is_overtaken, ..KeyState::CLEAR });
            }
        }
        for batch in unsettled {
            for (row, key, told) in words(batch) {
                let copy = all.copies.entry(copy_id(batch)).or_default();
                let state = copy.keys.entry(key).or_insert(KeyState::CLEAR);
                state.add_provisional(batch.events.times[row], batch.ids[row], told);
            }
        }
        all.copies.values_mut().for_each(|copy| copy.keys.retain(|_, state| state.matters()));
        Ok(all)
    }

    /// Whether the batch holds states that this node sends. The values of an `ON CHANGE` rule matter
    /// only to a sink that hears provisional results.
    pub(super) fn follows(ResultBatch { sends, keying, .. }: &ResultBatch) -> bool {
        keying.is_some_and(|keying| match keying.alarm {
            Some(_) => !sends.is_empty() && !keying.is_about_node,
            None => keying.is_state && sends.iter().any(|send| send.delivery != Delivery::Final),
        })
    }

    /// Takes the next results, and gives an overlay to those whose keys have provisional results.
    pub(super) fn take(&mut self, journal: &mut Journal, batch: ResultBatch) -> Vec<ResultBatch> {
        if !Self::follows(&batch) {
            return vec![batch];
        }
        let id = copy_id(&batch);
        let copy = self.copies.entry(id.clone()).or_default();
        copy.stage = batch.stage.clone();
        let (mut overlays, mut states) = (Vec::new(), Vec::new());
        for (row, key, told) in words(&batch) {
            let mut state = copy.keys.remove(&key).unwrap_or(KeyState::CLEAR);
            overlays.push(state.take(&batch, row, told));
            if copy.keys.len() >= MAX_CHANGING_KEYS && state.has_only_values() {
                state = KeyState::CLEAR;
            }
            states.push(state.to_note(&key));
            copy.keys.extend(state.matters().then_some((key, state)));
        }
        self.noted_keys += states.len();
        journal.append_note(NOTE, &copy.to_note(&id, states));
        if self.noted_keys > 4 * self.len() {
            self.rewrite(journal);
        }
        batch.judged(|row| Some(Verdict { overlay: overlays[row].take(), ..batch.verdict.clone() }))
    }

    /// Forgets the rules that no stage runs any more.
    pub(super) fn forget(
        &mut self,
        journal: &mut Journal,
        is_orphan: impl Fn(&StageId, &Name) -> bool,
    ) {
        let copies = self.copies.len();
        self.copies.retain(|(rule, _), copy| !is_orphan(&copy.stage, rule));
        if self.copies.len() < copies {
            self.rewrite(journal);
        }
    }

    fn len(&self) -> usize {
        self.copies.values().map(|copy| copy.keys.len()).sum()
    }

    fn rewrite(&mut self, journal: &mut Journal) {
        journal.forget_note(NOTE);
        self.copies.retain(|_, copy| !copy.keys.is_empty());
        for (id, copy) in &self.copies {
            let states = copy.keys.iter().map(|(key, state)| state.to_note(key));
            journal.append_note(NOTE, &copy.to_note(id, states.collect()));
        }
        self.noted_keys = self.len();
    }
}

impl RuleCopy {
    fn to_note(&self, (rule, scope): &CopyId, states: Vec<pb::KeyState>) -> Plain<pb::KeyStates> {
        let (stage, incarnation) = (self.stage.0.to_string(), self.stage.1);
        let (rule, scope) = (rule.to_string(), scope.to_string());
        Plain(pb::KeyStates { stage, incarnation, rule, scope, states })
    }
}

impl State {
    fn of_alarm(is_open: bool) -> Self {
        if is_open { Self::Open } else { Self::Clear }
    }
}

impl KeyState {
    const CLEAR: Self = Self {
        settled: State::Clear,
        time: Time::MIN,
        is_overtaken: false,
        provisional: VecDeque::new(),
    };

    fn matters(&self) -> bool {
        self.settled != State::Clear || !self.provisional.is_empty()
    }

    fn has_only_values(&self) -> bool {
        matches!(self.settled, State::Shows { .. }) && self.provisional.is_empty()
    }

    /// The latest provisional result, unless a final one is later still.
    fn ahead(&self) -> Option<&(Time, ResultId, State)> {
        self.provisional.back().filter(|(time, ..)| *time >= self.time)
    }

    fn present(&self) -> &State {
        self.ahead().map_or(&self.settled, |(.., state)| state)
    }

    fn add_provisional(&mut self, time: Time, id: ResultId, told: State) {
        let place = self.provisional.partition_point(|own| own.0 <= time);
        self.provisional.insert(place, (time, id, told));
    }

    fn take(&mut self, batch: &ResultBatch, row: usize, told: State) -> Option<Overlay> {
        let (verdict, time, id) = (&batch.verdict, batch.events.times[row], batch.ids[row]);
        let (before, was_certain) = (self.present().clone(), self.provisional.is_empty());
        let was_latest = self.ahead().is_some_and(|own| own.1 == id);
        if let Some(place) = self.provisional.iter().position(|own| (own.0, own.1) == (time, id)) {
            self.provisional.remove(place);
        }
        match (verdict.status, verdict.alarm_is_open, verdict.cue) {
            (Status::Provisional, ..) => self.add_provisional(time, id, told),
            (_, Some(is_open), _) => self.settled = State::of_alarm(is_open),
            (_, None, Some(Cue::Past)) | (Status::Retracted, None, None) => {}
            (Status::Final, ..) => (self.settled, self.time) = (told, time),
            (Status::Retracted, ..) => self.settled = State::Clear,
        }
        let is_latest = match verdict.status {
            Status::Provisional => self.ahead().is_some_and(|own| own.1 == id),
            Status::Final => self.ahead().is_none() && verdict.cue.is_none(),
            Status::Retracted => false,
        };
        let change = batch.alarm_change(row);
        let cue = match () {
            // Whether such a word changes a sink's text is for that sink to tell.
            () if change.is_none() && is_latest && (was_latest || !verdict.settles) => None,
            () if *self.present() != before => Some(Cue::Present),
            () if verdict.settles && is_latest && was_latest && self.is_overtaken => {
                Some(Cue::Restated)
            }
            () if verdict.settles || !is_latest => Some(Cue::Past),
            // An alarm may have been raised before its rule sent anything.
            () if change != Some(AlarmChange::Raised) && self.time == Time::MIN && was_certain => {
                None
            }
            () => (change != Some(AlarmChange::Reminder)).then_some(Cue::Past),
        };
        if verdict.status != Status::Retracted {
            self.is_overtaken = !is_latest && (self.is_overtaken || !verdict.settles);
        }
        let is_certain = was_certain && self.provisional.is_empty();
        let uncovers = verdict.status == Status::Retracted && cue == Some(Cue::Present);
        let uncovered = match self.present() {
            State::Shows { columns, values } if uncovers && *columns == columns_of(batch) => {
                values.clone()
            }
            _ => Vec::new(),
        };
        let alarm_is_open = *self.present() == State::Open;
        (!is_certain).then_some(Overlay { alarm_is_open, cue, uncovered })
    }

    fn to_note(&self, key: &str) -> pb::KeyState {
        let (columns, values) = match &self.settled {
            State::Shows { columns, values } => (*columns, values.to_wire()),
            State::Clear | State::Open => Default::default(),
        };
        let (is_open, time) = (self.settled == State::Open, self.time.micros());
        let (key, is_overtaken) = (key.into(), self.is_overtaken);
        pb::KeyState { key, is_open, time, is_overtaken, columns, values }
    }
}

fn copy_id(batch: &ResultBatch) -> CopyId {
    (batch.events.stream.clone(), batch.events.origins[0].name().to_string().into())
}

fn columns_of(batch: &ResultBatch) -> u64 {
    xxh3_64(&batch.events.fields.canonical())
}

/// Each result's row, key and state, if the batch is one to follow.
fn words(batch: &ResultBatch) -> impl Iterator<Item = (usize, String, State)> {
    let (keying, columns) = (batch.keying.filter(|_| States::follows(batch)), columns_of(batch));
    (0..batch.ids.len()).filter_map(move |row| {
        let (values, mut key) = (batch.events.values(row), Vec::new());
        let keys = values.iter().take(keying?.key_count).cloned();
        write_value(&mut key, &Value::List(keys.collect()));
        let told = match batch.alarm_change(row) {
            Some(change) => State::of_alarm(change.leaves_open()),
            None => State::Shows { columns, values },
        };
        Some((row, String::from_utf8_lossy(&key).into(), told))
    })
}
