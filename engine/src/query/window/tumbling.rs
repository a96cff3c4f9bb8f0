//! `TUMBLING d`.
//!
//! All groups share one current window, so there is one deadline and no timer for each key. When
//! the window closes, every group is forgotten, except by `FILL`.

use fogcep_model::rules::{self, Period};
use fogcep_model::{Duration, Name, Time};

use super::fill::Fill;
use super::periods::{Bounds, Periods};
use super::{Chunk, Event, Gridded, Open, Select, Sink, Traits, Window};
use crate::Overload;
use crate::aggregate::{Accumulator, Leaving};
use crate::input::Layout;
use crate::snapshot::{Loader, Restored, Saver};
use crate::state::Slot;
use crate::status::MAX_RESULTS_PER_EVENT;

pub(crate) struct Tumbling {
    periods: Periods,
    /// This is None while no group has events and none may be filled.
    current: Option<Bounds>,
    open: Open,
    fill: Option<Fill>,
}

impl Tumbling {
    pub(crate) const TRAITS: Traits =
        Traits { leaving: Leaving::Never, closes_later: true, starts_at_oldest: false };

    pub(crate) fn new(
        period: Period,
        zone: Option<Name>,
        fill: Option<rules::Fill>,
        select: &Select,
        layout: &Layout<'_>,
    ) -> Self {
        let fill = fill.map(|fill| Fill::new(fill, select, layout));
        Self {
            periods: Periods { period, zone },
            current: None,
            open: Open::new(select, layout),
            fill,
        }
    }

    fn close(&mut self, window: Bounds, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let Self { periods, open, fill, .. } = self;
        for slot in 0..open.keys.len() as Slot {
            sink.summarize(&mut open.groups, slot, Some(window.start), window.end);
            open.give(slot, window.end, sink)?;
            if let Some(fill) = fill {
                fill.note_full(open, slot, window, periods, sink)?;
            }
            open.groups.clear(slot);
        }
        open.keys.clear();
        self.current = None;
        if let Some(fill) = fill {
            fill.note_empty(window, periods, sink)?;
            self.current = (!fill.is_idle()).then(|| periods.around(window.end));
        }
        Ok(())
    }

    /// Closes the windows before the event, and notes it as its group's newest.
    #[inline(always)]
    fn enter(&mut self, event: &Event<'_>, sink: &mut Sink<'_>) -> Result<Slot, Overload> {
        if self.current.is_none_or(|window| window.end <= event.time) {
            self.move_to(event.time, sink)?;
        }
        let slot = self.open.slot(event.key);
        self.open.keep_newest(slot, event, sink.select);
        Ok(slot)
    }

    fn move_to(&mut self, time: Time, sink: &mut Sink<'_>) -> Result<(), Overload> {
        self.advance(time.next(), sink)?;
        self.current = self.current.or_else(|| Some(self.periods.around(time)));
        Ok(())
    }
}

impl Window for Tumbling {
    const TAKES_CHUNKS: bool = true;

    #[inline(always)]
    fn add(&mut self, event: Event<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let slot = self.enter(&event, sink)?;
        self.open.groups.add(slot, event.inputs, 0);
        Ok(())
    }

    fn add_all(&mut self, mut chunk: Chunk<'_>, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let mut first = 0;
        while let Some(&time) = chunk.times.get(first) {
            self.move_to(time, sink)?;
            let end = self.current.map_or(Time::MAX, |window| window.end);
            let rows = first..chunk.times.partition_point(|&time| time < end);
            self.open.find_slots(&mut chunk, rows.clone());
            for (aggregate, column) in chunk.inputs.iter().enumerate() {
                self.open.groups.column(aggregate).add_all(chunk.slots, column, rows.clone());
            }
            first = rows.end;
        }
        Ok(())
    }

    fn advance(&mut self, until: Time, sink: &mut Sink<'_>) -> Result<(), Overload> {
        let mut closed = 0;
        while let Some(window) = self.current.filter(|window| window.end < until) {
            closed += 1;
            if closed > MAX_RESULTS_PER_EVENT {
                return Err(Overload::results(window.end));
            }
            self.close(window, sink)?;
        }
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        self.current.map(|window| window.end)
    }

    fn undecided_from(&self) -> Option<Time> {
        self.fill.as_ref()?.undecided_from()
    }

    fn memory_bytes(&self) -> usize {
        self.open.memory_bytes() + self.fill.as_ref().map_or(0, Fill::memory_bytes)
    }

    fn save(&self, saver: &mut Saver<'_>) {
        self.open.save(saver, |_, _| {});
        self.fill.iter().for_each(|fill| fill.save(saver));
    }

    fn restore(&mut self, select: &Select, loader: &mut Loader<'_>) -> Restored {
        // A window closes only once the watermark has passed its end.
        let current = self.periods.around(loader.watermark - Duration::from_micros(1));
        self.open.restore(select, loader, |_, _| Ok(()))?;
        if let Some(fill) = &mut self.fill {
            fill.restore(select, current, &self.periods, loader)?;
        }
        let is_idle = self.open.keys.len() == 0 && self.fill.as_ref().is_none_or(Fill::is_idle);
        self.current = (!is_idle).then_some(current);
        Ok(())
    }
}

impl Gridded for Tumbling {
    fn next_boundary(&self, time: Time) -> Time {
        self.periods.around(time).end
    }

    fn closing(&self, boundary: Time) -> Time {
        boundary
    }

    fn merge(
        &mut self,
        newest: Event<'_>,
        totals: impl Iterator<Item = Accumulator>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Overload> {
        let slot = self.enter(&newest, sink)?;
        self.open.groups.absorb(slot, totals);
        Ok(())
    }
}
