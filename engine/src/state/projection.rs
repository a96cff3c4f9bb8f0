//! Which parts of an event are copied into a row.

use fogcep_model::columns::Events;
use fogcep_model::rules::Column;

use super::{Cell, intern};

/// The columns that a row holds, so that no buffered event pins its batch or keeps what no
/// expression reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Projection {
    columns: Vec<Column>,
}

impl Projection {
    /// Returns the column's place in the row, and adds the column if it is new.
    pub(crate) fn place(&mut self, column: Column) -> usize {
        intern(&mut self.columns, &column)
    }

    /// For each cell of a row, its column.
    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn width(&self) -> usize {
        self.columns.len()
    }

    /// Overwrites the first [`Projection::width`] cells with those of one event.
    #[inline(always)]
    pub(crate) fn load(&self, events: &Events, row: usize, cells: &mut [Cell]) {
        for (cell, column) in cells.iter_mut().zip(&self.columns) {
            match *column {
                Column::Field(field) => cell.load(&events.columns[field], row),
                Column::Time => *cell = events.times[row].into(),
            }
        }
    }
}

/// Keeps exactly those columns, repeats included, as a key needs.
impl FromIterator<Column> for Projection {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self { columns: columns.into_iter().collect() }
    }
}
