//! Cuts a program into stages, and finds each copy's home and suppliers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::Name;
use fogcep_model::rules::{At, Program, Stream};
use fogcep_plan::{CLOUD, Cover, Flow, Op, Stage, Supplier, Suppliers, Takes, scoped};
use petgraph::graphmap::DiGraphMap;

use crate::group::Group;
use crate::{Homes, Node, Placed, Topology, ways};

/// The rules of each stage, sorted by name; each stage after those that it reads.
///
/// A rule has a stage to itself, so that it neither waits for another's inputs nor is disturbed
/// when another changes. Rules that feed each other through a table must share one.
pub(crate) fn cut(program: &Program) -> Vec<Vec<Name>> {
    let dependencies: Vec<_> =
        program.rules.iter().map(|rule| program.dependencies(rule)).collect();
    let mut reads = DiGraphMap::<&Name, ()>::new();
    for (rule, dependencies) in program.rules.iter().zip(&dependencies) {
        reads.add_node(&rule.name);
        for other in dependencies.iter().filter(|name| program.stream(name).is_none()) {
            reads.add_edge(&rule.name, other, ());
        }
    }
    let sorted = |mut rules: Vec<&Name>| {
        rules.sort();
        rules.into_iter().cloned().collect()
    };
    petgraph::algo::kosaraju_scc(&reads).into_iter().map(sorted).collect()
}

/// All of a plan but its flows.
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) stages: Vec<Placed>,
    pub(crate) groups: Vec<Group>,
    pub(crate) homes: Homes,
}

/// The nodes that one copy of a rule serves.
struct Scope<'a> {
    name: Option<Name>,
    home: Name,
    nodes: Vec<&'a Node>,
    /// The number of its group, once it has a stage.
    group: Option<usize>,
    /// For some declared streams, those of its nodes that take in any of them.
    origins: BTreeMap<BTreeSet<Name>, Arc<BTreeSet<Name>>>,
}

impl Layout {
    pub(crate) fn new(program: &Program, topology: &Topology, fixed: &Homes) -> Self {
        let mut layout = Self::default();
        let mut scopes = BTreeMap::<Option<At>, Vec<Scope>>::new();
        // For each rule, its declared streams and the numbers of its stages that have input.
        let mut done = BTreeMap::<Name, (BTreeSet<Name>, Vec<usize>)>::new();
        for rules in cut(program) {
            let part = program.part(&rules);
            let root_of = |stream: &Arc<Stream>| match done.get(&stream.name) {
                Some((roots, _)) => roots.clone(),
                None => stream.intake().map(|_| stream.name.clone()).into_iter().collect(),
            };
            let roots: BTreeSet<Name> = part.streams.iter().flat_map(root_of).collect();
            let (at, mut copies) = (part.rules[0].at.clone(), Vec::new());
            let all = scopes
                .entry(at.clone())
                .or_insert_with(|| Scope::all(at.as_ref(), topology, fixed));
            for scope in all {
                let origins = scope.origins(&roots);
                // A rule on schedules alone runs wherever anything is taken in.
                let takes_any = || scope.nodes.iter().any(|node| node.takes != Takes::NOTHING);
                if at.is_some() && origins.is_empty() && !(roots.is_empty() && takes_any()) {
                    continue;
                }
                if let (Some(At::EachLabel(label)), Some(value)) = (&at, &scope.name) {
                    layout.homes.insert((label.clone(), value.clone()), scope.home.clone());
                }
                let seat = layout.seat(&part, scope, topology, &done);
                let stage = layout.stage(&rules[0], &part, seat.0);
                copies.extend(stage.has_input().then_some(layout.stages.len()));
                layout.stages.push(Placed { stage, roots: roots.clone(), origins, seat });
            }
            done.extend(rules.into_iter().map(|rule| (rule, (roots.clone(), copies.clone()))));
        }
        layout
    }

    /// Enters the next stage in its scope's group.
    fn seat(
        &mut self,
        part: &Program,
        scope: &mut Scope,
        topology: &Topology,
        done: &BTreeMap<Name, (BTreeSet<Name>, Vec<usize>)>,
    ) -> (usize, usize) {
        let number = *scope.group.get_or_insert(self.groups.len());
        if number == self.groups.len() {
            let (home, scope) = (scope.home.clone(), scope.name.clone());
            let (suppliers, profiles, periods_in_use) = Default::default();
            self.groups.push(Group {
                home,
                scope,
                stages: Vec::new(),
                suppliers,
                profiles,
                periods_in_use,
            });
        }
        let group = &mut self.groups[number];
        for stream in ways::inputs(part) {
            group.suppliers.entry(stream.name.clone()).or_insert_with(|| {
                match done.get(&stream.name) {
                    Some((_, copies)) => {
                        scope.copies(copies.iter().map(|&copy| &self.stages[copy]), topology)
                    }
                    None => scope.takers(&stream.name),
                }
            });
        }
        group.stages.push(self.stages.len());
        (number, group.stages.len() - 1)
    }

    /// With its suppliers, but no flow yet.
    fn stage(&self, name: &Name, part: &Program, group: usize) -> Stage {
        let Group { home, scope, suppliers, .. } = &self.groups[group];
        let program =
            Arc::new(scope.as_ref().map_or_else(|| part.clone(), |own| part.in_scope(own)));
        let supplied =
            ways::inputs(part).map(|own| (own.name.clone(), suppliers[&own.name].clone()));
        Stage {
            name: scoped(name, scope.as_ref()),
            home: home.clone(),
            scope: scope.clone(),
            input: if ways::inputs(part).next().is_none() {
                Flow::new(Op::Clock)
            } else {
                Flow::nothing()
            },
            cover: Cover::from_iter(supplied),
            look_back: ways::look_back(&program),
            program,
        }
    }
}

impl<'a> Scope<'a> {
    fn all(at: Option<&At>, topology: &'a Topology, fixed: &Homes) -> Vec<Self> {
        let scope =
            |name, home, nodes| Self { name, home, nodes, group: None, origins: BTreeMap::new() };
        match at {
            None => vec![scope(None, CLOUD.into(), topology.nodes().collect())],
            Some(At::EachNode) => {
                let own =
                    |node: &'a Node| scope(Some(node.name.clone()), node.name.clone(), vec![node]);
                topology.nodes().map(own).collect()
            }
            Some(At::EachLabel(label)) => {
                let mut carriers = BTreeMap::<Name, Vec<&Node>>::new();
                for node in topology.nodes() {
                    if let Some(value) = node.labels.get(&**label) {
                        carriers.entry(value.as_str().into()).or_default().push(node);
                    }
                }
                let own = |(value, nodes): (Name, Vec<&'a Node>)| {
                    let lowest = || topology.lowest_above(nodes.iter().map(|node| &node.name));
                    let home =
                        fixed.get(&(label.clone(), value.clone())).cloned().unwrap_or_else(lowest);
                    scope(Some(value), home, nodes)
                };
                carriers.into_iter().map(own).collect()
            }
        }
    }

    fn origins(&mut self, roots: &BTreeSet<Name>) -> Arc<BTreeSet<Name>> {
        let feeding =
            self.nodes.iter().filter(|node| roots.iter().any(|own| node.takes.contains(own)));
        let find = || Arc::new(feeding.map(|node| node.name.clone()).collect());
        self.origins.entry(roots.clone()).or_insert_with(find).clone()
    }

    /// The journals that hold a declared stream.
    fn takers(&self, stream: &str) -> Suppliers {
        let takers = self.nodes.iter().filter(|node| node.takes.contains(stream));
        Vec::from_iter(takers.map(|node| Supplier::new(node.name.clone(), node.disk))).into()
    }

    /// The journals that hold the results of those stages which concern this scope.
    fn copies<'b>(
        &self,
        copies: impl Iterator<Item = &'b Placed>,
        topology: &Topology,
    ) -> Suppliers {
        let is_in_scope = |copy: &&Placed| match copy.at() {
            _ if self.name.is_none() => true,
            Some(At::EachNode) => self.nodes.iter().any(|node| node.name == copy.stage.home),
            _ => copy.stage.scope == self.name,
        };
        let at_home = |copy: &Placed| {
            let home = topology.node(&copy.stage.home)?;
            Some(Supplier {
                scope: copy.stage.scope.clone(),
                ..Supplier::new(home.name.clone(), home.disk)
            })
        };
        Vec::from_iter(copies.filter(is_in_scope).filter_map(at_home)).into()
    }
}
