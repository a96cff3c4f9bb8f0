//! Puts several flows in order.

use fogcep_engine::columns::Batch;
use fogcep_language::Time;
use fogcep_plan::{Flow, FlowId};
use fogcep_proto::Slice;
use fogcep_store::Error;

use super::{BUFFER_ROWS, Opening, Reader};
use crate::core::context::{Context, earliest};

/// An event leaves only when every input has passed its instant, so progress overtakes no event.
pub(super) struct Merge {
    inputs: Vec<Input>,
    /// Inputs may have been opened further back than this.
    position: Time,
}

struct Input {
    id: FlowId,
    reader: Reader,
    held: Slice,
}

impl Merge {
    pub(super) fn open(flows: &[Flow], position: Time, opening: Opening, cx: &mut Context) -> Self {
        let mut merge = Self { inputs: Vec::new(), position };
        merge.replace(flows, position, opening, cx);
        merge
    }

    /// Goes on from `position` with those inputs. One that it already reads is not disturbed.
    /// It must have given no event from `position` on.
    pub(super) fn replace(
        &mut self,
        flows: &[Flow],
        position: Time,
        opening: Opening,
        cx: &mut Context,
    ) {
        let mut old: std::collections::BTreeMap<_, _> =
            self.inputs.drain(..).map(|input| (input.id, input)).collect();
        for flow in flows {
            let id = flow.id();
            self.inputs.push(old.remove(&id).unwrap_or_else(|| {
                let held = Batch::empty(opening.from).into();
                Input { id, reader: Reader::open(flow, opening, cx), held }
            }));
        }
        old.into_values().for_each(|input| input.reader.close(cx));
        self.position = position;
    }

    pub(super) fn poll(&mut self, cx: &mut Context) -> Result<Option<Slice>, Error> {
        for Input { reader, held, .. } in &mut self.inputs {
            let has_room = held.batch.len() < BUFFER_ROWS || held.batch.until <= self.position;
            if has_room && let Some(slice) = reader.poll(cx)? {
                held.absorb(slice);
            }
        }
        let slowest = self.inputs.iter().map(|input| input.held.batch.until).min();
        let Some(until) = slowest.filter(|&until| until > self.position) else { return Ok(None) };
        self.position = until;
        let mut slice = Slice::from(Batch::empty(until));
        for Input { held, .. } in &mut self.inputs {
            held.batch
                .take_before(until)
                .streams
                .into_iter()
                .for_each(|events| slice.batch.add(events));
            slice.gaps.append(&mut held.gaps);
        }
        slice.batch.sort();
        Ok(Some(slice))
    }

    pub(super) fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        let frees = |input: &Input| {
            input.held.batch.first_time().map(|first| first.max(self.position).next())
        };
        let frees_first = earliest(self.inputs.iter().map(frees));
        let nearest = earliest([position.filter(|&wanted| wanted > self.position), frees_first]);
        for Input { reader, held, .. } in &mut self.inputs {
            reader.want(nearest.filter(|&wanted| wanted > held.batch.until), cx);
        }
    }

    pub(super) fn close(self, cx: &mut Context) {
        self.inputs.into_iter().for_each(|input| input.reader.close(cx));
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.inputs
            .iter()
            .map(|input| input.held.batch.size_bytes() + input.reader.memory_bytes())
            .sum()
    }
}
