//! Which plan is in force: the one for the tree as it was planned, or one of its fallbacks.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::{Name, Time};
use fogcep_node_core::Node;
use fogcep_plan::{CLOUD, Flow};
use fogcep_planner::{Fallback, Placed, Plan};

/// How many switches are remembered.
const KEPT_SWITCHES: usize = 1000;

/// A moment at which some nodes turned up under other parents than the plan had given them.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// When, on the steady clock.
    pub time: Time,
    /// The nodes that had other parents.
    pub moved: Vec<Name>,
    /// The fallback that was ready for this, in words. Without one, the flows go on as they
    /// are until the plan is renewed.
    pub fallback: Option<String>,
}

pub(in crate::core) struct Routing {
    plan: Plan,
    /// Empty until the plan is renewed.
    fallbacks: Vec<Fallback>,
    /// The index of the fallback that is in force.
    in_force: Option<usize>,
    /// The stages that read another flow under that fallback.
    inputs: BTreeMap<Name, Flow>,
    /// Each reachable node whose parent is not the plan's, with its actual parent.
    moved: BTreeMap<Name, Name>,
    switches: VecDeque<Switch>,
}

impl Routing {
    pub(super) fn new(plan: Plan) -> Self {
        let (fallbacks, in_force, inputs, moved, switches) = Default::default();
        Self { plan, fallbacks, in_force, inputs, moved, switches }
    }

    pub(super) fn set_plan(&mut self, plan: Plan) {
        *self = Self { switches: std::mem::take(&mut self.switches), ..Self::new(plan) };
    }

    /// Plans the fallbacks, and returns the flows that each node would need for them.
    pub(super) fn prepare_fallbacks(&mut self) -> BTreeMap<Name, Vec<Flow>> {
        self.fallbacks = self.plan.fallbacks();
        self.plan.staged(&self.fallbacks)
    }

    /// Looks up the fallback for the tree as it is, and tells whether that was a switch. It plans
    /// nothing, so that recovery is quick.
    pub(super) fn follow(&mut self, root: &Node) -> bool {
        let has_moved = |name: &str, parent: &str| {
            name != CLOUD && self.plan.topology.node(name).is_some_and(|own| &*own.parent != parent)
        };
        let members =
            root.links().members().filter(|member| has_moved(&member.name, &member.parent));
        let moved: BTreeMap<Name, Name> =
            members.map(|m| (m.name.as_str().into(), m.parent.as_str().into())).collect();
        // A fallback fits even while some of a lost relay's children have yet to reconnect.
        let fits = |fallback: &Fallback| {
            let is_there = |(name, parent): (&Name, &Name)| {
                root.links().member(name).is_none_or(|member| *member.parent == **parent)
            };
            moved.iter().all(|(name, parent)| fallback.moves.get(name) == Some(parent))
                && fallback.moves.iter().all(is_there)
        };
        let in_force = match self.in_force {
            Some(current) if fits(&self.fallbacks[current]) => Some(current),
            _ if moved.is_empty() => None,
            _ => self.fallbacks.iter().position(fits),
        };
        let is_switch = in_force != self.in_force || in_force.is_none() && moved != self.moved;
        if std::mem::replace(&mut self.in_force, in_force) != in_force {
            self.inputs = self.fallback().map(|it| self.plan.inputs_after(it)).unwrap_or_default();
        }
        self.moved = moved;
        if is_switch {
            let moved = Vec::from_iter(self.moved.keys().cloned());
            let fallback = self.fallback().map(Fallback::to_string);
            tracing::info!(moved = moved.join(", "), fallback, "the tree changed");
            self.switches.drain(..self.switches.len().saturating_sub(KEPT_SWITCHES - 1));
            self.switches.push_back(Switch { time: root.clock().steady(), moved, fallback });
        }
        is_switch
    }

    pub(in crate::core) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(super) fn fallbacks(&self) -> &[Fallback] {
        &self.fallbacks
    }

    /// The fallback that is in force, if any.
    pub(super) fn fallback(&self) -> Option<&Fallback> {
        self.in_force.map(|index| &self.fallbacks[index])
    }

    /// The flow that a stage of the cloud reads under the plan or fallback in force.
    pub(super) fn input<'a>(&'a self, placed: &'a Placed) -> &'a Flow {
        self.inputs.get(&placed.stage.name).unwrap_or(&placed.stage.input)
    }

    pub(super) fn switches(&self) -> impl ExactSizeIterator<Item = &Switch> {
        self.switches.iter()
    }
}
