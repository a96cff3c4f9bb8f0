//! The top of a running flow.

use crate::codec::FlowBatch;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::{Cover, Digest, Flow, Grid, Op};
use fogcep_store::Error;

use super::{BUFFER_ROWS, Merge, Opening, Reader, replace_inputs};
use crate::context::{Context, earliest};

/// Gives a flow's events as they come, and its progress alone only when that was asked for.
pub(crate) struct Tap {
    reading: Option<[Digest; 2]>,
    merge: Merge<[Digest; 2]>,
    /// What nobody has asked for yet.
    held: FlowBatch,
    wanted: Option<Time>,
    pace: Option<Grid>,
}

impl Tap {
    /// One that reads nothing, until it is given a flow.
    pub(crate) fn idle(position: Time) -> Self {
        let (merge, held) = (Merge::new(position, None), Batch::empty(position).into());
        Self { reading: None, merge, held, wanted: None, pace: None }
    }

    /// The same, but unasked it gives events only at those times.
    pub(crate) fn paced(self, pace: Option<Grid>) -> Self {
        Self { pace, ..self }
    }

    /// Whether it reads just that.
    pub(crate) fn reads(&self, flow: &Flow, cover: &Cover) -> bool {
        self.reading == Some([flow.id(), cover.digest()])
    }

    /// Goes on with that flow from `position`, where its last slice ended. Its first slice leads
    /// beyond that, however far back the flow is opened.
    pub(crate) fn read(
        &mut self,
        (flow, cover): (&Flow, &Cover),
        position: Time,
        opening: &Opening,
        cx: &mut Context,
    ) {
        if !self.reads(flow, cover) {
            self.reading = Some([flow.id(), cover.digest()]);
            let flow = flow.within(cover).unwrap_or_else(Flow::nothing);
            let inputs = match flow.op() {
                Op::Merge(inputs) => inputs,
                _ => std::slice::from_ref(&flow),
            };
            replace_inputs(&mut self.merge, inputs, cover, opening, cx);
            self.merge.go_back_to(position);
            self.held.batch.until = position;
            cx.moved = true;
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        if let Some(slice) = self.merge.poll(cx)? {
            self.held.absorb(slice);
        }
        let until = self.held.batch.until;
        let answers = self.wanted.take_if(|wanted| *wanted <= until).is_some();
        let is_due = answers
            || self.events_due().is_some_and(|due| due <= until)
            || self.held.batch.len() >= BUFFER_ROWS;
        Ok(is_due.then(|| self.take()))
    }

    /// All that it holds, asked for or not.
    pub(crate) fn take(&mut self) -> FlowBatch {
        let until = self.held.batch.until;
        std::mem::replace(&mut self.held, Batch::empty(until).into())
    }

    fn events_due(&self) -> Option<Time> {
        let first = self.held.batch.first_time()?;
        Some(self.pace.map_or(first, |pace| pace.end(first)))
    }

    /// Asks for a slice as soon as the flow reaches `position`, which lies beyond the last one.
    pub(crate) fn set_wanted(&mut self, position: Option<Time>) {
        self.wanted = position;
    }

    /// Passes what it wants on to the journal and the children.
    pub(crate) fn want(&mut self, cx: &mut Context) {
        cx.moved |= self.wanted.is_some_and(|wanted| wanted <= self.held.batch.until);
        self.merge.want(earliest([self.wanted, self.events_due()]), cx);
    }

    pub(crate) fn close(mut self, cx: &mut Context) {
        self.merge.close(cx);
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes() + self.held.batch.size_bytes()
    }
}
