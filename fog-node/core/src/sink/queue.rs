//! The results in the ledger that one sink has still to take.

use std::ops::Range;

use fogcep_formats::{Parcel, ResultRow, Status};
use fogcep_model::Name;
use fogcep_model::rules::{Delivery, Send};
use fogcep_store::{Error, Journal};
use serde::{Deserialize, Serialize};

use super::DELIVERY_RESULTS;
use crate::ledger::{self, ResultBatch};

/// A result's cursor, and which of its rule's `SEND` clauses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    cursor: u64,
    send: usize,
}

impl Place {
    /// The first place of that result.
    fn of(cursor: u64) -> Self {
        Self { cursor, send: 0 }
    }
}

/// Two cursors into the ledger. One moves when the sink has settled all before it. The other runs
/// ahead and counts, so that the backlog holds only what is meant for this sink.
pub(super) struct Queue {
    sink: Name,
    /// The first place that is not settled.
    front: Place,
    /// `waiting` parcels lie between the front and this.
    counted: Place,
    waiting: u64,
    /// How many results, for whichever sink, the ring dropped ahead of the front.
    unseen: u64,
    is_saved: bool,
}

impl Queue {
    /// A new sink begins with the oldest result, and so gets what was sent to it while it was lacking.
    pub(super) fn load(sink: &Name, journal: &mut Journal) -> Result<Self, Error> {
        let saved = journal.note(&note(sink))?.pop();
        let (front, unseen) = match saved {
            Some(saved) => saved,
            None => {
                let oldest = ledger::read(journal, 0, 1)?.first().map(|first| first.cursor);
                (Place::of(oldest.unwrap_or(ledger::last_cursor(journal) + 1)), 0)
            }
        };
        let (sink, is_saved) = (sink.clone(), saved.is_some());
        Ok(Self { sink, front, counted: front, waiting: 0, unseen, is_saved })
    }

    pub(super) fn len(&self) -> u64 {
        self.waiting
    }

    pub(super) fn unseen(&self) -> u64 {
        self.unseen
    }

    pub(super) fn forget_unseen(&mut self) {
        (self.unseen, self.is_saved) = (0, false);
    }

    pub(super) fn is_counted(&self, journal: &Journal) -> bool {
        self.counted.cursor > ledger::last_cursor(journal)
    }

    /// Counts a few more results.
    pub(super) fn count(&mut self, journal: &mut Journal) -> Result<(), Error> {
        if self.is_counted(journal) {
            return Ok(());
        }
        let (emissions, span) = read(journal, self.counted)?;
        if self.waiting == 0 {
            self.skip_to(span.start);
        }
        self.waiting += self.due(&emissions, self.counted).count() as u64;
        self.counted = Place::of(span.end);
        if self.waiting == 0 {
            (self.front, self.is_saved) = (self.counted, false);
        }
        Ok(())
    }

    /// The first few parcels, each with where the front will be once it is settled. There may be
    /// none although some wait further on.
    pub(super) fn next(&mut self, journal: &mut Journal) -> Result<Vec<(Place, Parcel)>, Error> {
        if self.waiting == 0 {
            return Ok(Vec::new());
        }
        let (emissions, span) = read(journal, self.front)?;
        if span.start > self.front.cursor || self.front >= self.counted {
            // Some of those that were counted are gone.
            self.skip_to(span.start);
            (self.counted, self.waiting) = (self.front, 0);
            return Ok(Vec::new());
        }
        let due = self.due(&emissions, self.front).take_while(|(place, ..)| *place < self.counted);
        let (places, parcels): (Vec<_>, Vec<_>) =
            due.map(|(at, row, sends)| (at, Parcel::new(row, sends, at.send))).unzip();
        let end = Place::of(span.end).min(self.counted);
        if parcels.is_empty() {
            (self.front, self.is_saved) = (end, false);
        }
        Ok(places.into_iter().skip(1).chain([end]).zip(parcels).collect())
    }

    /// Moves the front past results that the ring has dropped.
    fn skip_to(&mut self, cursor: u64) {
        if cursor > self.front.cursor {
            let results = cursor - self.front.cursor;
            tracing::error!(sink = %self.sink, results, "the journal dropped results before the sink had seen them");
            self.unseen += results;
            (self.front, self.is_saved) = (Place::of(cursor), false);
        }
    }

    /// The first parcel is delivered or set aside.
    pub(super) fn settle(&mut self, next: Place) {
        self.waiting -= 1;
        (self.front, self.is_saved) = (if self.waiting == 0 { self.counted } else { next }, false);
    }

    pub(super) fn save(&mut self, journal: &mut Journal) {
        if !std::mem::replace(&mut self.is_saved, true) {
            journal.set_note(&note(&self.sink), &(self.front, self.unseen));
        }
    }

    fn due<'a>(
        &'a self,
        emissions: &'a [ResultBatch],
        from: Place,
    ) -> impl Iterator<Item = (Place, ResultRow<'a>, &'a [Send])> {
        let all = emissions.iter().flat_map(move |emission| {
            let is_due = move |(_, send): &(usize, &Send)| {
                send.sink == self.sink
                    && match send.delivery {
                        Delivery::First => !emission.verdict.settles,
                        Delivery::Final => emission.verdict.status == Status::Final,
                        Delivery::All => true,
                    }
            };
            (emission.cursor..).zip(emission.rows()).flat_map(move |(cursor, row)| {
                let sends = emission.sends.iter().enumerate().filter(is_due);
                sends.map(move |(send, _)| (Place { cursor, send }, row, &emission.sends[..]))
            })
        });
        all.filter(move |(place, ..)| *place >= from)
    }
}

fn note(sink: &str) -> String {
    format!("sink/{sink}")
}

/// The next few emissions from that place, and their cursors.
fn read(journal: &mut Journal, from: Place) -> Result<(Vec<ResultBatch>, Range<u64>), Error> {
    let emissions = ledger::read(journal, from.cursor - 1, DELIVERY_RESULTS)?;
    let end = ledger::last_cursor(journal) + 1;
    let span = emissions.first().map_or(end, |first| first.cursor)
        ..emissions.last().map_or(end, |last| last.last_cursor() + 1);
    Ok((emissions, span))
}
