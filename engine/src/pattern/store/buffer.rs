//! The recent events of one stream that meet some conditions.

use fogcep_language::rules::Column;
use fogcep_language::{Duration, Time};

use super::index::Indexes;
use super::{Head, Held, Key, Lease, Span, Terms, Wanted};
use crate::columns::{Data, Events};
use crate::expr::Faults;
use crate::filter::Subscription;
use crate::operator::Selected;
use crate::state::{Cell, Position, Projection, Ring};

/// A log of events in their order of arrival, and indexes that list them in the language's order.
///
/// The logs are the only truth about past events: all that a mechanism stores can be derived from
/// them. A step's events are all taken in before any is matched, so readers bound what they see.
pub(in crate::pattern) struct Buffer {
    pub(super) subscription: Subscription,
    /// The numbers of the `PARTITION BY` fields.
    pub(super) keys: Vec<usize>,
    field_count: usize,
    pub(super) projection: Projection,
    /// How long before a step its readers may still look.
    pub(super) horizon: Duration,
    pub(super) log: Ring<Head>,
    pub(super) indexes: Indexes,
    /// For the ticks of a partitioned rule, the buffers that tell which partitions there are.
    pub(super) audience: Vec<usize>,
    /// The last step that it took in.
    pub(super) step: u64,
    pub(super) lease: Lease,
    readers: usize,
    /// The end of the last backfill. From here on, the log is in order and follows all before.
    ordered_from: Position,
    /// Finds repeats, from the first backfill on.
    by_partition: Option<Held>,
    memory_bytes: usize,
}

impl Buffer {
    pub(super) fn new(subscription: Subscription, field_count: usize, wanted: &Wanted<'_>) -> Self {
        Self {
            subscription,
            keys: wanted.keys.into(),
            field_count,
            projection: Projection::default(),
            horizon: Duration::ZERO,
            log: Ring::new(0),
            indexes: Indexes::default(),
            audience: wanted.audience.into(),
            step: 0,
            lease: Lease::default(),
            readers: 0,
            ordered_from: 0,
            by_partition: None,
            memory_bytes: 0,
        }
    }

    /// The column's place in a row. All are asked for before the first event comes.
    pub(in crate::pattern) fn place(&mut self, column: Column) -> usize {
        let place = self.projection.place(column);
        self.log = Ring::new(self.projection.width());
        place
    }

    /// How many fields its stream has.
    pub(in crate::pattern) fn field_count(&self) -> usize {
        self.field_count
    }

    pub(in crate::pattern) fn keep_for(&mut self, horizon: Duration) {
        self.horizon = self.horizon.max(horizon);
    }

    pub(in crate::pattern) fn hold_index(&mut self, terms: Terms) -> Held {
        self.indexes.hold(terms)
    }

    #[inline]
    pub(in crate::pattern) fn log(&self) -> &Ring<Head> {
        &self.log
    }

    #[inline]
    pub(in crate::pattern) fn head(&self, position: Position) -> &Head {
        self.log.header(position)
    }

    #[inline]
    pub(in crate::pattern) fn stream(&self) -> u32 {
        self.subscription.stream() as u32
    }

    pub(in crate::pattern) fn subscription(&self) -> Subscription {
        self.subscription
    }

    /// Grows with each backfill, which makes stale all that was derived before.
    #[inline]
    pub(in crate::pattern) fn revision(&self) -> u64 {
        self.ordered_from
    }

    pub(in crate::pattern) fn add_reader(&mut self) {
        self.readers += 1;
    }

    /// How many rules it was built for.
    pub(in crate::pattern) fn readers(&self) -> usize {
        self.readers
    }

    #[inline]
    pub(in crate::pattern) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// The key's events in a span, in order. The span must not begin before the horizon.
    #[inline]
    pub(in crate::pattern) fn rows(&self, index: &Held, key: Key, span: &Span) -> &[Position] {
        self.narrow(self.listed(index, key), span)
    }

    /// The key's events in order, of which the first may have expired.
    #[inline]
    pub(in crate::pattern) fn listed(&self, index: &Held, key: Key) -> &[Position] {
        self.indexes.lists(index).get(key)
    }

    /// Those of the listed events that lie in a span.
    #[inline]
    pub(in crate::pattern) fn narrow<'a>(
        &self,
        rows: &'a [Position],
        span: &Span,
    ) -> &'a [Position] {
        let start = self.log.start();
        let is_early = |&event: &Position| event < start || span.from.is_past(self.head(event));
        let rows = if rows.first().is_some_and(is_early) {
            &rows[rows.partition_point(is_early)..]
        } else {
            rows
        };
        match rows.last() {
            Some(&last) if !span.to.is_past(self.head(last)) => {
                &rows[..rows.partition_point(|&p| span.to.is_past(self.head(p)))]
            }
            _ => rows,
        }
    }

    /// Drops what no step from that time on can need.
    #[inline]
    pub(super) fn expire(&mut self, from: Time) {
        let cutoff = from - self.horizon;
        while self.log.start() < self.ordered_from
            && self.log.front().is_some_and(|head| head.time < cutoff)
        {
            self.log.pop();
        }
        if self.log.start() >= self.ordered_from {
            self.log.pop_old(|head| head.time < cutoff);
        }
        self.log.shrink();
    }

    /// Appends the events of a step that starts at `from`.
    #[inline]
    pub(super) fn take(&mut self, Selected { events, rows }: Selected<'_>, from: Time) {
        if rows.is_empty() {
            return;
        }
        let old = rows.iter().take_while(|&&row| events.times[row as usize] < from).count();
        if old > 0 {
            self.take_backfill(events, &rows[..old], from - self.horizon);
        }
        let fresh = &rows[old..];
        let rows = fresh.iter().map(|&row| row as usize);
        let stream = self.stream();
        if self.keys.is_empty() {
            let heads = rows.map(|row| Head::new(events.id(row), stream, Key::NONE));
            self.log.extend_selected(heads, (events, fresh), &self.projection);
        } else if let [key] = self.keys[..]
            && let Data::Int(ints) = &events.columns[key].data
            && events.columns[key].nulls.is_empty()
        {
            let heads =
                rows.map(|row| Head::new(events.id(row), stream, Key::number(ints[row] as u64)));
            self.log.extend_selected(heads, (events, fresh), &self.projection);
        } else {
            let mut cell = Cell::Null;
            for row in rows {
                if let Some(partition) = self.partition(events, row, &mut cell) {
                    self.append(events, row, partition);
                }
            }
        }
    }

    #[cold]
    fn take_backfill(&mut self, events: &Events, rows: &[u32], cutoff: Time) {
        let index = self.by_partition.take().unwrap_or_else(|| self.indexes.hold(Vec::new()));
        self.file(&Faults::default());
        let (end, mut cell) = (self.log.end(), Cell::Null);
        for repeats in rows.chunk_by(|&a, &b| events.id(a as usize) == events.id(b as usize)) {
            let (row, id) = (repeats[0] as usize, events.id(repeats[0] as usize));
            if id.time >= cutoff
                && let Some(partition) = self.partition(events, row, &mut cell)
            {
                let instant = self.rows(&index, partition, &Span::during(id.time, id.time));
                if instant.binary_search_by_key(&id, |&own| self.head(own).id()).is_err() {
                    self.append(events, row, partition);
                }
            }
        }
        if self.log.end() > end {
            self.ordered_from = self.log.end();
        }
        self.by_partition = Some(index);
    }

    #[inline]
    fn partition(&self, events: &Events, row: usize, cell: &mut Cell) -> Option<Key> {
        self.keys.iter().try_fold(Key::NONE, |key, &field| {
            cell.load(&events.columns[field], row);
            key.and(cell)
        })
    }

    #[inline(always)]
    fn append(&mut self, events: &Events, row: usize, partition: Key) {
        let head = Head::new(events.id(row), self.stream(), partition);
        self.log.push(head, |cells| self.projection.load(events, row, cells));
    }

    /// Brings the indexes up to date.
    #[inline]
    pub(super) fn file(&mut self, faults: &Faults) {
        let Self { log, indexes, ordered_from, .. } = self;
        let (start, end) = (log.start(), log.end());
        for index in indexes.in_use(end) {
            index.lists.sweep(start, end);
            for position in index.seen.max(start)..end {
                let head = log.header(position);
                let key = index.terms.iter().try_fold(head.partition, |key, (_, term)| {
                    term.extend(key, log.cells(position), faults)
                });
                let Some(key) = key else { continue };
                let list = index.lists.with_room(key, start);
                if position >= *ordered_from {
                    list.push(position);
                } else {
                    let is_earlier =
                        |&own: &Position| own < start || log.header(own).precedes(head);
                    list.insert(list.iter().rposition(is_earlier).map_or(0, |at| at + 1), position);
                }
            }
            index.seen = end;
        }
        self.memory_bytes = self.log.memory_bytes() + self.indexes.memory_bytes();
    }

    pub(super) fn clear(&mut self) {
        self.log = Ring::new(self.projection.width());
        self.indexes.clear();
    }
}
