//! `tree`: binary joins that store their results.
//!
//! Each join keeps the tuples of its variables for a window, hashed by what its parent looks for,
//! and tests each condition, contiguity and absence at the lowest join that has all its variables.
//! A pin climbs from its leaf to the root, meeting one stored subtree at each join. The joins on
//! that path store nothing, because nothing can come after a pin. Work on a pair is thus done once,
//! however many pins come, and once for all the rules that have the same subtree.

mod joins;
mod signature;

use std::sync::Arc;

use fogcep_model::Time;

pub(super) use self::joins::Joins;
pub(super) use self::signature::signature;
use super::model::{Goal, Model};
use super::search::{Context, Direction, Floor, Flow, Link, Scan, Stop, Verdict, Visit, Window};
use super::set::Set;
use super::shared::Patterns;
use super::store::Held;
use crate::state::Position;
use crate::step::Step;

/// The shape of a part of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Subtree {
    Leaf(usize),
    Join(Box<[Subtree; 2]>),
}

impl Subtree {
    pub(super) fn variables(&self) -> Set {
        match self {
            Self::Leaf(variable) => Set::of(*variable),
            Self::Join(sides) => sides.iter().map(Self::variables).collect(),
        }
    }
}

/// Finds the skeletons of one goal.
pub(crate) struct Tree {
    /// The subtrees that the pin meets on its way to the root.
    path: Vec<Probe>,
}

impl Tree {
    pub(super) fn new(
        goal: &Goal,
        model: &Arc<Model>,
        path: &[Subtree],
        patterns: &mut Patterns,
    ) -> Self {
        let mut bound = Set::of(goal.pin);
        let probe = |subtree: &Subtree| {
            let part = Part::new(goal, model, subtree, patterns);
            let probe = Probe::new(goal, model, bound, &part, patterns);
            bound |= subtree.variables();
            probe
        };
        Self { path: path.iter().map(probe).collect() }
    }

    fn stored(&self) -> impl Iterator<Item = usize> {
        self.path.iter().filter_map(|probe| match probe {
            Probe::Leaf(_) => None,
            Probe::Stored { join, .. } => Some(join.number),
        })
    }

    /// Lets the tree's joins take in the step. Returns the work done.
    pub(super) fn update(
        &self,
        patterns: &mut Patterns,
        step: &Step<'_>,
        limit_bytes: usize,
    ) -> Result<u64, Stop> {
        self.stored().map(|join| joins::update(join, patterns, step, limit_bytes)).sum()
    }

    /// Visits each skeleton of the pin, which is in the binding.
    pub(super) fn complete(
        &self,
        cx: &Context<'_>,
        joins: &Joins,
        window: &Window<'_>,
        binding: &mut [Position],
        visit: &mut Visit<'_>,
    ) -> Flow {
        climb(&self.path, cx, joins, window, binding, visit)
    }

    pub(super) fn memory_bytes(&self, joins: &Joins) -> usize {
        self.stored().map(|join| joins.memory_bytes(join)).sum()
    }
}

fn climb(
    path: &[Probe],
    cx: &Context<'_>,
    joins: &Joins,
    window: &Window<'_>,
    binding: &mut [Position],
    visit: &mut Visit<'_>,
) -> Flow {
    let [probe, above @ ..] = path else { return visit(binding) };
    probe.run(cx, joins, window, binding, &mut |binding| {
        climb(above, cx, joins, window, binding, visit)
    })
}

/// A subtree that is built: a buffer, or a stored join.
struct Part {
    variables: Set,
    join: Option<Held>,
}

impl Part {
    fn new(goal: &Goal, model: &Arc<Model>, subtree: &Subtree, patterns: &mut Patterns) -> Self {
        let join = match subtree {
            Subtree::Leaf(_) => None,
            Subtree::Join(sides) => {
                let sides = sides.each_ref().map(|side| Self::new(goal, model, side, patterns));
                Some(joins::hold(goal, model, sides, patterns))
            }
        };
        Self { variables: subtree.variables(), join }
    }
}

/// Joins what a part holds to a binding.
enum Probe {
    Leaf(Scan),
    Stored { join: Held, index: Held, link: Link, direction: Direction },
}

impl Probe {
    fn new(goal: &Goal, model: &Model, bound: Set, part: &Part, patterns: &mut Patterns) -> Self {
        let link = Link::new(goal, model, bound, part.variables);
        let Some(join) = part.join.clone() else {
            return Self::Leaf(Scan::new(link, model, &mut patterns.store.buffers));
        };
        let index = patterns.joins.tuples_mut(join.number).hold_index(link.terms());
        Self::Stored { join, index, direction: link.direction(), link }
    }

    fn run(
        &self,
        cx: &Context<'_>,
        joins: &Joins,
        window: &Window<'_>,
        binding: &mut [Position],
        visit: &mut Visit<'_>,
    ) -> Flow {
        let (tuples, index, link, direction) = match self {
            Self::Leaf(scan) => return scan.run(cx, window, binding, visit),
            Self::Stored { join, index, link, direction } => {
                (joins.tuples(join.number), index, link, *direction)
            }
        };
        cx.spend(1)?;
        let Some(key) = link.wanted(cx, window.partition(), binding) else { return Ok(()) };
        let earlier = link.earlier().map(|variable| cx.head(variable, binding[variable]).time);
        let limits = link.new.iter().map(|variable| window.earliest_of(variable));
        let earliest =
            earlier.chain(limits).chain(window.floor.map(Floor::time)).fold(Time::MIN, Time::max);
        let mut found = tuples.ending(index, key, [earliest, window.latest]).iter();
        while let Some(&tuple) = direction.next(&mut found) {
            cx.spend(1)?;
            tuples.load(tuple, link.new, binding);
            let fits =
                link.new.iter().all(|variable| window.holds(cx, variable, binding[variable]));
            if fits && link.is_in_order(cx, binding) {
                match link.test(cx, window.partition(), binding, direction) {
                    Verdict::Pass => visit(binding)?,
                    Verdict::Fail => {}
                    Verdict::FailOnward => break,
                }
            }
        }
        Ok(())
    }
}
