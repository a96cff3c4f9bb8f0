//! Finds the copies of each stage, and each copy's home and suppliers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::rules::{At, Program, Stream};
use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, Cover, Flow, KeyHomes, Op, Stage, Supplier, Suppliers, Takes, scoped};

use crate::cut::cut;
use crate::group::Group;
use crate::topology::Moved;
use crate::{Node, Topology, ways};

/// What has been decided about where state lies. A stage cannot take its state along, so no plan
/// changes this.
#[derive(Clone, Debug, Default)]
pub struct Homes {
    /// For a label and a value of it, the node that runs its `AT EACH label` stages.
    pub labels: BTreeMap<(Name, Name), Name>,
    /// Where each rule's keys are decided. A rule that is not listed runs in the cloud.
    pub keys: BTreeMap<Name, KeyHomes>,
}

/// A stage, and what the planner knows about it.
#[derive(Debug)]
pub struct Placed {
    /// The definition that the stage's home is sent.
    pub stage: Stage,
    /// The declared streams that its results come from, directly or through other rules.
    pub roots: BTreeSet<Name>,
    /// The nodes whose events of those streams count.
    pub origins: Arc<BTreeSet<Name>>,
    /// The number of its group.
    pub(crate) group: usize,
    /// Its position among the stages of that group.
    pub(crate) member: usize,
}

impl Placed {
    /// The `AT` clause of its rules, which gives each node or label value a copy of the stage.
    pub fn at(&self) -> Option<&At> {
        self.stage.program.rules[0].at.as_ref()
    }

    /// Whether the stage has a supplier or follows the clock. Otherwise it never advances.
    pub fn has_input(&self) -> bool {
        self.stage.has_input()
    }
}

/// The parts of a plan that do not depend on costs.
#[derive(Default)]
pub(crate) struct Placement {
    pub(crate) stages: Vec<Placed>,
    pub(crate) groups: Vec<Group>,
    pub(crate) homes: Homes,
}

/// The nodes that one copy of a rule serves.
struct Scope<'a> {
    name: Option<Name>,
    home: Name,
    nodes: Vec<&'a Node>,
    is_partial: bool,
    /// The number of its group, once it has a stage.
    group: Option<usize>,
    /// A cache: for a set of declared streams, the scope's nodes that take in any of them.
    origins: BTreeMap<BTreeSet<Name>, Arc<BTreeSet<Name>>>,
}

impl Placement {
    pub(crate) fn new(program: &Program, topology: &Topology, fixed: &Homes) -> Self {
        let mut placement = Self::default();
        placement.homes.keys.clone_from(&fixed.keys);
        // The scopes in the cloud that leave some gateways out, by those that they read.
        let mut partial = BTreeMap::<&BTreeSet<Name>, Vec<Scope>>::new();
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
            let feeds = |node: &&Node| roots.iter().any(|own| node.takes.contains(own));
            let gateways = || topology.nodes().filter(|node| &*node.name != CLOUD).filter(feeds);
            let (homes, is_stateless) =
                (fixed.keys.get(&rules[0]), part.rules[0].is_stateless(&part));
            let all = match homes {
                Some(KeyHomes::Housed { read })
                    if gateways().any(|it| !read.contains(&it.name)) =>
                {
                    partial.entry(read).or_insert_with(|| vec![Scope::reading(read, topology)])
                }
                _ => scopes
                    .entry(at.clone())
                    .or_insert_with(|| Scope::all(at.as_ref(), topology, fixed)),
            };
            for scope in all {
                let origins = scope.origins(&roots);
                // A rule on schedules alone runs wherever anything is taken in.
                let takes_any = || scope.nodes.iter().any(|node| node.takes != Takes::NOTHING);
                if at.is_some() && origins.is_empty() && !(roots.is_empty() && takes_any()) {
                    continue;
                }
                if let (Some(At::EachLabel(label)), Some(value)) = (&at, &scope.name) {
                    placement
                        .homes
                        .labels
                        .insert((label.clone(), value.clone()), scope.home.clone());
                }
                let (group, member) = placement.join_group(&part, scope, topology, &done);
                let mut stage = placement.stage(&rules[0], &part, group);
                if scope.is_partial && is_stateless {
                    let takers = |own: &Arc<Stream>| {
                        (own.name.clone(), Scope::whole(topology).takers(&own.name))
                    };
                    stage.late_cover = Some(ways::inputs(&part).map(takers).collect());
                }
                copies.extend(stage.has_input().then_some(placement.stages.len()));
                placement.stages.push(Placed {
                    stage,
                    roots: roots.clone(),
                    origins,
                    group,
                    member,
                });
            }
            if let Some(homes) = homes.filter(|homes| !matches!(homes, KeyHomes::Cloud { .. })) {
                let each = || Scope::all(Some(&At::EachNode), topology, fixed);
                let housed = part.for_homes();
                for scope in scopes.entry(Some(At::EachNode)).or_insert_with(each) {
                    let origins = scope.origins(&roots);
                    if &*scope.home != CLOUD && !origins.is_empty() && homes.includes(&scope.home) {
                        let (group, member) = placement.join_group(&housed, scope, topology, &done);
                        let name = Stage::name_at_home(&rules[0], &scope.home);
                        let late_cover = is_stateless.then(Cover::default);
                        let stage = Stage {
                            name,
                            late_cover,
                            ..placement.stage(&rules[0], &housed, group)
                        };
                        placement.stages.push(Placed {
                            stage,
                            roots: roots.clone(),
                            origins,
                            group,
                            member,
                        });
                    }
                }
            }
            done.extend(rules.into_iter().map(|rule| (rule, (roots.clone(), copies.clone()))));
        }
        placement
    }

    /// Adds the next stage to its scope's group. Returns the group's number and the position in it.
    fn join_group(
        &mut self,
        part: &Program,
        scope: &mut Scope,
        topology: &Topology,
        done: &BTreeMap<Name, (BTreeSet<Name>, Vec<usize>)>,
    ) -> (usize, usize) {
        let number = *scope.group.get_or_insert(self.groups.len());
        if number == self.groups.len() {
            let is_partial = scope.is_partial;
            let (home, scope) = (scope.home.clone(), scope.name.clone());
            self.groups.push(Group { home, scope, is_partial, ..Group::default() });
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

    /// Defines a stage with its suppliers. Its flow is filled in once a way has been chosen.
    fn stage(&self, name: &Name, part: &Program, group: usize) -> Stage {
        let Group { home, scope, suppliers, .. } = &self.groups[group];
        let program =
            Arc::new(scope.as_ref().map_or_else(|| part.clone(), |own| part.in_scope(own)));
        let supplied = |own: &Arc<Stream>| (own.name.clone(), suppliers[&own.name].clone());
        let supplied = Vec::from_iter(ways::inputs(part).map(supplied));
        Stage {
            name: scoped(name, scope.as_ref()),
            home: home.clone(),
            scope: scope.clone(),
            input: if supplied.is_empty() {
                Flow::new(Op::Clock(Duration::ZERO))
            } else {
                Flow::nothing()
            },
            cover: Cover::from_iter(supplied),
            late_cover: None,
            look_back: ways::look_back(&program),
            program,
        }
    }
}

impl<'a> Scope<'a> {
    fn all(at: Option<&At>, topology: &'a Topology, fixed: &Homes) -> Vec<Self> {
        let scope = |name, home, nodes| Self {
            name,
            home,
            nodes,
            is_partial: false,
            group: None,
            origins: BTreeMap::new(),
        };
        match at {
            None => vec![Self::whole(topology)],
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
                    let names = nodes.iter().map(|node| &node.name);
                    let lowest = || Moved::planned(topology).lowest_above(names);
                    let home = fixed.labels.get(&(label.clone(), value.clone())).or_else(lowest);
                    let home = home.cloned().unwrap_or(CLOUD.into());
                    scope(Some(value), home, nodes)
                };
                carriers.into_iter().map(own).collect()
            }
        }
    }

    /// The cloud's scope for all nodes.
    fn whole(topology: &'a Topology) -> Self {
        let (nodes, origins) = (topology.nodes().collect(), BTreeMap::new());
        Self { name: None, home: CLOUD.into(), nodes, is_partial: false, group: None, origins }
    }

    /// The cloud's scope for the keys that those gateways share, and for the cloud's own events.
    fn reading(gateways: &BTreeSet<Name>, topology: &'a Topology) -> Self {
        let mut scope = Self { is_partial: true, ..Self::whole(topology) };
        scope.nodes.retain(|node| &*node.name == CLOUD || gateways.contains(&node.name));
        scope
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
