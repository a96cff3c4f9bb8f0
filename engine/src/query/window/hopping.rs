//! `HOPPING d EVERY s`.
//!
//! Window k covers [k s, k s + d). A group's events lie in *panes*, one for each last window that
//! they are in, so memory grows with d / s and not with the events. Windows close before later
//! events come, so a closing window is exactly the panes that its group holds.
//!
//! The panes form a queue of two stacks: each older pane has merged into it the older panes after
//! it, and one total covers the newer ones. A result therefore takes a constant number of merges,
//! on average. Only aggregates that hold every value are merged pane by pane.

use std::collections::VecDeque;

use fogcep_model::{Duration, Time};

use super::{Event, Gridded, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::{Accumulator, Groups, Leaving};
use crate::input::Layout;
use crate::slices::next_on_grid;
use crate::snapshot::{Kind, Loader, Restored, Saver, ensure, put};
use crate::state::{Slot, entry, vec_bytes};

/// The pane into which a result is merged.
const RESULT: Slot = 0;

pub(crate) struct Hopping {
    size: Duration,
    every: Duration,
    /// The next window to close, while any group is open.
    next: i64,
    /// A group's accumulators are the total of its newer stack.
    open: Open,
    /// The slots of the open groups.
    groups: Vec<Slot>,
    queues: Vec<Queue>,
    panes: Groups,
    pane_count: Slot,
    free_panes: Vec<Slot>,
}

#[derive(Default)]
struct Queue {
    /// The panes, oldest first, each with its last window. The newest pane may still take events,
    /// and is on neither stack.
    panes: VecDeque<(i64, Slot)>,
    /// How many of the panes are on the older stack.
    older: usize,
}

impl Hopping {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Never, closes_later: true, starts_at_oldest: false };

    pub(crate) fn new(
        size: Duration,
        every: Duration,
        select: &Select,
        layout: &Layout<'_>,
    ) -> Self {
        let mut panes = select.groups();
        panes.open(RESULT);
        let open = Open::new(select, layout);
        let (groups, queues, free_panes) = Default::default();
        Self { size, every, next: 0, open, groups, queues, panes, pane_count: 1, free_panes }
    }

    fn start_of(&self, window: i64) -> Time {
        Time::from_micros(window.saturating_mul(self.every.micros()))
    }

    /// The last window that starts at or before that time.
    fn window_at(&self, time: Time) -> i64 {
        time.micros().div_euclid(self.every.micros())
    }

    fn close(&mut self, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let (start, end) = (self.start_of(self.next), self.start_of(self.next) + self.size);
        for index in (0..self.groups.len()).rev() {
            let slot = self.groups[index];
            self.merge_panes(slot);
            sink.summarize(&mut self.panes, RESULT, Some(start), end);
            self.open.give(slot, end, sink)?;
            self.panes.clear(RESULT);

            let queue = &mut self.queues[slot as usize];
            if let Some((_, pane)) = queue.panes.pop_front_if(|(last, _)| *last <= self.next) {
                queue.older = queue.older.saturating_sub(1);
                self.panes.clear(pane);
                self.free_panes.push(pane);
            }
            if queue.panes.is_empty() {
                self.open.close(self.groups.swap_remove(index));
            }
        }
        self.next += 1;
        Ok(())
    }

    /// Merges all the group's panes into [`RESULT`]. The oldest is then not on the newer stack.
    fn merge_panes(&mut self, slot: Slot) {
        let Queue { panes, older } = &mut self.queues[slot as usize];
        let newest = panes.len() - 1;
        if *older == 0 {
            for later in (1..newest).rev() {
                self.panes.merge(panes[later - 1].1, panes[later].1, false);
            }
            *older = newest;
            self.open.groups.clear(slot);
        }
        if *older > 0 {
            self.panes.merge(RESULT, panes[0].1, false);
        }
        self.panes.merge_from(RESULT, &self.open.groups, slot);
        self.panes.merge(RESULT, panes[newest].1, false);
        if self.panes.keeps_values() {
            panes.iter().for_each(|&(_, pane)| self.panes.merge(RESULT, pane, true));
        }
    }

    /// Closes the windows before the event, and notes it as its group's newest. Returns its pane.
    #[inline(always)]
    fn enter(&mut self, event: &Event<'_>, sink: &mut Sink<'_>) -> Result<Option<Slot>, Overload> {
        self.advance(event.time.next(), sink)?;
        let last = self.window_at(event.time);
        if self.groups.is_empty() {
            self.next = self.window_at(event.time - self.size) + 1;
        }
        if last < self.next {
            // If windows are shorter than their hop, an event may lie in none of them.
            return Ok(None);
        }
        let slot = self.open.slot(event.key);
        let panes = &mut entry(&mut self.queues, slot).panes;
        if panes.back().is_none_or(|&(own, _)| own != last) {
            match panes.back() {
                Some(&(_, sealed)) => self.open.groups.merge_from(slot, &self.panes, sealed),
                None => self.groups.push(slot),
            }
            let pane = self.free_panes.pop().unwrap_or(self.pane_count);
            self.pane_count = self.pane_count.max(pane + 1);
            self.panes.open(pane);
            panes.push_back((last, pane));
        }
        self.open.keep_newest(slot, event, sink.select);
        Ok(Some(panes[panes.len() - 1].1))
    }
}

impl Window for Hopping {
    #[inline]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        if let Some(pane) = self.enter(&event, sink)? {
            self.panes.add(pane, event.inputs, 0);
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, until: Time, sink: &mut Sink<'_>) -> Result<(), Overload> {
        while self.next_deadline().is_some_and(|end| end < until) {
            self.close(sink)?;
        }
        Ok(())
    }

    #[inline]
    fn next_deadline(&self) -> Option<Time> {
        (!self.groups.is_empty()).then(|| self.start_of(self.next) + self.size)
    }

    fn memory_bytes(&self) -> usize {
        let entries = 4 * self.queues.len() + 2 * self.pane_count as usize;
        let queues_bytes = vec_bytes(&self.queues) + entries * size_of::<(i64, Slot)>();
        self.open.memory_bytes() + self.panes.memory_bytes() + queues_bytes
    }

    fn save(&self, saver: &mut Saver<'_>) {
        for (slot, key) in self.open.keys.iter() {
            let Queue { panes, older } = &self.queues[slot as usize];
            saver.key(Kind::Window, 0, key, |entry| {
                entry.set_times(panes.iter().map(|&(last, _)| self.start_of(last) + self.size));
                entry.cumulative_panes = *older as u32;
                panes.iter().for_each(|&(_, pane)| self.panes.save(pane, entry));
                put(self.open.newest.get(slot as usize), &mut entry.cells);
            });
        }
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        let newest = loader.watermark - Duration::from_micros(1);
        self.next = self.window_at(newest - self.size).saturating_add(1);
        loader.each(Kind::Window, 0, &select.key_types, |stored| {
            let (slot, ends) = (self.open.reopen(select, stored)?, stored.times()?);
            let older = stored.entry.cumulative_panes as usize;
            ensure(older < ends.len())?;
            let (mut panes, mut earliest) = (VecDeque::new(), self.next);
            for (row, &end) in ends.iter().enumerate() {
                let (last, pane) = (self.window_at(end - self.size), self.pane_count);
                ensure((earliest..=self.window_at(newest)).contains(&last))?;
                (earliest, self.pane_count) = (last + 1, pane + 1);
                self.panes.restore(pane, &select.aggregators, stored.entry, row)?;
                if (older..ends.len() - 1).contains(&row) {
                    self.open.groups.merge_from(slot, &self.panes, pane);
                }
                panes.push_back((last, pane));
            }
            *entry(&mut self.queues, slot) = Queue { panes, older };
            self.groups.push(slot);
            Ok(())
        })
    }
}

impl Gridded for Hopping {
    fn next_boundary(&self, time: Time) -> Time {
        next_on_grid(time, self.every).min(self.closing(time.next()))
    }

    fn closing(&self, boundary: Time) -> Time {
        next_on_grid(boundary - self.size - Duration::from_micros(1), self.every) + self.size
    }

    fn merge(
        &mut self,
        newest: Event<'_>,
        totals: impl Iterator<Item = Accumulator>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        if let Some(pane) = self.enter(&newest, sink)? {
            self.panes.absorb(pane, totals);
        }
        Ok(())
    }
}
