//! The buffers in a checkpoint.

use fogcep_model::rules::{Column, Program};
use fogcep_model::{Canonical, Field, Time, Type};
use fogcep_proto::checkpoint;
use xxhash_rust::xxh3::xxh3_128;

use super::{Head, Store, Wanted};
use crate::snapshot::{Chosen, Kind, Loader, Malformed, Restored, Saver, ensure, put};
use crate::state::Cell;

/// Stands for the event's time among the numbers of fields.
const TIME_COLUMN: i32 = -1;

/// A hash of all that decides which events a buffer holds.
pub(super) fn fingerprint(wanted: &Wanted<'_>, program: &Program, others: &[u128]) -> u128 {
    let Wanted { stream, conditions, keys, window, key_sources } = wanted;
    let key_sources: Vec<u128> = key_sources.iter().map(|&buffer| others[buffer]).collect();
    let definition = (stream, program.fields(stream), conditions, keys, window, key_sources);
    xxh3_128(&definition.canonical())
}

impl Store {
    /// The events that steps from `watermark` on can need. A buffer is stored once, however many rules
    /// read it.
    pub(crate) fn save(
        &self,
        watermark: Time,
        chosen: Chosen<'_>,
    ) -> impl Iterator<Item = checkpoint::Buffer> {
        let read =
            self.buffers.iter().zip(&self.fingerprints).filter(|(b, _)| b.lease.holders() > 0);
        let saved = read.map(move |(buffer, &fingerprint)| {
            let (log, mut saver) = (&buffer.log, Saver::new(watermark, chosen));
            let partition =
                |head: &Head| (head.time >= watermark - buffer.horizon).then_some(head.partition);
            log.by_key(partition, |partition, rows| {
                rows.sort_by_key(|&row| log.header(row).id());
                saver.partition(Kind::Events, 0, partition, |entry| {
                    entry.set_ids(rows.iter().map(|&row| log.header(row).id()));
                    put(rows.iter().flat_map(|&row| log.cells(row)), &mut entry.cells);
                });
            });
            checkpoint::Buffer {
                pipeline: 0,
                fingerprint_low: fingerprint as u64,
                fingerprint_high: (fingerprint >> 64) as u64,
                columns: buffer.projection.columns().iter().map(column_number).collect(),
                sections: saver.finish(),
            }
        });
        saved.filter(|saved| !saved.sections.is_empty())
    }

    /// Refills the buffer with that fingerprint, if there still is one and it is empty. A column that was
    /// not saved is read only by new rules, which see none of the saved events.
    pub(crate) fn restore(&mut self, saved: &checkpoint::Buffer, watermark: Time) -> Restored {
        let fingerprint =
            u128::from(saved.fingerprint_high) << 64 | u128::from(saved.fingerprint_low);
        let number =
            self.numbers.get(&fingerprint).filter(|&&own| self.buffers[own].log.is_empty());
        let Some(&number) = number else { return Ok(()) };
        // The fields of a tick are the keys of its partition.
        let fields: Vec<Field> =
            match self.buffers[number].key_sources.first().map(|&own| &self.buffers[own]) {
                Some(source) => source.keys.iter().map(|&key| source.fields[key].clone()).collect(),
                None => self.buffers[number].fields.to_vec(),
            };
        let buffer = &mut self.buffers[number];
        let type_of = |&column: &i32| match column {
            TIME_COLUMN => Ok(&Type::Time),
            field => fields.get(field as usize).map(|field| &field.ty).ok_or(Malformed),
        };
        let types = saved.columns.iter().map(type_of).collect::<Restored<Vec<_>>>()?;
        let (mut loader, mut rows) = (Loader::new(watermark, &saved.sections), Vec::new());
        loader.each(Kind::Events, 0, &[], |stored| {
            for id in stored.ids()? {
                rows.push(((id, stored.partition()?), stored.cells.row(types.iter().copied())?));
            }
            Ok(())
        })?;
        rows.sort_unstable_by_key(|&(event, _)| event);
        ensure(rows.is_sorted_by(|a, b| a.0 < b.0))?;
        let place = |column| saved.columns.iter().position(|&old| old == column_number(column));
        let places: Vec<_> = buffer.projection.columns().iter().map(place).collect();
        for ((id, partition), mut old) in rows {
            buffer.log.push(Head::new(id, buffer.stream(), partition), |cells| {
                for (cell, place) in cells.iter_mut().zip(&places) {
                    *cell = place.map_or(Cell::Null, |place| std::mem::take(&mut old[place]));
                }
            });
        }
        loader.finish()
    }
}

fn column_number(column: &Column) -> i32 {
    match *column {
        Column::Field(field) => field as i32,
        Column::Time => TIME_COLUMN,
    }
}
