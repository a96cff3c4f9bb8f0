//! `nfa`: a chain of states, in which runs wait for their next event.
//!
//! Each event moves the runs that wait for it, as it comes. A run is dropped as soon as no later
//! event could move it: when its contiguity is broken, an absence has vetoed it, a result has
//! skipped it or its window has passed. So `NEXT` and `STRICT` cost only the runs that are alive.
//!
//! The chain need not follow the pattern. A *lazy* order puts a rare step first, and a run that
//! then needs an event from before its own takes it from the buffer instead of waiting.

use super::join::Join;
use super::model::{Goal, Model, Side};
use super::search::{Context, Direction, Flow, Link, Scan, Stop, Verdict, Visit, Window};
use super::set::Set;
use super::store::{Buffer, KeyHash, Lists};
use crate::state::Position;

/// Finds the skeletons of one goal. Replaying the buffers rebuilds its runs.
pub(crate) struct Automaton {
    /// The variable that starts a run, and its own checks.
    start: Option<(usize, Link)>,
    /// State n holds the runs of n + 1 variables. The last state waits for the pin or its deadline.
    states: Vec<State>,
    /// Binds the variables that are left once the pin has come.
    rest: Join,
    pin: usize,
}

struct State {
    /// The variables of a run, in the order in which the run holds them.
    held: Vec<usize>,
    /// How the next variable joins a run.
    link: Link,
    /// This is set if the next variable's event may have come already.
    past: Option<Scan>,
    /// Whether the next variable's event may still come.
    waits: bool,
    /// If runs wait for a deadline, the variable whose event sets it.
    timed_by: Option<usize>,
    /// The runs, by the key that they wait for.
    runs: Lists,
    /// The most memory that `runs` may take.
    limit_bytes: usize,
}

impl Automaton {
    /// Runs gather the `eager` variables before the goal is set off, and the `lazy` ones after. The
    /// pin is eager only if it is the first event and `eager` is not empty.
    pub(super) fn new(
        goal: &Goal,
        model: &Model,
        (eager, lazy): (&[usize], &[usize]),
        buffers: &mut [Buffer],
        limit_bytes: usize,
    ) -> Self {
        let link = |bound, variable| Link::new(goal, model, bound, Set::of(variable));
        let start = eager.first().map(|&first| (first, link(Set::EMPTY, first).before_deadline()));
        let states = (1..=eager.len()).map(|count| {
            let held = eager[..count].to_vec();
            let bound: Set = held.iter().copied().collect();
            let (link, past, waits, timed_by) = match (eager.get(count), goal.side) {
                (Some(&next), _) => {
                    let (link, relations) =
                        (|| link(bound, next).before_deadline(), model.relations(next));
                    let past = (!bound.is_within(relations.before))
                        .then(|| Scan::new(link(), model, buffers));
                    (link(), past, !relations.after.meets(bound), None)
                }
                (None, Side::Last) => (link(bound, goal.pin), None, true, None),
                (None, Side::First) => {
                    let link = Link::checking(goal, model, bound, Set::EMPTY, |check| {
                        check.looks_ahead() && check.needs.is_within(bound)
                    });
                    (link, None, true, Some(goal.pin))
                }
            };
            State { held, link, past, waits, timed_by, runs: Lists::new(count), limit_bytes }
        });
        let states = states.collect();
        let bound = eager.iter().copied().collect::<Set>() | Set::of(goal.pin);
        Self { start, states, rest: Join::new(goal, model, bound, lazy, buffers), pin: goal.pin }
    }

    /// The variables whose events the automaton must see as they come, with their places in the
    /// chain.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, usize)> {
        let eager = self.states.last().map_or(&[][..], |state| &state.held);
        let places = eager.iter().copied().zip(0..);
        places.filter(|&(_, place): &(_, usize)| place == 0 || self.states[place - 1].waits)
    }

    /// Takes the next event, which is the window's pin, for that place in the chain.
    pub(super) fn arrive(
        &mut self,
        cx: &Context<'_>,
        window: &Window<'_>,
        (place, event): (usize, Position),
        binding: &mut [Position],
    ) -> Flow {
        let (passed, ahead) = self.states.split_at_mut(place);
        binding[ahead[0].held[place]] = event;
        match (passed.last_mut(), &self.start) {
            (Some(state), _) => {
                state.advance(cx, window, binding, &mut |run| enter(ahead, cx, window, run))
            }
            (None, Some((_, checks))) if checks.admits(cx, window.partition(), binding) => {
                enter(ahead, cx, window, binding)
            }
            (None, _) => Ok(()),
        }
    }

    /// Visits each skeleton of the pin, which is in the binding.
    pub(super) fn complete(
        &mut self,
        cx: &Context<'_>,
        window: &Window<'_>,
        binding: &mut [Position],
        visit: &mut Visit<'_>,
    ) -> Flow {
        let rest = &mut |binding: &mut [Position]| self.rest.run(cx, window, binding, visit);
        match self.states.last_mut() {
            None => rest(binding),
            Some(state) if state.timed_by.is_some() => {
                state.time_out(self.pin, cx, window, binding, rest)
            }
            Some(state) => state.advance(cx, window, binding, rest),
        }
    }

    pub(super) fn sweep(&mut self, model: &Model, buffers: &[Buffer]) {
        if let Some((first, _)) = self.start {
            let log = buffers[model.variables[first].buffer].log();
            self.states.iter_mut().for_each(|state| state.runs.sweep(log.start(), log.end()));
        }
    }

    pub(super) fn clear(&mut self) {
        self.states.iter_mut().for_each(|state| state.runs = Lists::new(state.held.len()));
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.states.iter().map(|state| state.runs.memory_bytes()).sum()
    }
}

/// Puts a run into the first of the states, and on through the others with events from the past.
fn enter(
    states: &mut [State],
    cx: &Context<'_>,
    window: &Window<'_>,
    run: &mut [Position],
) -> Flow {
    let [state, ahead @ ..] = states else { unreachable!("the last state has no past") };
    if state.waits {
        state.hold(cx, window, run)?;
    }
    match &state.past {
        Some(scan) => scan.run(cx, window, run, &mut |run| enter(ahead, cx, window, run)),
        None => Ok(()),
    }
}

impl State {
    fn hold(&mut self, cx: &Context<'_>, window: &Window<'_>, run: &[Position]) -> Flow {
        let key = match self.timed_by {
            Some(first) => Some(KeyHash(run[first], 0)),
            None => self.link.wanted(cx, window.partition(), run),
        };
        if let Some(key) = key {
            let list = self.runs.with_room(key, cx.buffer(self.held[0]).log().start());
            self.held.iter().for_each(|&variable| list.push(run[variable]));
        }
        if self.runs.memory_bytes() <= self.limit_bytes {
            Ok(())
        } else {
            Err(Stop::PartialMatches)
        }
    }

    /// Moves on a copy of each run that the binding's new event extends.
    fn advance(
        &mut self,
        cx: &Context<'_>,
        window: &Window<'_>,
        binding: &mut [Position],
        moved: &mut Visit<'_>,
    ) -> Flow {
        let partition = window.partition();
        let Some(key) = self.link.offered(cx, partition, binding) else { return Ok(()) };
        let mut flow = Ok(());
        self.runs.retain(key, |run| {
            flow = flow.and_then(|()| cx.spend(1));
            if flow.is_err() || !resume(&self.held, run, cx, window, binding) {
                return false;
            }
            if !self.link.is_in_order(cx, binding) {
                return true;
            }
            let verdict = self.link.test(cx, partition, binding, Direction::Forward);
            if verdict == Verdict::Pass {
                flow = moved(binding);
            }
            verdict != Verdict::FailOnward
        });
        flow
    }

    /// Ends the runs that began with the pin, and moves on those that nothing has vetoed.
    fn time_out(
        &mut self,
        pin: usize,
        cx: &Context<'_>,
        window: &Window<'_>,
        binding: &mut [Position],
        moved: &mut Visit<'_>,
    ) -> Flow {
        let mut flow = Ok(());
        self.runs.retain(KeyHash(binding[pin], 0), |run| {
            flow = flow.and_then(|()| cx.spend(1));
            let is_after_pin = |(&variable, &event): (&usize, &Position)| {
                variable == pin || window.pin.cmp_listed(cx.head(variable, event)).is_lt()
            };
            if flow.is_ok()
                && resume(&self.held, run, cx, window, binding)
                && self.held.iter().zip(run).all(is_after_pin)
                && self.link.admits(cx, window.partition(), binding)
            {
                flow = moved(binding);
            }
            false
        });
        flow
    }
}

/// Binds the run's events, unless one of them has left the window.
#[inline]
fn resume(
    held: &[usize],
    run: &[Position],
    cx: &Context<'_>,
    window: &Window<'_>,
    binding: &mut [Position],
) -> bool {
    held.iter().zip(run).all(|(&variable, &event)| {
        binding[variable] = event;
        let log = cx.buffer(variable).log();
        event >= log.start() && !window.has_left(variable, log.header(event))
    })
}
