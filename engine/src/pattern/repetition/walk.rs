//! The depth-first search through one skeleton's repetitions.
//!
//! It takes longer repetitions before shorter ones and earlier events before later ones. For
//! `KEEP LONGEST` it leaves out every branch that cannot beat the best candidate so far. If that
//! does not end it soon, it works out [`Bounds`] and starts again with them.

use fogcep_model::rules::Keep;

use super::bounds::Bounds;
use super::graph::Edge;
use super::ground::{Ground, Move};
use super::memo::Memo;
use super::partial::Past;
use super::verify::{self, Item};
use crate::pattern::search::{Flow, Stop};
use crate::pattern::selection::{Draft, Sink};
use crate::state::Position;

/// The steps that are spent on ranges of so many events before bounds are worked out.
fn patience(events: usize) -> u64 {
    #[cfg(test)]
    if crate::pattern::tests::IS_IMPATIENT.get() {
        return 0;
    }
    16 * events as u64 + 64
}

/// The memory of a walk, which the next one uses again.
#[derive(Default)]
pub(in crate::pattern) struct Scratch {
    /// The start, and then one for each bound event.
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
    /// The way on that is being tried: 0 repeats the step, and n takes its n-th edge.
    way: usize,
    /// The next place to try on that way, once it has been begun.
    next: Option<usize>,
    /// Its number in the memo.
    remembered_as: usize,
}

pub(super) struct Walk<'a, 's, S> {
    ground: &'a Ground<'a>,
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
    pub(super) fn run(ground: &'a Ground<'a>, sink: &'s mut S, scratch: &'s mut Scratch) -> Flow {
        let mut walk =
            Self { ground, sink, scratch, bounds: None, memo: None, least: 0, shared: None };
        let events = walk.measure_room();
        walk.restart(0);
        walk.proceed(ground.cx.work() + patience(events))?;
        if !walk.scratch.frames.is_empty() && ground.filler.loops_forward {
            walk.bounds = Some(Bounds::new(ground)?);
            if ground.filler.keep == Keep::Longest {
                // Aiming at the top spares the many improvements on the way up.
                walk.restart(walk.top());
                walk.proceed(u64::MAX)?;
                if walk.shared.is_none() {
                    walk.restart(0);
                }
            }
        }
        walk.proceed(u64::MAX)?;
        match walk.shared {
            Some(_) => {
                walk.sink.offer(ground.cx, ground.goal.alternative, walk.scratch.best.view())
            }
            None => Ok(()),
        }
    }

    /// Returns how many events the nodes have in their ranges.
    fn measure_room(&mut self) -> usize {
        let (nodes, room_after) = (&self.ground.filler.graph.nodes, &mut self.scratch.room_after);
        let room = |node: usize| {
            self.ground.range(node).len().min(if nodes[node].is_looped {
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
        (0..nodes.len()).map(|node| self.ground.range(node).len()).sum()
    }

    fn restart(&mut self, least: usize) {
        let Scratch { frames, elements, .. } = &mut *self.scratch;
        frames.clear();
        frames.push(Frame::default());
        elements.resize_with(self.ground.fixed.len(), Vec::new);
        elements.iter_mut().for_each(Vec::clear);
        (self.least, self.shared) = (least, None);
        let filler = self.ground.filler;
        self.memo = filler
            .remembered
            .filter(|_| self.bounds.is_some() && !filler.is_straight)
            .map(Memo::new);
    }

    /// No candidate has more events.
    fn top(&self) -> usize {
        let starts = self.ground.filler.graph.starts.iter().filter_map(|edge| edge.to);
        let hope = |node| self.hope(node, 0, 1, Bounds::most_beyond);
        starts.filter(|&node| !self.ground.range(node).is_empty()).map(hope).max().unwrap_or(0)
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
        let own = self.ground.node(node);
        let allowed = if own.is_looped { usize::MAX } else { own.max - count + 1 };
        let room =
            allowed.min(self.ground.range(node).len() - place) + self.scratch.room_after[node];
        self.bounds.as_ref().map_or(room, |bounds| room.min(bound(bounds, node, place)))
    }

    /// Goes on until all is tried, or the count of work passes that.
    fn proceed(&mut self, until_work: u64) -> Flow {
        let ground = self.ground;
        while let Some(&frame) =
            self.scratch.frames.last().filter(|_| ground.cx.work() <= until_work)
        {
            ground.cx.spend(1)?;
            let node = frame.at.map(|(node, _)| node);
            let (min, max) =
                node.map_or((0, 0), |node| (ground.node(node).min, ground.node(node).max));
            let found = match frame
                .way
                .checked_sub(1)
                .map(|way| ground.filler.graph.edges(node).get(way))
            {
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
        let (ground, node) = (self.ground, self.ground.node(step.to));
        let scene = ground.scene(Past::Trail(&self.scratch.elements), Some(step.to));
        let Some(mut place) = frame.next.or_else(|| ground.first_place(step, &scene)) else {
            return Ok(None);
        };
        let count = if step.edge.is_none() { frame.count + 1 } else { 1 };
        let missing = self.least.saturating_sub(self.scratch.frames.len() - 1);
        let needed = missing.max(1 + node.min.saturating_sub(count) + node.least_after);
        let length = ground.range(step.to).len();
        while place < length && self.hope(step.to, place, count, Bounds::most_beyond) >= needed {
            ground.cx.spend(1)?;
            let answer = ground.admit(step, place, &scene);
            let next = match &self.bounds {
                _ if !answer.may_go_on => length,
                Some(bounds) if !answer.is_possible => {
                    bounds.seek(ground, step.to, place + 1, &scene)
                }
                _ => place + 1,
            };
            let is_start = step.from.is_none() && ground.filler.is_sequence;
            if answer.is_possible
                && self.hope(step.to, place, count, Bounds::most) >= needed
                && !(is_start && self.sink.refuses_start(ground.head((step.to, place))))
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
        self.scratch.elements[self.ground.node(node).variable].push(self.ground.range(node)[place]);
        let most =
            self.scratch.frames.len() - 2 + self.hope(node, place, frame.count, Bounds::most);
        if most == self.least && self.loses_tie() || self.is_outdone((node, place, frame.count)) {
            self.pop();
        }
    }

    /// Whether the newest frame has been reached before, by a way that is as good.
    fn is_outdone(&mut self, element: (usize, usize, usize)) -> bool {
        let (Some(memo), [.., parent, newest]) = (&mut self.memo, &mut self.scratch.frames[..])
        else {
            return false;
        };
        let way = memo.extend(self.ground, parent.remembered_as, element, &self.scratch.elements);
        newest.remembered_as = way.unwrap_or_default();
        way.is_none()
    }

    fn pop(&mut self) {
        if let Some((node, _)) = self.scratch.frames.pop().and_then(|frame| frame.at) {
            self.scratch.elements[self.ground.node(node).variable].pop();
            self.shared = self.shared.map(|shared| shared.min(self.scratch.frames.len() - 1));
        }
    }

    /// Whether no candidate that begins with the frames, and is as long as the best, is preferred.
    ///
    /// The variables before the one where they part are equal. In that one the best has the
    /// earlier event, since it was found first; so it takes more events there to win.
    fn loses_tie(&self) -> bool {
        let Scratch { frames, elements, best, .. } = &*self.scratch;
        let Some(shared) = self.shared.filter(|_| self.ground.filler.is_straight) else {
            return false;
        };
        let (Some((node, _)), Some((top, place))) =
            (frames[shared + 1].at, frames[frames.len() - 1].at)
        else {
            return false;
        };
        let (own, best) = (self.ground.node(node), best.view());
        let Some(variable) = best.variable_at(shared).filter(|&theirs| theirs <= own.variable)
        else {
            return false;
        };
        let mut possible = elements[variable].len();
        if top == node && variable == own.variable {
            let spare = self.least.saturating_sub(frames.len() - 1 + own.least_after);
            possible = own.max.min(possible + spare.min(self.ground.range(node).len() - place - 1));
        }
        possible <= best.events(variable).len()
    }

    /// Ends a candidate along that edge.
    fn end(&mut self, edge: &Edge) -> Flow {
        let (ground, cx) = (self.ground, self.ground.cx);
        let Scratch { frames, elements, items, found, best, .. } = &mut *self.scratch;
        let length = frames.len() - 1;
        let scene = ground.scene(Past::Trail(elements), None);
        let from = frames[length].at.filter(|_| length >= self.least);
        if !from.is_some_and(|from| ground.admit_end(from, edge, &scene)) {
            return Ok(());
        }
        cx.spend(length)?;
        found.set(elements.iter().map(Vec::as_slice));
        if self.shared.is_some() && found.view().cmp_length(&best.view(), cx).is_ge()
            || self.sink.refuses_start(found.view().first(cx))
        {
            return Ok(());
        }
        if ground.filler.remembered.is_none()
            && !verify::is_candidate(ground, spell_out(ground, frames, items), found.view())?
        {
            return Ok(());
        }
        if ground.filler.keep == Keep::All {
            return self.sink.offer(cx, ground.goal.alternative, found.view());
        }
        std::mem::swap(found, best);
        (self.least, self.shared) = (length, Some(length));
        Ok(())
    }
}

/// The frames' elements, with the marks on the ways that they have taken.
fn spell_out<'i>(ground: &Ground<'_>, frames: &[Frame], items: &'i mut Vec<Item>) -> &'i [Item] {
    items.clear();
    let mut is_repeat = false;
    for Frame { at, way, .. } in frames {
        if let Some((node, place)) = *at {
            let (variable, event) = (ground.node(node).variable, ground.range(node)[place]);
            items.push(Item::Element { variable, event, is_repeat });
        }
        is_repeat = *way == 0;
        let edge = way.checked_sub(1).map(|way| &ground.filler.graph.edges(at.map(|at| at.0))[way]);
        items.extend(edge.iter().flat_map(|edge| &edge.marks).map(|&mark| Item::Mark(mark)));
    }
    items
}

impl Scratch {
    /// Gives back the memory of a long walk.
    pub(in crate::pattern) fn trim(&mut self) {
        if self.frames.capacity() > 4096 {
            *self = Self::default();
        }
    }
}
