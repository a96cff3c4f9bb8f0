//! Remembers at which nodes each key has been seen.

use std::collections::BTreeMap;

use fogcep_model::key::KeyHash;
use fogcep_model::{Duration, Malformed, Name, Time, Value};
use fogcep_plan::{CLOUD, Digest, DiskId};
use fogcep_proto::node::Sightings;
use fogcep_proto::{Plain, Wire};
use fogcep_store::{Error, Journal};

/// How far a stream has been read is stored with new keys, and otherwise this seldom.
const TOLD_STEP: Duration = Duration::from_seconds(3600);
/// The note is written afresh once it has so many more parts than entries.
const SPARE_PARTS: usize = 4096;

/// The number of a [`Place`] in its directory.
pub(super) type PlaceId = u32;

/// A node on one disk. One that is wiped or retired stays gone, and returns as another place.
pub(super) struct Place {
    pub(super) node: Name,
    pub(super) disk: DiskId,
    pub(super) is_gone: bool,
    pub(super) key_count: usize,
    /// How far each of its streams has been read, as far as that is stored.
    pub(super) told: BTreeMap<Name, Time>,
}

impl Place {
    /// Whether keys can have their home here.
    pub(super) fn is_gateway(&self) -> bool {
        !self.is_gone && &*self.node != CLOUD
    }
}

pub(super) struct Seen {
    pub(super) key: Vec<Value>,
    /// The time of the key's first event at each place, in the order in which they told of it.
    pub(super) at: Vec<(PlaceId, Time)>,
}

/// A key that is new at a place, or was there earlier than was known.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) key: KeyHash,
    pub(super) time: Time,
}

/// The rules that have the same keys and the same start share one.
pub(super) struct Directory {
    note: String,
    parts: usize,
    places: Vec<Place>,
    current: BTreeMap<Name, PlaceId>,
    pub(super) keys: BTreeMap<KeyHash, Seen>,
    /// No rule needs the sightings from this time on.
    pub(super) end: Time,
    /// The sightings that the rules have yet to hear of.
    pub(super) news: Vec<Sighting>,
}

impl Directory {
    pub(super) fn open(id: Digest, journal: &mut Journal) -> Result<Self, Error> {
        let note = format!("homes/seen/{:032x}", u128::from_le_bytes(id.0));
        let parts = journal.read_note::<Plain<Sightings>>(&note)?;
        let (places, current, keys, news) = Default::default();
        let mut directory = Self {
            note: note.clone(),
            parts: parts.len(),
            places,
            current,
            keys,
            end: Time::MAX,
            news,
        };
        for Plain(part) in parts {
            directory.redo(part).map_err(Error::unreadable(&note))?;
        }
        directory.news.clear();
        Ok(directory)
    }

    fn redo(&mut self, part: Sightings) -> Result<(), Malformed> {
        let Sightings { place: id, node, disk, is_gone, told, keys, times } = part;
        if id as usize == self.places.len() {
            self.insert_place(node.into(), DiskId(disk));
        }
        let place = self.places.get_mut(id as usize).ok_or(Malformed)?;
        place.told.extend(BTreeMap::<Name, Time>::from_wire(told)?);
        if is_gone && !std::mem::replace(&mut place.is_gone, true) {
            self.current.remove(&place.node);
        }
        for (key, time) in keys.into_iter().zip(times) {
            self.insert(id, Wire::from_wire(key)?, Time::from_micros(time));
        }
        Ok(())
    }

    pub(super) fn remove(self, journal: &mut Journal) {
        journal.forget_note(&self.note);
    }

    pub(super) fn place(&self, id: PlaceId) -> &Place {
        &self.places[id as usize]
    }

    /// The place that a node is now.
    pub(super) fn find(&self, node: &str) -> Option<PlaceId> {
        self.current.get(node).copied()
    }

    /// The places that are not gone, by their names.
    pub(super) fn places(&self) -> impl Iterator<Item = (PlaceId, &Place)> {
        self.current.values().map(|&id| (id, self.place(id)))
    }

    /// The gateways that have seen that key, and are not gone.
    pub(super) fn gateways_of(&self, key: &KeyHash) -> impl Iterator<Item = PlaceId> {
        let all = self.keys.get(key).into_iter().flat_map(|seen| &seen.at);
        all.map(|&(id, _)| id).filter(|&id| self.place(id).is_gateway())
    }

    /// The keys that have been seen at that place.
    pub(super) fn keys_at(&self, id: PlaceId) -> impl Iterator<Item = &Seen> {
        self.keys.values().filter(move |seen| seen.at.iter().any(|&(place, _)| place == id))
    }

    /// Makes those nodes the present places, and returns the places that have gone.
    pub(super) fn follow(
        &mut self,
        nodes: &BTreeMap<&Name, DiskId>,
        journal: &mut Journal,
    ) -> Vec<PlaceId> {
        let has_left = |node: &Name, id: &mut PlaceId| {
            nodes.get(node) != Some(&self.places[*id as usize].disk)
        };
        let gone = Vec::from_iter(self.current.extract_if(.., has_left).map(|(_, id)| id));
        for &id in &gone {
            self.places[id as usize].is_gone = true;
            self.store(self.part(id), journal);
        }
        for (&node, &disk) in nodes {
            if !self.current.contains_key(node) {
                let id = self.insert_place(node.clone(), disk);
                self.store(self.part(id), journal);
            }
        }
        gone
    }

    fn insert_place(&mut self, node: Name, disk: DiskId) -> PlaceId {
        let id = self.places.len() as PlaceId;
        self.current.insert(node.clone(), id);
        self.places.push(Place { node, disk, is_gone: false, key_count: 0, told: BTreeMap::new() });
        id
    }

    /// Takes keys that a place has had at those times, and how far one of its streams has been read.
    pub(super) fn take(
        &mut self,
        id: PlaceId,
        keys: impl IntoIterator<Item = (Vec<Value>, Time)>,
        told: Option<(&Name, Time)>,
        journal: &mut Journal,
    ) {
        let (mut new_keys, mut times) = (Vec::new(), Vec::new());
        let end = self.end;
        for (key, time) in keys.into_iter().filter(|&(_, time)| time < end) {
            let stored = key.to_wire();
            if self.insert(id, key, time) {
                new_keys.push(stored);
                times.push(time.micros());
            }
        }
        let known = &mut self.places[id as usize].told;
        let is_due = |&(stream, time): &(&Name, Time)| {
            !times.is_empty()
                || known.get(stream).is_none_or(|&last| last < time && last + TOLD_STEP <= time)
        };
        let told = told.filter(is_due).map(|(stream, time)| (stream.clone(), time));
        if told.is_some() || !times.is_empty() {
            known.extend(told);
            self.store(Sightings { keys: new_keys, times, ..self.part(id) }, journal);
        }
    }

    /// Returns whether the sighting is news.
    fn insert(&mut self, id: PlaceId, key: Vec<Value>, time: Time) -> bool {
        let hash = KeyHash::of(&key);
        let seen = self.keys.entry(hash).or_insert_with(|| Seen { key, at: Vec::with_capacity(1) });
        match seen.at.iter_mut().find(|(place, _)| *place == id) {
            Some((_, first)) if *first <= time => return false,
            Some((_, first)) => *first = time,
            None => {
                seen.at.push((id, time));
                self.places[id as usize].key_count += 1;
            }
        }
        self.news.push(Sighting { key: hash, time });
        true
    }

    fn part(&self, id: PlaceId) -> Sightings {
        let Place { node, disk, is_gone, told, .. } = self.place(id);
        let (node, disk, is_gone, told) = (node.to_wire(), disk.0, *is_gone, told.to_wire());
        Sightings { place: id, node, disk, is_gone, told, ..Sightings::default() }
    }

    fn store(&mut self, part: Sightings, journal: &mut Journal) {
        self.parts += 1;
        if self.parts <= 2 * self.places.len() + self.keys.len() + SPARE_PARTS {
            journal.append_note(&self.note, &Plain(part));
            return;
        }
        // A key's first place must stay its first, so its other places follow in later parts.
        let mut parts = BTreeMap::from_iter(
            (0..self.places.len() as PlaceId).map(|id| ((0, id), self.part(id))),
        );
        for Seen { key, at } in self.keys.values() {
            for (number, &(id, time)) in at.iter().enumerate() {
                let part = parts.entry((number.min(1), id)).or_insert_with(|| self.part(id));
                part.keys.push(key.to_wire());
                part.times.push(time.micros());
            }
        }
        journal.forget_note(&self.note);
        self.parts = parts.len();
        parts.into_values().for_each(|part| _ = journal.append_note(&self.note, &Plain(part)));
    }
}
