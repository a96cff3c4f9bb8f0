//! A reader with one input, and a step that changes its batches.

use crate::codec::FlowBatch;
use fogcep_model::Time;
use fogcep_model::columns::Batch;
use fogcep_store::Error;

use super::Reader;
use crate::context::{Context, earliest};

/// It leaves progress and gaps as they are.
pub(super) trait Step: Send + 'static {
    fn apply(&mut self, batch: Batch) -> Batch;

    /// The position at which it will give something without a further event.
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
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        let apply = |FlowBatch { batch, gaps }| FlowBatch { batch: self.step.apply(batch), gaps };
        Ok(self.input.poll(cx)?.map(apply))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        self.input.want(earliest([position, self.step.deadline()]), cx);
    }

    fn close(&mut self, cx: &mut Context) {
        self.input.close(cx);
    }

    fn memory_bytes(&self) -> usize {
        self.step.memory_bytes() + self.input.memory_bytes()
    }
}
