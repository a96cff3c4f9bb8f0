//! Finds a pattern's candidates, step by step.
//!
//! In a step the buffers first take in all the new events, and then the stored joins do. Then the
//! matcher works through the events and deadlines that may complete a candidate, in order.

mod agenda;
mod finder;

use std::sync::Arc;

use fogcep_model::Time;
use fogcep_model::rules::{Pattern, Program};
use foldhash::HashSet;

use self::agenda::{Item, Listener};
use self::finder::{Finder, Runner, Scratch};
use super::model::{Compiler, Goal, Model, Side, shape};
use super::planning::Planner;
use super::repetition::{Filler, Graph, MAX_PATHS};
use super::search::{Context, Link, Stop, Window};
use super::selection::Sink;
use super::set::Set;
use super::shared::Patterns;
use super::store::Store;
use crate::Overload;
use crate::expr::Faults;
use crate::setup::Setup;
use crate::step::Step;

/// The most pairs of variables that one pattern's goals may have between them.
const MAX_PAIRS: usize = 4_000_000;

pub(crate) struct Matcher {
    pub(super) model: Arc<Model>,
    listeners: Vec<Listener>,
    finders: Vec<Finder>,
    planner: Planner,
    agenda: Vec<Item>,
    scratch: Scratch,
    /// Whether some plan stores runs or tuples.
    stores: bool,
    /// The sum of the buffers' revisions that the automata have seen. None makes them start afresh.
    revision: Option<u64>,
    /// All steps of search so far, and how many of them the planner has counted.
    work: u64,
    counted_work: u64,
    memory_bytes: usize,
}

/// Why a step ended early.
enum Failure {
    /// A mechanism's stored state ran into a limit at that time, after so many items of the agenda.
    Mechanism(Stop, Time, usize),
    Rule(Overload),
}

impl Matcher {
    pub(super) fn new(
        pattern: &Pattern,
        setup: &mut Setup<'_>,
        patterns: &mut Patterns,
    ) -> Result<Self, Overload> {
        let too_intricate = || Overload::new(Time::MIN, "the pattern can be read in too many ways");
        let (model, buffers) = Model::new(pattern, setup, &mut patterns.store);
        let (model, store) = (Arc::new(model), &mut patterns.store);
        let (mut goals, mut fillers) = (Vec::new(), Vec::new());
        let (mut paths_left, mut pairs_left) = (MAX_PATHS, MAX_PAIRS);
        for (alternative, shape) in shape::alternatives(&pattern.shape).iter().enumerate() {
            let own = Goal::all_of(alternative, shape, &model, &mut store.buffers);
            let pairs = own.iter().map(|goal| goal.present.len().pow(2)).sum();
            pairs_left = pairs_left.checked_sub(pairs).ok_or_else(too_intricate)?;
            let graph = match own.iter().all(|goal| goal.is_rigid) {
                true => None,
                false => Some(Arc::new(
                    Graph::new(shape, model.negated, &mut paths_left).ok_or_else(too_intricate)?,
                )),
            };
            fillers.extend(own.iter().map(|goal| {
                let graph = graph.clone().filter(|_| !goal.is_rigid)?;
                Some(Filler::new(goal, (shape, graph), pattern.keep, &model, &mut store.buffers))
            }));
            goals.extend(own);
        }
        let planner = Planner::new(pattern, setup.options, &model, &goals, &mut patterns.joins);
        let limit_bytes = planner.limit_bytes(setup.options.rule_memory_bytes);
        let finders = goals.into_iter().zip(fillers).map(|(goal, filler)| {
            let (plan, pin_checks) = (
                planner.first_plan(&goal),
                Link::new(&goal, &model, Set::EMPTY, Set::of(goal.pin)),
            );
            let runner = Runner::new(&plan, &goal, &model, patterns, limit_bytes);
            Finder { goal, pin_checks, filler, plan, runner }
        });
        let mut matcher = Self {
            listeners: buffers.into_iter().map(Listener::new).collect(),
            finders: finders.collect(),
            planner,
            agenda: Vec::new(),
            scratch: Scratch::default(),
            stores: false,
            revision: None,
            work: 0,
            counted_work: 0,
            memory_bytes: 0,
            model,
        };
        matcher.scratch.binding = vec![0; pattern.variables.len()];
        matcher.connect();
        Ok(matcher)
    }

    /// Makes a compiler for expressions over this matcher's candidates.
    pub(super) fn compiler<'a>(&self, program: &'a Program, store: &'a mut Store) -> Compiler<'a> {
        let pins: Set = self.finders.iter().map(|finder| finder.goal.pin).collect();
        Compiler {
            program,
            buffers: &mut store.buffers,
            buffer_of: self.model.variables.iter().map(|variable| variable.buffer).collect(),
            current_from: None,
            key_holders: pins
                .iter()
                .map(|pin| (pin, self.model.variables[pin].keys.clone()))
                .collect(),
        }
    }

    /// Whether the candidates of one skeleton may come from several searches at one completion.
    pub(super) fn splits_skeletons(&self) -> bool {
        let mut pinned = HashSet::default();
        self.finders.iter().any(|Finder { goal, filler, .. }| {
            let stream = self.model.variables[goal.pin].stream;
            filler.as_ref().is_some_and(Filler::guesses)
                || !self.model.anchors.contains(goal.pin)
                    && (goal.side == Side::First || !pinned.insert((goal.alternative, stream)))
        })
    }

    /// Tells each listener which goals wait for it under the current plans.
    fn connect(&mut self) {
        for listener in &mut self.listeners {
            let reads =
                |variable: usize| self.model.variables[variable].buffer == listener.buffer.number;
            (listener.lasts, listener.firsts, listener.arrivals) = Default::default();
            for (number, finder) in self.finders.iter_mut().enumerate() {
                match finder.goal.side {
                    _ if !reads(finder.goal.pin) => {}
                    Side::First => listener.firsts.push(number),
                    Side::Last => listener.lasts.push(number),
                }
                if let Runner::Nfa(automaton) = &finder.runner {
                    let inputs = automaton.inputs().filter(|&(variable, _)| reads(variable));
                    listener.arrivals.extend(inputs.map(|(_, place)| (number, place)));
                }
            }
            listener.partner = match (&listener.lasts[..], listener.arrivals.is_empty()) {
                (&[sole], true) => self.finders[sole].first_searched(&self.model),
                _ => None,
            };
        }
        self.stores = self.finders.iter().any(|finder| finder.plan.stores());
    }

    pub(super) fn feed(
        &mut self,
        step: &Step<'_>,
        patterns: &mut Patterns,
        sink: &mut impl Sink,
    ) -> Result<(), Overload> {
        let (mut activity, mut revision) =
            (self.work - std::mem::replace(&mut self.counted_work, self.work), 0);
        for listener in &self.listeners {
            patterns.store.fill(listener.buffer.number, step)?;
            let buffer = &patterns.store.buffers[listener.buffer.number];
            let rows = buffer.log().end() - listener.seen;
            activity += if rows > 1 { rows / buffer.readers as u64 } else { rows };
            revision += buffer.revision();
        }
        let is_backfilled = self.revision.is_some_and(|seen| seen != revision);
        if is_backfilled {
            self.planner.note_backfill();
        }
        let is_due = self.planner.count(activity);
        if is_due || is_backfilled && self.stores && self.planner.may_fall_back() {
            self.review(patterns, step, is_due);
        }
        let is_stale = self.revision.replace(revision) != Some(revision);
        self.gather(&patterns.store, step, is_stale);
        let mut done = 0;
        while let Err(failure) = self.advance(patterns, step, sink, done) {
            match failure {
                Failure::Mechanism(.., at) if self.planner.may_fall_back() => done = at,
                Failure::Mechanism(stop, time, _) => {
                    return Err(stop.overload(time.max(step.from), step.memory_limit_bytes));
                }
                Failure::Rule(overload) => return Err(overload),
            }
            self.fall_back(patterns, step);
        }
        patterns.work += self.work - self.counted_work;
        self.count_memory(patterns);
        if self.memory_bytes > step.memory_limit_bytes / 2
            && self.stores
            && self.planner.may_fall_back()
        {
            self.fall_back(patterns, step);
            self.count_memory(patterns);
        }
        Ok(())
    }

    #[cold]
    fn fall_back(&mut self, patterns: &mut Patterns, step: &Step<'_>) {
        self.planner.note_failure();
        self.review(patterns, step, false);
    }

    /// Switches each goal that has a better plan.
    #[cold]
    fn review(&mut self, patterns: &mut Patterns, step: &Step<'_>, measures: bool) {
        let faults = Faults::default();
        let mut cx = Context::new(&self.model, &patterns.store, step);
        cx.faults = &faults;
        if measures {
            self.planner.begin_review(&cx);
        }
        let better = |finder: &Finder| {
            self.planner.better_plan(&finder.goal, &finder.plan, &cx, &patterns.joins)
        };
        let plans: Vec<_> = self.finders.iter().map(better).collect();
        if plans.iter().all(Option::is_none) {
            return;
        }
        let limit_bytes = self.planner.limit_bytes(step.memory_limit_bytes);
        for (finder, plan) in self.finders.iter_mut().zip(plans) {
            if let Some(plan) = plan {
                finder.runner =
                    Runner::new(&plan, &finder.goal, &self.model, patterns, limit_bytes);
                finder.plan = plan;
            }
        }
        self.listeners
            .iter()
            .for_each(|listener| patterns.store.file(listener.buffer.number, step));
        self.connect();
        self.revision = None;
    }

    /// Fills the agenda. Stale automata are emptied, and shown the buffers again.
    #[inline]
    fn gather(&mut self, store: &Store, step: &Step<'_>, is_stale: bool) {
        for finder in self.finders.iter_mut().filter(|_| self.stores) {
            match &mut finder.runner {
                Runner::Nfa(automaton) if is_stale => automaton.clear(),
                Runner::Nfa(automaton) => automaton.sweep(&self.model, &store.buffers),
                Runner::Join(_) | Runner::Tree(_) => {}
            }
        }
        let Self { listeners, agenda, .. } = self;
        agenda.clear();
        for (number, listener) in (0..).zip(listeners.iter_mut()) {
            listener.gather((number, &store.buffers), (step, self.model.window), is_stale, agenda);
        }
        let head = |item: &Item| {
            store.buffers[listeners[item.listener as usize].buffer.number].head(item.event)
        };
        // Sorting would allocate even if the agenda is in order.
        if !agenda.is_sorted_by(|a, b| a.order(b, head).is_le()) {
            agenda.sort_by(|a, b| a.order(b, head));
        }
    }

    /// Updates the stored joins, and works through the agenda from that item on.
    #[inline]
    fn advance(
        &mut self,
        patterns: &mut Patterns,
        step: &Step<'_>,
        sink: &mut impl Sink,
        done: usize,
    ) -> Result<(), Failure> {
        for finder in self.finders.iter().filter(|_| self.stores) {
            if let Runner::Tree(tree) = &finder.runner {
                let work =
                    tree.update(patterns, step, self.planner.limit_bytes(step.memory_limit_bytes));
                // None of the step's results has been given yet.
                self.work += work.map_err(|stop| Failure::Mechanism(stop, step.from, done))?;
            }
        }
        if done == self.agenda.len() {
            return Ok(());
        }
        let Self { model, listeners, finders, agenda, scratch, .. } = self;
        let Patterns { store, joins, .. } = &*patterns;
        let cx = Context::new(model, store, step);
        let listener = |item: &Item| &listeners[item.listener as usize];
        let head = |item: &Item| store.buffers[listener(item).buffer.number].head(item.event);
        let mut at = done;
        for together in agenda[done..].chunk_by(|a, b| a.order(b, head).is_eq()) {
            let Item { time, side, .. } = together[0];
            let floor = sink.floor(head(&together[0]).partition);
            let window =
                |item| Window { floor: floor.as_ref(), ..Window::around(&cx, head(item), side) };
            cx.begin_event();
            for item in together.iter().filter(|_| side == Side::Last) {
                for &(number, place) in &listener(item).arrivals {
                    if let Runner::Nfa(automaton) = &mut finders[number].runner {
                        let flow = automaton.arrive(
                            &cx,
                            &window(item),
                            (place, item.event),
                            &mut scratch.binding,
                        );
                        flow.map_err(|stop| Failure::Mechanism(stop, time, at))?;
                    }
                }
            }
            sink.begin(time, side);
            for item in together.iter().filter(|_| time >= step.from) {
                let Listener { lasts, firsts, .. } = listener(item);
                for &number in if side == Side::Last { lasts } else { firsts } {
                    let flow = finders[number].complete(
                        &cx,
                        joins,
                        (&window(item), item.event),
                        sink,
                        scratch,
                    );
                    flow.map_err(|stop| {
                        Failure::Rule(stop.overload(time, step.memory_limit_bytes))
                    })?;
                }
            }
            sink.finish(&cx).map_err(Failure::Rule)?;
            at += together.len();
        }
        self.work += cx.work();
        scratch.walk.trim();
        Ok(())
    }

    #[inline]
    fn count_memory(&mut self, Patterns { store, joins, .. }: &Patterns) {
        let own = |listener: &Listener| {
            store.buffers[listener.buffer.number].memory_bytes() + listener.memory_bytes()
        };
        let stored =
            self.finders.iter().filter(|_| self.stores).map(|finder| finder.stored_bytes(joins));
        self.memory_bytes = self.listeners.iter().map(own).chain(stored).sum();
        if self.agenda.capacity() > 1 << 16 && self.agenda.len() < self.agenda.capacity() / 8 {
            self.agenda = Vec::new();
        }
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.listeners.iter().filter_map(Listener::next_deadline).min()
    }
}
