//! A table that rules write, with the recent past that its readers may still look at.

use fogcep_model::{Time, Value};
use fogcep_proto::checkpoint::{self as new, Entry, Kind, Sections};

use super::state::{Cell, Keys, Result, Ring, Rows, append, at};

layout! {
    pub(super) struct Table {
        name: String,
        fingerprint: u64,
        keys: Keys,
        rows: Rows,
        /// For each slot, whether its key has a row now, and the positions of its changes in the log.
        slots: Vec<(bool, Vec<u64>)>,
        /// Each recent write, with the row that it replaced.
        log: Ring<Change>,
        _step_start: u64,
        _scratch: Vec<Cell>,
    }

    struct Change {
        time: Time,
        slot: usize,
        had_row: bool,
        _has_row: bool,
    }
}

pub(super) fn convert(old: Table, pipeline: u32) -> Result<new::Table> {
    let Table { name, fingerprint, keys, rows, slots, log, .. } = old;
    let changes = keys.distribute(log.rows.iter().map(|change| (change.0.slot, change)))?;
    let mut sections = Sections::default();
    keys.convert((Kind::TableRows, 0), &mut sections, &mut |slot, entry| {
        entry.set_times(changes[slot].iter().map(|(change, _)| change.time).chain([Time::MAX]));
        changes[slot].iter().for_each(|(change, row)| append_version(entry, change.had_row, row));
        append_version(entry, at(&slots, slot)?.0, rows.get(slot)?);
        Ok(())
    })?;
    Ok(new::Table { pipeline, name, fingerprint, sections: sections.finish() })
}

fn append_version(entry: &mut Entry, exists: bool, row: &[Cell]) {
    append(entry, &[Value::Int(exists.into())]);
    append(entry, if exists { row } else { &[] });
}
