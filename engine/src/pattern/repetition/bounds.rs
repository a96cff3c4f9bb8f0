//! For each event, an upper bound on the events that a candidate could bind from there on.
//!
//! One pass backwards in time finds the bounds, taking each move as possible unless its two events
//! alone show that it is not. Where conditions look no further than that, which is the usual case,
//! the bounds are exact and the walk goes straight to the longest candidate.

use super::partial::{Partial, Past};
use super::space::{Move, SearchSpace};
use super::zones::Zones;
use crate::pattern::model::Sides;
use crate::pattern::search::{Flow, Missing, Stop, Truth};
use crate::state::Cell;

/// A move to another step is tried with so many events, and then taken as possible for all others.
const TRIES: usize = 4;

pub(crate) struct Bounds<'a> {
    /// The bound of each node and each place in its range. Zero means that no candidate goes there.
    most: Vec<Vec<u32>>,
    /// The greatest bound from each place on.
    most_beyond: Vec<Vec<u32>>,
    /// Each variable's comparisons, with a zone map of its own side's values over its range.
    zones: Vec<Vec<(&'a Sides, Zones)>>,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(space: &SearchSpace<'a>) -> Result<Self, Stop> {
        let lengths = (0..space.filler.graph.nodes.len()).map(|node| space.range(node).len());
        space.cx.spend(lengths.clone().sum())?;
        let most: Vec<_> = lengths.map(|length| vec![0; length + 1]).collect();
        let zones = (0..space.fixed.len()).map(|variable| zones(space, variable)).collect();
        let mut bounds = Self { most_beyond: most.clone(), most, zones };
        let mut end = bounds.most.len();
        while end > 0 {
            end = bounds.fill_block(space, end - 1)?;
        }
        Ok(bounds)
    }

    #[inline]
    pub(super) fn most(&self, node: usize, place: usize) -> usize {
        self.most[node][place] as usize
    }

    #[inline]
    pub(super) fn most_beyond(&self, node: usize, place: usize) -> usize {
        self.most_beyond[node][place] as usize
    }

    /// Finds the first place from `place` on whose event no comparison rules out.
    pub(super) fn seek(
        &self,
        space: &SearchSpace<'_>,
        node: usize,
        mut place: usize,
        known: &Partial<'_>,
    ) -> usize {
        let variable = space.node(node).variable;
        for (sides, zones) in &self.zones[variable] {
            // The other side may be `first` of the same variable, which for a first element is itself.
            let previous = known.newest(variable).or(Err(Missing::Unknown));
            let Some(&event) = space.range(node).get(place).filter(|_| previous.is_ok()) else {
                break;
            };
            let trial = space.cx.trial(variable, event, previous);
            let seek = |other: &Cell| zones.seek(place, sides.comparison, other);
            if let Ok((found, looks)) = sides.other.with_value(space.cx, known, Some(&trial), seek)
            {
                space.cx.count_work(looks / 4);
                place = found;
            }
        }
        place
    }

    /// Goes backwards through the events of the node's block, and returns the block's start.
    fn fill_block(&mut self, space: &SearchSpace<'_>, node: usize) -> Result<usize, Stop> {
        let block = space.node(node).block.clone();
        let mut left: Vec<_> = block.clone().map(|node| (node, space.range(node).len())).collect();
        loop {
            space.cx.spend(left.len())?;
            let last = |&(node, count): &(usize, usize)| space.head((node, count - 1));
            let open = left.iter_mut().filter(|(_, count)| *count > 0);
            let Some((node, place)) = open.max_by(|a, b| last(a).cmp_listed(last(b))) else {
                return Ok(block.start);
            };
            *place -= 1;
            self.fill(space, *node, *place)?;
        }
    }

    fn fill(&mut self, space: &SearchSpace<'_>, node: usize, place: usize) -> Flow {
        let (own, event) = (space.node(node), space.range(node)[place]);
        let bare = Partial::bare(space.cx.model, space.fixed);
        let mut most = 0;
        if space.constraints(&bare).qualifies(own.variable, event, Err(Missing::Unknown))
            != Truth::No
        {
            let past =
                Past::LastEvent { last: Some((own.variable, event)), untouched: own.untouched };
            let repeat = (own.max > 1).then_some((None, Some(node)));
            for (edge, to) in
                repeat.into_iter().chain(own.edges.iter().map(|edge| (Some(edge), edge.to)))
            {
                let known = space.known(past, to);
                if let Some(to) = to {
                    most = self.improve(
                        space,
                        Move { from: Some((node, place)), edge, to },
                        &known,
                        most,
                    )?;
                } else if most == 0
                    && edge.is_some_and(|edge| space.admit_end((node, place), edge, &known))
                {
                    most = 1;
                }
            }
        }
        self.most[node][place] = most;
        self.most_beyond[node][place] = most.max(self.most_beyond[node][place + 1]);
        Ok(())
    }

    /// Returns the greater of `most` and the length that an event could reach by that move.
    fn improve(
        &self,
        space: &SearchSpace<'_>,
        step: Move<'_>,
        known: &Partial<'_>,
        mut most: u32,
    ) -> Result<u32, Stop> {
        let with_own = |from_next: u32| from_next + u32::from(from_next > 0);
        let Some(mut place) = space.first_place(step, known) else { return Ok(most) };
        for tried in 0.. {
            space.cx.spend(1)?;
            let hope = with_own(self.most_beyond[step.to][place]);
            if hope <= most || tried == TRIES && step.edge.is_some() {
                return Ok(most.max(hope));
            }
            let answer = space.admit(step, place, known);
            if answer.is_possible {
                most = most.max(with_own(self.most[step.to][place]));
            }
            if !answer.may_go_on {
                break;
            }
            place = if answer.is_possible {
                place + 1
            } else {
                self.seek(space, step.to, place + 1, known)
            };
        }
        Ok(most)
    }
}

fn zones<'a>(space: &SearchSpace<'a>, variable: usize) -> Vec<(&'a Sides, Zones)> {
    let (cx, range) = (space.cx, space.range_of(variable));
    let compared =
        cx.model.variables[variable].conditions.iter().filter_map(|own| own.sides.as_ref());
    let zones = compared.filter(|_| range.len() > 1).map(|sides| {
        let value = |&event| {
            sides.own.with_value(cx.buffer(variable).log().cells(event), cx.faults, Cell::clone)
        };
        (sides, Zones::new(range.iter().map(value).collect()))
    });
    zones.collect()
}
