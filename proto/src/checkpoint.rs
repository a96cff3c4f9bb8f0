//! An engine's state, as `checkpoint.proto` describes it, and the packed columns of its messages.

use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_model::columns::{EventId, Origin};
use fogcep_model::key::KeyGroup;
use prost::Message;

use xxhash_rust::xxh3::xxh3_64;

pub use crate::generated::fogcep::checkpoint::*;

/// The number of the format that `checkpoint.proto` describes.
pub const FORMAT: u8 = 2;

/// The format's number and the checksum.
pub const HEADER_BYTES: usize = 1 + size_of::<u64>();

/// Fills in the header of a checkpoint, for which its first bytes have been left free.
pub fn seal(checkpoint: &mut [u8]) {
    let (header, body) = checkpoint.split_at_mut(HEADER_BYTES);
    header[0] = FORMAT;
    header[1..].copy_from_slice(&xxh3_64(body).to_le_bytes());
}

/// The format's number and the body of a checkpoint, if the checksum fits.
pub fn unseal(checkpoint: &[u8]) -> Option<(u8, &[u8])> {
    let (&[format, checksum @ ..], body) = checkpoint.split_first_chunk::<HEADER_BYTES>()?;
    (u64::from_le_bytes(checksum) == xxh3_64(body)).then_some((format, body))
}

/// Sorts entries into sections, so that the bytes do not depend on the order in which they came.
#[derive(Default)]
pub struct Sections(BTreeMap<(Option<KeyGroup>, Kind, u32), Vec<Vec<u8>>>);

impl Sections {
    /// Adds an entry. One without a group is restored with every group.
    pub fn add(&mut self, group: Option<KeyGroup>, kind: Kind, index: u32, entry: &Entry) {
        self.0.entry((group, kind, index)).or_default().push(entry.encode_to_vec());
    }

    /// The sections, in order.
    pub fn finish(self) -> Vec<Section> {
        let sections = self.0.into_iter().map(|((group, kind, index), mut entries)| {
            entries.sort_unstable();
            let key_group = group.map(|group| group.0.into());
            Section { key_group, kind: kind.into(), index, entries }
        });
        sections.collect()
    }
}

impl Entry {
    /// Gives the entry a row for each of those times.
    pub fn set_times(&mut self, times: impl IntoIterator<Item = Time>) {
        let mut last = 0_i64;
        let step =
            |time: Time| time.micros().wrapping_sub(std::mem::replace(&mut last, time.micros()));
        self.times.extend(times.into_iter().map(step));
    }

    /// The time of each row.
    pub fn row_times(&self) -> impl Iterator<Item = Time> + Clone {
        self.times.iter().scan(0_i64, |time, &step| {
            *time = time.wrapping_add(step);
            Some(Time::from_micros(*time))
        })
    }

    /// Gives the entry a row for each of those events.
    pub fn set_ids(&mut self, ids: impl Iterator<Item = EventId> + Clone) {
        self.set_times(ids.clone().map(|id| id.time));
        self.ordinals.extend(ids.clone().map(|id| id.ordinal));
        let origins = ids.map(|id| id.origin);
        let first = origins.clone().next();
        let count = if origins.clone().all(|own| Some(own) == first) { 1 } else { usize::MAX };
        self.origins.extend(origins.take(count).map(|origin| origin.name().into()));
    }

    /// The id of each row. None if the columns differ in length.
    pub fn row_ids(&self) -> Option<Vec<EventId>> {
        let rows = self.times.len();
        let fits = self.ordinals.len() == rows && [1, rows].contains(&self.origins.len());
        let origins = self.origins.iter().map(|name| Origin::new(name)).collect::<Vec<_>>();
        let parts = self.row_times().zip(origins.into_iter().cycle()).zip(&self.ordinals);
        let ids = parts.map(|((time, origin), &ordinal)| EventId { time, origin, ordinal });
        fits.then(|| ids.collect())
    }
}
