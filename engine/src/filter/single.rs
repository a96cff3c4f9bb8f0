//! A filter for one condition, outside any rule.

use fogcep_model::Field;
use fogcep_model::columns::Events;
use fogcep_model::rules::{Column, Expr, ExprKind};

use super::test::Test;
use super::{Filters, Subscribers, Subscription};
use crate::expr::Faults;

/// A condition on single events, compiled to loops over columns.
pub struct Filter {
    filters: Filters,
    /// A row passes if any of these selects it.
    alternatives: Vec<Subscription>,
    /// Whether each row passes, and the rows that do.
    marks: Vec<bool>,
    marked: Vec<u32>,
}

impl Subscribers for &Faults {
    fn wake(&mut self, _: usize, _: usize) {}

    fn count_faults(&mut self, _: usize, faults: u64) {
        self.add(faults);
    }
}

impl Filter {
    /// Compiles the condition for events with those fields.
    ///
    /// # Panics
    /// If the condition reads anything but those fields and the time of one event.
    pub fn new(condition: &Expr, fields: &[Field]) -> Self {
        assert!(condition.reads_only(|_| true), "a filter reads one event");
        condition.walk(&mut |part| {
            if let ExprKind::Field { column: Column::Field(field), .. } = part.kind {
                assert_eq!(fields[field].ty, part.ty, "a filter reads the fields that it is for");
            }
        });
        Self::any_of(Test::alternatives_of(condition))
    }

    /// Makes a filter that evaluates an `OR` from left to right, and so counts faults as a rule
    /// does.
    pub(crate) fn of(condition: &Expr) -> Self {
        Self::any_of(vec![Test::all_of(&[condition])])
    }

    fn any_of(alternatives: Vec<Vec<Test>>) -> Self {
        let mut filters = Filters::new(1);
        let subscribe = |tests| filters.subscribe_to(0, 0, tests);
        let mut alternatives: Vec<_> = alternatives.into_iter().map(subscribe).collect();
        alternatives.sort_unstable_by_key(|own| own.selection);
        alternatives.dedup();
        filters.seal();
        Self { filters, alternatives, marks: Vec::new(), marked: Vec::new() }
    }

    /// The rows for which the condition is true, ascending.
    pub fn rows(&mut self, events: &Events) -> &[u32] {
        self.rows_counting(events, &Faults::default())
    }

    pub(crate) fn rows_counting(&mut self, events: &Events, mut faults: &Faults) -> &[u32] {
        self.filters.clear();
        self.filters.run(0, events, &mut faults);
        if let [only] = self.alternatives[..] {
            return self.filters.rows(only);
        }
        self.marks.clear();
        self.marks.resize(events.len(), false);
        for &alternative in &self.alternatives {
            self.filters.rows(alternative).iter().for_each(|&row| self.marks[row as usize] = true);
        }
        self.marked.clear();
        self.marked.extend((0..).zip(&self.marks).filter_map(|(row, mark)| mark.then_some(row)));
        &self.marked
    }
}
