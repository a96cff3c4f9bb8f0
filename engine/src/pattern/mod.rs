//! `PATTERN` rules.
//!
//! A rule's only lasting state is the events in its buffers ([`store`]) and what its results have
//! skipped. All else is derived from those and can be rebuilt, which is how a restore, a backfill
//! and a change of plan all work.
//!
//! [`model`] splits a pattern into *goals*. For each, one of three mechanisms ([`nfa`], [`tree`],
//! [`join`]) finds the bindings of its unquantified variables, out of the shared parts in
//! [`search`]; [`planning`] chooses which. [`repetition`] fills in the quantified variables, and
//! [`selection`] picks the results.

mod join;
mod matcher;
mod model;
mod nfa;
mod planning;
mod prefilter;
mod repetition;
mod search;
mod selection;
mod set;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use fogcep_model::Time;
use fogcep_model::rules::{Pattern, Rule};

use self::matcher::Matcher;
pub use self::prefilter::Prefilter;
use self::selection::{Selecting, Selection};
pub(crate) use self::store::Store;
use crate::Overload;
use crate::operator::{Operator, Step, Wiring};
use crate::output::Output;
use crate::snapshot::{Loader, Restored, Saver};

/// The operator for a pattern rule.
pub(crate) fn build(rule: &Rule, pattern: &Pattern, wiring: &mut Wiring<'_>) -> Box<dyn Operator> {
    match Matcher::new(pattern, wiring) {
        Ok(matcher) => {
            let selection = Selection::new(rule, pattern, &matcher, &mut matcher.compiler(wiring));
            Box::new(PatternRule { matcher, selection })
        }
        Err(overload) => Box::new(Refused(overload)),
    }
}

struct PatternRule {
    matcher: Matcher,
    selection: Selection,
}

impl PatternRule {
    fn streams(&self) -> Vec<u32> {
        self.matcher.model.variables.iter().map(|variable| variable.stream).collect()
    }
}

impl Operator for PatternRule {
    fn feed(&mut self, step: &Step<'_>, output: &mut Output) -> Result<(), Overload> {
        self.matcher.feed(step, &mut Selecting { selection: &mut self.selection, output })?;
        self.selection.tidy(step.until);
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        self.matcher.next_deadline()
    }

    fn memory_bytes(&self) -> usize {
        self.matcher.memory_bytes() + self.selection.memory_bytes()
    }

    /// The buffers are saved with the [`Store`].
    fn save(&self, saver: &mut Saver<'_>) {
        self.selection.skips.iter().for_each(|skips| skips.save(&self.streams(), saver));
    }

    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        let streams = self.streams();
        self.selection.skips.iter_mut().try_for_each(|skips| skips.restore(&streams, loader))
    }
}

/// Stops, at its first step, a rule that is too large to compile.
struct Refused(Overload);

impl Operator for Refused {
    fn feed(&mut self, step: &Step<'_>, _: &mut Output) -> Result<(), Overload> {
        Err(Overload { at: step.from, ..self.0.clone() })
    }

    fn next_deadline(&self) -> Option<Time> {
        None
    }

    fn memory_bytes(&self) -> usize {
        0
    }

    fn save(&self, _: &mut Saver<'_>) {}

    fn restore(&mut self, _: &mut Loader<'_>) -> Restored {
        Ok(())
    }
}
