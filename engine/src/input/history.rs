//! The state of `prev(x)` and `last(x)`.

use fogcep_model::Time;

use super::layout::{Layout, Lookback};
use crate::state::{Cell, Partitions};
use crate::step::Step;

/// Remembers each partition's last x that was not null, for as long as the rule runs.
pub(crate) struct History {
    lookbacks: Vec<Lookback>,
    key_count: usize,
    pub(crate) partitions: Partitions,
}

impl History {
    /// Every expression of the rule must have been compiled with the layout by now.
    pub(crate) fn new(layout: &mut Layout<'_>) -> Self {
        let (lookbacks, key_count) = (std::mem::take(&mut layout.lookbacks), layout.key_count());
        let types = layout.types(lookbacks.iter().map(|lookback| lookback.cell));
        Self { partitions: Partitions::new(layout.key_types(), types), lookbacks, key_count }
    }

    /// Copies what the partition remembers into the event's row, and then remembers the event.
    #[inline]
    pub(crate) fn recall(&mut self, step: &Step<'_>, time: Time, event: &mut [Cell]) {
        if !self.lookbacks.is_empty() {
            self.recall_all(step, time, event);
        }
    }

    fn recall_all(&mut self, step: &Step<'_>, time: Time, event: &mut [Cell]) {
        let slot = self.partitions.slot(&event[..self.key_count]);
        self.partitions.rows.write(slot, |remembered| {
            for (lookback, remembered) in self.lookbacks.iter().zip(remembered) {
                if !lookback.is_newest {
                    event[lookback.cell].clone_from(remembered);
                }
                lookback.argument.with_cell(&step.env(time, &[event]), |value| {
                    if !value.is_null() {
                        remembered.clone_from(value);
                    }
                });
                if lookback.is_newest {
                    event[lookback.cell].clone_from(remembered);
                }
            }
        });
    }
}
