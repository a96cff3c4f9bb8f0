//! The buffers in a checkpoint.

use fogcep_model::Time;
use fogcep_model::rules::{Column, Program};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{Head, Key, Store, Wanted};
use crate::state::Cell;
use fogcep_model::columns::EventId;

/// A buffer's events, in order. However many rules read it, it is stored once.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedBuffer {
    fingerprint: u128,
    columns: Vec<Column>,
    rows: Vec<(EventId, Key, Vec<Cell>)>,
}

/// A hash of all that decides which events a buffer holds.
pub(super) fn fingerprint(wanted: &Wanted<'_>, program: &Program, others: &[u128]) -> u128 {
    let Wanted { stream, conditions, keys, window, audience } = wanted;
    let audience: Vec<u128> = audience.iter().map(|&buffer| others[buffer]).collect();
    let definition = (stream, program.fields(stream), conditions, keys, window, audience);
    xxh3_128(&postcard::to_stdvec(&definition).expect("rules can be serialised"))
}

impl Store {
    /// What steps from `position` on can need.
    pub(crate) fn save(&self, position: Time) -> impl Iterator<Item = SavedBuffer> {
        let read =
            self.buffers.iter().zip(&self.fingerprints).filter(|(b, _)| b.lease.holders() > 0);
        let saved = read.map(move |(buffer, &fingerprint)| {
            let log = &buffer.log;
            let rows = (log.start()..log.end()).map(|at| (log.header(at), log.cells(at)));
            let mut rows: Vec<_> = rows
                .filter(|(head, _)| head.time >= position - buffer.horizon)
                .map(|(head, cells)| (head.id(), head.partition, cells.to_vec()))
                .collect();
            rows.sort_by_key(|&(id, ..)| id);
            SavedBuffer { fingerprint, columns: buffer.projection.columns().into(), rows }
        });
        saved.filter(|saved| !saved.rows.is_empty())
    }

    /// Refills the buffer that it was, if there still is one and it is empty. A column that it lacks
    /// is read only by rules that are new, and those see none of its events.
    pub(crate) fn restore(&mut self, saved: &SavedBuffer) {
        let Some(&number) = self.numbers.get(&saved.fingerprint) else { return };
        let buffer = &mut self.buffers[number];
        if !buffer.log.is_empty() {
            return;
        }
        let place = |column| saved.columns.iter().position(|old| old == column);
        let places: Vec<_> = buffer.projection.columns().iter().map(place).collect();
        for (id, partition, old) in &saved.rows {
            buffer.log.push(Head::new(*id, buffer.stream(), *partition), |cells| {
                for (cell, place) in cells.iter_mut().zip(&places) {
                    *cell = place.and_then(|place| old.get(place)).cloned().unwrap_or_default();
                }
            });
        }
    }
}
