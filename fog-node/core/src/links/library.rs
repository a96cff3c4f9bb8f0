//! The definitions of flows that a node knows by name.

use std::collections::{BTreeMap, VecDeque};

use fogcep_plan::{Digest, Flow};

/// How many definitions that it has run a node remembers.
const MAX_REMEMBERED: usize = 4096;

/// Losing a definition costs only a round trip, so none of this is on disk.
#[derive(Default)]
pub(super) struct Library {
    fallbacks: BTreeMap<Digest, Flow>,
    remembered: BTreeMap<Digest, Flow>,
    oldest_first: VecDeque<Digest>,
}

impl Library {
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

    pub(super) fn set_fallbacks(&mut self, flows: Vec<Flow>) {
        self.fallbacks = flows.into_iter().map(|flow| (flow.id(), flow)).collect();
    }
}
