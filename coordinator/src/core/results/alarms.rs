//! The alarms that are raised and not cleared, as the stored results tell.
//!
//! The result log is read only when somebody asks, and then from where the last reading ended.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::{ResultRow, Status, write_value};
use fogcep_model::columns::Cursor;
use fogcep_model::columns::ResultId;
use fogcep_model::rules::{Program, Rule};
use fogcep_model::{Name, Time, Value};
use fogcep_node_core::{Node, ResultBatch, StageId};
use fogcep_store::Error;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::index::{Raising, ResultIndex};
use crate::core::scheduler::stages::StageTable;

/// How many results are read in one turn.
const STEP: usize = 4096;
const MAX_FOLLOWED: usize = 100_000;

/// The open alarms.
#[derive(Serialize, ToSchema)]
pub(crate) struct Alarms {
    /// How many alarms are open.
    count: usize,
    /// For each of the newest, the result that raised it, or its last reminder.
    #[schema(value_type = Vec<Object>)]
    alarms: Vec<Box<RawValue>>,
    /// Why other alarms may be open, in words.
    problems: Vec<String>,
}

#[derive(Default)]
pub(in crate::core) struct OpenAlarms {
    cursor: Cursor,
    alarms: BTreeMap<AlarmId, AlarmState>,
    /// The alarms that a correction has left open. What raised them may lie anywhere in the log.
    corrected: BTreeSet<AlarmId>,
    /// Results from before this time had been dropped before they could be read.
    unseen_before: Option<Time>,
    has_overflowed: bool,
    /// Whether the last reading reached the end of the log.
    is_complete: bool,
}

/// One alarm is identified by its stage, its rule, its key values, and the absent node that it is about.
type AlarmId = (StageId, Name, Vec<Value>, Option<Name>);

fn name_in_index(((stage, incarnation), rule, keys, _): &AlarmId) -> Vec<u8> {
    let mut name = format!("{stage}\0{incarnation}\0{rule}\0").into_bytes();
    write_value(&mut name, &Value::List(keys.clone().into()));
    name
}

/// The last final change of one alarm, and the provisional ones that are not yet settled.
#[derive(Default)]
struct AlarmState {
    settled: Option<Transition>,
    unsettled: Vec<Transition>,
}

struct Transition {
    id: ResultId,
    time: Time,
    /// The result as JSON if it raised the alarm, and none if it cleared the alarm.
    raised: Option<Box<RawValue>>,
}

impl Transition {
    fn new(result: &ResultRow, is_raised: bool) -> Self {
        let raised = is_raised.then(|| result.to_json());
        Self { id: result.id, time: result.events.times[result.row], raised }
    }
}

impl AlarmState {
    /// Takes a result that follows the alarm's earlier ones in time.
    fn record(&mut self, result: &ResultRow, is_raised: bool) {
        let change = Transition::new(result, is_raised);
        self.unsettled.retain(|earlier| earlier.id != change.id);
        match result.status {
            Status::Provisional => self.unsettled.push(change),
            Status::Final => self.settled = Some(change).filter(|_| is_raised),
            Status::Retracted => {}
        }
    }

    /// Takes a word of a correction. It may be about any incident, so only `is_open` tells the present.
    fn correct(&mut self, id: ResultId, is_open: bool) {
        self.unsettled.retain(|earlier| earlier.id != id);
        self.settled.take_if(|settled| settled.id == id || !is_open);
    }

    fn raised(&self) -> Option<(Time, &RawValue)> {
        let last = self.settled.iter().chain(&self.unsettled).max_by_key(|change| change.time)?;
        Some((last.time, last.raised.as_ref()?))
    }
}

/// If the named rule is an alarm: the rule, and its column that says `raised` or `cleared`.
fn alarm<'a>(program: &'a Program, name: &str) -> Option<(&'a Rule, &'a Name)> {
    let rule = program.rule(name)?;
    let column = rule.alarm_column()?;
    Some((rule, &rule.fields[column].name))
}

impl OpenAlarms {
    fn read(&mut self, batch: &ResultBatch, program: &Program, raisings: &mut Vec<Raising>) {
        let events = &batch.events;
        let Some((rule, change)) = alarm(program, &events.stream) else { return };
        let Some(change) = events.fields.iter().position(|field| field.name == *change) else {
            return;
        };
        for result in batch.rows() {
            let keys = events.values(result.row).into_iter().take(rule.key_count()).collect();
            let id = (batch.stage.clone(), rule.name.clone(), keys, batch.about_node().cloned());
            let is_raised = events.value(result.row, change) != "cleared".into();
            if is_raised && result.status == Status::Final && id.3.is_none() {
                let (time, cursor) = (events.times[result.row], batch.cursor + result.row);
                raisings.push(Raising { alarm: name_in_index(&id), time, cursor });
            }
            if self.alarms.len() >= MAX_FOLLOWED && !self.alarms.contains_key(&id) {
                self.has_overflowed = true;
                continue;
            }
            let mut state = self.alarms.remove(&id).unwrap_or_default();
            match batch.verdict.alarm_is_open {
                Some(is_open) => state.correct(result.id, is_open),
                None => state.record(&result, is_raised),
            }
            if batch.verdict.alarm_is_open == Some(true) {
                self.corrected.insert(id.clone());
            } else if batch.verdict.alarm_is_open.is_some() || result.status == Status::Final {
                self.corrected.remove(&id);
            }
            self.keep(id, state);
        }
    }

    /// Finds the result that each corrected alarm is now open by.
    fn look_up_corrected(&mut self, root: &mut Node, index: &mut ResultIndex) -> Result<(), Error> {
        while let Some(id) = self.corrected.pop_first() {
            let found = index.last_raising(root, &name_in_index(&id), self.cursor)?;
            let found = found.iter().flat_map(ResultBatch::rows).next();
            let found = found.map(|result| Transition::new(&result, true));
            let mut state = self.alarms.remove(&id).unwrap_or_default();
            // The log may have dropped the result that is known, and still hold a backlog's older one.
            state.settled = state.settled.into_iter().chain(found).max_by_key(|own| own.time);
            if state.settled.is_none() {
                let oldest = root.results(Cursor::START, 1)?;
                self.unseen_before = oldest.first().map(|batch| batch.events.times[0]);
            }
            self.keep(id, state);
        }
        Ok(())
    }

    fn keep(&mut self, id: AlarmId, state: AlarmState) {
        if state.settled.is_some() || !state.unsettled.is_empty() {
            self.alarms.insert(id, state);
        }
    }

    /// Reads the next few results, and tells whether it has reached the end of the log.
    pub(super) fn follow(
        &mut self,
        program: &Program,
        stages: &StageTable,
        root: &mut Node,
        index: &mut ResultIndex,
    ) -> Result<bool, Error> {
        let has_alarms = program.rules.iter().any(|rule| alarm(program, &rule.name).is_some());
        let batches = if has_alarms { root.results(self.cursor, STEP)? } else { vec![] };
        let mut raisings = Vec::new();
        for batch in &batches {
            if batch.cursor > self.cursor + 1 {
                self.unseen_before = batch.events.times.first().copied();
            }
            self.cursor = batch.last_cursor();
            if stages.is_current(&batch.stage) {
                self.read(batch, program, &mut raisings);
            }
        }
        if batches.is_empty() {
            self.cursor = root.last_cursor();
        }
        index.add_raisings(raisings)?;
        self.look_up_corrected(root, index)?;
        self.is_complete = self.cursor >= root.last_cursor();
        Ok(self.is_complete)
    }

    /// The newest `limit` of the alarms that [`follow`](Self::follow) has found.
    pub(in crate::core) fn list(
        &mut self,
        limit: usize,
        program: &Program,
        stages: &StageTable,
    ) -> Alarms {
        // An alarm ends with its stage, and with an edit of its keys.
        self.alarms.retain(|(stage, name, keys, _), _| {
            let has_keys = |(rule, _): (&Rule, _)| rule.key_count() == keys.len();
            stages.is_current(stage) && alarm(program, name).is_some_and(has_keys)
        });
        let mut raised: Vec<_> = self.alarms.values().filter_map(AlarmState::raised).collect();
        raised.sort_by_key(|&(time, _)| Reverse(time));
        let problems = [
            (!self.is_complete).then(|| "the stored results are still being read".into()),
            self.unseen_before.map(|time| {
                format!("results before {time} are no longer stored, so older alarms may be open")
            }),
            self.has_overflowed.then(|| format!("only {MAX_FOLLOWED} alarms are followed at once")),
        ];
        Alarms {
            count: raised.len(),
            alarms: raised.into_iter().take(limit).map(|(_, json)| json.to_owned()).collect(),
            problems: problems.into_iter().flatten().collect(),
        }
    }
}
