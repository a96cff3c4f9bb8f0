//! The interface of the operators that decide what to pull.

use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_model::columns::{Batch, Origin};

use crate::codec::Span;

/// The origin that a pull goes to, or `None` for all of them.
pub(super) type Target = Option<Origin>;

/// Watches a flow for events that make a pull necessary.
pub(super) trait PullCause: Send {
    /// Adds the spans that the batch makes necessary and that were not requested before.
    fn see(&mut self, batch: &Batch, spans: &mut BTreeMap<Target, Vec<Span>>);

    /// Drops the state that cannot matter from `position` on.
    fn forget(&mut self, position: Time);

    fn memory_bytes(&self) -> usize;
}
