//! One condition on its own.

use fogcep_language::Field;
use fogcep_language::rules::{Column, Expr, ExprKind};

use super::{Filters, Subscribers, Subscription};
use crate::columns::Events;
use crate::expr::Faults;

/// A condition on single events, compiled to loops over columns.
pub struct Filter {
    filters: Filters,
    subscription: Subscription,
}

impl Subscribers for &Faults {
    fn wake(&mut self, _: usize, _: usize) {}

    fn blame(&mut self, _: usize, faults: u64) {
        self.add(faults);
    }
}

impl Filter {
    /// For events with those fields.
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
        Self::of(condition)
    }

    pub(crate) fn of(condition: &Expr) -> Self {
        let mut filters = Filters::new(1);
        let subscription = filters.subscribe(0, 0, &[condition]);
        filters.seal();
        Self { filters, subscription }
    }

    /// The rows for which the condition is true, ascending.
    pub fn rows(&mut self, events: &Events) -> &[u32] {
        self.rows_counting(events, &Faults::default())
    }

    pub(crate) fn rows_counting(&mut self, events: &Events, mut faults: &Faults) -> &[u32] {
        self.filters.clear();
        self.filters.run(0, events, &mut faults);
        self.filters.rows(self.subscription)
    }
}
