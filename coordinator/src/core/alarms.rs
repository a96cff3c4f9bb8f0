//! The alarms that are raised and not cleared, as the stored results tell.
//!
//! The ledger is read only when somebody asks, and then from where the last reading ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fogcep_formats::{ResultRow, Status};
use fogcep_model::columns::ResultId;
use fogcep_model::rules::ExprKind::AlarmChange;
use fogcep_model::rules::{Program, Rule};
use fogcep_model::{Name, Time, Value};
use fogcep_node_core::{ResultBatch, StageId};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Coordinator, Error};

/// How many results are read in one turn.
const STEP: usize = 4096;
const MAX_WATCHED: usize = 100_000;

/// The open alarms.
#[derive(Serialize, ToSchema)]
pub(crate) struct Alarms {
    /// How many there are.
    count: usize,
    /// For each of the newest, the result that raised it, or its last reminder.
    #[schema(value_type = Vec<Object>)]
    alarms: Vec<Box<RawValue>>,
    /// Why there may be others, in words.
    problems: Vec<String>,
}

#[derive(Default)]
pub(super) struct OpenAlarms {
    cursor: u64,
    watches: BTreeMap<Subject, Watch>,
    /// Results before one of this time were gone when it came to read them.
    unseen_before: Option<Time>,
    has_overflowed: bool,
}

/// A rule's copy, and a partition's keys.
type Subject = (StageId, Name, Vec<Value>);

/// The last final change of one alarm, and the provisional ones that are not yet settled.
#[derive(Default)]
struct Watch {
    standing: Option<Word>,
    unsettled: Vec<Word>,
}

struct Word {
    id: ResultId,
    time: Time,
    /// None if it cleared the alarm.
    raised: Option<Box<RawValue>>,
}

impl Watch {
    fn hear(&mut self, result: &ResultRow, is_raised: bool) {
        let raised = is_raised.then(|| result.to_json());
        let word = Word { id: result.id, time: result.events.times[result.row], raised };
        self.unsettled.retain(|earlier| earlier.id != word.id);
        match result.status {
            Status::Provisional => self.unsettled.push(word),
            Status::Final => self.standing = Some(word).filter(|_| is_raised),
            Status::Retracted => {}
        }
    }

    fn raised(&self) -> Option<(Time, &RawValue)> {
        let last = self.standing.iter().chain(&self.unsettled).max_by_key(|word| word.time)?;
        Some((last.time, last.raised.as_ref()?))
    }
}

/// The rule, if it is an alarm, and the name of its column that says what changed.
fn alarm<'a>(program: &'a Program, name: &str) -> Option<(&'a Rule, &'a Name)> {
    let rule = program.rule(name)?;
    let column = rule.values.iter().position(|value| value.kind == AlarmChange)?;
    Some((rule, &rule.fields[column].name))
}

impl OpenAlarms {
    fn read(&mut self, emission: &ResultBatch, program: &Program) {
        let events = &emission.events;
        let Some((rule, change)) = alarm(program, &events.stream) else { return };
        let Some(change) = events.fields.iter().position(|field| field.name == *change) else {
            return;
        };
        for result in emission.rows() {
            let keys = events.values(result.row).into_iter().take(rule.key_count()).collect();
            let subject = (emission.stage.clone(), rule.name.clone(), keys);
            if self.watches.len() >= MAX_WATCHED && !self.watches.contains_key(&subject) {
                self.has_overflowed = true;
                continue;
            }
            let mut watch = self.watches.remove(&subject).unwrap_or_default();
            watch.hear(&result, events.value(result.row, change) != "cleared".into());
            if watch.standing.is_some() || !watch.unsettled.is_empty() {
                self.watches.insert(subject, watch);
            }
        }
    }
}

impl Coordinator {
    /// Reads the next few results for their alarms, and tells whether that was all.
    pub(crate) fn follow_alarms(&mut self) -> Result<bool, Error> {
        let (open, program) = (&mut self.alarms, &self.rulebook.program);
        let has_alarms = program.rules.iter().any(|rule| alarm(program, &rule.name).is_some());
        let emissions = if has_alarms { self.node.emissions(open.cursor, STEP)? } else { vec![] };
        for emission in &emissions {
            if emission.cursor > open.cursor + 1 {
                open.unseen_before = emission.events.times.first().copied();
            }
            open.cursor = emission.last_cursor();
            if self.register.is_current(&emission.stage) {
                open.read(emission, program);
            }
        }
        if emissions.is_empty() {
            open.cursor = self.node.last_cursor();
        }
        Ok(open.cursor >= self.node.last_cursor())
    }

    /// The newest `limit` of those that [`follow_alarms`](Self::follow_alarms) has found.
    pub(crate) fn open_alarms(&mut self, limit: usize, is_complete: bool) -> Alarms {
        let (open, program) = (&mut self.alarms, &self.rulebook.program);
        // An alarm ends with its stage, and with an edit of its keys.
        open.watches.retain(|(stage, name, keys), _| {
            let has_keys = |(rule, _): (&Rule, _)| rule.key_count() == keys.len();
            self.register.is_current(stage) && alarm(program, name).is_some_and(has_keys)
        });
        let mut raised: Vec<_> = open.watches.values().filter_map(Watch::raised).collect();
        raised.sort_by_key(|&(time, _)| Reverse(time));
        let problems = [
            (!is_complete).then(|| "the stored results are still being read".into()),
            open.unseen_before.map(|time| {
                format!("results before {time} are no longer stored, so older alarms may be open")
            }),
            open.has_overflowed.then(|| format!("only {MAX_WATCHED} alarms are followed at once")),
        ];
        Alarms {
            count: raised.len(),
            alarms: raised.into_iter().take(limit).map(|(_, json)| json.to_owned()).collect(),
            problems: problems.into_iter().flatten().collect(),
        }
    }
}
