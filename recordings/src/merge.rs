//! Merges sorted runs. Each run has a watermark, and events before the lowest one are released.

use std::collections::VecDeque;
use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::columns::Events;
use fogcep_model::rules::Stream;

use crate::file::FileReader;
use crate::report::{Error, Report};
use crate::spill::SpilledRun;

/// A block waits for this many events, unless they are large.
const MIN_BATCH_EVENTS: usize = 512;
const MAX_WAITING_BYTES: usize = 12 << 20;
/// Files that make the merge buffer more than this count as unsorted.
const MAX_HELD_BACK_BYTES: usize = 16 << 20;
const MAX_INSTANT_BYTES: usize = 256 << 20;

/// An empty set of events for each stream.
pub(crate) fn no_events(streams: &[Arc<Stream>]) -> Vec<Events> {
    streams.iter().map(|stream| Events::new(stream.name.clone(), stream.fields.clone())).collect()
}

/// Sorts stably by time. Files are read in the order of their origins, so equal times keep that
/// order.
fn sort_by_time(events: &mut Events) {
    if events.times.is_sorted() {
        return;
    }
    let mut order: Vec<(Time, usize)> = events.times.iter().copied().zip(0..).collect();
    order.sort_by_key(|&(time, _)| time);
    *events = events.select(order.iter().map(|&(_, row)| row));
}

/// The events of each stream, and the watermark before which they are complete.
pub(crate) type Block = (Vec<Events>, Time);

pub(crate) enum Run {
    /// A file that is assumed to be sorted.
    File(Box<FileReader>),
    Spilled(SpilledRun),
    Memory(VecDeque<Block>),
}

/// One input of the merge: a run, and the events that were read from it.
struct Lane {
    /// The run is dropped at its end.
    run: Option<Run>,
    pending: Vec<Events>,
    /// For each stream, how many of its pending events have been released.
    taken: Vec<usize>,
    pending_bytes: usize,
    /// The run's watermark: no earlier event is expected.
    until: Time,
    /// Whether the file has had rows out of order.
    jitters: bool,
}

/// Events of equal time keep the order of their runs.
pub(crate) struct Merge {
    lanes: Vec<Lane>,
    streams: Arc<[Arc<Stream>]>,
    min_events: usize,
    /// All events before this time have been released.
    until: Time,
}

impl Merge {
    pub(crate) fn new(runs: Vec<Run>, streams: &Arc<[Arc<Stream>]>, min_events: usize) -> Self {
        let lane = |run| Lane {
            run: Some(run),
            pending: no_events(streams),
            taken: vec![0; streams.len()],
            pending_bytes: 0,
            until: Time::MIN,
            jitters: false,
        };
        Self {
            lanes: runs.into_iter().map(lane).collect(),
            streams: streams.clone(),
            min_events: min_events.max(MIN_BATCH_EVENTS),
            until: Time::MIN,
        }
    }

    /// Returns the next block that has events.
    pub(crate) fn next(&mut self, report: &mut Report) -> Result<Option<Block>, Error> {
        loop {
            let until = self.lanes.iter().map(|lane| lane.until).min().unwrap_or(Time::MAX);
            let due: usize = self.lanes.iter().map(|lane| lane.count_before(until)).sum();
            let is_urgent = until == Time::MAX || self.pending_bytes() > MAX_WAITING_BYTES;
            if due >= self.min_events || due > 0 && is_urgent {
                return Ok(Some(self.take_before(until)));
            }
            let lagging = self.lanes.iter_mut().find(|lane| lane.until == until);
            let Some(lane) = lagging.filter(|_| until < Time::MAX) else { return Ok(None) };
            let is_file = matches!(lane.run, Some(Run::File(_)));
            lane.refill(self.until, report)?;
            match self.pending_bytes() {
                bytes if is_file && bytes > MAX_HELD_BACK_BYTES => return Err(Error::Disorder),
                bytes if bytes > MAX_INSTANT_BYTES => return Err(Error::Crowded(until)),
                _ => {}
            }
        }
    }

    /// The size of all buffered events, as of each lane's last refill.
    fn pending_bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.pending_bytes).sum()
    }

    fn take_before(&mut self, until: Time) -> Block {
        let mut block = no_events(&self.streams);
        for lane in &mut self.lanes {
            for ((to, from), taken) in block.iter_mut().zip(&mut lane.pending).zip(&mut lane.taken)
            {
                let count = from.count_before(until);
                if to.is_empty() && *taken == 0 && count > from.len() / 2 {
                    // This moves the vectors and copies only the few events that stay.
                    *to = from.take_before(until);
                } else if count > *taken {
                    to.extend(from, *taken..count);
                    *taken = count;
                }
            }
        }
        if self.lanes.len() > 1 {
            block.iter_mut().for_each(sort_by_time);
        }
        let last = block.iter().filter_map(|events| events.times.last()).max();
        self.until = last.filter(|_| until == Time::MAX).map_or(until, |last| last.next());
        self.lanes.retain(|lane| lane.count_before(Time::MAX) > 0 || lane.run.is_some());
        (block, self.until)
    }
}

impl Lane {
    fn count_before(&self, until: Time) -> usize {
        let due =
            |(events, taken): (&Events, &usize)| events.count_before(until).saturating_sub(*taken);
        self.pending.iter().zip(&self.taken).map(due).sum()
    }

    /// Reads the run's next block or chunk. An event before `given_until` shows that a file is
    /// unsorted.
    fn refill(&mut self, given_until: Time, report: &mut Report) -> Result<(), Error> {
        for (events, taken) in self.pending.iter_mut().zip(&mut self.taken) {
            if *taken > 0 {
                *events = events.select(std::mem::take(taken)..events.len());
            }
        }
        let until = match &mut self.run {
            Some(Run::File(reader)) => {
                let old_lengths: Vec<_> = self.pending.iter().map(Events::len).collect();
                let more = reader.read(&mut self.pending, report)?;
                let until = self.order(&old_lengths);
                if self.pending.iter().any(|events| events.count_before(given_until) > 0) {
                    return Err(Error::Disorder);
                }
                more.then_some(until.max(self.until))
            }
            Some(Run::Spilled(run)) => {
                let block = run.read(&self.pending).map_err(Error::Spill)?;
                block.map(|block| self.append(block))
            }
            Some(Run::Memory(blocks)) => blocks.pop_front().map(|block| self.append(block)),
            None => None,
        };
        self.until = until.unwrap_or(Time::MAX);
        if self.until == Time::MAX {
            self.run = None;
        }
        self.pending_bytes = self.pending.iter().map(Events::size_bytes).sum();
        Ok(())
    }

    fn append(&mut self, (block, until): Block) -> Time {
        for (to, from) in self.pending.iter_mut().zip(block) {
            if to.is_empty() { *to = from } else { to.append(&from) }
        }
        until
    }

    /// Sorts a file's pending events and guesses its watermark. That is the new chunk's latest
    /// time, or its earliest once the file has had rows out of order.
    fn order(&mut self, old_lengths: &[usize]) -> Time {
        let new =
            || self.pending.iter().zip(old_lengths).map(|(events, &old)| &events.times[old..]);
        let steps_back = new().any(|times| times.first().is_some_and(|&first| first < self.until));
        // Without jitter, what was pending before is sorted and ends at `until`.
        self.jitters |= steps_back || new().any(|times| !times.is_sorted());
        if !self.jitters {
            return new().filter_map(<[Time]>::last).max().copied().unwrap_or(Time::MIN);
        }
        let earliest = new().flatten().min().copied().unwrap_or(Time::MIN);
        self.pending.iter_mut().for_each(sort_by_time);
        earliest
    }
}
