//! The interface between the engine and what runs one rule.
//!
//! An operator subscribes to the events that it wants while it is built. It is then fed steps, with one
//! dynamic call for each, and pushes its results to an output.

use fogcep_model::Time;

use crate::Overload;
use crate::output::Output;
use crate::pattern::Patterns;
use crate::snapshot::{Loader, Restored, Saver};
use crate::step::Step;

pub(crate) trait Operator: Send {
    /// Takes the step's events and runs every timer before `step.until`, in order of time.
    ///
    /// The engine calls this in the rule's first step, and whenever a subscription has rows, the
    /// `EXPECT` table changes or the deadline lies before `step.until`. It also calls it now and
    /// then with nothing to do, so that stale state is dropped. After an error the operator is
    /// dropped.
    fn feed(
        &mut self,
        step: &Step<'_>,
        patterns: &mut Patterns,
        output: &mut Output,
    ) -> Result<(), Overload>;

    /// Returns a time no later than the first timer. A timer runs once a step's `until` is beyond
    /// it.
    fn next_deadline(&self) -> Option<Time>;

    /// The earliest time before the watermark for which the rule may still give a result. Only a
    /// rule with `FILL LINEAR` has such a time.
    fn undecided_from(&self) -> Option<Time> {
        None
    }

    /// Estimates the state's size. The engine asks after every call of [`Operator::feed`].
    fn memory_bytes(&self) -> usize;

    /// Writes the state. The engine calls this between two steps.
    fn save(&self, saver: &mut Saver<'_>);

    /// Takes over the saved state of a rule with the same name and version. The operator is new.
    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored;

    /// Takes over the raised alarms of another version of the rule. The operator is new.
    fn inherit(&mut self, _loader: &mut Loader<'_>) -> Restored {
        Ok(())
    }
}
