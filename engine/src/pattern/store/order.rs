//! The order of events, and spans of one stream within that order.
//!
//! Events have two orders. *Preceding* is the language's partial one. The *listing* extends it to a
//! total one, by putting simultaneous events in the order of their streams' names.

use std::cmp::Ordering;

use fogcep_model::Time;
use fogcep_model::columns::{EventId, Origin};

use super::KeyHash;
use crate::state::{Position, Ring};

/// The identity and the partition of a buffered event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) time: Time,
    origin: Origin,
    ordinal: u32,
    /// Streams are numbered by name.
    pub(crate) stream: u32,
    pub(crate) partition: KeyHash,
}

impl Head {
    #[inline]
    pub(crate) fn new(id: EventId, stream: u32, partition: KeyHash) -> Self {
        Self { time: id.time, origin: id.origin, ordinal: id.ordinal, stream, partition }
    }

    #[inline]
    pub(crate) fn id(&self) -> EventId {
        EventId { time: self.time, origin: self.origin, ordinal: self.ordinal }
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.id() == other.id() && self.stream == other.stream
    }

    #[inline]
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        self.time < other.time
            || self.time == other.time && self.stream == other.stream && self.id() < other.id()
    }

    #[inline]
    pub(crate) fn cmp_listed(&self, other: &Self) -> Ordering {
        let by_stream = (self.time, self.stream).cmp(&(other.time, other.stream));
        by_stream.then_with(|| self.id().cmp(&other.id()))
    }
}

/// A place between the events of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cut {
    time: Time,
    place: InInstant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum InInstant {
    Start,
    Beside { origin: Origin, ordinal: u32, is_after: bool },
    End,
}

impl Cut {
    #[inline]
    pub(crate) fn start_of(time: Time) -> Self {
        Self { time, place: InInstant::Start }
    }

    #[inline]
    pub(crate) fn end_of(time: Time) -> Self {
        Self { time, place: InInstant::End }
    }

    /// Where the stream's events that precede `head` end.
    #[inline]
    pub(crate) fn before(head: &Head, stream: u32) -> Self {
        if head.stream == stream { Self::beside(head, false) } else { Self::start_of(head.time) }
    }

    /// Where the stream's events that follow `head` begin.
    #[inline]
    pub(crate) fn after(head: &Head, stream: u32) -> Self {
        if head.stream == stream { Self::beside(head, true) } else { Self::end_of(head.time) }
    }

    /// Where `head` falls among the stream's events in the listing. `is_after` settles a tie.
    #[inline]
    pub(crate) fn listed(head: &Head, stream: u32, is_after: bool) -> Self {
        match stream.cmp(&head.stream) {
            Ordering::Less => Self::end_of(head.time),
            Ordering::Equal => Self::beside(head, is_after),
            Ordering::Greater => Self::start_of(head.time),
        }
    }

    #[inline]
    fn beside(&Head { time, origin, ordinal, .. }: &Head, is_after: bool) -> Self {
        Self { time, place: InInstant::Beside { origin, ordinal, is_after } }
    }

    #[inline]
    fn is_past_in_instant(&self, head: &Head) -> bool {
        match self.place {
            InInstant::Start => false,
            InInstant::Beside { origin, ordinal, is_after } => {
                (head.origin, head.ordinal, false) < (origin, ordinal, is_after)
            }
            InInstant::End => true,
        }
    }

    /// Whether that event, which is of the cut's stream, lies before the cut.
    #[inline]
    pub(crate) fn is_past(&self, head: &Head) -> bool {
        if head.time == self.time { self.is_past_in_instant(head) } else { head.time < self.time }
    }
}

/// The events of one stream between two cuts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) from: Cut,
    pub(crate) to: Cut,
}

impl Span {
    /// Both instants are included.
    #[inline]
    pub(crate) fn during(earliest: Time, latest: Time) -> Self {
        Self { from: Cut::start_of(earliest), to: Cut::end_of(latest) }
    }

    #[inline]
    pub(crate) fn start_by(&mut self, cut: Cut) {
        if cut.time >= self.from.time {
            self.from = self.from.max(cut);
        }
    }

    #[inline]
    pub(crate) fn end_by(&mut self, cut: Cut) {
        if cut.time <= self.to.time {
            self.to = self.to.min(cut);
        }
    }

    #[inline]
    pub(crate) fn contains(&self, head: &Head) -> bool {
        !self.from.is_past(head) && self.to.is_past(head)
    }

    /// Narrows ordered rows to those in the span. The first of the rows may have expired.
    #[inline]
    pub(crate) fn narrow<'a>(&self, rows: &'a [Position], log: &Ring<Head>) -> &'a [Position] {
        let is_early = |&row: &Position| row < log.start() || self.from.is_past(log.header(row));
        let rows = if rows.first().is_some_and(is_early) {
            &rows[rows.partition_point(is_early)..]
        } else {
            rows
        };
        let is_in_time = |&row: &Position| self.to.is_past(log.header(row));
        if rows.last().is_none_or(is_in_time) {
            rows
        } else {
            &rows[..rows.partition_point(is_in_time)]
        }
    }
}
