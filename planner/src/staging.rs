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

/// The most that one node is sent of fallback flows. It fetches any other when it is named.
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
        let (tree, mut shelves) = (Moved::planned(&self.topology), Shelves::default());
        let mut served = BTreeMap::<&Name, BTreeMap<Digest, &Flow>>::new();
        for flow in group
            .stages
            .iter()
            .flat_map(|&own| self.stages[own].stage.input.parts())
            .filter(is_served)
        {
            flow.streams()
                .iter()
                .for_each(|own| _ = served.entry(own).or_default().insert(flow.id(), flow));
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
                    flows.for_each(|flow| shelves.add(above, flow));
                }
            }
            for (seat, way, _) in &fallback.changes {
                self.stage_way(group, (*seat, way), moved, &mut shelves);
            }
        }
        let shelves = shelves.0.into_iter();
        shelves.map(|(node, (flows, _))| (node, flows.into_values().collect())).collect()
    }

    /// Stages the flows that are a stage's alone, on the nodes that would run them.
    fn stage_way(
        &self,
        group: &Group,
        (seat, way): (usize, &Way),
        tree: Moved,
        shelves: &mut Shelves,
    ) {
        let program = &self.stages[group.stages[seat]].stage.program;
        for (part, is_at_home) in ways::walk(way) {
            match part {
                Part::At(node, _) => {
                    let flow = Builder::private(group, program, part);
                    tree.links(node, CLOUD).for_each(|above| shelves.add(&above.name, &flow));
                }
                Part::Take(ways::Take { stream, reduction: None, .. }) => {
                    let (flow, suppliers) =
                        (Builder::private(group, program, part), &group.suppliers[&stream.name]);
                    // At the home that is its shared flow, unless others read the stream too.
                    let is_narrow = !is_at_home || suppliers.len() <= MAX_STAGED_ORIGINS;
                    let nodes = suppliers
                        .iter()
                        .filter(|_| is_narrow)
                        .flat_map(|own| tree.links(&own.node, CLOUD));
                    nodes.for_each(|node| shelves.add(&node.name, &flow));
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

/// For each node, flows by id and their size.
#[derive(Default)]
struct Shelves(BTreeMap<Name, (BTreeMap<Digest, Flow>, usize)>);

impl Shelves {
    fn add(&mut self, node: &Name, flow: &Flow) {
        let (flows, used_bytes) = self.0.entry(node.clone()).or_default();
        if *used_bytes <= STAGED_BYTES && !flows.contains_key(&flow.id()) {
            *used_bytes += flow.to_bytes().len();
            flows.extend((*used_bytes <= STAGED_BYTES).then(|| (flow.id(), flow.clone())));
        }
    }
}
