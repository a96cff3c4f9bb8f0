//! The depth-first search through one skeleton's repetitions.
//!
//! The walk takes longer repetitions before shorter ones, and earlier events before later ones. For
//! `KEEP LONGEST` it prunes every branch that cannot beat the best candidate so far. A walk that
//! still takes long works out [`Bounds`], and starts again with them.

use fogcep_model::rules::Keep;

use super::bounds::Bounds;
use super::graph::Edge;
use super::memo::Memo;
use super::partial::Past;
use super::space::{Move, SearchSpace};
use super::verify::{self, Item};
use crate::pattern::search::{Flow, Stop};
use crate::pattern::selection::{Draft, Sink};
use crate::state::Position;

#[cfg(test)]
thread_local! {
    /// Makes every walk use its bounds, as otherwise only long ones do.
    pub(crate) static ALWAYS_BOUND: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The steps that are spent on ranges of so many events before bounds are worked out.
fn steps_before_bounds(events: usize) -> u64 {
    #[cfg(test)]
    if ALWAYS_BOUND.get() {
        return 0;
    }
    16 * events as u64 + 64
}

/// The memory of a walk, which the next walk reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// A frame for the start, and then one for each bound event.
    frames: Vec<Frame>,
    /// For each variable, its events in the frames.
    elements: Vec<Vec<Position>>,
    /// For each node, the most events that other nodes could bind after it.
    room_after: Vec<usize>,
    items: Vec<Item>,
    found: Draft,
    best: Draft,
}

#[derive(Clone, Copy, Default)]
struct Frame {
    /// A node and a place in its range.
    at: Option<(usize, usize)>,
    /// How many elements the node has taken, this one included.
    count: usize,
    /// The move that is being tried: 0 repeats the step, and n takes its n-th edge.
    way: usize,
    /// The next place to try for that move, once the move has been begun.
    next: Option<usize>,
    /// The frame's path in the memo.
    remembered_as: usize,
}

pub(crate) struct Walk<'a, 's, S> {
    space: &'a SearchSpace<'a>,
    sink: &'s mut S,
    scratch: &'s mut Scratch,
    bounds: Option<Bounds<'a>>,
    memo: Option<Memo>,
    /// Candidates with fewer events are of no interest.
    least: usize,
    /// If there is a best candidate, how many events the frames still have in common with it.
    shared: Option<usize>,
}

impl<'a, 's, S: Sink> Walk<'a, 's, S> {
    /// Offers the sink the longest candidate, or all.
    pub(super) fn run(
        space: &'a SearchSpace<'a>,
        sink: &'s mut S,
        scratch: &'s mut Scratch,
    ) -> Flow {
        let mut walk =
            Self { space, sink, scratch, bounds: None, memo: None, least: 0, shared: None };
        let events = walk.measure_room();
        walk.restart(0);
        walk.proceed(space.cx.work() + steps_before_bounds(events))?;
        if !walk.scratch.frames.is_empty() && space.filler.loops_forward {
            walk.bounds = Some(Bounds::new(space)?);
            if space.filler.keep == Keep::Longest {
                // Aiming at the upper bound first spares the many small improvements on the way up.
                walk.restart(walk.top());
                walk.proceed(u64::MAX)?;
                if walk.shared.is_none() {
                    walk.restart(0);
                }
            }
        }
        walk.proceed(u64::MAX)?;
        match walk.shared {
            Some(_) => walk.sink.offer(space.cx, space.goal.alternative, walk.scratch.best.view()),
            None => Ok(()),
        }
    }

    /// Returns how many events the nodes have in their ranges.
    fn measure_room(&mut self) -> usize {
        let (nodes, room_after) = (&self.space.filler.graph.nodes, &mut self.scratch.room_after);
        let room = |node: usize| {
            self.space.range(node).len().min(if nodes[node].is_looped {
                usize::MAX
            } else {
                nodes[node].max
            })
        };
        room_after.resize(nodes.len(), 0);
        let (mut end, mut total) = (nodes.len(), 0);
        while end > 0 {
            let block = nodes[end - 1].block.clone();
            total += block.clone().map(room).sum::<usize>();
            end = block.start;
            block.for_each(|node| room_after[node] = total - room(node));
        }
        (0..nodes.len()).map(|node| self.space.range(node).len()).sum()
    }

    fn restart(&mut self, least: usize) {
        let Scratch { frames, elements, .. } = &mut *self.scratch;
        frames.clear();
        frames.push(Frame::default());
        elements.resize_with(self.space.fixed.len(), Vec::new);
        elements.iter_mut().for_each(Vec::clear);
        (self.least, self.shared) = (least, None);
        let filler = self.space.filler;
        self.memo = filler
            .remembered
            .filter(|_| self.bounds.is_some() && !filler.is_straight)
            .map(Memo::new);
    }

    /// No candidate has more events.
    fn top(&self) -> usize {
        let starts = self.space.filler.graph.starts.iter().filter_map(|edge| edge.to);
        let hope = |node| self.hope(node, 0, 1, Bounds::most_beyond);
        starts.filter(|&node| !self.space.range(node).is_empty()).map(hope).max().unwrap_or(0)
    }

    /// The most events that a candidate could bind from a node's `count`-th element on.
    #[inline]
    fn hope(
        &self,
        node: usize,
        place: usize,
        count: usize,
        bound: fn(&Bounds<'a>, usize, usize) -> usize,
    ) -> usize {
        let own = self.space.node(node);
        let allowed = if own.is_looped { usize::MAX } else { own.max - count + 1 };
        let room =
            allowed.min(self.space.range(node).len() - place) + self.scratch.room_after[node];
        self.bounds.as_ref().map_or(room, |bounds| room.min(bound(bounds, node, place)))
    }

    /// Walks until everything is tried, or until the count of work passes `until_work`.
    fn proceed(&mut self, until_work: u64) -> Flow {
        let space = self.space;
        while let Some(&frame) =
            self.scratch.frames.last().filter(|_| space.cx.work() <= until_work)
        {
            space.cx.spend(1)?;
            let node = frame.at.map(|(node, _)| node);
            let (min, max) =
                node.map_or((0, 0), |node| (space.node(node).min, space.node(node).max));
            let found =
                match frame.way.checked_sub(1).map(|way| space.filler.graph.edges(node).get(way)) {
                    None => match node.filter(|_| frame.count < max) {
                        Some(to) => {
                            self.next_element(frame, Move { from: frame.at, edge: None, to })?
                        }
                        None => None,
                    },
                    Some(Some(edge)) if frame.count >= min => match edge.to {
                        Some(to) => {
                            self.next_element(frame, Move { from: frame.at, edge: Some(edge), to })?
                        }
                        None => self.end(edge).map(|()| None)?,
                    },
                    Some(_) => {
                        self.pop();
                        continue;
                    }
                };
            let top = self.scratch.frames.len() - 1;
            match found {
                Some((child, next)) => {
                    self.scratch.frames[top].next = Some(next);
                    self.push(child);
                }
                None => {
                    self.scratch.frames[top] = Frame { way: frame.way + 1, next: None, ..frame }
                }
            }
        }
        Ok(())
    }

    /// The next event that the move could lead to and that is worth going to, and the place to try
    /// after it.
    fn next_element(&self, frame: Frame, step: Move<'_>) -> Result<Option<(Frame, usize)>, Stop> {
        let (space, node) = (self.space, self.space.node(step.to));
        let known = space.known(Past::Whole(&self.scratch.elements), Some(step.to));
        let Some(mut place) = frame.next.or_else(|| space.first_place(step, &known)) else {
            return Ok(None);
        };
        let count = if step.edge.is_none() { frame.count + 1 } else { 1 };
        let missing = self.least.saturating_sub(self.scratch.frames.len() - 1);
        let needed = missing.max(1 + node.min.saturating_sub(count) + node.least_after);
        let length = space.range(step.to).len();
        while place < length && self.hope(step.to, place, count, Bounds::most_beyond) >= needed {
            space.cx.spend(1)?;
            let answer = space.admit(step, place, &known);
            let next = match &self.bounds {
                _ if !answer.may_go_on => length,
                Some(bounds) if !answer.is_possible => {
                    bounds.seek(space, step.to, place + 1, &known)
                }
                _ => place + 1,
            };
            let is_start = step.from.is_none() && space.filler.is_sequence;
            if answer.is_possible
                && self.hope(step.to, place, count, Bounds::most) >= needed
                && !(is_start && self.sink.refuses_start(space.head((step.to, place))))
            {
                return Ok(Some((
                    Frame { at: Some((step.to, place)), count, ..Frame::default() },
                    next,
                )));
            }
            place = next;
        }
        Ok(None)
    }

    fn push(&mut self, frame: Frame) {
        let Some((node, place)) = frame.at else { return };
        self.scratch.frames.push(frame);
        self.scratch.elements[self.space.node(node).variable].push(self.space.range(node)[place]);
        let most =
            self.scratch.frames.len() - 2 + self.hope(node, place, frame.count, Bounds::most);
        if most == self.least && self.loses_tie() || self.is_outdone((node, place, frame.count)) {
            self.pop();
        }
    }

    /// Whether an equally good path has reached the newest frame's state before.
    fn is_outdone(&mut self, element: (usize, usize, usize)) -> bool {
        let (Some(memo), [.., parent, newest]) = (&mut self.memo, &mut self.scratch.frames[..])
        else {
            return false;
        };
        let way = memo.extend(self.space, parent.remembered_as, element, &self.scratch.elements);
        newest.remembered_as = way.unwrap_or_default();
        way.is_none()
    }

    fn pop(&mut self) {
        if let Some((node, _)) = self.scratch.frames.pop().and_then(|frame| frame.at) {
            self.scratch.elements[self.space.node(node).variable].pop();
            self.shared = self.shared.map(|shared| shared.min(self.scratch.frames.len() - 1));
        }
    }

    /// Whether every candidate that begins with the frames and ties in length would lose to the
    /// best.
    ///
    /// The two agree up to some variable. In that variable the best has the earlier event, since it
    /// was found first, so the other needs more events there to win.
    fn loses_tie(&self) -> bool {
        let Scratch { frames, elements, best, .. } = &*self.scratch;
        let Some(shared) = self.shared.filter(|_| self.space.filler.is_straight) else {
            return false;
        };
        let (Some((node, _)), Some((top, place))) =
            (frames[shared + 1].at, frames[frames.len() - 1].at)
        else {
            return false;
        };
        let (own, best) = (self.space.node(node), best.view());
        let Some(variable) = best.variable_at(shared).filter(|&theirs| theirs <= own.variable)
        else {
            return false;
        };
        let mut possible = elements[variable].len();
        if top == node && variable == own.variable {
            let spare = self.least.saturating_sub(frames.len() - 1 + own.least_after);
            possible = own.max.min(possible + spare.min(self.space.range(node).len() - place - 1));
        }
        possible <= best.events(variable).len()
    }

    /// Ends a candidate along that edge.
    fn end(&mut self, edge: &Edge) -> Flow {
        let (space, cx) = (self.space, self.space.cx);
        let Scratch { frames, elements, items, found, best, .. } = &mut *self.scratch;
        let length = frames.len() - 1;
        let known = space.known(Past::Whole(elements), None);
        let from = frames[length].at.filter(|_| length >= self.least);
        if !from.is_some_and(|from| space.admit_end(from, edge, &known)) {
            return Ok(());
        }
        cx.spend(length)?;
        found.set(elements.iter().map(Vec::as_slice));
        if self.shared.is_some() && found.view().cmp_length(&best.view(), cx).is_ge()
            || self.sink.refuses_start(found.view().first(cx))
        {
            return Ok(());
        }
        if space.filler.remembered.is_none()
            && !verify::is_candidate(space, spell_out(space, frames, items), found.view())?
        {
            return Ok(());
        }
        if space.filler.keep == Keep::All {
            return self.sink.offer(cx, space.goal.alternative, found.view());
        }
        std::mem::swap(found, best);
        (self.least, self.shared) = (length, Some(length));
        Ok(())
    }
}

/// Lists the frames' elements, with the marks on the edges that they took.
fn spell_out<'i>(
    space: &SearchSpace<'_>,
    frames: &[Frame],
    items: &'i mut Vec<Item>,
) -> &'i [Item] {
    items.clear();
    let mut is_repeat = false;
    for Frame { at, way, .. } in frames {
        if let Some((node, place)) = *at {
            let (variable, event) = (space.node(node).variable, space.range(node)[place]);
            items.push(Item::Element { variable, event, is_repeat });
        }
        is_repeat = *way == 0;
        let edge = way.checked_sub(1).map(|way| &space.filler.graph.edges(at.map(|at| at.0))[way]);
        items.extend(edge.iter().flat_map(|edge| &edge.marks).map(|&mark| Item::Mark(mark)));
    }
    items
}

impl Scratch {
    /// Gives back the memory of a long walk.
    pub(crate) fn trim(&mut self) {
        if self.frames.capacity() > 4096 {
            *self = Self::default();
        }
    }
}
