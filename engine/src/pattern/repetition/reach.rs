//! How far back from its last event a candidate can reach.
//!
//! A bounded or `CONSECUTIVE` repetition cannot begin long before it ends, nor a step end long
//! before a `STRICT` one. Following these back from the pin makes the cost of `a{3}` or of one run
//! independent of the length of the window.

use fogcep_model::Time;
use fogcep_model::rules::{Contiguity, Shape};

use super::partial::{Fixed, Partial};
use crate::pattern::model::{Goal, Model, Side, shape};
use crate::pattern::search::{Access, Constraints, Context, Truth, Window};
use crate::pattern::store::{Buffer, Cut, Span};

/// The steps that are tied to the pin, from the pin backwards.
pub(crate) struct Reach {
    /// Each step is a variable, its most elements, and the lookup of all its events.
    steps: Vec<(usize, usize, Access)>,
    unknown: Vec<Fixed>,
}

impl Reach {
    pub(super) fn new(
        goal: &Goal,
        shape: &Shape,
        model: &Model,
        buffers: &mut [Buffer],
    ) -> Option<Self> {
        let flat = shape::flat_steps(shape).filter(|_| goal.side == Side::Last)?;
        let mut steps = Vec::new();
        for &(variable, times) in flat.iter().rev().filter(|step| goal.present.contains(step.0)) {
            let own = &model.variables[variable];
            let is_counted =
                own.between == Contiguity::Next && own.conditions.is_empty() && times.max.is_some();
            if !(times.max == Some(1) || own.between == Contiguity::Strict || is_counted) {
                break;
            }
            steps.push((variable, times.max.map_or(usize::MAX, |max| max as usize)));
            if own.contiguity != Contiguity::Strict {
                break;
            }
        }
        let tells_much = steps.len() > 1 || steps.iter().any(|&(_, max)| max > 1);
        tells_much.then(|| {
            let with_access = |(variable, max)| {
                (variable, max, Access::new(variable, Vec::new(), model, buffers))
            };
            let steps = steps.into_iter().map(with_access).collect();
            Self { steps, unknown: vec![Fixed::OPEN; model.variables.len()] }
        })
    }

    /// Gives each variable a time before which it has no event. These times grow from pin to pin.
    pub(crate) fn measure(&self, cx: &Context<'_>, window: &Window<'_>, times: &mut Vec<Time>) {
        let (known, partition) = (Partial::bare(cx.model, &self.unknown), window.partition());
        let constraints = Constraints { cx, partition, known: &known };
        times.clear();
        times.resize(self.unknown.len(), Time::MIN);
        // The step ends no earlier than this.
        let mut end = window.pin.time;
        for (number, (variable, max, access)) in self.steps.iter().enumerate() {
            let (variable, buffer) = (*variable, cx.buffer(*variable));
            let events =
                access.rows(buffer, partition, &window.span(variable, buffer.stream(), true));
            if number > 0 {
                end = instant_before(cx, window, end).unwrap_or(end);
            }
            let last = match number {
                0 => events.len().saturating_sub(1),
                _ => events.partition_point(|&event| buffer.head(event).time < end),
            };
            if last < events.len() {
                let mut first = last.saturating_sub(max - 1);
                if cx.model.variables[variable].between == Contiguity::Strict {
                    let breaks = |&place: &usize| {
                        let (previous, event) = (events[place - 1], events[place]);
                        constraints.qualifies(variable, event, Ok(previous)) == Truth::No
                            || constraints.breaks_strict(
                                variable,
                                &[buffer.head(previous)],
                                buffer.head(event),
                            )
                    };
                    first = (first + 1..=last).rev().find(breaks).unwrap_or(first);
                }
                end = end.min(buffer.head(events[first]).time);
            }
            times[variable] = end;
        }
    }
}

/// The time of the partition's last event before that time.
fn instant_before(cx: &Context<'_>, window: &Window<'_>, time: Time) -> Option<Time> {
    let span = Span { from: Cut::start_of(window.earliest), to: Cut::start_of(time) };
    let lasts = cx.model.timelines.iter().filter_map(|timeline| {
        let buffer = &cx.store.buffers[timeline.buffer];
        Some(buffer.head(*buffer.rows(&timeline.index, window.partition(), &span).last()?).time)
    });
    lasts.max()
}
