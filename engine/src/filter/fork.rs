//! Runs all the tests of one subject on the same rows.

use std::sync::Arc;

use fogcep_model::Type;
use fogcep_model::columns::{Column, Data, Events};
use fogcep_model::rules::{Expr, Program};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::intervals::Intervals;
use super::test::{Set, rank};
use crate::expr::{Faults, Formula};
use crate::state::Cell;

/// Up to this many ranges, one loop over the column for each is faster than an index.
const FEW_RANGES: usize = 4;

/// Evaluates a subject once for each row, and hands the row to each selection whose set holds it.
pub(super) struct Fork {
    subject: Formula,
    is_text: bool,
    /// The lowest and the highest number of each range, and its selection.
    ranges: Vec<(i64, i64, u32)>,
    intervals: Intervals,
    numbers: HashMap<i64, SmallVec<[u32; 4]>>,
    texts: HashMap<Arc<str>, SmallVec<[u32; 4]>>,
}

/// The rows that each selection has taken in this step.
#[derive(Default)]
pub(super) struct Taken {
    pub(super) rows: Vec<Vec<u32>>,
    /// The selections that have rows, in the order in which they got their first.
    pub(super) touched: Vec<u32>,
}

impl Taken {
    #[inline]
    fn push(&mut self, selection: u32, row: u32) {
        let rows = &mut self.rows[selection as usize];
        if rows.is_empty() {
            self.touched.push(selection);
        }
        rows.push(row);
    }
}

/// Memory that all forks share.
#[derive(Default)]
pub(super) struct Scratch {
    /// The subject's rank in each row.
    ranks: Vec<i64>,
    not_null: Vec<u32>,
}

impl Fork {
    pub(super) fn new(subject: &Expr, sets: &[(Set, u32)]) -> Self {
        let (is_text, subject) =
            (subject.ty == Type::Text, Formula::new(subject, &Program::default()));
        let (ranges, intervals, numbers, texts) = Default::default();
        let mut fork = Self { subject, is_text, ranges, intervals, numbers, texts };
        for (set, selection) in sets {
            let mut list = |number: i64| fork.numbers.entry(number).or_default().push(*selection);
            match set {
                Set::Range(low, high) if low > high => {}
                Set::Range(low, high) if low == high && sets.len() > FEW_RANGES => list(*low),
                Set::Range(low, high) => fork.ranges.push((*low, *high, *selection)),
                Set::Numbers(numbers) => numbers.iter().copied().for_each(list),
                Set::Texts(texts) => {
                    for text in texts {
                        fork.texts.entry(text.clone()).or_default().push(*selection);
                    }
                }
            }
        }
        if fork.ranges.len() > FEW_RANGES {
            fork.intervals = Intervals::new(&std::mem::take(&mut fork.ranges));
        }
        fork
    }

    /// Hands each of those rows to the selections whose tests it passes.
    pub(super) fn run(
        &mut self,
        events: &Events,
        rows: &[u32],
        faults: &Faults,
        scratch: &mut Scratch,
        taken: &mut Taken,
    ) {
        let Scratch { ranks, not_null } = scratch;
        not_null.clear();
        let mut by_text = |text: &str, row: u32| {
            let selections = self.texts.get(text).into_iter().flatten();
            selections.for_each(|&selection| taken.push(selection, row));
        };
        match &mut self.subject {
            Formula::Field(field) => {
                let column = &events.columns[*field];
                let rows = without_nulls(column, rows, not_null);
                match &column.data {
                    Data::Int(ints) => self.by_number(ints, rows, taken),
                    Data::Float(floats) => {
                        ranks.resize(events.len(), 0);
                        let numbers = rows.iter().map(|&row| row as usize);
                        numbers.for_each(|row| ranks[row] = rank(floats[row]));
                        self.by_number(ranks, rows, taken);
                    }
                    Data::Text(texts) => {
                        rows.iter().for_each(|&row| by_text(texts.get(row as usize), row));
                    }
                    Data::Other(_) | Data::Absent => {}
                }
            }
            computed => {
                ranks.resize(events.len(), 0);
                let mut cell = Cell::Null;
                for &row in rows {
                    computed.load(events, row as usize, faults, &mut cell);
                    match cell {
                        Cell::Null => {}
                        _ if self.is_text => by_text(cell.text().unwrap_or_default(), row),
                        _ => {
                            ranks[row as usize] =
                                cell.int().or(cell.float().map(rank)).unwrap_or(0);
                            not_null.push(row);
                        }
                    }
                }
                self.by_number(ranks, not_null, taken);
            }
        }
    }

    fn by_number(&self, numbers: &[i64], rows: &[u32], taken: &mut Taken) {
        for &(low, high, selection) in &self.ranges {
            let kept = &mut taken.rows[selection as usize];
            keep_within(low, high, numbers, rows, kept);
            if !kept.is_empty() {
                taken.touched.push(selection);
            }
        }
        if !self.numbers.is_empty() {
            for &row in rows {
                if let Some(selections) = self.numbers.get(&numbers[row as usize]) {
                    selections.iter().for_each(|&selection| taken.push(selection, row));
                }
            }
        }
        if !self.intervals.is_empty() {
            for &row in rows {
                self.intervals.find(numbers[row as usize], |selection| taken.push(selection, row));
            }
        }
    }
}

fn without_nulls<'a>(column: &Column, rows: &'a [u32], scratch: &'a mut Vec<u32>) -> &'a [u32] {
    if column.nulls.is_empty() {
        return rows;
    }
    scratch.extend(rows.iter().filter(|&&row| !column.nulls.contains(row as usize)));
    scratch
}

/// This loop has no branch that depends on the data, so it is as fast at any selectivity.
fn keep_within(low: i64, high: i64, numbers: &[i64], rows: &[u32], kept: &mut Vec<u32>) {
    let span = high.abs_diff(low);
    kept.resize(rows.len(), 0);
    let mut count = 0;
    for &row in rows {
        kept[count] = row;
        count += usize::from(numbers[row as usize].wrapping_sub(low) as u64 <= span);
    }
    kept.truncate(count);
}
