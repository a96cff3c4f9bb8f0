//! For each event, the most events that a candidate could bind from it on.
//!
//! One pass backwards in time finds them, taking each move as possible unless its two events alone
//! show that it is not. Where conditions look no further than that, which is the usual case, the
//! bounds are exact and the walk goes straight to the longest candidate.

use super::ground::{Ground, Move};
use super::partial::{Partial, Past};
use super::zones::Zones;
use crate::pattern::model::Sides;
use crate::pattern::search::{Flow, Missing, Stop, Truth};
use crate::state::Cell;

/// A move to another step is tried with so many events, and then taken as possible for all others.
const TRIES: usize = 4;

pub(super) struct Bounds<'a> {
    /// By node and by place in its range. Zero means that no candidate can go through it.
    most: Vec<Vec<u32>>,
    /// The greatest of those from each place on.
    most_beyond: Vec<Vec<u32>>,
    /// By variable, its comparisons with their own sides' values over its range.
    zones: Vec<Vec<(&'a Sides, Zones)>>,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(ground: &Ground<'a>) -> Result<Self, Stop> {
        let lengths = (0..ground.filler.graph.nodes.len()).map(|node| ground.range(node).len());
        ground.cx.spend(lengths.clone().sum())?;
        let most: Vec<_> = lengths.map(|length| vec![0; length + 1]).collect();
        let zones = (0..ground.fixed.len()).map(|variable| zones(ground, variable)).collect();
        let mut bounds = Self { most_beyond: most.clone(), most, zones };
        let mut end = bounds.most.len();
        while end > 0 {
            end = bounds.fill_block(ground, end - 1)?;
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

    /// The first place from that one on whose event is not ruled out by one of its comparisons.
    pub(super) fn seek(
        &self,
        ground: &Ground<'_>,
        node: usize,
        mut place: usize,
        scene: &Partial<'_>,
    ) -> usize {
        let variable = ground.node(node).variable;
        for (sides, zones) in &self.zones[variable] {
            // The other side may be `first` of the same variable, which for a first element is itself.
            let previous = scene.newest(variable).or(Err(Missing::Unknown));
            let Some(&event) = ground.range(node).get(place).filter(|_| previous.is_ok()) else {
                break;
            };
            let trial = ground.cx.trial(variable, event, previous);
            let seek = |other: &Cell| zones.seek(place, sides.comparison, other);
            if let Ok((found, looks)) = sides.other.with_value(ground.cx, scene, Some(&trial), seek)
            {
                ground.cx.count_work(looks / 4);
                place = found;
            }
        }
        place
    }

    /// Goes backwards through the events of the node's block, and returns the block's start.
    fn fill_block(&mut self, ground: &Ground<'_>, node: usize) -> Result<usize, Stop> {
        let block = ground.node(node).block.clone();
        let mut left: Vec<_> = block.clone().map(|node| (node, ground.range(node).len())).collect();
        loop {
            ground.cx.spend(left.len())?;
            let last = |&(node, count): &(usize, usize)| ground.head((node, count - 1));
            let open = left.iter_mut().filter(|(_, count)| *count > 0);
            let Some((node, place)) = open.max_by(|a, b| last(a).cmp_listed(last(b))) else {
                return Ok(block.start);
            };
            *place -= 1;
            self.fill(ground, *node, *place)?;
        }
    }

    fn fill(&mut self, ground: &Ground<'_>, node: usize, place: usize) -> Flow {
        let (own, event) = (ground.node(node), ground.range(node)[place]);
        let bare = Partial::bare(ground.cx.model, ground.fixed);
        let mut most = 0;
        if ground.gaps(&bare).qualifies(own.variable, event, Err(Missing::Unknown)) != Truth::No {
            let past =
                Past::JournalPage { last: Some((own.variable, event)), untouched: own.untouched };
            let repeat = (own.max > 1).then_some((None, Some(node)));
            for (edge, to) in
                repeat.into_iter().chain(own.edges.iter().map(|edge| (Some(edge), edge.to)))
            {
                let scene = ground.scene(past, to);
                if let Some(to) = to {
                    most = self.improve(
                        ground,
                        Move { from: Some((node, place)), edge, to },
                        &scene,
                        most,
                    )?;
                } else if most == 0
                    && edge.is_some_and(|edge| ground.admit_end((node, place), edge, &scene))
                {
                    most = 1;
                }
            }
        }
        self.most[node][place] = most;
        self.most_beyond[node][place] = most.max(self.most_beyond[node][place + 1]);
        Ok(())
    }

    /// The greater of `most` and what an event could reach by that move.
    fn improve(
        &self,
        ground: &Ground<'_>,
        step: Move<'_>,
        scene: &Partial<'_>,
        mut most: u32,
    ) -> Result<u32, Stop> {
        let with_own = |from_next: u32| from_next + u32::from(from_next > 0);
        let Some(mut place) = ground.first_place(step, scene) else { return Ok(most) };
        for tried in 0.. {
            ground.cx.spend(1)?;
            let hope = with_own(self.most_beyond[step.to][place]);
            if hope <= most || tried == TRIES && step.edge.is_some() {
                return Ok(most.max(hope));
            }
            let answer = ground.admit(step, place, scene);
            if answer.is_possible {
                most = most.max(with_own(self.most[step.to][place]));
            }
            if !answer.may_go_on {
                break;
            }
            place = if answer.is_possible {
                place + 1
            } else {
                self.seek(ground, step.to, place + 1, scene)
            };
        }
        Ok(most)
    }
}

fn zones<'a>(ground: &Ground<'a>, variable: usize) -> Vec<(&'a Sides, Zones)> {
    let (cx, range) = (ground.cx, ground.range_of(variable));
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
