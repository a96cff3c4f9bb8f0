//! `SLIDING d`.
//!
//! One ring holds the inputs of all groups' events in (t - d, t], and a group's aggregates hold
//! exactly its events in the ring. So an event costs one addition and, later, one removal, and a
//! group is forgotten when its last event leaves.

use fogcep_model::{Duration, Time};

use super::{Chunk, Event, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::{Accumulator, AggregateColumn, Leaving};
use crate::input::Layout;
use crate::snapshot::{Kind, Loader, Restored, Saver, put};
use crate::state::{Cell, Position, Ring, Slot, entry, vec_bytes};

pub(crate) struct Sliding {
    size: Duration,
    open: Open,
    ring: Ring<(Time, Slot)>,
    /// For each group, the number of its events in the ring.
    counts: Vec<u32>,
}

impl Sliding {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Oldest, closes_later: false, starts_at_oldest: false };

    pub(crate) fn new(size: Duration, select: &Select, layout: &Layout<'_>) -> Self {
        let open = Open::new(select, layout);
        Self { size, ring: Ring::new(open.groups.input_width()), open, counts: Vec::new() }
    }

    /// Removes the events up to and including that time from the ring, and from the aggregates too
    /// if they are still `AGGREGATED`.
    #[inline(always)]
    fn evict<const AGGREGATED: bool>(&mut self, start: Time) {
        while let Some(&(_, slot)) = self.ring.front().filter(|(time, _)| *time <= start) {
            self.counts[slot as usize] -= 1;
            if self.counts[slot as usize] == 0 {
                self.open.close(slot);
            } else if AGGREGATED {
                self.open.groups.remove(slot, self.ring.cells(self.ring.start()), 0);
            }
            self.ring.pop();
        }
    }
}

/// Moves one aggregate's windows over the ring's events from `first` on, and lets `read` see each.
#[inline(never)]
fn slide(
    ring: &Ring<(Time, Slot)>,
    first: Position,
    size: Duration,
    aggregate: usize,
    mut column: AggregateColumn<'_>,
    mut read: impl FnMut(&mut Accumulator, Time, Time),
) {
    let mut oldest = ring.start();
    for newest in first..ring.end() {
        let (time, slot) = *ring.header(newest);
        let start = time - size;
        column.add(slot, ring.cell(newest, aggregate));
        while ring.header(oldest).0 <= start {
            column.remove(ring.header(oldest).1, ring.cell(oldest, aggregate));
            oldest += 1;
        }
        read(column.get(slot), start, time);
    }
}

impl Window for Sliding {
    const TAKES_CHUNKS: bool = true;

    #[inline(always)]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let start = event.time - self.size;
        // Adding first keeps a group open whose only event is about to leave.
        let slot = self.open.slot(event.key);
        *entry(&mut self.counts, slot) += 1;
        self.open.groups.add(slot, event.inputs, 0);
        self.evict::<true>(start);
        self.ring.push((event.time, slot), |cells| Cell::copy_all(event.inputs, cells));
        self.open.give_at(slot, Some(start), &event, sink)
    }

    fn add_all(&mut self, mut chunk: Chunk<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let Self { size, open, ring, counts } = self;
        let (first, rows) = (ring.end(), chunk.rows());
        open.find_slots(&mut chunk, rows);
        counts.resize(open.keys.slot_count(), 0);
        chunk.slots.iter().for_each(|&slot| counts[slot as usize] += 1);
        ring.extend(chunk.times.iter().copied().zip(chunk.slots.iter().copied()), chunk.inputs);
        let aggregates = sink.select.aggregators.iter().zip(chunk.values).enumerate();
        for (aggregate, (aggregator, values)) in aggregates {
            let (column, faults) = (open.groups.column(aggregate), sink.step.faults);
            slide(
                ring,
                first,
                *size,
                aggregate,
                column,
                #[inline(always)]
                |state, start, end| {
                    aggregator.finish(state, start, end, faults).append_to(values);
                },
            );
        }
        self.evict::<false>(chunk.times[chunk.times.len() - 1] - self.size);
        Ok(())
    }

    fn advance(&mut self, until: Time, _: &mut Sink<'_>) -> Result<(), Overload> {
        self.evict::<true>(until - self.size);
        self.ring.shrink();
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + self.ring.memory_bytes() + vec_bytes(&self.counts)
    }

    fn save(&self, saver: &mut Saver<'_>) {
        let start = saver.watermark - self.size;
        self.ring.by_key(
            |&(time, slot)| (time > start).then_some(slot),
            |slot, rows| {
                saver.key(Kind::Retained, 0, self.open.keys.key(slot), |entry| {
                    entry.set_times(rows.iter().map(|&row| self.ring.header(row).0));
                    put(rows.iter().flat_map(|&row| self.ring.cells(row)), &mut entry.cells);
                });
            },
        );
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        let mut rows = Vec::new();
        loader.each(Kind::Retained, 0, &select.key_types, |stored| {
            let slot = self.open.reopen(select, stored)?;
            for time in stored.past_times()? {
                rows.push((time, slot, stored.cells.row(select.input_types())?));
            }
            Ok(())
        })?;
        rows.sort_by_key(|&(time, ..)| time);
        for (time, slot, inputs) in rows {
            *entry(&mut self.counts, slot) += 1;
            self.open.groups.add(slot, &inputs, 0);
            self.ring.push((time, slot), |cells| Cell::copy_all(&inputs, cells));
        }
        Ok(())
    }
}
