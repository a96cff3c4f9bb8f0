//! The result log: all results of a node's stages, in the order in which they were given.
//!
//! The journal stores the log, so it is committed together with the stages' state and bounded by
//! the ring. Sinks, the API and the coordinator's mirrors each read it from a cursor of their own.

mod batch;
mod cue;
mod states;
mod unsettled;

use std::ops::Range;

use fogcep_formats::Status;
use fogcep_model::columns::Cursor;
use fogcep_model::{Name, Time};
use fogcep_proto::Wire;
use fogcep_store::{Error, Journal};

pub use self::batch::{ResultBatch, StageId, Verdict};
pub(crate) use self::cue::AlarmChange;
pub use self::cue::{Cue, Overlay};
use self::states::States;
use self::unsettled::Unsettled;

/// A stored batch holds at most so many results, so that a reader can take a few at a time.
const MAX_ROWS: usize = 1024;

/// Writes the log. Each provisional result is followed by exactly one final or retracted result.
pub(super) struct ResultLog {
    /// The cursor of the last result, which may not be committed yet.
    last: Cursor,
    unsettled: Unsettled,
    states: States,
}

impl ResultLog {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        let unsettled = Unsettled::load(journal)?;
        let states = States::load(journal, &unsettled.of_rules(|_, _| true))?;
        Ok(Self { last: journal.last_cursor(), unsettled, states })
    }

    /// Stages the batch's results, except those that repeat what the log already says.
    pub(super) fn emit(&mut self, journal: &mut Journal, batch: &ResultBatch) {
        let verdict = &batch.verdict;
        let is_plain = verdict.status == Status::Final && !verdict.settles;
        if is_plain && self.unsettled.len() == 0 && !States::follows(batch) {
            return self.append(journal, batch);
        }
        let news = batch.judged(|row| {
            let settles = self.unsettled.contains(batch, row);
            let is_news = match verdict.status {
                Status::Provisional => !settles,
                Status::Final | Status::Retracted => settles || !verdict.settles,
            };
            is_news.then(|| Verdict { settles, ..verdict.clone() })
        });
        for mut batch in news {
            if batch.verdict.settles {
                batch.previous = Some(self.unsettled.settled_by(&batch));
            }
            for batch in self.states.take(journal, batch) {
                self.append(journal, &batch);
                self.unsettled.record(journal, batch);
            }
        }
    }

    /// Retracts a rule's provisional results before `until`, which its stage has now passed.
    pub(super) fn retract_before(
        &mut self,
        journal: &mut Journal,
        stage: &StageId,
        rule: &Name,
        until: Time,
    ) {
        let wrong = self.unsettled.before(stage, rule, until);
        self.retract(journal, wrong);
    }

    /// Retracts the provisional results of the rules that no stage is left to confirm.
    pub(super) fn retract_orphans(
        &mut self,
        journal: &mut Journal,
        is_orphan: impl Fn(&StageId, &Name) -> bool,
    ) {
        let orphans = self.unsettled.of_rules(&is_orphan);
        self.retract(journal, orphans);
        self.states.forget(journal, is_orphan);
    }

    fn retract(&mut self, journal: &mut Journal, batches: Vec<ResultBatch>) {
        for batch in batches {
            let verdict = Verdict { status: Status::Retracted, settles: true, ..Verdict::PLAIN };
            self.emit(journal, &ResultBatch { verdict, ..batch });
        }
    }

    pub(super) fn unsettled(&self) -> &Unsettled {
        &self.unsettled
    }

    fn append(&mut self, journal: &mut Journal, batch: &ResultBatch) {
        for start in (0..batch.ids.len()).step_by(MAX_ROWS) {
            let rows = start..batch.ids.len().min(start + MAX_ROWS);
            let part = ResultBatch { cursor: self.last.next(), ..batch.select(rows) };
            self.last = part.last_cursor();
            journal.append_results(part.to_wire());
        }
    }
}

/// The next few batches that hold a result after that cursor. The ring may have dropped some.
pub(super) fn read(
    journal: &mut Journal,
    after: Cursor,
    max_results: usize,
) -> Result<Vec<ResultBatch>, Error> {
    let (batches, _) = journal.read_results(after, max_results)?;
    Wire::from_wire(batches).map_err(Error::unreadable("the result log"))
}

/// One stage's results in the next stretch of the log after that cursor, and the cursors of that stretch.
pub(super) fn read_stage(
    journal: &mut Journal,
    (stage, incarnation): &StageId,
    after: Cursor,
) -> Result<(Vec<ResultBatch>, Range<Cursor>), Error> {
    let (mut batches, _) = journal.read_results(after, MAX_ROWS)?;
    let end = journal.last_cursor().next();
    let span = batches.first().map_or(end, |first| Cursor(first.cursor))
        ..batches.last().map_or(end, |last| Cursor(last.cursor) + last.ids.len());
    batches.retain(|batch| *batch.stage == **stage && batch.incarnation == *incarnation);
    Ok((Wire::from_wire(batches).map_err(Error::unreadable("the result log"))?, span))
}
