//! What the three kinds of rule have in common.

use std::sync::Arc;

use fogcep_model::Time;

use super::environment::{Environment, Event};
use super::saved::Schema;
use crate::Overload;
use crate::output::Output;
use crate::snapshot::{Loader, Restored, Saver};

/// What one kind of rule remembers, and how it goes on.
pub(super) trait Machine: Default + Send {
    /// Takes a step's events, in list order, and runs the timers before its end.
    fn feed(
        &mut self,
        events: &[Arc<Event>],
        env: Environment<'_>,
        output: &mut Output,
    ) -> Result<(), Overload>;

    fn next_deadline(&self) -> Option<Time>;

    fn undecided_from(&self) -> Option<Time> {
        None
    }

    fn events_held(&self) -> usize;

    fn save(&self, schema: &Schema<'_>, saver: &mut Saver<'_>);

    fn restore(&mut self, schema: &Schema<'_>, loader: &mut Loader<'_>) -> Restored;
}
