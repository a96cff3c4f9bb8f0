//! Caches the definitions of flows, so that a parent can subscribe by a flow's hash alone.

use std::collections::{BTreeMap, VecDeque};

use fogcep_plan::{Digest, Flow};

/// A node remembers the definitions of this many flows that it has run.
const MAX_REMEMBERED: usize = 4096;

/// Fetching a definition again costs only a round trip, so the cache is not stored on disk.
#[derive(Default)]
pub(crate) struct FlowCache {
    fallbacks: BTreeMap<Digest, Flow>,
    remembered: BTreeMap<Digest, Flow>,
    oldest_first: VecDeque<Digest>,
}

impl FlowCache {
    pub(super) fn get(&self, id: Digest) -> Option<&Flow> {
        self.remembered.get(&id).or_else(|| self.fallbacks.get(&id))
    }

    pub(super) fn remember(&mut self, flow: &Flow) {
        if self.remembered.insert(flow.id(), flow.clone()).is_none() {
            self.oldest_first.push_back(flow.id());
        }
        let excess = self.oldest_first.len().saturating_sub(MAX_REMEMBERED);
        self.oldest_first.drain(..excess).for_each(|id| drop(self.remembered.remove(&id)));
    }

    pub(crate) fn set_fallbacks(&mut self, flows: Vec<Flow>) {
        self.fallbacks = flows.into_iter().map(|flow| (flow.id(), flow)).collect();
    }
}
