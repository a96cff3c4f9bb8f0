//! The part of a journal that replaying its log rebuilds.

use std::collections::BTreeMap;

use fogcep_model::{Name, Time};

use super::entry::Entry;
use super::log::{Extent, Log};
use super::results::ResultTail;
use super::tail::Tail;
use crate::{Disk, Error};

#[derive(Default)]
pub(super) struct State {
    pub(super) tails: BTreeMap<Name, Tail>,
    pub(super) results: ResultTail,
    /// Notes can be large, so memory holds only where their parts lie in the log.
    pub(super) notes: BTreeMap<Name, Vec<Extent>>,
    pub(super) notes_bytes: u64,
    pub(super) next_segment: u64,
    /// The time of day since which the log has held events or results.
    pub(super) dated: Option<Time>,
}

impl State {
    pub(super) fn apply(&mut self, entry: Entry, extent: Extent) {
        match entry {
            Entry::Commit => {}
            Entry::Dated(time) => self.dated = Some(time),
            Entry::Events(events) => {
                self.tails.entry(events.stream.clone()).or_default().add(events)
            }
            Entry::Watermark { stream, until, distinct } => {
                self.tails.entry(stream).or_default().release(until, distinct);
            }
            Entry::Results(batch) => self.results.add(*batch),
            Entry::Sealed { next_segment, last_cursor } => {
                self.next_segment = next_segment;
                self.tails.values_mut().for_each(Tail::mark_sealed);
                self.results.mark_sealed(last_cursor);
            }
            Entry::Note { key, .. } => {
                self.notes_bytes += extent.end - extent.start;
                self.notes.entry(key).or_default().push(extent);
            }
            Entry::Forget { key } => {
                let parts = self.notes.remove(&key).into_iter().flatten();
                self.notes_bytes -= parts.map(|extent| extent.end - extent.start).sum::<u64>();
            }
        }
    }

    /// The memory of the events that no watermark has released yet.
    pub(super) fn waiting_bytes(&self) -> usize {
        self.tails.values().map(|tail| tail.waiting_bytes).sum()
    }

    /// The memory of the events and results that the next segment will hold.
    pub(super) fn released_bytes(&self) -> usize {
        self.tails.values().map(|tail| tail.released_bytes).sum::<usize>()
            + self.results.memory_bytes
    }

    /// Replaces the log by the shortest one that replays to this state. All that is released must
    /// have been sealed, because the new log leaves it out.
    pub(super) fn rewrite(&mut self, old: &Log, disk: &mut dyn Disk) -> Result<Log, Error> {
        let (mut log, mut entries) = (Log::draft(disk, old.id())?, Vec::new());
        for (stream, tail) in &self.tails {
            let (stream, until) = (stream.clone(), tail.watermark);
            entries.push(Entry::Watermark { stream, until, distinct: false });
            entries.extend(tail.waiting().into_iter().cloned().map(Entry::Events));
        }
        let (next_segment, last_cursor) = (self.next_segment, self.results.sealed);
        entries.push(Entry::Sealed { next_segment, last_cursor });
        log.write(disk, &mut entries)?;
        for extent in self.notes.values_mut().flatten() {
            let part = old.read(disk, extent)?;
            *extent = log.write(disk, &mut [part])?.remove(0);
        }
        self.dated = None;
        log.publish(disk)
    }
}
