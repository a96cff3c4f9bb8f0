//! Everything that a node's stages have emitted, in order.
//!
//! The ledger is a stream of the journal whose "times" are cursors. So it is committed with the
//! results, bounded by the ring, and read by sinks, the API and the coordinator as any stream is.

mod emission;
mod unsettled;

use std::sync::{Arc, LazyLock};

use fogcep_formats::Status;
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::{Field, Name, Time, Type, Value};
use fogcep_plan::{Cover, DiskId, Flow, Gather, Source, Supplier, versioned};
use fogcep_store::{Error, Journal};

pub use self::emission::{ResultBatch, StageId, Verdict};
use self::unsettled::Unsettled;

/// No rule can have this name.
static STREAM: LazyLock<Name> = LazyLock::new(|| "$ledger".into());
static FIELDS: LazyLock<Arc<[Field]>> =
    LazyLock::new(|| [Field { name: "emission".into(), ty: Type::Bytes }].into());

/// An emission holds at most so many results, so that a reader can take a few at a time.
const MAX_ROWS: usize = 1024;

/// It sees to it that each provisional result is followed, once, by a final or a retracted one.
pub(super) struct ResultLog {
    next_cursor: u64,
    unsettled: Unsettled,
}

impl ResultLog {
    pub(super) fn load(journal: &mut Journal) -> Result<Self, Error> {
        Ok(Self { next_cursor: last_cursor(journal) + 1, unsettled: Unsettled::load(journal)? })
    }

    /// Stages those of the results of which something new is said.
    pub(super) fn emit(&mut self, journal: &mut Journal, emission: &ResultBatch) {
        let verdict = &emission.verdict;
        if self.unsettled.len() == 0 && verdict.status == Status::Final && !verdict.settles {
            return self.append(journal, emission);
        }
        let news = emission.judged(|row| {
            let settles = self.unsettled.contains(emission, row);
            let is_news = if verdict.status == Status::Provisional {
                !settles
            } else {
                settles || !verdict.settles
            };
            is_news.then(|| Verdict { settles, ..verdict.clone() })
        });
        for emission in news {
            self.append(journal, &emission);
            self.unsettled.record(journal, emission);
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

    /// Retracts the provisional results that nobody is left to confirm.
    pub(super) fn retract_orphans(
        &mut self,
        journal: &mut Journal,
        is_orphan: impl Fn(&StageId, &Name) -> bool,
    ) {
        let orphans = self.unsettled.of_rules(is_orphan);
        self.retract(journal, orphans);
    }

    fn retract(&mut self, journal: &mut Journal, emissions: Vec<ResultBatch>) {
        for emission in emissions {
            let verdict = Verdict { status: Status::Retracted, settles: true, ..Verdict::PLAIN };
            self.emit(journal, &ResultBatch { verdict, ..emission });
        }
    }

    pub(super) fn unsettled(&self) -> &Unsettled {
        &self.unsettled
    }

    fn append(&mut self, journal: &mut Journal, emission: &ResultBatch) {
        let mut events = Events::new(STREAM.clone(), FIELDS.clone());
        for start in (0..emission.ids.len()).step_by(MAX_ROWS) {
            let rows = start..emission.ids.len().min(start + MAX_ROWS);
            let part = ResultBatch { cursor: self.next_cursor, ..emission.select(rows) };
            self.next_cursor = part.last_cursor() + 1;
            let id = EventId {
                time: position(part.last_cursor()),
                origin: Origin::default(),
                ordinal: 0,
            };
            events.push(id, &[Value::Bytes(versioned::encode(&part).into())]);
        }
        if !events.is_empty() {
            journal.append(events);
            journal.advance(&STREAM, position(self.next_cursor), false);
        }
    }
}

/// The position before that cursor.
pub(super) fn position(cursor: u64) -> Time {
    Time::from_micros(cursor.try_into().unwrap_or(i64::MAX))
}

/// The cursor of the last result that is committed; 0 if none is.
pub fn last_cursor(journal: &Journal) -> u64 {
    journal.watermark(&STREAM).micros().max(1) as u64 - 1
}

/// A node's ledger as a flow's source.
pub(super) fn flow(node: Name, disk: DiskId) -> (Flow, Cover) {
    let cover = Cover::single(&STREAM, vec![Supplier::new(node, disk)]);
    (Gather::of(Source::whole(STREAM.clone(), FIELDS.clone())).into(), cover)
}

/// The next few emissions that hold a result after that cursor. The ring may have dropped some.
pub(super) fn read(
    journal: &mut Journal,
    after: u64,
    max_results: usize,
) -> Result<Vec<ResultBatch>, Error> {
    let mut from = position(after.saturating_add(1));
    while let Some(read) = journal.read(&STREAM, from)? {
        if let Some(events) = read.events.filter(|events| !events.is_empty()) {
            let first = events.times[0].micros();
            let rows = events.count_before(Time::from_micros(first + max_results as i64));
            return (0..rows.max(1)).map(|row| decode(&events, row)).collect();
        }
        from = read.until;
    }
    Ok(Vec::new())
}

pub(super) fn decode(events: &Events, row: usize) -> Result<ResultBatch, Error> {
    let Value::Bytes(bytes) = events.value(row, 0) else {
        return Err(Error::unreadable(&STREAM)("it is null"));
    };
    let emission: ResultBatch = versioned::decode(&bytes).map_err(Error::unreadable(&STREAM))?;
    if emission.ids.is_empty() || emission.ids.len() != emission.events.len() {
        return Err(Error::unreadable(&STREAM)("its ids and its results do not pair up"));
    }
    Ok(emission)
}
