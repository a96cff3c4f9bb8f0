//! Rows in the order of their arrival.

use fogcep_model::columns::{Column, Events};
use fogcep_model::rules;

use super::{Cell, Projection, Rows, vec_bytes};

/// The number of rows that a [`Ring`] took before this one. It stays valid while the row is held.
pub(crate) type Position = u64;

const MIN_CAPACITY: usize = 4;

/// A queue of rows. Each row has cells and a header, which may hold its time or a link to another.
///
/// Pushing and popping take constant time, and allocate only when the ring changes its size.
#[derive(Clone, Debug)]
pub(crate) struct Ring<H> {
    /// The length is the ring's capacity, which is zero or a power of two.
    headers: Vec<H>,
    rows: Rows,
    start: Position,
    end: Position,
}

impl<H: Copy> Ring<H> {
    /// Rows have `width` cells.
    pub(crate) fn new(width: usize) -> Self {
        Self::starting_at(width, 0)
    }

    /// The first row will get the position `start`.
    pub(crate) fn starting_at(width: usize, start: Position) -> Self {
        Self { headers: Vec::new(), rows: Rows::new(width), start, end: start }
    }

    /// The position of the oldest row.
    #[inline]
    pub(crate) fn start(&self) -> Position {
        self.start
    }

    /// The position that the next row will get.
    #[inline]
    pub(crate) fn end(&self) -> Position {
        self.end
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub(crate) fn contains(&self, position: Position) -> bool {
        (self.start..self.end).contains(&position)
    }

    #[inline]
    pub(crate) fn header(&self, position: Position) -> &H {
        &self.headers[self.index(position)]
    }

    #[inline]
    pub(crate) fn header_mut(&mut self, position: Position) -> &mut H {
        let index = self.index(position);
        &mut self.headers[index]
    }

    #[inline]
    pub(crate) fn cells(&self, position: Position) -> &[Cell] {
        self.rows.get(self.index(position))
    }

    #[inline(always)]
    pub(crate) fn cell(&self, position: Position, cell: usize) -> &Cell {
        self.rows.nth(self.index(position) * self.rows.width() + cell)
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&H> {
        (!self.is_empty()).then(|| self.header(self.start))
    }

    /// Appends a row. `fill` must overwrite every cell.
    #[inline(always)]
    pub(crate) fn push(&mut self, header: H, fill: impl FnOnce(&mut [Cell])) -> Position {
        if self.len() == self.headers.len() {
            self.resize((self.len() * 2).max(MIN_CAPACITY), header);
        }
        self.end += 1;
        let index = self.index(self.end - 1);
        self.headers[index] = header;
        self.rows.write(index, fill);
        self.end - 1
    }

    /// Appends a row for each header, with a cell from each of the columns.
    #[inline]
    pub(crate) fn extend(
        &mut self,
        headers: impl ExactSizeIterator<Item = H> + Clone,
        columns: &[Column],
    ) {
        let indexes = self.push_headers(headers);
        for (cell, column) in columns.iter().enumerate() {
            self.rows.load(cell, indexes.clone().zip(0..), column);
        }
    }

    /// Appends a row for each header, with the projection of the event in each of those rows.
    #[inline]
    pub(crate) fn extend_selected(
        &mut self,
        headers: impl ExactSizeIterator<Item = H> + Clone,
        (events, rows): (&Events, &[u32]),
        projection: &Projection,
    ) {
        let pairs = self.push_headers(headers).zip(rows.iter().map(|&row| row as usize));
        for (cell, column) in projection.columns().iter().enumerate() {
            match *column {
                rules::Column::Field(field) => {
                    self.rows.load(cell, pairs.clone(), &events.columns[field])
                }
                rules::Column::Time => {
                    let times =
                        pairs.clone().map(|(index, row)| (index, events.times[row].micros()));
                    self.rows.load_ints(cell, times);
                }
            }
        }
    }

    /// Returns where the new rows lie. The caller overwrites their cells.
    #[inline]
    fn push_headers<I: ExactSizeIterator<Item = H> + Clone>(
        &mut self,
        headers: I,
    ) -> impl Iterator<Item = usize> + Clone + use<H, I> {
        let (first, count) = (self.end, headers.len());
        if self.len() + count > self.headers.len()
            && let Some(filler) = headers.clone().next()
        {
            self.resize((self.len() + count).next_power_of_two().max(MIN_CAPACITY), filler);
        }
        self.end += count as Position;
        let own = &mut self.headers[..];
        let mask = own.len().wrapping_sub(1);
        let indexes = (0..count).map(move |offset| (first as usize).wrapping_add(offset) & mask);
        for (index, header) in indexes.clone().zip(headers) {
            own[index] = header;
        }
        indexes
    }

    /// Drops the oldest rows for which `is_old` holds. Once it is false, it must stay false.
    #[inline]
    pub(crate) fn pop_old(&mut self, is_old: impl Fn(&H) -> bool) {
        self.start = self.end_of_old(is_old);
    }

    /// Where the ring would start after [`Ring::pop_old`].
    #[inline]
    pub(crate) fn end_of_old(&self, is_old: impl Fn(&H) -> bool) -> Position {
        let is_old_before = |end: Position| end <= self.end && is_old(self.header(end - 1));
        let (mut end, mut rows) = (self.start, 1);
        while is_old_before(end + rows) {
            end += rows;
            rows *= 2;
        }
        while rows > 1 {
            rows /= 2;
            end += if is_old_before(end + rows) { rows } else { 0 };
        }
        end
    }

    /// Drops the rows before that position, which is not beyond the end.
    #[inline]
    pub(crate) fn pop_to(&mut self, position: Position) {
        debug_assert!(position <= self.end);
        self.start = self.start.max(position);
    }

    #[inline]
    pub(crate) fn pop(&mut self) {
        debug_assert!(!self.is_empty());
        self.start += 1;
    }

    /// Gives back the memory of a burst that has passed. Call it once a step.
    #[inline]
    pub(crate) fn shrink(&mut self) {
        if self.headers.len() > 4096 && self.len() < self.headers.len() / 8 {
            self.resize((self.len() * 2).next_power_of_two().max(MIN_CAPACITY), self.headers[0]);
        }
    }

    /// Calls `visit` with each key and its rows, oldest first. Rows without a key are left out.
    pub(crate) fn by_key<K: Copy + Ord>(
        &self,
        key: impl Fn(&H) -> Option<K>,
        mut visit: impl FnMut(K, &mut [Position]),
    ) {
        let keyed = (self.start..self.end).filter_map(|row| Some((key(self.header(row))?, row)));
        let (mut keyed, mut rows) = (Vec::from_iter(keyed), Vec::new());
        keyed.sort_unstable();
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            rows.clear();
            rows.extend(run.iter().map(|&(_, row)| row));
            visit(run[0].0, &mut rows);
        }
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        vec_bytes(&self.headers) + self.rows.memory_bytes()
    }

    #[inline]
    fn index(&self, position: Position) -> usize {
        debug_assert!(self.contains(position));
        position as usize & self.headers.len().wrapping_sub(1)
    }

    #[cold]
    fn resize(&mut self, capacity: usize, filler: H) {
        let mut headers = vec![filler; capacity];
        let mut rows = Rows::new(self.rows.width());
        rows.clear(capacity - 1);
        for position in self.start..self.end {
            let (from, to) = (self.index(position), position as usize & (capacity - 1));
            headers[to] = self.headers[from];
            self.rows.write(from, |old| rows.write(to, |new| new.swap_with_slice(old)));
        }
        (self.headers, self.rows) = (headers, rows);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_survive_growing_and_shrinking() {
        let mut ring = Ring::new(1);
        for n in 0..20_000_u64 {
            assert_eq!(ring.push(n, |cells| cells[0] = Cell::Int(n as i64)), n);
            if n % 3 == 0 {
                ring.pop();
            }
        }
        let full_bytes = ring.memory_bytes();
        (0..ring.len() - 10).for_each(|_| ring.pop());
        ring.shrink();
        assert!(ring.memory_bytes() < full_bytes / 100);

        assert_eq!((ring.start(), ring.end()), (19_990, 20_000));
        for n in ring.start()..ring.end() {
            assert_eq!((*ring.header(n), ring.cells(n)), (n, &[Cell::Int(n as i64)][..]));
        }
    }
}
