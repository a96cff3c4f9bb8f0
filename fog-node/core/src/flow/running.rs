//! The root of a running flow, which its stage or its subscription polls.

use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_plan::{Cover, Digest, Flow, Grid, Op};
use fogcep_store::Error;

use super::context::FlowContext;
use super::merge::Merge;
use super::open::replace_inputs;
use super::reader::{Opening, Reader};
use crate::clock::earliest;
use crate::codec::{BUFFER_ROWS, FlowBatch};

/// Gives a flow's events as they come. It gives a watermark without events only on request.
pub(crate) struct RunningFlow {
    reading: Option<[Digest; 2]>,
    merge: Merge<[Digest; 2]>,
    /// The events and the watermark that are not due yet.
    held: FlowBatch,
    wanted: Option<Time>,
    pace: Option<Grid>,
}

impl RunningFlow {
    /// Reads nothing until [`Self::read`] gives it a flow.
    pub(crate) fn idle(position: Time) -> Self {
        let (merge, held) = (Merge::new(position, None), Batch::empty(position).into());
        Self { reading: None, merge, held, wanted: None, pace: None }
    }

    /// Holds events back until the end of each interval of `pace`, unless a watermark is wanted.
    pub(crate) fn paced(self, pace: Option<Grid>) -> Self {
        Self { pace, ..self }
    }

    pub(crate) fn reads(&self, flow: &Flow, cover: &Cover) -> bool {
        self.reading == Some([flow.id(), cover.digest()])
    }

    /// Switches to this flow at `position`, where the last batch ended. The next batch ends after
    /// `position`, even if `opening` starts earlier.
    pub(crate) fn read(
        &mut self,
        (flow, cover): (&Flow, &Cover),
        position: Time,
        opening: &Opening,
        cx: &mut FlowContext,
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
            *cx.moved = true;
        }
    }

    pub(crate) fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        if let Some(next) = self.merge.poll(cx)? {
            self.held.absorb(next);
        }
        let until = self.held.batch.until;
        let answers = self.wanted.take_if(|wanted| *wanted <= until).is_some();
        let is_due = answers
            || !self.held.results.is_empty()
            || self.events_due().is_some_and(|due| due <= until)
            || self.held.batch.len() >= BUFFER_ROWS;
        Ok(is_due.then(|| self.take()))
    }

    /// The watermark that [`Self::take`] would give.
    pub(crate) fn watermark(&self) -> Time {
        self.held.batch.until
    }

    /// Takes everything that is buffered, whether or not it is due.
    pub(crate) fn take(&mut self) -> FlowBatch {
        let until = self.held.batch.until;
        std::mem::replace(&mut self.held, Batch::empty(until).into())
    }

    fn events_due(&self) -> Option<Time> {
        let first = self.held.batch.first_time()?;
        Some(self.pace.map_or(first, |pace| pace.end(first)))
    }

    /// Asks for a batch as soon as the watermark reaches `position`, which it has not yet.
    pub(crate) fn set_wanted(&mut self, position: Option<Time>) {
        self.wanted = position;
    }

    /// Passes the request for a watermark on to the journal and the children.
    pub(crate) fn want(&mut self, cx: &mut FlowContext) {
        *cx.moved |= self.wanted.is_some_and(|wanted| wanted <= self.held.batch.until);
        self.merge.want(earliest([self.wanted, self.events_due()]), cx);
    }

    pub(crate) fn close(mut self, cx: &mut FlowContext) {
        self.merge.close(cx);
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.merge.memory_bytes() + self.held.batch.size_bytes()
    }
}
