//! The accumulators of many groups.

use std::ops::Range;

use fogcep_model::columns::{Column, Data};

use super::{Accumulator, Aggregator};
use crate::snapshot::{Entry, Restored, ensure};
use crate::state::{Cell, Slot, make_room, vec_bytes};

/// Holds one accumulator for each slot and each of a query's aggregates.
///
/// A row of *inputs* holds the input of each aggregate in turn.
#[derive(Clone, Debug)]
pub(crate) struct Groups {
    /// The accumulators of an empty group.
    empty: Vec<Accumulator>,
    /// Where each aggregate's input starts in a row of inputs.
    offsets: Vec<usize>,
    input_width: usize,
    has_fixed_size: bool,
    accumulators: Vec<Accumulator>,
    heap_bytes: usize,
}

impl Groups {
    pub(crate) fn new(aggregators: &[Aggregator]) -> Self {
        let empty: Vec<_> = aggregators.iter().map(Aggregator::accumulator).collect();
        let mut input_width = 0;
        let offsets = aggregators.iter().map(|aggregator| {
            input_width += aggregator.input_width();
            input_width - aggregator.input_width()
        });
        Self {
            offsets: offsets.collect(),
            input_width,
            has_fixed_size: empty.iter().all(Accumulator::has_fixed_size),
            empty,
            accumulators: Vec::new(),
            heap_bytes: 0,
        }
    }

    pub(crate) fn input_width(&self) -> usize {
        self.input_width
    }

    /// Makes room for a group, which is empty if it is new or was cleared.
    #[inline]
    pub(crate) fn open(&mut self, group: Slot) {
        while self.accumulators.len() < self.range(group).end {
            make_room(&mut self.accumulators, self.empty.len());
            self.accumulators.extend_from_slice(&self.empty);
            self.heap_bytes += heap_bytes(&self.empty);
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, group: Slot, inputs: &[Cell], serial: u64) {
        self.change(
            group,
            #[inline(always)]
            |accumulator, offset| accumulator.add(&inputs[offset..], serial),
        );
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, group: Slot, inputs: &[Cell], serial: u64) {
        self.change(
            group,
            #[inline(always)]
            |accumulator, offset| accumulator.remove(&inputs[offset..], serial),
        );
    }

    #[inline]
    pub(crate) fn clear(&mut self, group: Slot) {
        self.change(group, |accumulator, _| accumulator.clear());
    }

    /// One aggregate's accumulators, for work on a whole column.
    #[inline]
    pub(crate) fn column(&mut self, aggregate: usize) -> AggregateColumn<'_> {
        AggregateColumn {
            stride: self.empty.len(),
            heap_bytes: (!self.empty[aggregate].has_fixed_size()).then_some(&mut self.heap_bytes),
            accumulators: &mut self.accumulators[aggregate..],
        }
    }

    /// Whether some aggregate holds every value.
    pub(crate) fn keeps_values(&self) -> bool {
        self.empty.iter().any(Accumulator::keeps_values)
    }

    /// Merges the group `later` into `group`. `keeping_values` chooses between the aggregates that
    /// hold every value and all the others.
    pub(crate) fn merge(&mut self, group: Slot, later: Slot, keeping_values: bool) {
        let ranges = [self.range(group), self.range(later)];
        let [own, later] = self.accumulators.get_disjoint_mut(ranges).expect("two open groups");
        merge(own, later, keeping_values, &mut self.heap_bytes);
    }

    /// Merges a later group of `other` into `group`, but for the aggregates that hold every value.
    pub(crate) fn merge_from(&mut self, group: Slot, other: &Self, later: Slot) {
        let range = self.range(group);
        let later = &other.accumulators[other.range(later)];
        merge(&mut self.accumulators[range], later, false, &mut self.heap_bytes);
    }

    /// Merges one later accumulator for each aggregate into a group.
    pub(crate) fn absorb(&mut self, group: Slot, mut later: impl Iterator<Item = Accumulator>) {
        self.change(group, |own, _| later.next().iter().for_each(|later| own.merge(later)));
    }

    /// A group's accumulators. They are mutable because reading a percentile moves a cursor.
    #[inline]
    pub(crate) fn get(&mut self, group: Slot) -> &mut [Accumulator] {
        let range = self.range(group);
        &mut self.accumulators[range]
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> usize {
        vec_bytes(&self.accumulators) + self.heap_bytes
    }

    /// Appends a group's accumulators to an entry.
    pub(crate) fn save(&self, group: Slot, entry: &mut Entry) {
        entry
            .accumulators
            .extend(self.accumulators[self.range(group)].iter().map(Accumulator::save));
    }

    /// Fills an empty group from that row of an entry.
    pub(crate) fn restore(
        &mut self,
        group: Slot,
        aggregators: &[Aggregator],
        entry: &Entry,
        row: usize,
    ) -> Restored {
        // A window without a time is one row.
        ensure(entry.accumulators.len() == entry.times.len().max(1) * aggregators.len())?;
        self.open(group);
        let mut saved = aggregators.iter().zip(&entry.accumulators[row * aggregators.len()..]);
        let mut outcome = Ok(());
        self.change(group, |own, _| {
            if let (Ok(()), Some((aggregator, saved))) = (&outcome, saved.next()) {
                outcome = own.restore(saved, &aggregator.input_types()[0]);
            }
        });
        outcome
    }

    #[inline(always)]
    fn change(&mut self, group: Slot, mut change: impl FnMut(&mut Accumulator, usize)) {
        let range = self.range(group);
        let own = &mut self.accumulators[range];
        let before = (!self.has_fixed_size).then(|| heap_bytes(own));
        for (own, &offset) in own.iter_mut().zip(&self.offsets) {
            change(own, offset);
        }
        if let Some(before) = before {
            self.heap_bytes = (self.heap_bytes + heap_bytes(own)).saturating_sub(before);
        }
    }

    #[inline]
    fn range(&self, group: Slot) -> Range<usize> {
        let start = group as usize * self.empty.len();
        start..start + self.empty.len()
    }
}

/// The accumulators of one aggregate, whose input is one cell.
pub(crate) struct AggregateColumn<'a> {
    accumulators: &'a mut [Accumulator],
    stride: usize,
    /// This is None if the accumulators have a fixed size.
    heap_bytes: Option<&'a mut usize>,
}

impl AggregateColumn<'_> {
    #[inline(always)]
    pub(crate) fn get(&mut self, group: Slot) -> &mut Accumulator {
        &mut self.accumulators[group as usize * self.stride]
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, group: Slot, input: &Cell) {
        match self.heap_bytes {
            None => self.get(group).add(std::slice::from_ref(input), 0),
            Some(_) => self.counting(group, input, Accumulator::add),
        }
    }

    /// Adds those rows of a column, each to its group.
    pub(crate) fn add_all(&mut self, groups: &[Slot], column: &Column, rows: Range<usize>) {
        let are_sums = matches!(self.accumulators.first(), Some(Accumulator::Ints(..)));
        match &column.data {
            Data::Int(ints) if are_sums && column.nulls.is_empty() => {
                let pairs = groups.iter().zip(&ints[rows]);
                pairs.for_each(|(&group, &int)| self.get(group).add_int(int));
            }
            _ => {
                let mut input = Cell::Null;
                for (&group, row) in groups.iter().zip(rows) {
                    input.load(column, row);
                    self.add(group, &input);
                }
            }
        }
    }

    /// Lets out the oldest input.
    #[inline(always)]
    pub(crate) fn remove(&mut self, group: Slot, input: &Cell) {
        match self.heap_bytes {
            None => self.get(group).remove(std::slice::from_ref(input), 0),
            Some(_) => self.counting(group, input, Accumulator::remove),
        }
    }

    fn counting(
        &mut self,
        group: Slot,
        input: &Cell,
        change: impl Fn(&mut Accumulator, &[Cell], u64),
    ) {
        let own = &mut self.accumulators[group as usize * self.stride];
        let before = own.heap_bytes();
        change(own, std::slice::from_ref(input), 0);
        if let Some(bytes) = &mut self.heap_bytes {
            **bytes = (**bytes + own.heap_bytes()).saturating_sub(before);
        }
    }
}

fn heap_bytes(accumulators: &[Accumulator]) -> usize {
    accumulators.iter().map(Accumulator::heap_bytes).sum()
}

fn merge(own: &mut [Accumulator], later: &[Accumulator], keeping_values: bool, bytes: &mut usize) {
    let before = heap_bytes(own);
    let pairs = own.iter_mut().zip(later).filter(|(own, _)| own.keeps_values() == keeping_values);
    pairs.for_each(|(own, later)| own.merge(later));
    *bytes = (*bytes + heap_bytes(own)).saturating_sub(before);
}
