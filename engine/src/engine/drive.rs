//! The loop that takes an engine through a recording. Commands, try-outs, the simulator's check and
//! the library all use it, so they agree on how input ends.

use std::borrow::Cow;

use fogcep_model::columns::Batch;
use fogcep_model::{Duration, Time};

use super::Engine;

/// What an engine is told next.
#[derive(Clone, Debug)]
pub enum Input<'a> {
    /// Events, and the watermark after them.
    Batch(Cow<'a, Batch>),
    /// The recording's last event had this time. Open windows close and pending absences complete, but
    /// alarms, schedules and `FILL` stop there.
    End(Time),
    /// Every timer up to and including this time runs, and windows that are still open give nothing.
    Stop(Time),
}

/// How much work an engine does before its caller gets the next word.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    /// About how many events of each stream one step takes.
    pub events: usize,
    /// How far one step may go beyond the first timer.
    pub timers: Option<Duration>,
}

impl Stride {
    /// Each input is one step.
    pub const WHOLE: Self = Self { events: usize::MAX, timers: None };
}

impl Engine {
    /// Works through the input, and calls `after_step` after each step to drain the results. The
    /// first error of `after_step` ends the work.
    pub fn drive<E>(
        &mut self,
        input: &Input<'_>,
        stride: Stride,
        mut after_step: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let batch = match *input {
            Input::Batch(ref batch) => batch,
            Input::Stop(until) => &Cow::Owned(Batch::empty(until.next())),
            Input::End(last) => {
                self.end_recording_at(last);
                &Cow::Owned(Batch::empty(Time::MAX))
            }
        };
        let mut from = Time::MIN;
        loop {
            let ends = batch.streams.iter().filter_map(|events| {
                events.times.get(events.count_before(from).saturating_add(stride.events)).copied()
            });
            let timers = stride.timers.and_then(|span| Some(self.next_deadline()? + span));
            // Backfill must come in one step, however much of it there is.
            let until =
                ends.chain(timers).min().map_or(Time::MAX, |end| end.max(self.watermark).next());
            let until = if until > from { until.min(batch.until) } else { batch.until };
            if (from, until) == (Time::MIN, batch.until) {
                self.feed(batch);
            } else {
                self.feed(&between(batch, from, until));
            }
            if until == batch.until {
                break;
            }
            after_step(self)?;
            from = until;
        }
        if let Input::Stop(_) = input {
            self.stop();
        }
        after_step(self)
    }
}

/// The batch's events from `from` on and before `until`.
fn between(batch: &Batch, from: Time, until: Time) -> Batch {
    let streams =
        batch.streams.iter().map(|all| all.select(all.count_before(from)..all.count_before(until)));
    Batch { streams: streams.collect(), until }
}
