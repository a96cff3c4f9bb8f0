//! Which plan is in force: the one for the tree as planned, or one of its fallbacks.

use std::collections::BTreeMap;

use fogcep_model::{Name, Time};
use fogcep_node_core::Node;
use fogcep_plan::{CLOUD, Flow};
use fogcep_planner::{Fallback, Placed, Plan};

/// A time when some node was not where the plan in force had it.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// On the steady clock.
    pub time: Time,
    /// The nodes that had other parents.
    pub moved: Vec<Name>,
    /// The fallback that was ready for this, in words. Without one, the flows go on as they
    /// are until the plan is renewed.
    pub fallback: Option<String>,
}

pub(super) struct Routing {
    pub(super) plan: Plan,
    /// Empty until the plan is renewed.
    pub(super) fallbacks: Vec<Fallback>,
    in_force: Option<usize>,
    /// The stages whose input is another under that fallback.
    inputs: BTreeMap<Name, Flow>,
    /// Each reachable node whose parent is not the plan's, with that parent.
    moved: BTreeMap<Name, Name>,
}

impl Routing {
    pub(super) fn new(plan: Plan) -> Self {
        let (inputs, moved) = Default::default();
        Self { plan, fallbacks: Vec::new(), in_force: None, inputs, moved }
    }

    /// Looks up the fallback for the tree as it is, and tells if that is news. Nothing is planned.
    pub(super) fn follow(&mut self, node: &Node) -> Option<Switch> {
        let is_elsewhere = |name: &str, parent: &str| {
            self.plan.topology.node(name).is_some_and(|own| &*own.parent != parent)
        };
        let members = node
            .members()
            .filter(|member| member.name != CLOUD && is_elsewhere(&member.name, &member.parent));
        let moved: BTreeMap<Name, Name> =
            members.map(|m| (m.name.as_str().into(), m.parent.as_str().into())).collect();
        // The others of a lost relay's children are on their way, so they need not have arrived.
        let fits = |fallback: &Fallback| {
            let is_there = |(name, parent): (&Name, &Name)| {
                node.member(name).is_none_or(|member| *member.parent == **parent)
            };
            moved.iter().all(|(name, parent)| fallback.moves.get(name) == Some(parent))
                && fallback.moves.iter().all(is_there)
        };
        let in_force = match self.in_force {
            Some(current) if fits(&self.fallbacks[current]) => Some(current),
            _ if moved.is_empty() => None,
            _ => self.fallbacks.iter().position(fits),
        };
        let is_news = in_force != self.in_force || in_force.is_none() && moved != self.moved;
        if std::mem::replace(&mut self.in_force, in_force) != in_force {
            self.inputs =
                self.fallback().map(|own| self.plan.inputs_after(own)).unwrap_or_default();
        }
        self.moved = moved;
        let fallback = in_force.map(|number| self.fallbacks[number].to_string());
        is_news.then(|| Switch {
            time: node.time().0,
            moved: self.moved.keys().cloned().collect(),
            fallback,
        })
    }

    pub(super) fn fallback(&self) -> Option<&Fallback> {
        self.in_force.map(|number| &self.fallbacks[number])
    }

    /// The cloud's stages, each with its input under the plan in force.
    pub(super) fn at_cloud(&self) -> impl Iterator<Item = (&Placed, &Flow)> {
        let input = |placed: &Placed| self.inputs.get(&placed.stage.name);
        self.plan
            .at_cloud()
            .map(move |placed| (placed, input(placed).unwrap_or(&placed.stage.input)))
    }
}
