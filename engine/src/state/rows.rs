//! Rows of cells by number.

use fogcep_model::columns::{Column, Data};

use super::{Cell, make_room, vec_bytes};

/// Equally wide rows in one vector, which knows how much memory they hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    width: usize,
    cells: Vec<Cell>,
    heap_bytes: usize,
}

impl Rows {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// The row must have been written.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }

    /// A cell by its number among those of all rows.
    #[inline(always)]
    pub(super) fn nth(&self, cell: usize) -> &Cell {
        &self.cells[cell]
    }

    /// Changes a row. A new row starts as nulls.
    #[inline(always)]
    pub(crate) fn write<T>(&mut self, row: usize, change: impl FnOnce(&mut [Cell]) -> T) -> T {
        let end = (row + 1) * self.width;
        if self.cells.len() < end {
            self.grow(end);
        }
        let cells = &mut self.cells[end - self.width..end];
        let before = Cell::heap_bytes_of(cells);
        let result = change(cells);

        self.heap_bytes = (self.heap_bytes + Cell::heap_bytes_of(cells)).saturating_sub(before);
        result
    }

    #[cold]
    fn grow(&mut self, cell_count: usize) {
        let more = cell_count - self.cells.len();
        make_room(&mut self.cells, more);
        self.cells.resize(cell_count, Cell::Null);
    }

    /// Overwrites a row with the first cells of `from`.
    #[inline]
    pub(crate) fn set(&mut self, row: usize, from: &[Cell]) {
        self.write(row, |cells| Cell::copy_all(from, cells));
    }

    /// Overwrites one cell of some written rows from a column. Each pair is a row here and a row
    /// there.
    #[inline]
    pub(super) fn load(
        &mut self,
        cell: usize,
        pairs: impl Iterator<Item = (usize, usize)>,
        column: &Column,
    ) {
        match &column.data {
            Data::Int(ints) if column.nulls.is_empty() => {
                self.load_ints(cell, pairs.map(|(row, from)| (row, ints[from])));
            }
            Data::Int(_) | Data::Float(_) => {
                let (width, cells) = (self.width, &mut self.cells[..]);
                pairs.for_each(|(row, from)| cells[row * width + cell].load(column, from));
            }
            _ => pairs.for_each(|(row, from)| self.write(row, |own| own[cell].load(column, from))),
        }
    }

    /// As [`Rows::load`], for rows that are paired with their new INTs.
    #[inline]
    pub(super) fn load_ints(&mut self, cell: usize, pairs: impl Iterator<Item = (usize, i64)>) {
        let (width, cells) = (self.width, self.cells.get_mut(cell..).unwrap_or_default());
        pairs.for_each(|(row, int)| cells[row * width].set_int(int));
    }

    /// Makes a row all nulls, and frees what it held.
    pub(crate) fn clear(&mut self, row: usize) {
        self.write(row, |cells| cells.fill(Cell::Null));
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        vec_bytes(&self.cells) + self.heap_bytes
    }
}
