//! Puts several flows in order.

use std::collections::BTreeMap;

use crate::codec::FlowBatch;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::Grid;
use fogcep_store::Error;

use super::{BUFFER_ROWS, Reader};
use crate::context::{Context, earliest};

/// An event leaves only when every input has passed its instant, so progress overtakes no event.
/// Its owner knows each input by a key.
pub(super) struct Merge<K> {
    inputs: Vec<Input<K>>,
    /// Inputs may have been opened further back than this.
    position: Time,
    /// Partial aggregates leave only when every input has passed their slice.
    slices: Option<Grid>,
}

pub(super) struct Input<K> {
    pub(super) key: K,
    /// None once it is finished, and only its last events wait here.
    reader: Option<Box<dyn Reader>>,
    held: FlowBatch,
    /// How many rows that are free to leave it may hold.
    room_rows: usize,
}

impl<K> Input<K> {
    pub(super) fn position(&self) -> Time {
        self.held.batch.until
    }

    /// Whether it takes no more until the merge has moved on from that position.
    fn is_full(&self, merged: Time) -> bool {
        self.reader.is_some() && self.held.batch.len() >= self.room_rows && self.position() > merged
    }

    /// Takes its next slice, unless it holds that many rows that are free to leave. `see` gets it.
    pub(super) fn fill(
        &mut self,
        (rows, merged): (usize, Time),
        see: impl FnOnce(&Batch),
        cx: &mut Context,
    ) -> Result<(), Error> {
        self.room_rows = rows;
        let has_room = !self.is_full(merged);
        if let Some(reader) = self.reader.as_mut().filter(|_| has_room)
            && let Some(slice) = reader.poll(cx)?
        {
            see(&slice.batch);
            self.held.absorb(slice);
            cx.moved = true;
        }
        Ok(())
    }

    /// Nothing more is expected of it.
    pub(super) fn finish(&mut self, cx: &mut Context) {
        self.reader.take().into_iter().for_each(|mut reader| reader.close(cx));
        self.held.batch.until = Time::MAX;
    }
}

impl<K: Ord> Merge<K> {
    /// Its first slice leads beyond `position`.
    pub(super) fn new(position: Time, slices: Option<Grid>) -> Self {
        Self { inputs: Vec::new(), position, slices }
    }

    pub(super) fn position(&self) -> Time {
        self.position
    }

    /// It must have given no event from there on.
    pub(super) fn go_back_to(&mut self, position: Time) {
        self.position = position;
    }

    /// Adds an input that was opened at `from`.
    pub(super) fn add(&mut self, key: K, reader: Box<dyn Reader>, from: Time) {
        self.inputs.push(Input {
            key,
            reader: Some(reader),
            held: Batch::empty(from).into(),
            room_rows: BUFFER_ROWS,
        });
    }

    /// Goes on with those inputs, and opens at `from` the ones that it does not read yet.
    pub(super) fn replace<T>(
        &mut self,
        inputs: impl IntoIterator<Item = (K, T)>,
        from: Time,
        mut open: impl FnMut(T, &mut Context) -> Box<dyn Reader>,
        cx: &mut Context,
    ) {
        let parts = |Input { key, reader, held, .. }| (key, (reader, held));
        let mut old: BTreeMap<_, _> = self.inputs.drain(..).map(parts).collect();
        for (key, input) in inputs {
            match old.remove(&key) {
                Some((reader, held)) => {
                    self.inputs.push(Input { key, reader, held, room_rows: BUFFER_ROWS })
                }
                None => self.add(key, open(input, cx), from),
            }
        }
        old.into_values().filter_map(|(reader, _)| reader).for_each(|mut old| old.close(cx));
    }

    /// Those that are not finished.
    pub(super) fn inputs(&mut self) -> impl Iterator<Item = &mut Input<K>> {
        self.inputs.iter_mut().filter(|input| input.reader.is_some())
    }

    /// What all inputs have passed, if that is further than before.
    pub(super) fn release(&mut self) -> Option<FlowBatch> {
        let slowest = self.inputs.iter().map(Input::position).min();
        self.position = slowest.filter(|&until| until > self.position)?;
        let cut = self.slices.map_or(self.position, |slices| slices.floor(self.position));
        let mut slice = FlowBatch::from(Batch::empty(self.position));
        for Input { held, .. } in &mut self.inputs {
            held.batch.take_before(cut).streams.into_iter().for_each(|due| slice.batch.add(due));
            slice.gaps.append(&mut held.gaps);
        }
        self.inputs.retain(|input| input.reader.is_some() || !input.held.batch.is_empty());
        slice.batch.sort();
        Some(slice)
    }
}

impl<K: Ord + Send> Reader for Merge<K> {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        let room = (BUFFER_ROWS, self.position);
        self.inputs().try_for_each(|input| input.fill(room, |_| {}, cx))?;
        Ok(self.release())
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        // A late event alone decides nothing, so it waits for whatever comes next.
        let counted = self.slices.map_or(self.position, |slices| slices.floor(self.position));
        let streams = self.inputs.iter().flat_map(|input| &input.held.batch.streams);
        let first = earliest(streams.map(|own| own.times.get(own.count_before(counted)).copied()));
        let due = first.map(|first| self.slices.map_or(first, |slices| slices.end(first)));
        let is_blocked = self.inputs.iter().any(|input| input.is_full(self.position));
        let frees = due.or(is_blocked.then_some(self.position)).map(Time::next);
        let nearest = earliest([position.filter(|&wanted| wanted > self.position), frees]);
        for Input { reader, held, .. } in &mut self.inputs {
            let wanted = nearest.filter(|&wanted| wanted > held.batch.until);
            reader.iter_mut().for_each(|reader| reader.want(wanted, cx));
        }
    }

    fn close(&mut self, cx: &mut Context) {
        self.inputs.drain(..).for_each(|mut input| input.finish(cx));
    }

    fn memory_bytes(&self) -> usize {
        let readers = self.inputs.iter().flat_map(|input| &input.reader);
        let held = self.inputs.iter().map(|input| input.held.batch.size_bytes());
        held.chain(readers.map(|reader| reader.memory_bytes())).sum()
    }
}
