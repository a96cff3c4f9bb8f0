//! The state of patterns: the buffers that they share, and what each has left for `AFTER MATCH SKIP`.

use std::collections::BTreeMap;

use fogcep_model::Malformed;
use fogcep_model::columns::EventId;
use fogcep_proto::checkpoint::{self as new, Entry, KeyHash, Kind, Sections};

use super::state::{Cell, Result, add, append};
use crate::v1::{get, variant};

layout! {
    pub(super) struct Buffer {
        fingerprint: u128,
        /// The field that each cell holds. None stands for the event's time.
        columns: Vec<Option<u32>>,
        /// Sorted by id.
        rows: Vec<Event>,
    }

    struct Event {
        id: EventId,
        /// The hash of its key.
        partition: (u64, u64),
        cells: Vec<Cell>,
    }
}

pub(super) fn buffer(Buffer { fingerprint, columns, rows }: Buffer, pipeline: u32) -> new::Buffer {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for Event { id, partition, cells } in &rows {
        partitions.entry(*partition).or_default().push((*id, cells));
    }
    let mut sections = Sections::default();
    for (partition, events) in partitions {
        let mut entry = entry_of(partition);
        entry.set_ids(events.iter().map(|&(id, _)| id));
        events.iter().for_each(|(_, cells)| append(&mut entry, cells));
        add(&mut sections, Kind::Events, 0, &entry);
    }
    new::Buffer {
        pipeline,
        fingerprint_low: fingerprint as u64,
        fingerprint_high: (fingerprint >> u64::BITS) as u64,
        columns: columns.iter().map(|field| field.map_or(-1, |field| field as i32)).collect(),
        sections: sections.finish(),
    }
}

pub(super) fn skips(state: &[u8], to: &mut Sections) -> Result {
    const KINDS: [Kind; 4] = [Kind::SkipInstant, Kind::SkipPast, Kind::SkipTo, Kind::SkipStart];
    let bytes = &mut { state };
    for _ in 0..get::<usize>(bytes)? {
        let kind = *KINDS.get(variant(bytes)? as usize).ok_or(Malformed)?;
        let (mut entry, mut variable) = (entry_of(get(bytes)?), 0);
        if kind == Kind::SkipInstant {
            entry.set_times([get(bytes)?]);
        } else {
            variable = get(bytes)?;
            entry.set_ids([get(bytes)?].into_iter());
        }
        add(to, kind, variable, &entry);
    }
    if bytes.is_empty() { Ok(()) } else { Err(Malformed) }
}

fn entry_of((low, high): (u64, u64)) -> Entry {
    Entry { partition: Some(KeyHash { low, high }), ..Entry::default() }
}
