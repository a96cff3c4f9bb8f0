//! The containers in which format 1's operators keep their state, and how they become entries.
//!
//! An operator gives each key a number, its *slot*, and keeps the key's state under that number in
//! several vectors. A freed slot keeps its stale state, so only [`Keys`] tells which slots count.

use std::marker::PhantomData;

use fogcep_model::columns::{EventId, Origin};
use fogcep_model::{Canonical, Duration, Malformed, Name, Take, Time, Value};
use fogcep_proto::checkpoint::{Entry, Kind, Sections};

use crate::v1::{Decode, Input, decoders, get, variant};

pub(super) type Result<T = (), E = Malformed> = std::result::Result<T, E>;

/// A text of at most this length is padded to it.
const SHORT_TEXT_BYTES: usize = 14;

decoders! {
    for usize: |bytes| Take::take(bytes)?;
    for i128: |bytes| Take::take(bytes)?;
    for u128: |bytes| Take::take(bytes)?;
    for Time: |bytes| Take::take(bytes)?;
    for Duration: |bytes| Take::take(bytes)?;
    for Name: |bytes| Take::take(bytes)?;
    for Value: |bytes| Take::take(bytes)?;
    for EventId: |bytes| Self {
        time: get(bytes)?,
        origin: Origin::new(&get::<String>(bytes)?),
        ordinal: get(bytes)?,
    };
}

/// The two halves of a result's id while it is being computed.
pub(super) type Identity = (u64, u64);

/// A value in an operator's state. A BOOL, a TIME or a duration stands as an INT.
pub(super) struct Cell(pub(super) Value);

impl Decode for Cell {
    fn decode(bytes: &mut Input) -> Result<Self> {
        Ok(Self(match variant(bytes)? {
            0 => Value::Null,
            1 => Value::Int(get(bytes)?),
            2 => Value::Float(get(bytes)?),
            3 => {
                let length: u8 = get(bytes)?;
                let padded = bytes.split_off(..SHORT_TEXT_BYTES).ok_or(Malformed)?;
                let text = padded.get(..length.into()).ok_or(Malformed)?;
                str::from_utf8(text).map_err(|_| Malformed)?.into()
            }
            4 => Value::Text(get(bytes)?),
            5 => get(bytes)?,
            _ => return Err(Malformed),
        }))
    }
}

impl Canonical for Cell {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.write(bytes);
    }
}

/// A long list whose items stay encoded until they are needed. Decoded all at once, they could take
/// several times the memory that their rule has.
pub(super) struct Packed<T> {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    items: PhantomData<T>,
}

impl<T: Decode> Decode for Packed<T> {
    fn decode(bytes: &mut Input) -> Result<Self> {
        let (count, first): (usize, Input) = (get(bytes)?, *bytes);
        let start = |_| {
            let start = first.len() - bytes.len();
            T::decode(bytes).map(|_| start)
        };
        let starts = (0..count).map(start).collect::<Result<_>>()?;
        Ok(Self { bytes: first[..first.len() - bytes.len()].into(), starts, items: PhantomData })
    }
}

impl<T: Decode> Packed<T> {
    /// The items of one slot, where each slot has `width` of them.
    pub(super) fn row(&self, slot: usize, width: usize) -> Result<Vec<T>> {
        let starts = self.starts.get(slot.saturating_mul(width)..).and_then(|it| it.get(..width));
        starts.ok_or(Malformed)?.iter().map(|&start| get(&mut &self.bytes[start..])).collect()
    }
}

layout! {
    /// A row of cells for each slot.
    pub(super) struct Rows {
        width: usize,
        cells: Vec<Cell>,
        _heap_bytes: u64,
    }

    pub(super) struct Keys {
        keys: Rows,
        free_slots: Vec<usize>,
        count: usize,
    }

    /// A row that a rule remembers for each key.
    pub(super) struct Partitions {
        keys: Keys,
        rows: Rows,
    }

    /// A deadline for each slot.
    pub(super) struct Timers {
        deadlines: Vec<Time>,
    }

    /// A queue of rows, oldest first, each with a header.
    pub(super) struct Ring<Header> {
        _width: u64,
        _first_position: u64,
        pub(super) rows: Vec<(Header, Vec<Cell>)>,
    }
}

impl Rows {
    pub(super) fn get(&self, slot: usize) -> Result<&[Cell]> {
        match self.width {
            0 => Ok(&[]),
            width => self.cells.chunks_exact(width).nth(slot).ok_or(Malformed),
        }
    }
}

impl Keys {
    /// The key in a slot that is in use.
    pub(super) fn get(&self, slot: usize) -> Result<&[Cell]> {
        self.keys.get(slot)
    }

    /// The slots that are in use, ascending.
    pub(super) fn slots(&self) -> Result<Vec<usize>> {
        // A rule without key fields has one key, which takes no cells.
        let most = self.keys.cells.len().max(1);
        let all = self.count.checked_add(self.free_slots.len()).filter(|&all| all <= most);
        let mut is_used = vec![true; all.ok_or(Malformed)?];
        for &slot in &self.free_slots {
            *is_used.get_mut(slot).ok_or(Malformed)? = false;
        }
        Ok((0..is_used.len()).filter(|&slot| is_used[slot]).collect())
    }

    /// Adds an entry for each key, which `fill` completes from the state in the key's slot.
    pub(super) fn convert(
        &self,
        (kind, index): (Kind, usize),
        to: &mut Sections,
        fill: &mut dyn FnMut(usize, &mut Entry) -> Result,
    ) -> Result {
        for slot in self.slots()? {
            let mut entry = Entry { key: cells(self.get(slot)?), ..Entry::default() };
            fill(slot, &mut entry)?;
            add(to, kind, index, &entry);
        }
        Ok(())
    }

    /// Sorts rows, each of which names its key's slot, into a list for each slot.
    pub(super) fn distribute<Row>(
        &self,
        rows: impl Iterator<Item = (usize, Row)>,
    ) -> Result<Vec<Vec<Row>>> {
        let slot_count = self.slots()?.last().map_or(0, |last| last + 1);
        let mut lists = Vec::from_iter((0..slot_count).map(|_| Vec::new()));
        for (slot, row) in rows {
            lists.get_mut(slot).ok_or(Malformed)?.push(row);
        }
        Ok(lists)
    }
}

impl Partitions {
    pub(super) fn convert(&self, kind: Kind, to: &mut Sections) -> Result {
        self.keys.convert((kind, 0), to, &mut |slot, entry| {
            append(entry, self.rows.get(slot)?);
            Ok(())
        })
    }
}

impl Timers {
    /// The slot's deadline, or [`Time::MAX`] if it has none.
    pub(super) fn get(&self, slot: usize) -> Time {
        self.deadlines.get(slot).copied().unwrap_or(Time::MAX)
    }
}

/// Converts the keys that ticks reach, and the values that `prev` and `last` remember.
pub(super) fn convert_input(
    seen: &Option<Keys>,
    previous: &Partitions,
    to: &mut Sections,
) -> Result {
    seen.iter().try_for_each(|seen| seen.convert((Kind::Seen, 0), to, &mut |_, _| Ok(())))?;
    previous.convert(Kind::Previous, to)
}

/// The state in a slot of one of an operator's vectors.
pub(super) fn at<T>(by_slot: &[T], slot: usize) -> Result<&T> {
    by_slot.get(slot).ok_or(Malformed)
}

/// Values in their canonical form, back to back.
pub(super) fn cells(values: &[impl Canonical]) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.iter().for_each(|value| value.write(&mut bytes));
    bytes
}

/// Appends values to an entry's cells.
pub(super) fn append(entry: &mut Entry, values: &[impl Canonical]) {
    values.iter().for_each(|value| value.write(&mut entry.cells));
}

/// Adds an entry without a key group. The engine sorts it into one when it next saves its state.
pub(super) fn add(to: &mut Sections, kind: Kind, index: usize, entry: &Entry) {
    to.add(None, kind, index as u32, entry);
}
