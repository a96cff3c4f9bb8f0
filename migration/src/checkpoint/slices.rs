//! The slices that have not yet gone into their windows. Format 2 stores each group of a slice as
//! the slice row that an origin would send for it.

use fogcep_model::columns::EventId;
use fogcep_model::rules::Slicing;
use fogcep_model::{Canonical, Malformed, Time, Value};
use fogcep_proto::checkpoint::{Entry, Kind, Sections};

use super::aggregate::ExactSum;
use super::state::{Cell, Keys, Result, Rows, add, append, at, cells};
use crate::v1::{Decode, Input, get, variant};

layout! {
    /// A slice frees no slot, so its groups are in the first slots.
    struct Slice {
        _end: Time,
        keys: Keys,
        /// The id of each group's newest event, and the fields that are needed of that event.
        ids: Vec<EventId>,
        newest: Rows,
        partials: Vec<Partial>,
        _heap_bytes: u64,
    }
}

/// One partial aggregate of each group.
enum Partial {
    Count(Vec<i64>),
    IntSum(Vec<Option<i128>>),
    /// A sum of FLOATs, or of their squares.
    FloatSum(Vec<Option<ExactSum>>),
    MinOrMax(Vec<Cell>),
    FirstOrLast(Vec<Option<(EventId, Cell)>>),
}

impl Decode for Partial {
    fn decode(bytes: &mut Input) -> Result<Self> {
        Ok(match variant(bytes)? {
            0 => Self::Count(get(bytes)?),
            1 => Self::IntSum(get(bytes)?),
            2 | 3 => Self::FloatSum(get(bytes)?),
            4 => Self::MinOrMax(get::<(u32, _)>(bytes)?.1),
            5 => Self::FirstOrLast(get::<(u32, _)>(bytes)?.1),
            _ => return Err(Malformed),
        })
    }
}

impl Partial {
    /// The columns that a group's slice row has for this partial. The row has that id.
    fn columns(&self, group: usize, id: EventId) -> Result<Vec<Value>> {
        // A sum travels as a number near it and the exact rest, and zero is near enough.
        let sum = |zero: Value, rest: Option<Vec<u8>>| match rest {
            Some(rest) => vec![zero, Value::Bytes(rest.into())],
            None => vec![Value::Null; 2],
        };
        Ok(match self {
            Self::Count(counts) => vec![Value::Int(*at(counts, group)?)],
            Self::IntSum(sums) => sum(Value::Int(0), at(sums, group)?.map(|sum| sum.canonical())),
            Self::FloatSum(sums) => {
                let terms = |sum: &ExactSum| cells(&Vec::from_iter(sum.terms()));
                sum(Value::Float(0.0), at(sums, group)?.as_ref().map(terms))
            }
            Self::MinOrMax(values) => vec![at(values, group)?.0.clone()],
            Self::FirstOrLast(picks) => {
                let pick = at(picks, group)?.as_ref();
                let (own, value) =
                    pick.map_or((id, Value::Null), |(own, cell)| (*own, cell.0.clone()));
                let origin = (own.origin != id.origin).then(|| own.origin.name());
                let ordinals = i64::from(id.ordinal) - i64::from(own.ordinal);
                vec![value, (id.time - own.time).into(), origin.into(), ordinals.into()]
            }
        })
    }
}

pub(super) fn convert(bytes: &mut Input, slicing: &Slicing, to: &mut Sections) -> Result {
    for Slice { keys, ids, newest, partials, .. } in get::<Vec<Slice>>(bytes)? {
        for (group, &id) in ids.iter().enumerate() {
            let mut row = vec![Value::Null; slicing.fields.len()];
            let known = keys.get(group)?.iter().chain(newest.get(group)?);
            for (&field, Cell(value)) in slicing.keys.iter().chain(&slicing.newest).zip(known) {
                row[field] = value.clone();
            }
            for partial in &partials {
                row.extend(partial.columns(group, id)?);
            }
            let mut entry = Entry::default();
            entry.set_ids([id].into_iter());
            append(&mut entry, &row);
            add(to, Kind::Slice, 0, &entry);
        }
    }
    Ok(())
}
