//! The stored joins of all trees.

use std::sync::Arc;

use fogcep_model::Time;
use foldhash::HashMap;

use super::{Part, Probe, signature};
use crate::operator::Step;
use crate::pattern::model::{Goal, Model, Side};
use crate::pattern::search::{Context, Flow, Link, Stop, Window};
use crate::pattern::set::{MAX_VARIABLES, Set};
use crate::pattern::store::{Head, Held, Lease, Store, Tuples};
use crate::state::Position;

/// Joins by number. A number is used again once nobody holds its join.
#[derive(Default)]
pub(in crate::pattern) struct Joins {
    all: Vec<Option<Stored>>,
    numbers: HashMap<Name, usize>,
    /// For the signature of a sub-pattern, how many goals could store it.
    demand: HashMap<u128, u32>,
}

/// What a join holds, and from which sides it makes that.
type Name = (u128, [(Set, Option<usize>); 2]);

struct Stored {
    name: Name,
    recipe: Arc<Recipe>,
    tuples: Tuples,
    /// For each side, the first row or tuple that it has not yet joined.
    seen: [Position; 2],
    /// The sum of its buffers' revisions. With none, it must start afresh.
    revision: Option<u64>,
    step: u64,
    lease: Lease,
}

/// In the terms of the rule that first asked for the join.
struct Recipe {
    model: Arc<Model>,
    variables: Set,
    sides: [Input; 2],
    /// Every buffer that has a say in it.
    buffers: Vec<usize>,
}

struct Input {
    part: Part,
    /// The checks of a leaf on its own.
    own_checks: Link,
    /// Into the other side, unless that always has the last event.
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

    /// Of the join and all below it.
    pub(super) fn memory_bytes(&self, number: usize) -> usize {
        let Stored { recipe, tuples, .. } = self.get(number);
        tuples.memory_bytes()
            + recipe.stored_sides().map(|side| self.memory_bytes(side)).sum::<usize>()
    }

    pub(in crate::pattern) fn note_demand(&mut self, signature: u128) {
        *self.demand.entry(signature).or_default() += 1;
    }

    pub(in crate::pattern) fn demand(&self, signature: u128) -> u32 {
        self.demand.get(&signature).copied().unwrap_or(1)
    }

    /// Drops the join whose turn it is, if nobody holds it.
    pub(in crate::pattern) fn tidy(&mut self, turn: u64) {
        if let Some(number) = (turn as usize).checked_rem(self.all.len())
            && let Some(unused) = self.all[number].take_if(|join| join.lease.holders() == 0)
        {
            self.numbers.remove(&unused.name);
        }
    }

    #[cfg(test)]
    pub(in crate::pattern) fn held(&self) -> usize {
        self.all.iter().flatten().filter(|join| join.lease.holders() > 0).count()
    }
}

impl Recipe {
    fn stored_sides(&self) -> impl Iterator<Item = usize> {
        self.sides.iter().filter_map(|side| side.part.join.as_ref().map(|join| join.number))
    }
}

/// Finds or makes the join of two parts.
pub(super) fn hold(goal: &Goal, model: &Arc<Model>, parts: [Part; 2], store: &mut Store) -> Held {
    let variables = parts[0].variables | parts[1].variables;
    let side = |part: &Part| {
        let places = part.variables.iter().map(|variable| variables.rank(variable)).collect();
        (places, part.join.as_ref().map(|join| join.number))
    };
    let name = (signature(goal, model, variables), parts.each_ref().map(side));
    let number = store.joins.numbers.get(&name).copied().unwrap_or_else(|| {
        let recipe = Arc::new(recipe(goal, model, parts, store));
        let tuples = Tuples::new(variables.iter().map(|v| model.variables[v].buffer).collect());
        let Joins { all, numbers, .. } = &mut store.joins;
        let number = all.iter().position(Option::is_none).unwrap_or(all.len());
        all.resize_with(all.len().max(number + 1), || None);
        let lease = Lease::default();
        all[number] =
            Some(Stored { name, recipe, tuples, seen: [0; 2], revision: None, step: 0, lease });
        numbers.insert(name, number);
        number
    });
    store.joins.get(number).lease.hold(number)
}

fn recipe(goal: &Goal, model: &Arc<Model>, [left, right]: [Part; 2], store: &mut Store) -> Recipe {
    let variables = left.variables | right.variables;
    let mut probe = |from: &Part, into: &Part| {
        let may_end = model.latest(variables, variables).meets(from.variables);
        may_end.then(|| Probe::new(goal, model, from.variables, into, store))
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
    Recipe { model: model.clone(), variables, sides, buffers }
}

/// Lets a join take in what is new on its sides, unless it has. Returns the work.
pub(super) fn update(
    number: usize,
    store: &mut Store,
    step: &Step<'_>,
    limit_bytes: usize,
) -> Result<u64, Stop> {
    let mut work = 0;
    if store.joins.get(number).step != store.step {
        let recipe = store.joins.get(number).recipe.clone();
        for side in recipe.stored_sides() {
            work += update(side, store, step, limit_bytes)?;
        }
        let revision = recipe.buffers.iter().map(|&buffer| store.buffers[buffer].revision()).sum();
        let join = store.joins.get_mut(number);
        if join.revision.take() != Some(revision) {
            join.tuples.clear();
            join.seen = [0; 2];
        }
        let (mut tuples, mut seen) = (std::mem::take(&mut join.tuples), join.seen);
        tuples.expire(store.from - recipe.model.window);
        // Rules that began at different times share it, and each passes by what came before.
        let mut cx = Context::new(&recipe.model, store, step);
        cx.begins = Time::MIN;
        let outcome = recipe.extend(&cx, &mut seen, &mut tuples, limit_bytes);
        work += cx.work();
        let join = store.joins.get_mut(number);
        join.tuples = tuples;
        outcome.inspect_err(|_| join.tuples.clear())?;
        (join.seen, join.revision, join.step) = (seen, Some(revision), store.step);
    }
    let Store { joins, buffers, .. } = store;
    joins.tuples_mut(number).file(buffers, step.faults);
    Ok(work)
}

impl Recipe {
    /// Each pair is found once, from the side that has its last event.
    fn extend(
        &self,
        cx: &Context<'_>,
        seen: &mut [Position; 2],
        tuples: &mut Tuples,
        limit_bytes: usize,
    ) -> Flow {
        let mut binding = [0; MAX_VARIABLES];
        let mut news: Vec<(&Head, &Input, Position)> = Vec::new();
        for (side, seen) in self.sides.iter().zip(seen).filter(|(side, _)| side.probe.is_some()) {
            let held = side.positions(cx);
            let new = std::mem::replace(seen, held.end).max(held.start)..held.end;
            news.extend(
                new.filter_map(|item| Some((side.load(cx, item, &mut binding)?, side, item))),
            );
        }
        news.sort_by(|a, b| a.0.cmp_listed(b.0));
        for (last, side, item) in news {
            side.load(cx, item, &mut binding);
            let window = Window::around(cx, last, Side::Last);
            let is_live =
                |variable| !window.has_left(variable, cx.head(variable, binding[variable]));
            cx.begin_event();
            if let Some(probe) = &side.probe
                && side.part.variables.iter().all(is_live)
                && side.own_checks.admits(cx, last.partition, &binding)
            {
                probe.run(cx, &window, &mut binding, &mut |binding| {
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
    fn positions(&self, cx: &Context<'_>) -> std::ops::Range<Position> {
        match (&self.part.join, self.part.variables.sole()) {
            (Some(join), _) => cx.store.joins.tuples(join.number).positions(),
            (None, leaf) => {
                leaf.map(|v| cx.buffer(v).log()).map_or(0..0, |log| log.start()..log.end())
            }
        }
    }

    /// Binds a row or a tuple, and gives its last event unless one has expired.
    fn load<'a>(
        &self,
        cx: &Context<'a>,
        item: Position,
        binding: &mut [Position],
    ) -> Option<&'a Head> {
        let variables = self.part.variables;
        match &self.part.join {
            Some(join) => cx.store.joins.tuples(join.number).load(item, variables, binding),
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
