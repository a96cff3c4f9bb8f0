//! The expressions by which indexes file events.

use fogcep_model::Time;
use fogcep_model::key::KeyHash;
use fogcep_model::rules::Expr;

use crate::expr::{Compiled, Env, Faults};
use crate::state::Cell;

/// One side of a comparison that reads a single event.
pub(crate) struct Term {
    pub(crate) variable: usize,

    /// The expression as it reads source 0, so that equal terms of different variables compare equal.
    pub(crate) expr: Expr,
    pub(crate) compiled: Compiled,
}

impl Term {
    #[inline]
    pub(crate) fn with_value<T>(
        &self,
        event: &[Cell],
        faults: &Faults,
        read: impl FnOnce(&Cell) -> T,
    ) -> T {
        let env = Env { rows: &[&[], event], time: Time::MIN, tables: &[], faults };
        self.compiled.with_cell(&env, read)
    }

    /// Appends this term's value for the event to a key, unless the value is null.
    #[inline]
    pub(crate) fn extend(&self, key: KeyHash, event: &[Cell], faults: &Faults) -> Option<KeyHash> {
        self.with_value(event, faults, |value| value.extend(key))
    }
}
