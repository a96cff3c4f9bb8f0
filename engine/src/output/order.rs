//! The order of results: by time, then by partition key, then as they came.

use std::cmp::Ordering;

use fogcep_model::Time;
use fogcep_model::columns::{Column, Data, Events};

/// Sorts results, and reuses its memory.
#[derive(Default)]
pub(super) struct Order {
    rows: Vec<u32>,
    prefixed: Vec<(u64, u32)>,
}

impl Order {
    /// The rows before `until`, in order. The first `key_count` columns are the key.
    pub(super) fn sort_before(
        &mut self,
        until: Time,
        events: &Events,
        key_count: usize,
    ) -> &mut Vec<u32> {
        let time = |row: u32| events.times[row as usize];
        self.rows.clear();
        self.rows.extend((0..events.len() as u32).filter(|&row| time(row) < until));
        if !self.rows.is_sorted_by_key(|&row| time(row)) {
            self.rows.sort_unstable_by_key(|&row| (time(row), row));
        }
        let keys = &events.columns[..key_count];
        for instant in self.rows.chunk_by_mut(|&a, &b| time(a) == time(b)) {
            if instant.len() > 1 && !keys.is_empty() {
                sort_by_key(instant, keys, &mut self.prefixed);
            }
        }
        &mut self.rows
    }
}

pub(super) fn is_ordered(events: &Events, key_count: usize) -> bool {
    let keys = &events.columns[..key_count];
    events.times.windows(2).enumerate().all(|(row, pair)| {
        pair[0] < pair[1] || pair[0] == pair[1] && compare(keys, row, row + 1).is_le()
    })
}

/// Sorts by one word of the key, which is quick, and by the whole key only where that ties.
fn sort_by_key(rows: &mut [u32], keys: &[Column], prefixed: &mut Vec<(u64, u32)>) {
    prefixed.clear();
    prefixed.extend(rows.iter().map(|&row| (prefix(&keys[0], row as usize), row)));
    prefixed.sort_unstable_by_key(|&(prefix, _)| prefix);
    for ties in prefixed.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
        ties.sort_unstable_by(|a, b| compare(keys, a.1 as usize, b.1 as usize).then(a.1.cmp(&b.1)));
    }
    rows.iter_mut().zip(prefixed).for_each(|(row, sorted)| *row = sorted.1);
}

/// A word that never decreases as the value grows.
fn prefix(column: &Column, row: usize) -> u64 {
    match &column.data {
        _ if column.nulls.contains(row) => 0,
        Data::Int(ints) => ints[row] as u64 ^ 1 << 63,
        Data::Text(texts) => {
            let mut word = [0; 8];
            word.iter_mut().zip(texts.get(row).bytes()).for_each(|(to, byte)| *to = byte);
            u64::from_be_bytes(word)
        }
        _ => 0,
    }
}

fn compare(keys: &[Column], a: usize, b: usize) -> Ordering {
    let in_column = |column: &Column| {
        column.is_null(b).cmp(&column.is_null(a)).then_with(|| match &column.data {
            Data::Int(ints) => ints[a].cmp(&ints[b]),
            Data::Float(floats) => floats[a].partial_cmp(&floats[b]).unwrap_or(Ordering::Equal),
            Data::Text(texts) => texts.get(a).cmp(texts.get(b)),
            Data::Other(values) => values[a].cmp(&values[b]),
            Data::Absent => Ordering::Equal,
        })
    };
    keys.iter().map(in_column).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
