//! Counts the users of a shared buffer, index or join.

use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Lease(Arc<()>);

impl Lease {
    pub(crate) fn hold(&self, number: usize) -> Held {
        Held { number, _lease: self.0.clone() }
    }

    #[inline]
    pub(crate) fn holders(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// The number of a buffer, an index or a join, which is kept for as long as this value lives.
#[derive(Clone)]
pub(crate) struct Held {
    pub(crate) number: usize,
    _lease: Arc<()>,
}
