//! Applies the results of a table's writers to the table.

use std::sync::Arc;

use fogcep_model::columns::Events;
use fogcep_model::rules;
use fogcep_model::{Duration, Time};

use crate::streams::Streams;
use crate::table::Table;

/// A table that rules write and that the pipeline reads.
pub(super) struct Writes {
    pub(super) definition: Arc<rules::Table>,
    /// The table's number in the program.
    pub(super) table: usize,
    /// For each writer, its stream.
    pub(super) writers: Vec<usize>,
    /// Whether the table outgrew the memory limit, which stopped its readers.
    pub(super) is_dropped: bool,
    /// Whether the table is new to a restored engine, and so takes older writes in its first step.
    pub(super) catches_up: bool,
    /// The nodes of the alarms that `EXPECT` the table's keys.
    pub(super) watchers: Vec<usize>,
    /// How long before a step the table's readers may still look.
    pub(super) history: Duration,
    /// The step's writes, as time, writer and row.
    pub(super) order: Vec<(Time, usize, usize)>,
}

impl Writes {
    /// Applies the writes that are not before `from`, by time and then by the writer's name.
    pub(super) fn apply(
        &mut self,
        table: &mut Table,
        from: Time,
        streams: &Streams,
        input: &[Events],
    ) {
        let from = if self.catches_up { Time::MIN } else { from };
        // A restored table may come from a pipeline that was ahead, and hold these writes already.
        let from = from.max(table.last_change());
        self.order.clear();
        for (writer, &stream) in self.writers.iter().enumerate() {
            let results = streams.events(stream, input);
            let rows = results.count_before(from)..results.len();
            self.order.extend(rows.map(|row| (results.times[row], writer, row)));
        }
        self.order.sort_unstable();
        let rules::Table { key, writers, .. } = &*self.definition;
        for &(_, writer, row) in &self.order {
            table.write(key, &writers[writer], streams.events(self.writers[writer], input), row);
        }
    }
}
