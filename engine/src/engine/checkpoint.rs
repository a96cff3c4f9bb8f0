//! An engine's state as bytes.
//!
//! The layout is the format's version as one byte, a checksum of the rest, and then a [`Head`] and
//! its [`Part`]s in postcard's encoding. Each part is written before the next is gathered, so saving
//! takes little more memory than the bytes.

use std::sync::Arc;

use fogcep_model::rules::{Program, Version};
use fogcep_model::{Field, Name, Time, Value};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Engine, Lane};
use crate::Options;
use crate::circuit::{SavedRule, SavedTable};
use crate::pattern::SavedBuffer;
use crate::state::make_room;
use fogcep_model::columns::{EventId, Events};

/// Goes up with every change to what any operator stores.
const FORMAT_VERSION: u8 = 1;
const HEADER_BYTES: usize = 1 + size_of::<u64>();

/// Why a checkpoint cannot be restored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RestoreError {
    /// It is cut short, changed, or no checkpoint at all.
    #[error("the checkpoint is damaged")]
    Damaged,
    /// It was written in the format of that number, which this version does not read.
    #[error("the checkpoint has format {0}, and this version reads format {FORMAT_VERSION}")]
    Format(u8),
    /// Only one of the two engines has [`Mechanism::Reference`](crate::Mechanism::Reference).
    #[error("the reference mechanism shares no checkpoints with the others")]
    Reference,
}

#[derive(Serialize, Deserialize)]
struct Head {
    until: Time,
    clocks_until: Time,
    has_begun: bool,
    is_reference: bool,
    takes_slices: bool,
}

/// A lane comes first, and then what belongs to it.
#[derive(Serialize, Deserialize)]
enum Part {
    Lane { position: Time },
    Table(SavedTable),
    Buffer(SavedBuffer),
    Backlog(SavedEvents),
    Rule(Name, Version, SavedRule),
}

/// The parts, as they are read back.
#[derive(Default)]
struct Saved {
    lanes: Vec<SavedLane>,
    /// Each with the number of its lane.
    rules: HashMap<Name, (usize, Version, SavedRule)>,
}

#[derive(Default)]
struct SavedLane {
    position: Time,
    tables: Vec<SavedTable>,
    buffers: Vec<SavedBuffer>,
    backlog: Vec<SavedEvents>,
}

#[derive(Serialize, Deserialize)]
struct SavedEvents {
    stream: Name,
    fields: Arc<[Field]>,
    rows: Vec<(EventId, Vec<Value>)>,
}

impl Engine {
    /// The state of all rules and tables. Results that have not been drained are no part of it.
    pub fn checkpoint(&self) -> Vec<u8> {
        let mut bytes = self.save().expect("all state has an encoding");
        let checksum = xxh3_64(&bytes[HEADER_BYTES..]);
        bytes[1..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn save(&self) -> postcard::Result<Vec<u8>> {
        let Self { until, clocks_until, has_begun, is_reference, takes_slices, .. } = *self;
        let head = Head { until, clocks_until, has_begun, is_reference, takes_slices };
        let mut bytes = postcard::to_extend(&head, vec![FORMAT_VERSION; HEADER_BYTES])?;
        for lane in &self.lanes {
            lane.save(|part| {
                let part = postcard::to_stdvec(&part)?;
                make_room(&mut bytes, part.len());
                bytes.extend(part);
                Ok(())
            })?;
        }
        Ok(bytes)
    }

    /// An engine that goes on from a checkpoint, with the batch after the last one fed.
    ///
    /// The program and the mechanism may have changed. A rule that is new, or whose version
    /// differs, begins with no state at [`Options::start`], or else where the checkpoint ends.
    /// But an alarm whose keys are of the same types as before keeps its raised alarms.
    /// A table that is new, or whose fields or file have changed, begins with the rows of its
    /// file; the first batch may bring it earlier results of its writers.
    pub fn restore(
        program: &Program,
        options: Options,
        checkpoint: &[u8],
    ) -> Result<Self, RestoreError> {
        let (&[version, ref checksum @ ..], body) =
            checkpoint.split_first_chunk::<HEADER_BYTES>().ok_or(RestoreError::Damaged)?;
        if u64::from_le_bytes(*checksum) != xxh3_64(body) {
            return Err(RestoreError::Damaged);
        }
        if version != FORMAT_VERSION {
            return Err(RestoreError::Format(version));
        }
        let (head, parts) =
            postcard::take_from_bytes::<Head>(body).map_err(|_| RestoreError::Damaged)?;
        let begins = options.start.unwrap_or(head.until).max(head.until);
        let mut engine = Self::new(program, Options { takes_slices: head.takes_slices, ..options });
        if engine.is_reference != head.is_reference {
            return Err(RestoreError::Reference);
        }
        (engine.until, engine.clocks_until) = (head.until, head.clocks_until);
        if head.has_begun {
            engine.has_begun = true;
            let saved = Saved::read(parts).ok_or(RestoreError::Damaged)?;
            engine.load(program, saved, begins).map_err(|_| RestoreError::Damaged)?;
        } else if engine.has_begun {
            engine.lanes.iter_mut().for_each(|lane| lane.circuit.start_at(head.until));
        }
        Ok(engine)
    }

    fn load(&mut self, program: &Program, mut saved: Saved, begins: Time) -> postcard::Result<()> {
        let rules = &mut saved.rules;
        for lane in &mut self.lanes {
            // A lane that had stayed behind goes on from there.
            let own = lane.circuit.rule_names().filter(|_| lane.backlog.is_some());
            let own = own.filter_map(|(_, name)| {
                let &(lane, version, _) = rules.get(name)?;
                let is_same = version == program.rules[self.rules[name].number].version;
                is_same.then(|| &saved.lanes[lane])
            });
            let own = own.min_by_key(|lane| lane.position);
            let lanes = own.into_iter().chain(&saved.lanes);
            let tables: Vec<_> = lanes.flat_map(|lane| &lane.tables).collect();
            let mut find = |name: &Name| rules.remove(name).map(|(_, version, s)| (version, s));
            lane.circuit.restore(&mut find, &tables, begins)?;
            let position = own.map_or(self.until, |own| own.position);
            lane.circuit.start_at(position);
            let abreast =
                own.into_iter().chain(&saved.lanes).filter(|old| old.position == position);
            let patterns = lane.circuit.patterns.get_mut();
            abreast.flat_map(|old| &old.buffers).for_each(|buffer| patterns.restore(buffer));
            if let (Some(backlog), Some(own)) = (&mut lane.backlog, own) {
                for events in &own.backlog {
                    let fields = self.fields.get(&events.stream).or(program.fields(&events.stream));
                    fields.into_iter().for_each(|fields| backlog.add(&events.load(fields)));
                }
            }
        }
        Ok(())
    }
}

impl Lane {
    fn save(&self, mut write: impl FnMut(Part) -> postcard::Result<()>) -> postcard::Result<()> {
        let position = self.circuit.position();
        write(Part::Lane { position })?;
        self.circuit.save_tables().try_for_each(|table| write(Part::Table(table?)))?;
        self.circuit.patterns.borrow().save(position).map(Part::Buffer).try_for_each(&mut write)?;
        for events in self.backlog.iter().flat_map(|backlog| backlog.waiting()) {
            write(Part::Backlog(SavedEvents {
                rows: (0..events.len()).map(|row| (events.id(row), events.values(row))).collect(),
                stream: events.stream,
                fields: events.fields,
            }))?;
        }
        let mut rules = self.circuit.save_rules();
        rules.try_for_each(|(rule, saved)| {
            write(Part::Rule(rule.name.clone(), rule.version, saved?))
        })
    }
}

impl Saved {
    fn read(mut bytes: &[u8]) -> Option<Self> {
        let mut saved = Self::default();
        while !bytes.is_empty() {
            let part;
            (part, bytes) = postcard::take_from_bytes(bytes).ok()?;
            let lanes = &mut saved.lanes;
            match part {
                Part::Lane { position } => lanes.push(SavedLane { position, ..Default::default() }),
                Part::Table(table) => lanes.last_mut()?.tables.push(table),
                Part::Buffer(buffer) => lanes.last_mut()?.buffers.push(buffer),
                Part::Backlog(events) => lanes.last_mut()?.backlog.push(events),
                Part::Rule(name, version, rule) => {
                    saved.rules.insert(name, (lanes.len().checked_sub(1)?, version, rule));
                }
            }
        }
        Some(saved)
    }
}

impl SavedEvents {
    fn load(&self, fields: &Arc<[Field]>) -> Events {
        let mut events = Events::new(self.stream.clone(), self.fields.clone());
        self.rows.iter().for_each(|(id, values)| events.push(*id, values));
        events.conform(fields)
    }
}
