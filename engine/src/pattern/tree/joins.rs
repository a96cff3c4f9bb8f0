//! The stored joins of all trees.

use std::sync::Arc;

use fogcep_model::Time;
use foldhash::HashMap;

use super::{Part, Probe, signature};
use crate::pattern::model::{Goal, Model, Side};
use crate::pattern::search::{Context, Flow, Link, Stop, Window};
use crate::pattern::set::{MAX_VARIABLES, Set};
use crate::pattern::shared::Patterns;
use crate::pattern::store::{Head, Held, Lease, Tuples};
use crate::state::Position;
use crate::step::Step;

/// Holds joins by number. A number is reused once nobody holds its join.
#[derive(Default)]
pub(crate) struct Joins {
    all: Vec<Option<Stored>>,
    numbers: HashMap<Name, usize>,
    /// For the signature of a sub-pattern, how many goals could store it.
    demand: HashMap<u128, u32>,
}

/// Identifies a join by its sub-pattern's signature and by its two sides.
type Name = (u128, [(Set, Option<usize>); 2]);

struct Stored {
    name: Name,
    plan: Arc<JoinPlan>,
    tuples: Tuples,
    /// For each side, the first row or tuple that has not yet been joined.
    seen: [Position; 2],
    /// The sum of the buffers' revisions. None makes the join start afresh.
    revision: Option<u64>,
    step: u64,
    lease: Lease,
}

/// How a join is computed, in the variables of the rule that first asked for it.
struct JoinPlan {
    model: Arc<Model>,
    variables: Set,
    sides: [Input; 2],
    /// Every buffer that the join's tuples depend on.
    buffers: Vec<usize>,
}

struct Input {
    part: Part,
    /// The checks that read nothing but this leaf.
    own_checks: Link,
    /// Probes the other side. This is None if the other side always has the last event.
    probe: Option<Probe>,
}

impl Joins {
    fn get(&self, number: usize) -> &Stored {
        self.all[number].as_ref().expect("a join that is held is kept")
    }

    fn get_mut(&mut self, number: usize) -> &mut Stored {
        self.all[number].as_mut().expect("a join that is held is kept")
    }

    #[inline]
    pub(super) fn tuples(&self, number: usize) -> &Tuples {
        &self.get(number).tuples
    }

    pub(super) fn tuples_mut(&mut self, number: usize) -> &mut Tuples {
        &mut self.get_mut(number).tuples
    }

    /// The memory of the join and of all joins below it.
    pub(super) fn memory_bytes(&self, number: usize) -> usize {
        let Stored { plan, tuples, .. } = self.get(number);
        tuples.memory_bytes()
            + plan.stored_sides().map(|side| self.memory_bytes(side)).sum::<usize>()
    }

    pub(crate) fn note_demand(&mut self, signature: u128) {
        *self.demand.entry(signature).or_default() += 1;
    }

    pub(crate) fn demand(&self, signature: u128) -> u32 {
        self.demand.get(&signature).copied().unwrap_or(1)
    }

    /// Drops the join whose turn it is, if nobody holds it.
    pub(crate) fn tidy(&mut self, turn: u64) {
        if let Some(number) = (turn as usize).checked_rem(self.all.len())
            && let Some(unused) = self.all[number].take_if(|join| join.lease.holders() == 0)
        {
            self.numbers.remove(&unused.name);
        }
    }

    #[cfg(test)]
    pub(crate) fn held(&self) -> usize {
        self.all.iter().flatten().filter(|join| join.lease.holders() > 0).count()
    }
}

impl JoinPlan {
    fn stored_sides(&self) -> impl Iterator<Item = usize> {
        self.sides.iter().filter_map(|side| side.part.join.as_ref().map(|join| join.number))
    }
}

/// Finds or makes the join of two parts.
pub(super) fn hold(
    goal: &Goal,
    model: &Arc<Model>,
    parts: [Part; 2],
    patterns: &mut Patterns,
) -> Held {
    let variables = parts[0].variables | parts[1].variables;
    let side = |part: &Part| {
        let places = part.variables.iter().map(|variable| variables.rank(variable)).collect();
        (places, part.join.as_ref().map(|join| join.number))
    };
    let name = (signature(goal, model, variables), parts.each_ref().map(side));
    let number = patterns.joins.numbers.get(&name).copied().unwrap_or_else(|| {
        let plan = Arc::new(plan(goal, model, parts, patterns));
        let tuples = Tuples::new(variables.iter().map(|v| model.variables[v].buffer).collect());
        let Joins { all, numbers, .. } = &mut patterns.joins;
        let number = all.iter().position(Option::is_none).unwrap_or(all.len());
        all.resize_with(all.len().max(number + 1), || None);
        let lease = Lease::default();
        all[number] =
            Some(Stored { name, plan, tuples, seen: [0; 2], revision: None, step: 0, lease });
        numbers.insert(name, number);
        number
    });
    patterns.joins.get(number).lease.hold(number)
}

fn plan(
    goal: &Goal,
    model: &Arc<Model>,
    [left, right]: [Part; 2],
    patterns: &mut Patterns,
) -> JoinPlan {
    let variables = left.variables | right.variables;
    let mut probe = |from: &Part, into: &Part| {
        let may_end = model.latest(variables, variables).meets(from.variables);
        may_end.then(|| Probe::new(goal, model, from.variables, into, patterns))
    };
    let probes = (probe(&left, &right), probe(&right, &left));
    let sides = [(left, probes.0), (right, probes.1)].map(|(part, probe)| {
        let own_checks = Link::checking(goal, model, Set::EMPTY, Set::EMPTY, |check| {
            part.join.is_none() && check.needs == part.variables
        });
        Input { part, own_checks, probe }
    });
    let checks = goal.checks.iter().filter(|check| check.needs.is_within(variables));
    let involved = variables | checks.map(|check| check.variable).collect();
    let buffers = involved.iter().map(|variable| model.variables[variable].buffer).collect();
    JoinPlan { model: model.clone(), variables, sides, buffers }
}

/// Lets a join take in what is new on its sides, once in a step. Returns the work done.
pub(super) fn update(
    number: usize,
    patterns: &mut Patterns,
    step: &Step<'_>,
    limit_bytes: usize,
) -> Result<u64, Stop> {
    let mut work = 0;
    if patterns.joins.get(number).step != patterns.store.step {
        let plan = patterns.joins.get(number).plan.clone();
        for side in plan.stored_sides() {
            work += update(side, patterns, step, limit_bytes)?;
        }
        let revision =
            plan.buffers.iter().map(|&buffer| patterns.store.buffers[buffer].revision()).sum();
        let join = patterns.joins.get_mut(number);
        if join.revision.take() != Some(revision) {
            join.tuples.clear();
            join.seen = [0; 2];
        }
        let (mut tuples, mut seen) = (std::mem::take(&mut join.tuples), join.seen);
        tuples.expire(patterns.store.from - plan.model.window);
        // Rules that began at different times share the join, and each skips earlier events itself.
        let mut cx = Context::new(&plan.model, &patterns.store, step);
        cx.begins = Time::MIN;
        let outcome = plan.extend(&cx, &patterns.joins, &mut seen, &mut tuples, limit_bytes);
        work += cx.work();
        let join = patterns.joins.get_mut(number);
        join.tuples = tuples;
        outcome.inspect_err(|_| join.tuples.clear())?;
        (join.seen, join.revision, join.step) = (seen, Some(revision), patterns.store.step);
    }
    patterns.joins.tuples_mut(number).file(&patterns.store.buffers, step.faults);
    Ok(work)
}

impl JoinPlan {
    /// Each pair is found once, from the side that has its last event.
    fn extend(
        &self,
        cx: &Context<'_>,
        joins: &Joins,
        seen: &mut [Position; 2],
        tuples: &mut Tuples,
        limit_bytes: usize,
    ) -> Flow {
        let mut binding = [0; MAX_VARIABLES];
        let mut news: Vec<(&Head, &Input, Position)> = Vec::new();
        for (side, seen) in self.sides.iter().zip(seen).filter(|(side, _)| side.probe.is_some()) {
            let held = side.positions(cx, joins);
            let new = std::mem::replace(seen, held.end).max(held.start)..held.end;
            news.extend(
                new.filter_map(|item| {
                    Some((side.load(cx, joins, item, &mut binding)?, side, item))
                }),
            );
        }
        news.sort_by(|a, b| a.0.cmp_listed(b.0));
        for (last, side, item) in news {
            side.load(cx, joins, item, &mut binding);
            let window = Window::around(cx, last, Side::Last);
            let is_live =
                |variable| !window.has_left(variable, cx.head(variable, binding[variable]));
            cx.begin_event();
            if let Some(probe) = &side.probe
                && side.part.variables.iter().all(is_live)
                && side.own_checks.admits(cx, last.partition, &binding)
            {
                probe.run(cx, joins, &window, &mut binding, &mut |binding| {
                    tuples.push(last.time, self.variables, binding);
                    if tuples.stored_bytes() <= limit_bytes {
                        Ok(())
                    } else {
                        Err(Stop::PartialMatches)
                    }
                })?;
            }
        }
        Ok(())
    }
}

impl Input {
    fn positions(&self, cx: &Context<'_>, joins: &Joins) -> std::ops::Range<Position> {
        match (&self.part.join, self.part.variables.sole()) {
            (Some(join), _) => joins.tuples(join.number).positions(),
            (None, leaf) => {
                leaf.map(|v| cx.buffer(v).log()).map_or(0..0, |log| log.start()..log.end())
            }
        }
    }

    /// Binds a row or a tuple and returns its last event, unless one of its events has expired.
    fn load<'a>(
        &self,
        cx: &Context<'a>,
        joins: &Joins,
        item: Position,
        binding: &mut [Position],
    ) -> Option<&'a Head> {
        let variables = self.part.variables;
        match &self.part.join {
            Some(join) => joins.tuples(join.number).load(item, variables, binding),
            None => variables.iter().for_each(|leaf| binding[leaf] = item),
        }
        let is_held =
            variables.iter().all(|variable| cx.buffer(variable).log().contains(binding[variable]));
        let heads = variables
            .iter()
            .filter(|_| is_held)
            .map(|variable| cx.head(variable, binding[variable]));
        heads.max_by(|a, b| a.cmp_listed(b))
    }
}
