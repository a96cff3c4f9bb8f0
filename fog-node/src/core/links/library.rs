//! The definitions of flows that a node knows by name.

use std::collections::{BTreeMap, VecDeque};

use fogcep_plan::{Flow, FlowId};

/// How many definitions that it has run a node remembers.
const MAX_REMEMBERED: usize = 4096;

/// Losing a definition costs only a round trip, so none of this is on disk.
#[derive(Default)]
pub(super) struct Library {
    fallbacks: BTreeMap<FlowId, Flow>,
    remembered: BTreeMap<FlowId, Flow>,
    oldest_first: VecDeque<FlowId>,
}

impl Library {
    pub(super) fn get(&self, id: FlowId) -> Option<&Flow> {
        self.remembered.get(&id).or_else(|| self.fallbacks.get(&id))
    }

    pub(super) fn remember(&mut self, id: FlowId, flow: &Flow) {
        if self.remembered.insert(id, flow.clone()).is_none() {
            self.oldest_first.push_back(id);
        }
        let excess = self.oldest_first.len().saturating_sub(MAX_REMEMBERED);
        self.oldest_first.drain(..excess).for_each(|id| drop(self.remembered.remove(&id)));
    }

    pub(super) fn set_fallbacks(&mut self, flows: Vec<Flow>) {
        self.fallbacks = flows.into_iter().map(|flow| (flow.id(), flow)).collect();
    }
}
