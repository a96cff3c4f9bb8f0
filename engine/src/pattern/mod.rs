//! `PATTERN` rules.
//!
//! A rule's only lasting state is the events in its buffers ([`store`]) and what its results have
//! skipped. Everything else is rebuilt from those after a restore, a backfill or a change of plan.
//!
//! [`model`] splits a pattern into *goals*. For each goal, one of three mechanisms ([`nfa`],
//! [`tree`], [`join`]) binds the unquantified variables, with the shared parts in [`search`].
//! [`planning`] chooses the mechanism, [`repetition`] fills in the quantified variables, and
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
mod shared;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use fogcep_model::Time;
use fogcep_model::rules::{Pattern, Rule};

use self::matcher::Matcher;
pub use self::prefilter::Prefilter;
use self::selection::{Selecting, Selection};
pub(crate) use self::shared::Patterns;
use crate::Overload;
use crate::operator::Operator;
use crate::output::Output;
use crate::setup::Setup;
use crate::snapshot::{Loader, Restored, Saver};
use crate::step::Step;

pub(crate) fn build(
    rule: &Rule,
    pattern: &Pattern,
    setup: &mut Setup<'_>,
    patterns: &mut Patterns,
) -> Box<dyn Operator> {
    match Matcher::new(pattern, setup, patterns) {
        Ok(matcher) => {
            let selection = Selection::new(
                rule,
                pattern,
                &matcher,
                &mut matcher.compiler(setup.program, &mut patterns.store),
            );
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
    fn feed(
        &mut self,
        step: &Step<'_>,
        patterns: &mut Patterns,
        output: &mut Output,
    ) -> Result<(), Overload> {
        self.matcher.feed(
            step,
            patterns,
            &mut Selecting { selection: &mut self.selection, output },
        )?;
        self.selection.tidy(step.until);
        Ok(())
    }

    fn next_deadline(&self) -> Option<Time> {
        self.matcher.next_deadline()
    }

    fn memory_bytes(&self) -> usize {
        self.matcher.memory_bytes() + self.selection.memory_bytes()
    }

    /// The buffers are saved with the [`Patterns`].
    fn save(&self, saver: &mut Saver<'_>) {
        self.selection.skips.iter().for_each(|skips| skips.save(&self.streams(), saver));
    }

    fn restore(&mut self, loader: &mut Loader<'_>) -> Restored {
        let streams = self.streams();
        self.selection.skips.iter_mut().try_for_each(|skips| skips.restore(&streams, loader))
    }
}

/// Stands in for a rule that is too large to compile, and stops it at its first step.
struct Refused(Overload);

impl Operator for Refused {
    fn feed(&mut self, step: &Step<'_>, _: &mut Patterns, _: &mut Output) -> Result<(), Overload> {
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
