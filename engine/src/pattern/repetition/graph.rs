//! One alternative of a pattern as a graph of its steps, with repeated `SEQ`s written out.

use std::ops::Range;

use fogcep_model::rules::{Shape, Times};
use foldhash::HashSet;

use crate::pattern::set::Set;

/// The most paths from one step to another that are worked out for one pattern.
pub(crate) const MAX_PATHS: usize = 1_000_000;

/// What lies between two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mark {
    Not(usize),
    /// An `AND` begins. Its members are walked one after another, each from the same place in time.
    Open,
    NextMember,
    Close,
}

/// An edge leads on from a step, or from the start.
pub(crate) struct Edge {
    /// None stands for the end of the pattern.
    pub(super) to: Option<usize>,
    pub(super) marks: Vec<Mark>,
}

impl Edge {
    /// Whether the edge stays within one sequence, so that its absences lie between its two events.
    pub(super) fn is_plain(&self) -> bool {
        self.marks.iter().all(|mark| matches!(mark, Mark::Not(_)))
    }

    /// Whether the edge's first event surely precedes its second.
    pub(super) fn is_ordered(&self) -> bool {
        !self.marks.contains(&Mark::NextMember)
    }
}

/// A positive step, or one copy of it.
pub(crate) struct Node {
    pub(super) variable: usize,
    /// The fewest and the most elements that the step takes, unless it is skipped.
    pub(super) min: usize,
    pub(super) max: usize,
    /// The edges are sorted by target, with the end last.
    pub(super) edges: Vec<Edge>,
    /// The nodes of the outermost unbounded loop around this node, or else this node alone.
    pub(super) block: Range<usize>,
    pub(super) is_looped: bool,
    /// The variables that get no event from here on.
    pub(super) finished: Set,
    /// The variables that have no event yet.
    pub(super) untouched: Set,
    /// At least this many events must come after this node's.
    pub(super) least_after: usize,
}

/// Nodes are in the order of the text.
pub(crate) struct Graph {
    pub(super) starts: Vec<Edge>,
    pub(super) nodes: Vec<Node>,
    pub(super) variables: Set,
}

/// A state of the graph with empty moves, which is built first, from the end backwards.
enum State {
    End,
    /// The node that was made n-th.
    Step(usize),
    Mark(Mark, usize),
    Either(Vec<usize>),
    /// An optional copy, named by the state that leaves it. It must bind something.
    Enter {
        leave: usize,
        body: usize,
    },
    Leave(usize),
}

struct Builder {
    states: Vec<State>,
    /// Each step, with the state after it.
    steps: Vec<(usize, Times, usize)>,
    negated: Set,
}

impl Graph {
    /// Returns None if the graph needs more than the paths that are left.
    pub(crate) fn new(shape: &Shape, negated: Set, paths_left: &mut usize) -> Option<Self> {
        let mut builder = Builder { states: vec![State::End], steps: Vec::new(), negated };
        let start = builder.build(shape, 0);
        let starts = builder.edges(start, paths_left)?;
        let nodes =
            builder.steps.iter().rev().enumerate().map(|(number, &(variable, times, next))| {
                Some(Node {
                    variable,
                    min: times.min.max(1) as usize,
                    max: times.max.map_or(usize::MAX, |max| max as usize),
                    edges: builder.edges(next, paths_left)?,
                    block: number..number + 1,
                    is_looped: false,
                    finished: Set::EMPTY,
                    untouched: Set::EMPTY,
                    least_after: 0,
                })
            });
        let nodes: Vec<Node> = nodes.collect::<Option<_>>()?;
        let variables = nodes.iter().map(|node| node.variable).collect();
        let mut graph = Self { starts, nodes, variables };
        graph.find_loops();
        graph.look_around();
        Some(graph)
    }

    fn find_loops(&mut self) {
        let mut end = self.nodes.len();
        while end > 0 {
            let (mut start, mut from, mut is_looped) = (end - 1, end, false);
            while from > start {
                from -= 1;
                if let Some(back) = self.nodes[from].edges[0].to.filter(|&to| to <= from) {
                    (start, is_looped) = (start.min(back), true);
                }
            }
            for node in &mut self.nodes[start..end] {
                (node.block, node.is_looped) = (start..end, is_looped);
            }
            end = start;
        }
    }

    fn look_around(&mut self) {
        let variables = |nodes: &[Node]| nodes.iter().map(|node| node.variable).collect::<Set>();
        for number in (0..self.nodes.len()).rev() {
            let Node { block, edges, .. } = &self.nodes[number];
            let finished = self.variables - variables(&self.nodes[block.start..]);
            let untouched = self.variables - variables(&self.nodes[..block.end]);
            let least = |edge: &Edge| match edge.to {
                Some(to) if to > number => self.nodes[to].min + self.nodes[to].least_after,
                _ => 0,
            };
            let least_after = edges.iter().map(least).min().unwrap_or(0);
            let node = &mut self.nodes[number];
            (node.finished, node.untouched, node.least_after) = (finished, untouched, least_after);
        }
    }

    pub(super) fn edges(&self, from: Option<usize>) -> &[Edge] {
        from.map_or(&self.starts, |node| &self.nodes[node].edges)
    }

    fn all_edges(&self) -> impl Iterator<Item = &[Edge]> {
        self.nodes.iter().map(|node| &node.edges[..]).chain([&self.starts[..]])
    }

    /// Whether the graph has no `AND`, so that a walk meets its events in order.
    pub(super) fn is_sequence(&self) -> bool {
        self.all_edges().flatten().all(Edge::is_plain)
    }

    /// Whether a walk binds one variable after another, and its events tell which way it went.
    pub(super) fn is_straight(&self) -> bool {
        self.nodes.len() == self.variables.len()
            && self.nodes.iter().all(|node| !node.is_looped)
            && self.all_edges().all(|edges| edges.windows(2).all(|pair| pair[0].to != pair[1].to))
    }

    /// Whether each way round a loop leads to a later event.
    pub(super) fn loops_forward(&self) -> bool {
        let looped = self.nodes.iter().filter(|node| node.is_looped);
        looped.into_iter().all(|node| {
            let stays = |edge: &&Edge| edge.to.is_some_and(|to| node.block.contains(&to));
            node.edges.iter().filter(stays).all(Edge::is_ordered)
        })
    }
}

impl Builder {
    fn add(&mut self, state: State) -> usize {
        self.states.push(state);
        self.states.len() - 1
    }

    /// The state in which the shape begins, if `next` comes after it.
    fn build(&mut self, shape: &Shape, next: usize) -> usize {
        match shape {
            Shape::Step(variable, _) if self.negated.contains(*variable) => {
                self.add(State::Mark(Mark::Not(*variable), next))
            }
            Shape::Step(variable, times) => {
                self.steps.push((*variable, *times, next));
                let step = self.add(State::Step(self.steps.len() - 1));
                if times.min == 0 { self.add(State::Either(vec![step, next])) } else { step }
            }
            Shape::Seq(parts, times) => self.copies(parts, *times, next),
            Shape::And(parts) => {
                let mut entry = self.add(State::Mark(Mark::Close, next));
                for (number, part) in parts.iter().enumerate().rev() {
                    let member = self.build(part, entry);
                    let mark = if number == 0 { Mark::Open } else { Mark::NextMember };
                    entry = self.add(State::Mark(mark, member));
                }
                entry
            }
            Shape::Or(parts) => {
                let entries = parts.iter().rev().map(|part| self.build(part, next)).collect();
                self.add(State::Either(entries))
            }
        }
    }

    fn copies(&mut self, parts: &[Shape], Times { mut min, max }: Times, next: usize) -> usize {
        let mut entry = next;
        if let Some(max) = max {
            for _ in min..max {
                let (enter, _) = self.optional_copy(parts, entry);
                entry = self.add(State::Either(vec![enter, next]));
            }
        } else {
            let again = self.add(State::Either(Vec::new()));
            let (enter, body) = self.optional_copy(parts, again);
            self.states[again] = State::Either(vec![enter, next]);
            // The loop's first round is the last required copy.
            entry = if min == 0 { again } else { body };
            min = min.saturating_sub(1);
        }
        (0..min).fold(entry, |next, _| self.sequence(parts, next))
    }

    fn optional_copy(&mut self, parts: &[Shape], next: usize) -> (usize, usize) {
        let leave = self.add(State::Leave(next));
        let body = self.sequence(parts, leave);
        (self.add(State::Enter { leave, body }), body)
    }

    fn sequence(&mut self, parts: &[Shape], next: usize) -> usize {
        parts.iter().rev().fold(next, |next, part| self.build(part, next))
    }

    /// Follows the empty moves from a state.
    fn edges(&self, from: usize, paths_left: &mut usize) -> Option<Vec<Edge>> {
        let (mut edges, mut seen) = (Vec::new(), HashSet::default());
        let mut open = vec![(from, Vec::new(), None)];
        while let Some(path) = open.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            let (state, mut marks, entered) = path;
            *paths_left = paths_left.checked_sub(1 + marks.len())?;
            match &self.states[state] {
                State::End => edges.push(Edge { to: None, marks }),
                State::Step(step) => {
                    edges.push(Edge { to: Some(self.steps.len() - 1 - step), marks })
                }
                State::Mark(mark, next) => {
                    let mut same_interval =
                        marks.iter().rev().take_while(|own| matches!(own, Mark::Not(_)));
                    if !same_interval.any(|own| own == mark) {
                        marks.push(*mark);
                    }
                    open.push((*next, marks, entered));
                }
                State::Either(nexts) => {
                    open.extend(nexts.iter().map(|&next| (next, marks.clone(), entered)))
                }
                State::Enter { leave, body } => open.push((*body, marks, Some(*leave))),
                State::Leave(_) if entered == Some(state) => {}
                State::Leave(next) => open.push((*next, marks, entered)),
            }
        }
        edges.sort_by_key(|edge| (edge.to.unwrap_or(usize::MAX), edge.marks.len()));
        edges.dedup_by(|a, b| a.to == b.to && a.marks == b.marks);
        Some(edges)
    }
}
