//! Step 1 of a pattern's meaning: every way to bind events to its shape.
//!
//! Events are numbered by their place in the partition's list.

use std::ops::Range;

use fogcep_model::rules::{Shape, Times};

use super::candidate::Matcher;

/// The most bindings of one part of a pattern that are tried in one window.
const MAX_BINDINGS: usize = 200_000;

/// A window holds more than [`MAX_BINDINGS`].
pub(super) struct TooMany;

/// One step of the pattern, or one copy of a step in a repeated `SEQ`, with its events.
#[derive(Clone, Default)]
pub(super) struct Placed {
    pub(super) variable: usize,
    /// This is empty if the step is negated or left out.
    pub(super) events: Vec<usize>,
    /// The events that the enclosing `SEQ`s bind before the step, and after it.
    pub(super) before: Vec<usize>,
    pub(super) after: Vec<usize>,
    /// The part of `before` that contiguity looks at, which has nothing from outside an `AND`.
    pub(super) follows: Vec<usize>,
    in_and: bool,
}

#[derive(Clone, Default)]
pub(super) struct Binding {
    pub(super) steps: Vec<Placed>,
    /// The part taken of each `OR` that no quantifier covers.
    pub(super) alternative: Vec<usize>,
}

impl Binding {
    pub(super) fn events(&self) -> impl Iterator<Item = usize> + Clone {
        self.steps.iter().flat_map(|step| &step.events).copied()
    }

    fn with(mut self, other: Self) -> Self {
        self.steps.extend(other.steps);
        self.alternative.extend(other.alternative);
        self
    }

    fn followed_by(mut self, mut later: Self) -> Self {
        let (earlier_events, later_events) =
            (Vec::from_iter(self.events()), Vec::from_iter(later.events()));
        self.steps.iter_mut().for_each(|step| step.after.extend(&later_events));
        for step in &mut later.steps {
            step.before.extend(&earlier_events);
            if !step.in_and {
                step.follows.extend(&earlier_events);
            }
        }
        self.with(later)
    }
}

type Bindings = Result<Vec<Binding>, TooMany>;

/// Binds events of one window.
pub(super) struct Binder<'a> {
    pub(super) matcher: &'a Matcher<'a>,
    pub(super) window: Range<usize>,
}

impl Binder<'_> {
    /// `alone` says that no `AND` and no repeated `SEQ` encloses the shape.
    pub(super) fn bind(&self, shape: &Shape, alone: bool) -> Bindings {
        match shape {
            Shape::Step(variable, times) => self.step(*variable, *times, alone),
            Shape::Seq(parts, times) => {
                let mut once = vec![Binding::default()];
                for part in parts {
                    once =
                        self.sequences(&once, &self.bind(part, alone && times.max == Some(1))?)?;
                }
                if *times == Times::ONCE { Ok(once) } else { self.copies(once, *times) }
            }
            Shape::And(parts) => {
                let mut all = vec![Binding::default()];
                for part in parts {
                    all = pairs(&all, &self.bind(part, false)?, |a, b| {
                        let distinct = a.events().all(|x| b.events().all(|y| x != y));
                        distinct.then(|| a.clone().with(b.clone()))
                    })?;
                }
                all.iter_mut().flat_map(|b| &mut b.steps).for_each(|step| step.in_and = true);
                Ok(all)
            }
            Shape::Or(parts) => {
                let mut all = Vec::new();
                for (number, part) in parts.iter().enumerate() {
                    let taken = Binding { steps: Vec::new(), alternative: vec![number] };
                    all.extend(self.bind(part, alone)?.into_iter().map(|b| taken.clone().with(b)));
                }
                Ok(all)
            }
        }
    }

    fn sequences(&self, earlier: &[Binding], later: &[Binding]) -> Bindings {
        pairs(earlier, later, |a, b| {
            let ordered = a.events().all(|x| b.events().all(|y| self.matcher.precedes(x, y)));
            ordered.then(|| a.clone().followed_by(b.clone()))
        })
    }

    /// A repeated `SEQ` means its copies written in a row. Only a required copy may bind nothing.
    fn copies(&self, mut once: Vec<Binding>, Times { min, max }: Times) -> Bindings {
        once.iter_mut().for_each(|binding| binding.alternative.clear());
        let (mut all, mut row) = (Vec::new(), vec![Binding::default()]);
        for count in 0.. {
            if count >= min {
                all.extend(row.iter().cloned());
                once.retain(|binding| binding.events().next().is_some());
            }
            if Some(count) == max || row.is_empty() {
                break;
            }
            row = self.sequences(&row, &once)?;
        }
        Ok(all)
    }

    fn step(&self, variable: usize, Times { min, max }: Times, alone: bool) -> Bindings {
        let placed = |events| {
            let step = Placed { variable, events, ..Placed::default() };
            Binding { steps: vec![step], alternative: Vec::new() }
        };
        if self.matcher.pattern.variables[variable].negated {
            return Ok(vec![placed(Vec::new())]);
        }
        let fitting = self.window.clone().filter(|event| self.matcher.might_bind(variable, *event));
        let fitting: Vec<usize> = fitting.collect();
        let (mut all, mut runs) = (Vec::new(), vec![Vec::new()]);
        while let Some(run) = runs.pop() {
            if max.is_none_or(|max| run.len() < max as usize) {
                let later = fitting.iter().filter(|event| run.last().is_none_or(|l| l < *event));
                let longer = later.map(|event| [&run[..], &[*event]].concat());
                runs.extend(longer.filter(|run| !alone || self.matcher.might_run(variable, run)));
            }
            if run.len() >= min as usize {
                all.push(placed(run));
            }
            if all.len() > MAX_BINDINGS {
                return Err(TooMany);
            }
        }
        Ok(all)
    }
}

fn pairs(
    left: &[Binding],
    right: &[Binding],
    join: impl Fn(&Binding, &Binding) -> Option<Binding>,
) -> Bindings {
    let joined = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    let joined: Vec<_> = joined.filter_map(|(a, b)| join(a, b)).take(MAX_BINDINGS + 1).collect();
    if joined.len() > MAX_BINDINGS { Err(TooMany) } else { Ok(joined) }
}
