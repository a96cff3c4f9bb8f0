//! Builds one stage's flow along the tree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_language::Name;
use fogcep_language::rules::Program;
use fogcep_plan::{Flow, PartialMatch, Source};

use crate::partial::Divisible;
use crate::topology::Moved;

/// A stage's sources, and what each node sends it on the tree as planned. A fallback reuses that
/// for every subtree which it leaves alone, and so costs only the paths that it changes.
#[derive(Debug)]
pub(crate) struct Placer {
    program: Arc<Program>,
    divisible: Option<Divisible>,
    sources: BTreeMap<Name, Vec<Arc<Source>>>,
    /// How many sources each stream has.
    totals: BTreeMap<Name, usize>,
    planned: BTreeMap<Name, Sent>,
}

/// What a subtree sends up.
#[derive(Clone, Debug, Default)]
struct Sent {
    flows: Vec<Flow>,
    /// For each stream, how many of its sources lie in it.
    covered: BTreeMap<Name, usize>,
    /// The streams that a partial match in it has thinned out.
    matched: BTreeSet<Name>,
    /// The most streams that one such match has.
    widest_match: usize,
    cost: usize,
}

impl Placer {
    pub(crate) fn new(
        program: Arc<Program>,
        divisible: Option<Divisible>,
        all: Vec<Source>,
    ) -> Self {
        let (mut sources, mut totals) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for source in all {
            *totals.entry(source.stream.clone()).or_default() += 1;
            sources.entry(source.node.clone()).or_default().push(Arc::new(source));
        }
        Self { program, divisible, sources, totals, planned: BTreeMap::new() }
    }

    /// The stage's input and its cost, on the tree as planned.
    pub(crate) fn plan(&mut self, home: &Name, tree: Moved) -> (Flow, usize) {
        let mut planned = BTreeMap::new();
        let mut sent = self.gather(home, tree, &|_| true, &mut planned);
        // A source that has left the home's subtree is waited for, as an absent child would be.
        for (node, sources) in
            self.sources.iter().filter(|(node, _)| !tree.topology.is_within(node, home))
        {
            let flows = sources.iter().cloned().map(Flow::Source).collect();
            sent.flows.push(Flow::remote(node.clone(), Flow::merged(flows)));
        }
        self.planned = planned;
        (Flow::merged(sent.flows), sent.cost)
    }

    /// The same on a tree in which only the `changed` nodes have other descendants.
    pub(crate) fn replan(
        &self,
        home: &Name,
        tree: Moved,
        changed: &BTreeSet<&Name>,
    ) -> (Flow, usize) {
        let sent = self.gather(home, tree, &|node| changed.contains(node), &mut BTreeMap::new());
        (Flow::merged(sent.flows), sent.cost)
    }

    /// The node's own sources, and what its children send.
    fn gather(
        &self,
        node: &Name,
        tree: Moved,
        is_new: &impl Fn(&Name) -> bool,
        new: &mut BTreeMap<Name, Sent>,
    ) -> Sent {
        let mut all = Sent::default();
        for source in self.sources.get(node).into_iter().flatten() {
            all.flows.push(Flow::Source(source.clone()));
            *all.covered.entry(source.stream.clone()).or_default() += 1;
        }
        for child in tree.children(node) {
            if is_new(child) {
                let sent = self.send_up(child, self.gather(child, tree, is_new, new));
                new.extend(sent.map(|sent| (child.clone(), sent)));
            }
            let Some(sent) = (if is_new(child) { &*new } else { &self.planned }).get(child) else {
                continue;
            };
            all.flows.extend(sent.flows.iter().cloned());
            sent.covered.iter().for_each(|(stream, count)| {
                *all.covered.entry(stream.clone()).or_default() += count
            });
            all.matched.extend(sent.matched.iter().cloned());
            all.widest_match = all.widest_match.max(sent.widest_match);
            all.cost += sent.cost;
        }
        all
    }

    /// What the node's parent gets of what the node has gathered, if anything.
    fn send_up(&self, node: &Name, mut sent: Sent) -> Option<Sent> {
        if sent.flows.is_empty() {
            return None;
        }
        let mut flow = Flow::merged(sent.flows);
        if let Some(divisible) = &self.divisible {
            let is_covered = |stream: &&Name| {
                sent.covered.get(*stream).is_some_and(|count| *count == self.totals[*stream])
            };
            let streams: BTreeSet<Name> =
                divisible.streams.iter().filter(is_covered).cloned().collect();
            if streams.len() > sent.widest_match && divisible.steps(&streams).len() >= 2 {
                flow = Flow::Match(Arc::new(PartialMatch {
                    streams: streams
                        .iter()
                        .filter_map(|name| self.program.stream(name).cloned())
                        .collect(),
                    pattern: divisible.part(&streams),
                    input: flow,
                }));
                (sent.widest_match, sent.matched) = (streams.len(), streams);
            }
        }
        let unmatched = sent.covered.iter().filter(|(stream, _)| !sent.matched.contains(*stream));
        sent.cost += unmatched.map(|(_, count)| count).sum::<usize>();
        sent.flows = vec![Flow::remote(node.clone(), flow)];
        Some(sent)
    }
}
