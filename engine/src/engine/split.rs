//! Splits a program into pipelines, which are sets of rules that advance together.
//!
//! Most programs are one pipeline, which takes a whole batch in a step. There are two exceptions.
//! The rules of a cycle through a table must go one instant at a time. The readers of a rule with
//! `FILL LINEAR` must stay behind with that rule, whose results are known only after their time.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_model::rules::{Body, FillWith, Program, Rule};
use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// The rules of one pipeline.
pub(super) struct Part {
    /// Each rule stands after those that it depends on, as far as a cycle allows.
    pub(super) program: Program,
    pub(super) is_cycle: bool,
}

/// Rules with equal paces can share a pipeline.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Pace {
    /// The rules upstream whose results may be known late.
    waits_for: BTreeSet<usize>,
    /// The first rule of its cycle.
    cycle: Option<usize>,
}

pub(super) fn may_decide_late(rule: &Rule) -> bool {
    matches!(&rule.body, Body::Query(query) if query.fill.is_some_and(|f| f.with == FillWith::Linear))
}

/// Each part depends only on those before it.
pub(super) fn split(program: &Program) -> Vec<Part> {
    let rules = &program.rules;
    let numbers: HashMap<&Name, usize> = rules.iter().map(|rule| &rule.name).zip(0..).collect();
    let dependencies: Vec<Vec<usize>> = rules
        .iter()
        .map(|rule| program.dependencies(rule))
        .map(|names| names.iter().filter_map(|name| numbers.get(name).copied()).collect())
        .collect();

    // A rule's depth is the number of changes of pace on the way to it.
    let mut placed: Vec<Option<(usize, Pace)>> = vec![None; rules.len()];
    let mut parts: BTreeMap<(usize, Pace), Vec<usize>> = BTreeMap::new();
    for members in components(&dependencies) {
        let is_cycle = members.len() > 1 || dependencies[members[0]].contains(&members[0]);
        let inputs = members.iter().flat_map(|&member| &dependencies[member]);
        let inputs: Vec<_> = inputs.filter_map(|&n| Some((n, placed[n].as_ref()?))).collect();
        let mut pace = Pace { cycle: is_cycle.then_some(members[0]), ..Pace::default() };
        for &(input, (_, input_pace)) in &inputs {
            pace.waits_for.extend(&input_pace.waits_for);
            pace.waits_for.extend(may_decide_late(&rules[input]).then_some(input));
        }
        let depths = inputs.iter().map(|(_, (depth, own))| depth + usize::from(*own != pace));
        let place = (depths.max().unwrap_or(0), pace);
        members.iter().for_each(|&member| placed[member] = Some(place.clone()));
        parts.entry(place).or_default().extend(members);
    }

    let is_whole = parts.len() == 1;
    let part = |((_, pace), members): ((usize, Pace), Vec<usize>)| {
        let rules: Vec<_> = members.iter().map(|&member| rules[member].clone()).collect();
        let names: Vec<Name> = rules.iter().map(|rule| rule.name.clone()).collect();
        let mut program = if is_whole { program.clone() } else { program.part(&names) };
        program.rules = rules;
        Part { program, is_cycle: pace.cycle.is_some() }
    };
    parts.into_iter().map(part).collect()
}

/// Lists the strongly connected components, each after all that it depends on.
fn components(dependencies: &[Vec<usize>]) -> impl Iterator<Item = Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = dependencies.iter().map(|_| graph.add_node(())).collect();
    for (rule, inputs) in dependencies.iter().enumerate() {
        graph.extend_with_edges(inputs.iter().map(|&input| (nodes[rule], nodes[input])));
    }
    kosaraju_scc(&graph).into_iter().map(|component| {
        let mut members: Vec<usize> = component.into_iter().map(NodeIndex::index).collect();
        members.sort_unstable();
        members
    })
}
