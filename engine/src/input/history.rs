//! `prev(x)` and `last(x)`.

use super::layout::{Layout, Recall};
use crate::operator::Step;
use crate::state::{Cell, Partitions};
use fogcep_model::Time;

/// Remembers each partition's last x that was not null, for as long as the rule runs.
pub(crate) struct History {
    recalls: Vec<Recall>,
    key_count: usize,
    pub(crate) partitions: Partitions,
}

impl History {
    /// For all that has been compiled with the layout.
    pub(crate) fn new(layout: &mut Layout<'_>) -> Self {
        let (recalls, key_count) = (std::mem::take(&mut layout.recalls), layout.key_count());
        let types = layout.types(recalls.iter().map(|recall| recall.cell));
        Self { partitions: Partitions::new(layout.key_types(), types), recalls, key_count }
    }

    /// Fills in the event's row what its partition remembers, and then remembers the event.
    #[inline]
    pub(crate) fn recall(&mut self, step: &Step<'_>, time: Time, event: &mut [Cell]) {
        if !self.recalls.is_empty() {
            self.recall_all(step, time, event);
        }
    }

    fn recall_all(&mut self, step: &Step<'_>, time: Time, event: &mut [Cell]) {
        let slot = self.partitions.slot(&event[..self.key_count]);
        self.partitions.rows.write(slot, |remembered| {
            for (recall, remembered) in self.recalls.iter().zip(remembered) {
                if !recall.is_newest {
                    event[recall.cell].clone_from(remembered);
                }
                recall.argument.with_cell(&step.env(time, &[event]), |value| {
                    if !value.is_null() {
                        remembered.clone_from(value);
                    }
                });
                if recall.is_newest {
                    event[recall.cell].clone_from(remembered);
                }
            }
        });
    }
}
