//! The ticks of a schedule, in a partitioned rule.
//!
//! A tick is an event of each partition that has had an event within the window up to it. Its
//! fields are that partition's keys.

use fogcep_model::Duration;
use fogcep_model::rules::Column;
use foldhash::HashSet;

use super::{Buffer, Head, Store};
use crate::Overload;
use crate::state::Cell;
use crate::step::Step;

impl Store {
    /// Copies the step's ticks into a buffer whose key sources have taken the step already.
    #[cold]
    pub(super) fn spread_ticks(&mut self, number: usize, step: &Step<'_>) -> Result<(), Overload> {
        let (earlier, rest) = self.buffers.split_at_mut(number);
        let buffer = &mut rest[0];
        let ticks = step.selected_from(self.from, buffer.subscription);
        let mut reached = HashSet::default();
        for id in ticks.rows.iter().map(|&row| ticks.events.id(row as usize)) {
            reached.clear();
            for source in buffer.key_sources.iter().map(|&source| &earlier[source]) {
                let window = id.time - self.windows[number]..=id.time;
                for position in source.log.start()..source.log.end() {
                    let Head { time, partition, .. } = *source.head(position);
                    if window.contains(&time) && reached.insert(partition) {
                        let keys = source.log.cells(position);
                        let columns = buffer.projection.columns();
                        buffer.log.push(Head::new(id, buffer.stream(), partition), |cells| {
                            for (cell, column) in cells.iter_mut().zip(columns) {
                                *cell = match *column {
                                    Column::Time => id.time.into(),
                                    Column::Field(key) => source.key_cell(keys, key),
                                };
                            }
                        });
                    }
                }
            }
            step.check_memory(id.time, buffer.log.memory_bytes())?;
        }
        Ok(())
    }
}

impl Buffer {
    /// Makes the buffer keep what it needs to be a key source of ticks.
    pub(crate) fn keep_keys_for(&mut self, window: Duration) {
        self.keep_for(window);
        for key in self.keys.clone() {
            self.place(Column::Field(key));
        }
    }

    fn key_cell(&self, row: &[Cell], key: usize) -> Cell {
        let column = Column::Field(self.keys[key]);
        let place = self.projection.columns().iter().position(|&own| own == column);
        place.map_or(Cell::Null, |place| row[place].clone())
    }
}
