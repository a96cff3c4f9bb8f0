//! Merges several flows in order of event time.

use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::Grid;
use fogcep_store::Error;

use super::context::FlowContext;
use super::reader::Reader;
use crate::clock::earliest;
use crate::codec::{BUFFER_ROWS, FlowBatch};

/// Releases an event once the watermark of every input has passed it. The merge's watermark is the
/// least of its inputs'. Each input is identified by a key of type `K`.
pub(super) struct Merge<K> {
    inputs: Vec<Input<K>>,
    /// The watermark given so far. An input may have been opened at an earlier time.
    position: Time,
    /// Partial aggregates are released only when every input has passed the end of their slice.
    slices: Option<Grid>,
}

pub(super) struct Input<K> {
    pub(super) key: K,
    /// This is `None` once the input has finished, while its last events still wait in `held`.
    reader: Option<Box<dyn Reader>>,
    held: FlowBatch,
    /// The input is not polled while it is ahead of the merge and holds this many rows.
    room_rows: usize,
}

impl<K> Input<K> {
    pub(super) fn position(&self) -> Time {
        self.held.batch.until
    }

    /// Whether the input must wait until the merge has advanced beyond `merged`.
    fn is_full(&self, merged: Time) -> bool {
        self.reader.is_some() && self.held.batch.len() >= self.room_rows && self.position() > merged
    }

    /// Buffers the input's next batch and shows it to `see`, unless the input is full.
    pub(super) fn fill(
        &mut self,
        (rows, merged): (usize, Time),
        see: impl FnOnce(&Batch),
        cx: &mut FlowContext,
    ) -> Result<(), Error> {
        self.room_rows = rows;
        let has_room = !self.is_full(merged);
        if let Some(reader) = self.reader.as_mut().filter(|_| has_room)
            && let Some(next) = reader.poll(cx)?
        {
            see(&next.batch);
            self.held.absorb(next);
            *cx.moved = true;
        }
        Ok(())
    }

    /// Closes the input, so that it no longer holds the watermark back.
    pub(super) fn finish(&mut self, cx: &mut FlowContext) {
        self.reader.take().into_iter().for_each(|mut reader| reader.close(cx));
        self.held.batch.until = Time::MAX;
    }
}

impl<K: Ord> Merge<K> {
    /// The first batch will end after `position`.
    pub(super) fn new(position: Time, slices: Option<Grid>) -> Self {
        Self { inputs: Vec::new(), position, slices }
    }

    pub(super) fn position(&self) -> Time {
        self.position
    }

    /// Lowers the watermark. The merge must not have given any event at or after `position`.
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

    /// Replaces the set of inputs. New ones are opened at `from`, and the others keep running.
    pub(super) fn replace<T>(
        &mut self,
        inputs: impl IntoIterator<Item = (K, T)>,
        from: Time,
        mut open: impl FnMut(T, &mut FlowContext) -> Box<dyn Reader>,
        cx: &mut FlowContext,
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

    /// The inputs that have not finished.
    pub(super) fn inputs(&mut self) -> impl Iterator<Item = &mut Input<K>> {
        self.inputs.iter_mut().filter(|input| input.reader.is_some())
    }

    /// Returns the events that all inputs have passed, if the watermark has advanced.
    pub(super) fn release(&mut self) -> Option<FlowBatch> {
        let slowest = self.inputs.iter().map(Input::position).min();
        self.position = slowest.filter(|&until| until > self.position)?;
        let cut = self.slices.map_or(self.position, |slices| slices.floor(self.position));
        let mut next = FlowBatch::from(Batch::empty(self.position));
        for Input { held, .. } in &mut self.inputs {
            held.batch.take_before(cut).streams.into_iter().for_each(|due| next.batch.add(due));
            next.gaps.append(&mut held.gaps);
            next.results.append(&mut held.results);
        }
        self.inputs.retain(|input| input.reader.is_some() || !input.held.batch.is_empty());
        next.batch.sort();
        Some(next)
    }
}

impl<K: Ord + Send> Reader for Merge<K> {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        let room = (BUFFER_ROWS, self.position);
        self.inputs().try_for_each(|input| input.fill(room, |_| {}, cx))?;
        Ok(self.release())
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        // A late event cannot decide a result by itself, so no watermark is requested for it.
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

    fn close(&mut self, cx: &mut FlowContext) {
        self.inputs.drain(..).for_each(|mut input| input.finish(cx));
    }

    fn memory_bytes(&self) -> usize {
        let readers = self.inputs.iter().flat_map(|input| &input.reader);
        let held = self.inputs.iter().map(|input| input.held.batch.size_bytes());
        held.chain(readers.map(|reader| reader.memory_bytes())).sum()
    }
}
