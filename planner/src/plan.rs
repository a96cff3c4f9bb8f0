//! Decides which stages there are, where each runs, and whose events it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_language::rules::{self, At, Program, Stream};
use fogcep_language::{Duration, Name};
use fogcep_plan::{CLOUD, Flow, Source, Stage, Takes, scoped};

use crate::demand::Demand;
use crate::partial::Divisible;
use crate::place::Placer;
use crate::topology::Moved;
use crate::{Node, Strategy, Topology, stages};

/// For a label and a value of it, the node that runs its `AT EACH label` stages. A stage cannot
/// take its state along, so its home is fixed once chosen.
pub type Homes = BTreeMap<(Name, Name), Name>;

/// A program placed on a tree.
#[derive(Debug)]
pub struct Plan {
    /// Each after those whose results it reads.
    pub stages: Vec<Placed>,
    /// The tree that it was made for.
    pub topology: Topology,
    /// How much it leaves to the cloud.
    pub strategy: Strategy,
    /// The homes that it was given and uses, and those that it chose.
    pub homes: Homes,
}

/// A stage, and what the planner knows about it.
#[derive(Debug)]
pub struct Placed {
    /// What its home runs.
    pub stage: Stage,
    /// The declared streams that its results come from, directly or through other rules.
    pub roots: BTreeSet<Name>,
    /// The nodes whose events of those streams count.
    pub origins: BTreeSet<Name>,
    /// How many links its sources' events cross, summed over the sources, before a partial match
    /// thins them out or they reach it.
    pub cost: usize,
    pub(crate) placer: Placer,
}

impl Placed {
    /// Where its rules run: everywhere the same, or a copy for each node or label value.
    pub fn at(&self) -> Option<&At> {
        self.stage.program.rules[0].at.as_ref()
    }

    /// Whether anything can ever move it.
    pub fn has_input(&self) -> bool {
        self.stage.input != Flow::NOTHING
    }
}

/// One copy of a stage.
struct Scope<'a> {
    name: Option<Name>,
    home: Name,
    nodes: Vec<&'a Node>,
}

impl Plan {
    /// Places every rule. Labels that `homes` lacks get the lowest node above all that carry them.
    pub fn new(program: &Program, topology: Topology, homes: &Homes, strategy: Strategy) -> Self {
        let mut builder = Builder {
            topology: &topology,
            strategy,
            fixed: homes,
            homes: Homes::new(),
            stages: Vec::new(),
            copies: BTreeMap::new(),
        };
        let mut groups = stages::cut(program);
        if strategy == Strategy::Central {
            let is_global =
                |rules: &Vec<Name>| program.rule(&rules[0]).is_some_and(|rule| rule.at.is_none());
            let (global, scoped): (Vec<_>, Vec<_>) = groups.into_iter().partition(is_global);
            groups = scoped;
            groups.extend((!global.is_empty()).then(|| global.concat()));
        }
        let mut roots = BTreeMap::new();
        for rules in groups {
            let part = program.part(&rules);
            let root_of = |stream: &Arc<Stream>| match stream.intake() {
                Some(_) => BTreeSet::from([stream.name.clone()]),
                None => roots.get(&stream.name).cloned().unwrap_or_default(),
            };
            let own: BTreeSet<Name> = part.streams.iter().flat_map(root_of).collect();
            roots.extend(rules.iter().map(|rule| (rule.clone(), own.clone())));
            let is_central = strategy == Strategy::Central && part.rules[0].at.is_none();
            let name = if is_central { "(all)".into() } else { rules[0].clone() };
            for scope in builder.scopes(part.rules[0].at.as_ref(), &own) {
                builder.add(&name, &part, scope, &own);
            }
        }
        let Builder { stages, homes, .. } = builder;
        Self { stages, topology, strategy, homes }
    }

    /// The stages that the cloud runs.
    pub fn at_cloud(&self) -> impl Iterator<Item = &Placed> {
        self.stages.iter().filter(|placed| &*placed.stage.home == CLOUD)
    }
}

struct Builder<'a> {
    topology: &'a Topology,
    strategy: Strategy,
    fixed: &'a Homes,
    homes: Homes,
    stages: Vec<Placed>,
    /// For each rule, the numbers of its stages that have input.
    copies: BTreeMap<Name, Vec<usize>>,
}

impl<'a> Builder<'a> {
    fn scopes(&mut self, at: Option<&At>, roots: &BTreeSet<Name>) -> Vec<Scope<'a>> {
        let nodes = self.topology.nodes();
        // A rule on schedules alone runs wherever anything is taken in.
        let feeds = |node: &Node| match roots.is_empty() {
            true => node.takes != Takes::NOTHING,
            false => roots.iter().any(|stream| node.takes.contains(stream)),
        };
        match at {
            None => vec![Scope { name: None, home: CLOUD.into(), nodes: nodes.collect() }],
            Some(At::EachNode) => {
                let own = |node: &'a Node| Scope {
                    name: Some(node.name.clone()),
                    home: node.name.clone(),
                    nodes: vec![node],
                };
                nodes.filter(|node| feeds(node)).map(own).collect()
            }
            Some(At::EachLabel(label)) => {
                let mut carriers = BTreeMap::<Name, Vec<&Node>>::new();
                for (node, value) in
                    nodes.filter_map(|node| Some((node, node.labels.get(&**label)?)))
                {
                    carriers.entry(value.as_str().into()).or_default().push(node);
                }
                carriers.retain(|_, nodes| nodes.iter().any(|node| feeds(node)));
                let scope = |(value, nodes): (Name, Vec<&'a Node>)| {
                    let key = (label.clone(), value.clone());
                    let lowest = || self.topology.lowest_above(nodes.iter().map(|node| &node.name));
                    let home = self.fixed.get(&key).cloned().unwrap_or_else(lowest);
                    self.homes.insert(key, home.clone());
                    Scope { name: Some(value), home, nodes }
                };
                carriers.into_iter().map(scope).collect()
            }
        }
    }

    fn add(&mut self, name: &Name, part: &Program, scope: Scope, roots: &BTreeSet<Name>) {
        let program =
            Arc::new(scope.name.as_ref().map_or_else(|| part.clone(), |name| part.in_scope(name)));
        let divisible = Divisible::of(&program);
        let look_back =
            divisible.as_ref().map_or(Duration::ZERO, |divisible| divisible.pattern.within);
        let is_fed =
            |stream: &&Arc<Stream>| !matches!(stream.source, rules::Source::Schedule { .. });
        let fed: Vec<_> = program.streams.iter().filter(is_fed).collect();
        let sources =
            fed.iter().flat_map(|stream| self.sources(&program, stream, &scope)).collect();

        let mut placer = Placer::new(
            program.clone(),
            divisible.filter(|_| self.strategy == Strategy::Auto),
            sources,
        );
        let (input, cost) = match fed.is_empty() {
            true => (Flow::Clock, 0),
            false => {
                placer.plan(&scope.home, Moved { topology: self.topology, moves: &BTreeMap::new() })
            }
        };
        let feeding = scope
            .nodes
            .iter()
            .filter(|node| roots.iter().any(|stream| node.takes.contains(stream)));
        let origins = feeding.map(|node| node.name.clone()).collect();
        let name = scoped(name, scope.name.as_ref());
        let stage = Stage { name, home: scope.home, scope: scope.name, program, input, look_back };
        let placed = Placed { stage, roots: roots.clone(), origins, cost, placer };
        for rule in part.rules.iter().filter(|_| placed.has_input()) {
            self.copies.entry(rule.name.clone()).or_default().push(self.stages.len());
        }
        self.stages.push(placed);
    }

    /// Every journal that holds events of that stream for this copy of a stage.
    fn sources(&self, program: &Program, stream: &Stream, scope: &Scope) -> Vec<Source> {
        let demand = match self.strategy {
            Strategy::Central => Demand::everything(stream),
            Strategy::Auto | Strategy::Filter => Demand::of(program, stream),
        };
        let (filter, columns) = (demand.filter(), Vec::from_iter(demand.columns));
        let source = |node: &Node, scope: Option<Name>| Source {
            scope,
            filter: filter.clone(),
            columns: columns.clone(),
            ..Source::whole(
                node.name.clone(),
                node.disk,
                stream.name.clone(),
                stream.fields.clone(),
            )
        };
        if stream.intake().is_some() {
            let origins = scope.nodes.iter().filter(|node| node.takes.contains(&stream.name));
            return origins.map(|node| source(node, None)).collect();
        }
        let copies =
            self.copies.get(&stream.name).into_iter().flatten().map(|&number| &self.stages[number]);
        let is_in_scope = |copy: &&Placed| match copy.at() {
            _ if scope.name.is_none() => true,
            Some(At::EachNode) => scope.nodes.iter().any(|node| node.name == copy.stage.home),
            _ => copy.stage.scope == scope.name,
        };
        let at_home = |copy: &Placed| {
            Some(source(self.topology.node(&copy.stage.home)?, copy.stage.scope.clone()))
        };
        copies.filter(is_in_scope).filter_map(at_home).collect()
    }
}
