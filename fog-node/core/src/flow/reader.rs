//! The interface of every operator in a running flow.

use std::sync::Arc;

use fogcep_model::{Duration, Name, Time};
use fogcep_store::Error;

use super::context::FlowContext;
use crate::codec::{FlowBatch, Terms};

/// An operator of a running flow, together with the operators that feed it.
pub(super) trait Reader: Send {
    /// Returns the next batch, if the flow can advance.
    fn poll(&mut self, cx: &mut FlowContext) -> Result<Option<FlowBatch>, Error>;

    /// Asks the inputs for the watermarks that bring this reader to `position`, and for those that
    /// release the events in its buffers.
    fn want(&mut self, position: Option<Time>, cx: &mut FlowContext);

    fn close(&mut self, _: &mut FlowContext) {}

    fn memory_bytes(&self) -> usize {
        0
    }
}

/// Where and how a flow is opened.
#[derive(Clone)]
pub(crate) struct Opening {
    pub(crate) terms: Terms,
    /// These streams are read from their very beginning, whatever the terms say.
    pub(crate) whole: Arc<[Name]>,
    /// Whether the flow reads this node's provisional results where the final ones end.
    pub(crate) previews: bool,
}

impl Opening {
    pub(super) fn moved_to(&self, from: Time) -> Self {
        Self { terms: self.terms.moved_to(from), ..self.clone() }
    }

    /// Starts at least `horizon` before the stage's position. Every event that matters to a result
    /// lies within one window of it, so the horizons of nested operators need not be added up.
    pub(super) fn looking_back(&self, horizon: Duration) -> Self {
        self.moved_to(self.terms.from.min(self.terms.since - horizon))
    }
}

impl From<Terms> for Opening {
    fn from(terms: Terms) -> Self {
        Self { terms, whole: Arc::default(), previews: false }
    }
}
