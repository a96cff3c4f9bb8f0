//! The record of the result log: some results of one rule, with their status.

use fogcep_formats::{ResultRow, Status};
use fogcep_model::columns::{Cursor, Events, ResultId};
use fogcep_model::rules::Send;
use fogcep_model::{Duration, Malformed, Name, Time, Value};
use fogcep_proto::{Wire, convert, results as pb};

use super::cue::{AlarmChange, Cue, Overlay};
use crate::sink::Keying;

/// A stage's name and incarnation.
pub type StageId = (Name, u64);

/// Consecutive results of one rule that share a verdict.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultBatch {
    /// The cursor of the first result.
    pub cursor: Cursor,
    /// The stage that gave the results.
    pub stage: StageId,
    /// One row for each result, in the stream of the rule's name.
    pub events: Events,
    /// The results' ids.
    pub ids: Vec<ResultId>,
    /// The results' status.
    pub verdict: Verdict,
    /// What stood under each id until now, if these results settle or correct earlier ones.
    pub previous: Option<Events>,
    /// Where the node that holds this log must deliver the results.
    pub sends: Vec<Send>,
    /// Which of them a sink must get in order.
    pub keying: Option<Keying>,
}

/// A result's status, and the reasons to doubt it.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// Whether the result is final, provisional or retracted.
    pub status: Status,
    /// Whether its id was emitted before, as provisional.
    pub settles: bool,
    /// How often its id has been corrected, this time included.
    pub revision: u32,
    /// Whether it exists only because of a late event.
    pub late: bool,
    /// How far its key's own clock trails.
    pub lag: Duration,
    /// For a correction of an alarm, whether the key's alarm is open once all is corrected.
    pub alarm_is_open: Option<bool>,
    /// What it means for its key's state, if only final results count.
    pub cue: Option<Cue>,
    /// This is present while its key's state has provisional results.
    pub overlay: Option<Overlay>,
    /// The nodes whose input was absent.
    pub missing: Vec<Name>,
    /// The sensors that stood in.
    pub estimated: Vec<Name>,
}

convert!(ResultBatch as pb::ResultBatch:
    |Self { cursor, stage, events, ids, verdict, previous, sends, keying }| pb::ResultBatch {
        cursor: cursor.0,
        stage: stage.0.to_wire(),
        incarnation: stage.1,
        events: events.to_wire(),
        ids: ids.to_wire(),
        status: verdict.status.to_wire(),
        settles: verdict.settles,
        revision: verdict.revision,
        late: verdict.late,
        lag: verdict.lag.to_wire(),
        alarm_is_open: verdict.alarm_is_open,
        cue: verdict.cue.to_wire(),
        overlay: verdict.overlay.to_wire(),
        previous: previous.as_ref().map(Wire::to_wire),
        missing: verdict.missing.to_wire(),
        estimated: verdict.estimated.to_wire(),
        sends: sends.to_wire(),
        keying: keying.to_wire(),
    },
    |wire| {
        let (events, ids) = (Events::from_wire(wire.events)?, Vec::from_wire(wire.ids)?);
        let previous = wire.previous.map(Events::from_wire).transpose()?;
        let fits = |rows: &Events| rows.len() == ids.len() && rows.fields == events.fields;
        if ids.is_empty() || !previous.iter().chain([&events]).all(fits) {
            return Err(Malformed);
        }
        let verdict = Verdict {
            status: Wire::from_wire(wire.status)?,
            settles: wire.settles,
            revision: wire.revision,
            late: wire.late,
            lag: Wire::from_wire(wire.lag)?,
            alarm_is_open: wire.alarm_is_open,
            cue: Wire::from_wire(wire.cue)?,
            overlay: Wire::from_wire(wire.overlay)?,
            missing: Wire::from_wire(wire.missing)?,
            estimated: Wire::from_wire(wire.estimated)?,
        };
        let (cursor, stage) = (Cursor(wire.cursor), (wire.stage.into(), wire.incarnation));
        let (sends, keying) = (Wire::from_wire(wire.sends)?, Wire::from_wire(wire.keying)?);
        Self { cursor, stage, events, ids, verdict, previous, sends, keying }
    },
);

impl ResultBatch {
    /// Each result, ready to be written.
    pub fn rows(&self) -> impl Iterator<Item = ResultRow<'_>> {
        (0..self.ids.len()).map(|row| self.row(row))
    }

    pub(crate) fn row(&self, row: usize) -> ResultRow<'_> {
        ResultRow {
            events: &self.events,
            row,
            id: self.ids[row],
            status: self.verdict.status,
            revision: self.verdict.revision,
            late: self.verdict.late,
            cursor: Some(self.cursor + row),
            missing: &self.verdict.missing,
            estimated: &self.verdict.estimated,
        }
    }

    /// The node of which these results of a silence alarm say that it is away or back. No event has
    /// given them, so they are no part of the rule's stream.
    pub fn about_node(&self) -> Option<&Name> {
        self.verdict.missing.first().filter(|_| self.keying.is_some_and(|own| own.is_about_node))
    }

    /// What a result says of its alarm, if it is that of an alarm which sends.
    pub(crate) fn alarm_change(&self, row: usize) -> Option<AlarmChange> {
        Some(AlarmChange::of(&self.events.value(row, self.keying?.alarm?)))
    }

    /// The key of a result of a rule that has so many.
    pub(crate) fn key(&self, row: usize, key_count: usize) -> Vec<Value> {
        (0..key_count).map(|column| self.events.value(row, column)).collect()
    }

    /// The time of a result, or that of the one which it corrects if that is earlier.
    pub(crate) fn first_time(&self, row: usize) -> Time {
        self.previous.iter().map(|own| own.times[row]).fold(self.events.times[row], Time::min)
    }

    /// How many of the results are final, and no corrections.
    pub(crate) fn first_finals(&self) -> u64 {
        let is_first = self.verdict.status == Status::Final && self.verdict.revision == 0;
        if is_first { self.ids.len() as u64 } else { 0 }
    }

    /// The cursor of the last result.
    pub fn last_cursor(&self) -> Cursor {
        (self.cursor + self.ids.len()).previous()
    }

    /// A batch of only those rows.
    pub fn select(&self, rows: impl Iterator<Item = usize> + Clone) -> Self {
        Self {
            cursor: self.cursor,
            stage: self.stage.clone(),
            events: self.events.select(rows.clone()),
            previous: self.previous.as_ref().map(|previous| previous.select(rows.clone())),
            ids: rows.map(|row| self.ids[row]).collect(),
            verdict: self.verdict.clone(),
            sends: self.sends.clone(),
            keying: self.keying,
        }
    }

    /// The rest of the batch, after so many results.
    pub(crate) fn without_first(&self, count: usize) -> Self {
        Self { cursor: self.cursor + count, ..self.select(count..self.ids.len()) }
    }

    /// Splits the batch wherever the verdict changes, and drops the results that get none.
    pub(crate) fn judged(&self, mut judge: impl FnMut(usize) -> Option<Verdict>) -> Vec<Self> {
        let mut runs: Vec<(Verdict, Vec<usize>)> = Vec::new();
        for (row, verdict) in (0..self.ids.len()).filter_map(|row| Some((row, judge(row)?))) {
            match runs.last_mut() {
                Some((same, rows)) if *same == verdict => rows.push(row),
                _ => runs.push((verdict, vec![row])),
            }
        }
        runs.into_iter()
            .map(|(verdict, rows)| Self { verdict, ..self.select(rows.into_iter()) })
            .collect()
    }
}

impl Verdict {
    /// The verdict of a result that is final at once and lacks no input.
    pub(crate) const PLAIN: Self = Self {
        status: Status::Final,
        settles: false,
        revision: 0,
        late: false,
        lag: Duration::ZERO,
        alarm_is_open: None,
        cue: None,
        overlay: None,
        missing: Vec::new(),
        estimated: Vec::new(),
    };
}
