//! A query that takes slice rows beside its events.
//!
//! Slice rows come late and in any order, but a window takes its input in order of time. So events
//! and rows first meet in [`Slices`] that run from one window boundary to the next. Each slice goes
//! into the window just before the first window that holds it closes, when nothing more can come.

use fogcep_model::Time;
use fogcep_model::rules::{Column, Query, Rule, Slicing};

use super::select::{Select, Sink};
use super::window::{Event, Gridded, Hopping, Tumbling};
use crate::Overload;
use crate::filter::Subscription;
use crate::input::Layout;
use crate::operator::Operator;
use crate::output::{Identity, Output};
use crate::pattern::Patterns;
use crate::setup::Setup;
use crate::slices::{Slice, SlicePlan, Slices, Totals};
use crate::snapshot::{Loader, Restored, Saver};
use crate::state::Cell;
use crate::step::Step;

pub(crate) fn build(
    (rule, query): (&Rule, &Query),
    slicing: &Slicing,
    setup: &mut Setup<'_>,
) -> Box<dyn Operator> {
    use fogcep_model::rules::Window;
    let mut layout = Layout::new(setup.program, &query.keys);
    let select = Select::new(rule, query, Tumbling::TRAITS, &mut layout);
    match &query.window {
        Some(Window::Tumbling(period, zone)) => {
            let window = Tumbling::new(*period, zone.clone(), query.fill, &select, &layout);
            Sliced::boxed(window, select, (rule, query), slicing, &layout, setup)
        }
        Some(Window::Hopping { size, every }) => {
            let window = Hopping::new(*size, *every, &select, &layout);
            Sliced::boxed(window, select, (rule, query), slicing, &layout, setup)
        }
        _ => unreachable!("no other window has a slicing"),
    }
}

struct Sliced<W> {
    events: Subscription,
    rows: Subscription,
    plan: SlicePlan,
    slices: Slices,
    totals: Totals,
    /// What each cell of an event's row holds.
    loads: Vec<(usize, Column)>,
    event: Vec<Cell>,
    key_count: usize,
    select: Select,
    window: W,
}

impl<W: Gridded> Sliced<W> {
    fn boxed(
        window: W,
        select: Select,
        (rule, query): (&Rule, &Query),
        slicing: &Slicing,
        layout: &Layout<'_>,
        setup: &mut Setup<'_>,
    ) -> Box<dyn Operator> {
        let aggregates = select.aggregates.iter().map(|(aggregate, _)| aggregate);
        Box::new(Self {
            events: setup.subscribe(&slicing.stream, &Vec::from_iter(&slicing.filter)),
            rows: setup.subscribe(&Slicing::stream_of(&rule.name), &[]),
            plan: SlicePlan::new(slicing),
            slices: Slices::default(),
            totals: Totals::new(aggregates, &query.keys, slicing).expect("it is the rule's own"),
            loads: layout.columns(|_| true),
            event: vec![Cell::Null; layout.width()],
            key_count: layout.key_count(),
            select,
            window,
        })
    }

    fn merge(
        &mut self,
        slice: &Slice,
        step: &Step<'_>,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let Self { plan, totals, loads, event, select, window, .. } = self;
        let sink = &mut Sink { select, step, output };
        for group in slice.groups() {
            let time = group.id.time;
            for &(cell, column) in &*loads {
                let mut fields = group.fields(plan);
                match fields.find(|&(field, _)| Column::Field(field) == column) {
                    Some((_, value)) => event[cell].clone_from(value),
                    None if column == Column::Time => event[cell] = time.into(),
                    // Only an aggregate's argument reads this field, and the slice has the
                    // aggregate.
                    None => {}
                }
            }
            let (key, identity) = (&event[..self.key_count], Identity::default());
            let newest = Event { time, identity, key, cells: event, inputs: &[] };
            window.merge(newest, totals.of(&group), sink)?;
        }
        Ok(())
    }
}

impl<W: Gridded> Operator for Sliced<W> {
    fn feed(
        &mut self,
        step: &Step<'_>,
        _: &mut Patterns,
        output: &mut Output,
    ) -> Result<(), Overload> {
        let (events, rows) = (step.fresh(self.events), step.selected(self.rows));
        let end_of = |time| self.window.next_boundary(time);
        self.slices.add_events(&mut self.plan, (events.events, events.rows), end_of, step.faults);
        self.slices.add_rows(&self.plan, (rows.events, rows.rows), end_of);
        while let Some(slice) = self.slices.pop_if(|end| self.window.closing(end) < step.until) {
            self.merge(&slice, step, output)?;
        }
        self.window.advance(step.until, &mut Sink { select: &mut self.select, step, output })
    }

    fn next_deadline(&self) -> Option<Time> {
        let waiting = self.slices.first_end().map(|end| self.window.closing(end));
        waiting.into_iter().chain(self.window.next_deadline()).min()
    }

    fn undecided_from(&self) -> Option<Time> {
        self.window.undecided_from()
    }

    fn memory_bytes(&self) -> usize {
        self.slices.memory_bytes() + self.window.memory_bytes()
    }

    fn save(&self, saver: &mut Saver<'_>) {
        let key = self.loads[..self.key_count].iter().map(|&(_, column)| column).collect();
        self.slices.save(&self.plan, &key, saver);
        self.window.save(saver);
    }

    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        self.slices.restore(&self.plan, |time| self.window.next_boundary(time), loader)?;
        self.window.restore(&self.select, loader)
    }
}
