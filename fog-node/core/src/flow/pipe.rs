//! A reader that passes the batches of one input through a step.

use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_store::Error;

use super::context::FlowContext;
use super::reader::Reader;
use crate::clock::earliest;
use crate::codec::FlowBatch;

/// Transforms the events of each batch. The watermark and the gaps pass unchanged.
pub(super) trait Step: Send + 'static {
    fn apply(&mut self, batch: Batch) -> Batch;

    /// The watermark at which the step will give events even without further input.
    fn deadline(&self) -> Option<Time> {
        None
    }

    fn memory_bytes(&self) -> usize {
        0
    }
}

pub(super) fn through(input: Box<dyn Reader>, step: impl Step) -> Box<dyn Reader> {
    Box::new(Pipe { input, step })
}

struct Pipe<S> {
    input: Box<dyn Reader>,
    step: S,
}

impl<S: Step> Reader for Pipe<S> {
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error> {
        let apply = |next: FlowBatch| FlowBatch { batch: self.step.apply(next.batch), ..next };
        Ok(self.input.poll(cx)?.map(apply))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext) {
        self.input.want(earliest([position, self.step.deadline()]), cx);
    }

    fn close(&mut self, cx: &mut FlowContext) {
        self.input.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.step.memory_bytes() + self.input.memory_bytes()
    }
}
