//! What the pattern rules of one pipeline share.

use fogcep_model::Time;

use super::store::Store;
use super::tree::Joins;

/// The buffers of events, and the joins that trees have stored over them.
#[derive(Default)]
pub(crate) struct Patterns {
    pub(crate) store: Store,
    pub(super) joins: Joins,
    /// The steps of search that all rules have taken.
    pub(super) work: u64,
}

impl Patterns {
    pub(crate) fn begin_step(&mut self, from: Time) {
        self.store.begin_step(from);
        self.joins.tidy(self.store.step);
    }
}
