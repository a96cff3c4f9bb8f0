//! The rows that joins hold for partners that are still to come.

use fogcep_model::columns::EventId;
use fogcep_model::{Duration, Malformed, Time};
use fogcep_proto::checkpoint::{Entry, Kind, Sections};

use super::state::{Identity, Keys, Result, Ring, Rows, Timers, append, at};
use crate::v1::{Input, get, variant};

layout! {
    /// One side of a JOIN WITHIN. The label of a row says which events it is made of.
    struct Side<Label> {
        _within: Duration,
        keys: Keys,
        _chains: Vec<(u64, u64)>,
        rows: Ring<Link<Label>>,
    }

    struct Link<Label> {
        time: Time,
        label: Label,
        slot: usize,
        _next_position: u64,
    }

    /// The right side of a JOIN LATEST.
    struct Newest {
        _within: Option<Duration>,
        keys: Keys,
        ids: Vec<Option<EventId>>,
        rows: Rows,
        _expiries: Timers,
    }
}

/// Reads the state of the query's join of that number.
pub(super) fn convert(bytes: &mut Input, number: usize, to: &mut Sections) -> Result {
    match variant(bytes)? {
        0 => {
            get::<Side<Identity>>(bytes)?.convert(
                (Kind::JoinLeft, number),
                to,
                |links, entry| {
                    entry.set_times(links.iter().map(|link| link.time));
                    entry.hashes.extend(links.iter().flat_map(|link| [link.label.0, link.label.1]));
                },
            )?;
            get::<Side<EventId>>(bytes)?.convert((Kind::JoinRight, number), to, |links, entry| {
                entry.set_ids(links.iter().map(|link| link.label));
            })
        }
        1 => {
            let Newest { keys, ids, rows, .. } = get(bytes)?;
            keys.convert((Kind::JoinRight, number), to, &mut |slot, entry| {
                entry.set_ids([at(&ids, slot)?.ok_or(Malformed)?].into_iter());
                append(entry, rows.get(slot)?);
                Ok(())
            })
        }
        // A join with a table holds nothing.
        2 => Ok(()),
        _ => Err(Malformed),
    }
}

impl<Label> Side<Label> {
    fn convert(
        &self,
        section: (Kind, usize),
        to: &mut Sections,
        set_labels: fn(&[&Link<Label>], &mut Entry),
    ) -> Result {
        let by_slot = self.keys.distribute(self.rows.rows.iter().map(|row| (row.0.slot, row)))?;
        self.keys.convert(section, to, &mut |slot, entry| {
            set_labels(&Vec::from_iter(by_slot[slot].iter().map(|(link, _)| link)), entry);
            by_slot[slot].iter().for_each(|(_, kept)| append(entry, kept));
            Ok(())
        })
    }
}
