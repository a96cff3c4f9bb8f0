//! Results, and what is said of them.

use fogcep_formats::{ResultRow, Status};
use fogcep_model::Name;
use fogcep_model::columns::{Events, ResultId};
use fogcep_model::rules::Send;
use serde::{Deserialize, Serialize};

/// A stage's name and incarnation.
pub type StageId = (Name, u64);

/// Results of one rule of which the same is said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultBatch {
    /// The cursor of the first. Cursors count results from 1.
    pub cursor: u64,
    /// Who emitted them.
    pub stage: StageId,
    /// Their columns, in the stream of the rule's name.
    pub events: Events,
    /// One for each.
    pub ids: Vec<ResultId>,
    /// What is said of them.
    pub verdict: Verdict,
    /// Where the node that holds this ledger must deliver them.
    pub sends: Vec<Send>,
}

/// What is said of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// How sure it is.
    pub status: Status,
    /// Whether its id was emitted before, as provisional.
    pub settles: bool,
    /// The nodes whose input was absent.
    pub missing: Vec<Name>,
    /// The sensors that stood in.
    pub estimated: Vec<Name>,
}

impl ResultBatch {
    /// Each result, ready to be written.
    pub fn rows(&self) -> impl Iterator<Item = ResultRow<'_>> {
        self.ids.iter().enumerate().map(|(row, &id)| ResultRow {
            events: &self.events,
            row,
            id,
            status: self.verdict.status,
            cursor: Some(self.cursor + row as u64),
            missing: &self.verdict.missing,
            estimated: &self.verdict.estimated,
        })
    }

    /// The cursor of the last.
    pub fn last_cursor(&self) -> u64 {
        self.cursor + self.ids.len() as u64 - 1
    }

    /// Only those of its results.
    pub(crate) fn select(&self, rows: impl Iterator<Item = usize> + Clone) -> Self {
        Self {
            cursor: self.cursor,
            stage: self.stage.clone(),
            events: self.events.select(rows.clone()),
            ids: rows.map(|row| self.ids[row]).collect(),
            verdict: self.verdict.clone(),
            sends: self.sends.clone(),
        }
    }

    /// Cuts it wherever the verdict changes, and drops the results that get none.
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
    /// Final, with nothing more to say.
    pub(crate) const PLAIN: Self =
        Self { status: Status::Final, settles: false, missing: Vec::new(), estimated: Vec::new() };
}
