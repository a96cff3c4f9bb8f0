//! Steps 3 to 5 of a pattern's meaning: which bindings are candidates.

use std::sync::Arc;

use fogcep_model::rules::{Contiguity, Expr, ExprKind, Pattern, Pick};
use fogcep_model::{Time, Type, Value};

use super::binding::{Binding, Placed};
use super::{Environment, Event, aggregate};

/// The events of each variable, in order.
pub(super) type Bound = Vec<Vec<usize>>;

/// Tests the events of one partition.
pub(super) struct Matcher<'a> {
    pub(super) env: Environment<'a>,
    pub(super) pattern: &'a Pattern,
    pub(super) key: &'a [Value],
    /// The partition's events, in list order.
    pub(super) events: &'a [Arc<Event>],
}

impl Matcher<'_> {
    pub(super) fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.events[earlier].precedes(&self.events[later])
    }

    /// The events of each variable, if the binding meets the conditions, contiguity and absences.
    pub(super) fn candidate(&self, binding: &Binding) -> Option<Bound> {
        let mut bound = vec![Vec::new(); self.pattern.variables.len()];
        binding.steps.iter().for_each(|step| bound[step.variable].extend(&step.events));
        let mut counts = vec![0; bound.len()];
        let holds = binding.steps.iter().all(|step| {
            if self.pattern.variables[step.variable].negated {
                return self.is_absent(step, &bound);
            }
            let earlier = counts[step.variable];
            counts[step.variable] += step.events.len();
            (0..step.events.len()).all(|n| self.element_fits(step.variable, earlier + n, n, &bound))
                && self.is_contiguous(step, earlier, &bound)
        });
        holds.then_some(bound)
    }

    /// Whether a variable's element at `place` qualifies, and follows the one before as it must.
    /// `in_run` is its place among the elements of the step's own quantifier.
    fn element_fits(&self, variable: usize, place: usize, in_run: usize, bound: &Bound) -> bool {
        let element = bound[variable][place];
        let ends_run = |event| self.ends_run(variable, place, event, bound);
        if !self.qualifies(variable, place, element, bound) || ends_run(element) {
            return false;
        }
        if in_run == 0 {
            return true;
        }
        let previous = bound[variable][place - 1];
        let policy = self.pattern.variables[variable].between;
        (previous..element)
            .filter(|event| self.precedes(previous, *event) && self.precedes(*event, element))
            .all(|event| !ends_run(event) && self.may_pass(policy, variable, place, event, bound))
    }

    fn is_contiguous(&self, step: &Placed, place: usize, bound: &Bound) -> bool {
        let (Some(&first), Some(&from)) = (step.events.first(), step.follows.iter().max()) else {
            return true;
        };
        let policy = self.pattern.variables[step.variable].contiguity;
        (from..first)
            .filter(|event| step.follows.iter().all(|earlier| self.precedes(*earlier, *event)))
            .filter(|event| self.precedes(*event, first))
            .all(|event| self.may_pass(policy, step.variable, place, event, bound))
    }

    /// Whether an event may lie between a variable's element at `place` and the event before that.
    fn may_pass(
        &self,
        policy: Contiguity,
        variable: usize,
        place: usize,
        event: usize,
        bound: &Bound,
    ) -> bool {
        match policy {
            _ if bound.iter().any(|events| events.contains(&event)) => true,
            Contiguity::Any => true,
            Contiguity::Next => !self.qualifies(variable, place, event, bound),
            Contiguity::Strict => false,
        }
    }

    fn is_absent(&self, step: &Placed, bound: &Bound) -> bool {
        let own = || bound.iter().flatten().copied();
        let fits_window = |event: &usize| {
            let times = || own().chain([*event]).map(|event| self.events[event].time());
            times().max().zip(times().min()).is_some_and(|(a, b)| a - b <= self.pattern.within)
        };
        let interval = (0..self.events.len())
            .filter(|event| own().all(|own| own != *event))
            .filter(|event| step.before.iter().all(|earlier| !self.precedes(*event, *earlier)))
            .filter(|event| step.after.iter().all(|later| !self.precedes(*later, *event)));
        let strict = self.pattern.variables[step.variable].contiguity == Contiguity::Strict
            && !step.follows.is_empty();
        interval
            .take(if strict { 1 } else { usize::MAX })
            .filter(fits_window)
            .all(|event| !self.qualifies(step.variable, 0, event, bound))
    }

    /// Whether an event would qualify as the variable's element at `place`.
    fn qualifies(&self, variable: usize, place: usize, event: usize, bound: &Bound) -> bool {
        let mut conditions = self.pattern.variables[variable].conditions.iter();
        self.events[event].stream == self.pattern.variables[variable].stream
            && conditions.all(|c| self.test(c, variable, place, event, bound) != Some(false))
    }

    fn ends_run(&self, variable: usize, place: usize, event: usize, bound: &Bound) -> bool {
        let mut until = self.pattern.variables[variable].until.iter();
        self.events[event].stream == self.pattern.variables[variable].stream
            && until.any(|until| self.test(until, variable, place, event, bound) == Some(true))
    }

    /// Whether a condition is true of an event. Returns None if it names an unbound variable.
    fn test(
        &self,
        condition: &Expr,
        owner: usize,
        place: usize,
        event: usize,
        bound: &Bound,
    ) -> Option<bool> {
        let mut bound = bound.clone();
        bound[owner].truncate(place);
        bound[owner].push(event);
        let mut skipped = false;
        condition.walk(&mut |part| {
            skipped |= match part.kind {
                ExprKind::Field { source, pick: Pick::Previous, .. } if source == owner => {
                    place == 0
                }
                ExprKind::Field { source, .. } | ExprKind::Aggregate { source, .. } => {
                    bound[source].is_empty()
                }
                _ => false,
            };
        });
        let time = self.events[event].time();
        (!skipped).then(|| self.value(condition, &bound, time) == Value::Bool(true))
    }

    /// An expression's value, with tables as of `time`. A variable's last event is its current one.
    pub(super) fn value(&self, expr: &Expr, bound: &Bound, time: Time) -> Value {
        self.value_at(expr, bound, None, time)
    }

    /// Within an aggregate, `cursor` is its variable and the place of the current element.
    fn value_at(
        &self,
        expr: &Expr,
        bound: &Bound,
        cursor: Option<(usize, usize)>,
        time: Time,
    ) -> Value {
        self.env.eval(expr, time, &|leaf| match &leaf.kind {
            ExprKind::Key(key) => self.key[*key].clone(),
            ExprKind::Field { source, pick, column } => {
                let events = &bound[*source];
                let so_far = match cursor {
                    Some((variable, place)) if variable == *source => &events[..=place],
                    _ => events,
                };
                let event = match pick {
                    Pick::Current => so_far.last(),
                    Pick::Previous => so_far.iter().nth_back(1),
                    Pick::First => events.first(),
                    Pick::Last => events.last(),
                };
                event.map(|event| self.events[*event].get(*column)).into()
            }
            ExprKind::Aggregate { function, source, argument } => {
                let element = |place| match argument {
                    Some(argument) => self.value_at(argument, bound, Some((*source, place)), time),
                    None => Value::Bool(true),
                };
                aggregate::of(function, &leaf.ty, (0..bound[*source].len()).map(element).collect())
            }
            ExprKind::Event(source) => self.whole(&bound[*source], &leaf.ty),
            _ => unreachable!("the checker allows no {leaf:?} in a pattern"),
        })
    }

    fn whole(&self, events: &[usize], ty: &Type) -> Value {
        match (ty, events) {
            (Type::List(item), _) => {
                Value::List(events.iter().map(|event| self.whole(&[*event], item)).collect())
            }
            (Type::Record(fields), [event]) => {
                let event = &self.events[*event];
                let values = event.values.iter().cloned().chain([event.time().into()]);
                Value::Record(fields.iter().map(|field| field.name.clone()).zip(values).collect())
            }
            _ => Value::Null,
        }
    }
}

/// These two shortcuts keep real recordings within reach. They only spare the binder bindings that
/// [`Matcher::candidate`] would refuse.
impl Matcher<'_> {
    /// Whether an event meets the variable's conditions that read nothing else.
    pub(super) fn might_bind(&self, variable: usize, event: usize) -> bool {
        let (step, event) = (&self.pattern.variables[variable], &self.events[event]);
        let leaf = |leaf: &Expr| match leaf.kind {
            ExprKind::Field { column, .. } => event.get(column),
            _ => Value::Null,
        };
        let mut own = step.conditions.iter().filter(|c| c.reads_only(|source| source == variable));
        event.stream == step.stream
            && own.all(|c| self.env.eval(c, event.time(), &leaf) == Value::Bool(true))
    }

    /// Whether a run's last element fits. The answer is yes if other variables help to decide that.
    pub(super) fn might_run(&self, variable: usize, run: &[usize]) -> bool {
        let step = &self.pattern.variables[variable];
        let mut self_contained = true;
        for condition in step.conditions.iter().chain(&step.until) {
            condition.walk(&mut |part| {
                if let ExprKind::Field { source, .. } | ExprKind::Aggregate { source, .. } =
                    part.kind
                {
                    self_contained &= source == variable;
                }
            });
        }
        if run.len() < 2 || !self_contained && step.between == Contiguity::Next {
            return true;
        }
        let mut bound = vec![Vec::new(); self.pattern.variables.len()];
        bound[variable] = run.to_vec();
        self.element_fits(variable, run.len() - 1, run.len() - 1, &bound)
    }
}
