//! The recent events of one stream that meet some conditions.

use std::sync::Arc;

use fogcep_model::columns::{Data, Events};
use fogcep_model::rules::Column;
use fogcep_model::{Duration, Field, Time};

use super::index::Indexes;
use super::partitions::Partitions;
use super::{Found, Head, Held, KeyHash, Lease, Span, Terms, Wanted};
use crate::expr::Faults;
use crate::filter::Subscription;
use crate::state::{Cell, Position, Projection, Ring};
use crate::step::{Selected, Step};

/// A log of events in their order of arrival, and indexes that list them in the language's order.
///
/// The logs are the only truth about past events: all that a mechanism stores can be derived from
/// them. A step's events are all taken in before any is matched, so readers bound what they see.
pub(crate) struct Buffer {
    pub(crate) subscription: Subscription,
    /// The numbers of the `PARTITION BY` fields.
    pub(super) keys: Vec<usize>,
    pub(crate) fields: Arc<[Field]>,
    pub(super) projection: Projection,
    /// How long before a step the buffer's readers may still look.
    pub(super) horizon: Duration,
    pub(super) log: Ring<Head>,
    /// This is None until a reader searches by partition alone.
    partitions: Option<Partitions>,
    pub(super) indexes: Indexes,
    /// For the ticks of a partitioned rule, the buffers that tell which partitions there are.
    pub(super) key_sources: Vec<usize>,
    /// The last step whose events the buffer took, and the last step in which it was indexed.
    pub(super) taken_in: u64,
    pub(super) filed_in: u64,
    /// The likely cutoff of the next step, and where the log will then start.
    next_expiry: Option<(Time, Position)>,
    pub(super) lease: Lease,
    /// How many rules the buffer was built for.
    pub(crate) readers: usize,
    /// The end of the last backfill. From here on, the log is in order and follows all before.
    ordered_from: Position,
    memory_bytes: usize,
}

/// One way to search a buffer.
#[derive(Clone)]
pub(crate) enum Lookup {
    Partition,
    /// Searches by partition and by one side of some equalities.
    Index(Held),
}

impl Buffer {
    pub(super) fn new(
        subscription: Subscription,
        fields: Arc<[Field]>,
        wanted: &Wanted<'_>,
    ) -> Self {
        Self {
            subscription,
            keys: wanted.keys.into(),
            fields,
            projection: Projection::default(),
            horizon: Duration::ZERO,
            log: Ring::new(0),
            partitions: None,
            indexes: Indexes::default(),
            key_sources: wanted.key_sources.into(),
            taken_in: 0,
            filed_in: 0,
            next_expiry: None,
            lease: Lease::default(),
            readers: 0,
            ordered_from: 0,
            memory_bytes: 0,
        }
    }

    /// Returns the column's place in a row. All columns are asked for before the first event comes.
    pub(crate) fn place(&mut self, column: Column) -> usize {
        let place = self.projection.place(column);
        self.log = Ring::new(self.projection.width());
        place
    }

    pub(crate) fn keep_for(&mut self, horizon: Duration) {
        self.horizon = self.horizon.max(horizon);
    }

    pub(crate) fn hold_index(&mut self, terms: Terms) -> Lookup {
        if !terms.is_empty() {
            return Lookup::Index(self.indexes.hold(terms));
        }
        self.partitions.get_or_insert_default();
        Lookup::Partition
    }

    #[inline]
    pub(crate) fn log(&self) -> &Ring<Head> {
        &self.log
    }

    #[inline]
    pub(crate) fn head(&self, position: Position) -> &Head {
        self.log.header(position)
    }

    #[inline]
    pub(crate) fn stream(&self) -> u32 {
        self.subscription.stream() as u32
    }

    /// The revision grows with each backfill, which makes everything that was derived before stale.
    #[inline]
    pub(crate) fn revision(&self) -> u64 {
        self.ordered_from
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Returns false only if the key has no event. This is much cheaper than a search.
    #[inline]
    pub(crate) fn may_have(&self, lookup: &Lookup, key: KeyHash) -> bool {
        match lookup {
            Lookup::Partition => self.partitions().may_have(key, &self.log),
            Lookup::Index(_) => true,
        }
    }

    /// The key's events in a span, in order. The span must not begin before the horizon.
    #[inline]
    pub(crate) fn find<'a>(
        &'a self,
        lookup: &Lookup,
        key: KeyHash,
        span: &Span,
        found: &'a mut Found,
    ) -> &'a [Position] {
        match lookup {
            Lookup::Partition => self.partitions().find((key, span), &self.log, found),
            Lookup::Index(_) => self.rows(lookup, key, span),
        }
    }

    /// As [`Buffer::find`], for a reader that holds on to the rows. The buffer then keeps lists.
    #[inline]
    pub(crate) fn rows(&self, lookup: &Lookup, key: KeyHash, span: &Span) -> &[Position] {
        let lists = match lookup {
            Lookup::Partition => self.partitions().lists(&self.log),
            Lookup::Index(index) => self.indexes.lists(index),
        };
        span.narrow(lists.get(key), &self.log)
    }

    #[inline]
    fn partitions(&self) -> &Partitions {
        self.partitions.as_ref().expect("they came with the lookup")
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
        match self.next_expiry.take() {
            _ if self.log.start() < self.ordered_from => {}
            Some((expected, start)) if expected == cutoff => self.log.pop_to(start),
            _ => self.log.pop_old(|head| head.time < cutoff),
        }
        self.log.shrink();
    }

    /// Takes the step's events, and does what can be done while they are in the cache.
    #[inline]
    pub(super) fn take_step(&mut self, step: &Step<'_>, from: Time) {
        self.expire(from);
        // The readers may have begun at different times, so each of them skips earlier events
        // itself.
        self.take(step.selected_from(Time::MIN, self.subscription), from);
        self.file_partitions();
        let cutoff = step.until - self.horizon;
        self.next_expiry = (self.log.start() >= self.ordered_from)
            .then(|| (cutoff, self.log.end_of_old(|head| head.time < cutoff)));
    }

    /// Appends the events of a step that starts at `from`.
    #[inline]
    fn take(&mut self, Selected { events, rows }: Selected<'_>, from: Time) {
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
            let heads = rows.map(|row| Head::new(events.id(row), stream, KeyHash::NONE));
            self.log.extend_selected(heads, (events, fresh), &self.projection);
        } else if let [key] = self.keys[..]
            && let Data::Int(ints) = &events.columns[key].data
            && events.columns[key].nulls.is_empty()
        {
            let heads =
                rows.map(|row| Head::new(events.id(row), stream, KeyHash(ints[row] as u64, 0)));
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
        let index = self.hold_index(Vec::new());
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
    }

    #[inline]
    fn partition(&self, events: &Events, row: usize, cell: &mut Cell) -> Option<KeyHash> {
        self.keys.iter().try_fold(KeyHash::NONE, |key, &field| {
            cell.load(&events.columns[field], row);
            cell.extend(key)
        })
    }

    #[inline(always)]
    fn append(&mut self, events: &Events, row: usize, partition: KeyHash) {
        let head = Head::new(events.id(row), self.stream(), partition);
        self.log.push(head, |cells| self.projection.load(events, row, cells));
    }

    /// Brings the indexes up to date.
    #[inline]
    pub(super) fn file(&mut self, faults: &Faults) {
        self.file_partitions();
        let Self { log, partitions, indexes, ordered_from, .. } = self;
        let (start, end) = (log.start(), log.end());
        for index in indexes.in_use(end) {
            index.lists.sweep(start, end);
            for position in index.seen.max(start)..end {
                let partition = log.header(position).partition;
                let key = index.terms.iter().try_fold(partition, |key, (_, term)| {
                    term.extend(key, log.cells(position), faults)
                });
                if let Some(key) = key {
                    index.lists.file(key, position, log, *ordered_from);
                }
            }
            index.seen = end;
        }
        self.memory_bytes = log.memory_bytes()
            + indexes.memory_bytes()
            + partitions.as_ref().map_or(0, Partitions::memory_bytes);
    }

    #[inline]
    fn file_partitions(&mut self) {
        if let Some(partitions) = &mut self.partitions {
            partitions.file(&self.log, self.ordered_from);
        }
    }

    pub(super) fn clear(&mut self) {
        self.log = Ring::new(self.projection.width());
        self.partitions = self.partitions.take().map(|_| Partitions::default());
        self.next_expiry = None;
        self.indexes.clear();
    }
}
