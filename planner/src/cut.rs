//! Cuts a program into stages.

use fogcep_model::Name;
use fogcep_model::rules::Program;
use petgraph::graphmap::DiGraphMap;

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
