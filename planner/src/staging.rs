//! The flows that nodes are sent beforehand, so that a fallback needs no definitions.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_plan::{CLOUD, Digest, Flow, Op};
use fogcep_proto::Stored;

use crate::flows::Builder;
use crate::group::Group;
use crate::topology::Moved;
use crate::ways::{self, Part, Way};
use crate::{Fallback, Plan};

/// A node is sent at most this much of fallback flows. It fetches any others when it needs them.
const STAGED_BYTES: usize = 256 << 10;
/// A stream with more origins than this does not move under one relay, so its flow stays as it is.
const MAX_STAGED_ORIGINS: usize = 64;

impl Plan {
    /// For each node, the flows that it would run under any of these fallbacks and does not run now,
    /// as many as fit its budget.
    pub fn staged(&self, fallbacks: &[Fallback]) -> BTreeMap<Name, Vec<Flow>> {
        let Some(group) = self.global_group().map(|number| &self.groups[number]) else {
            return BTreeMap::new();
        };
        let (tree, mut staged) = (Moved::planned(&self.topology), StagedFlows::default());
        let mut served = BTreeMap::<&Name, BTreeMap<Digest, &Flow>>::new();
        let flows = group.stages.iter().flat_map(|&own| self.stages[own].stage.input.parts());
        for flow in flows.filter(is_served) {
            for stream in flow.streams() {
                served.entry(stream).or_default().insert(flow.id(), flow);
            }
        }
        let mut carried = BTreeMap::<&Name, BTreeSet<&Name>>::new();
        for (stream, suppliers) in &group.suppliers {
            let nodes = suppliers.iter().flat_map(|own| tree.links(&own.node, CLOUD));
            nodes.for_each(|node| _ = carried.entry(&node.name).or_default().insert(stream));
        }
        for fallback in fallbacks {
            let moved = Moved { moves: &fallback.moves, ..tree };
            for (node, parent) in &fallback.moves {
                for above in moved.links(parent, CLOUD).map(|above| &above.name) {
                    let is_new =
                        |own: &&&Name| carried.get(above).is_none_or(|old| !old.contains(**own));
                    let streams = carried.get(node).into_iter().flatten().filter(is_new);
                    let flows =
                        streams.filter_map(|stream| served.get(stream)).flat_map(BTreeMap::values);
                    flows.for_each(|flow| staged.add(above, flow));
                }
            }
            for (member, way, _) in &fallback.changes {
                self.stage_way(group, (*member, way), moved, &mut staged);
            }
        }
        let staged = staged.0.into_iter();
        staged.map(|(node, (flows, _))| (node, flows.into_values().collect())).collect()
    }

    /// Sends a stage's private flows ahead to the nodes that would run them.
    fn stage_way(
        &self,
        group: &Group,
        (member, way): (usize, &Way),
        tree: Moved,
        staged: &mut StagedFlows,
    ) {
        let program = &self.member(group, member).program;
        for (part, is_at_home) in ways::walk(way) {
            match part {
                Part::At(node, _) => {
                    let flow = Builder::private(group, program, part);
                    tree.links(node, CLOUD).for_each(|above| staged.add(&above.name, &flow));
                }
                Part::Take(ways::Take { stream, reduction: None, .. }) => {
                    let suppliers = &group.suppliers[&stream.name];
                    // At the home this equals the shared flow, unless others read the stream too.
                    if !is_at_home || suppliers.len() <= MAX_STAGED_ORIGINS {
                        let flow = Builder::private(group, program, part);
                        let nodes = suppliers.iter().flat_map(|own| tree.links(&own.node, CLOUD));
                        nodes.for_each(|node| staged.add(&node.name, &flow));
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether a child may be asked for that flow.
fn is_served(flow: &&Flow) -> bool {
    matches!(flow.op(), Op::Gather(_) | Op::At(..))
}

/// For each node, its staged flows by id and their total size.
#[derive(Default)]
struct StagedFlows(BTreeMap<Name, (BTreeMap<Digest, Flow>, usize)>);

impl StagedFlows {
    fn add(&mut self, node: &Name, flow: &Flow) {
        let (flows, used_bytes) = self.0.entry(node.clone()).or_default();
        if *used_bytes <= STAGED_BYTES && !flows.contains_key(&flow.id()) {
            *used_bytes += flow.to_bytes().len();
            flows.extend((*used_bytes <= STAGED_BYTES).then(|| (flow.id(), flow.clone())));
        }
    }
}
