//! What a new version of the rules adds, changes and removes.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::rules::Program;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How one version differs from the one before. Each entry reads like `rule too_hot`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// What is new.
    pub added: Vec<String>,
    /// What means something else now. A reworded statement does not.
    pub changed: Vec<String>,
    /// What is gone.
    pub removed: Vec<String>,
}

impl Difference {
    /// Whether the two versions mean the same.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn between(old: &Program, new: &Program) -> Self {
        let mut difference = Self::default();
        difference.note("stream", &old.streams, &new.streams, |stream| &stream.name);
        difference.note("table", &old.tables, &new.tables, |table| &table.name);
        difference.note("rule", &old.rules, &new.rules, |rule| &rule.name);
        difference
    }

    fn note<T: PartialEq>(&mut self, kind: &str, old: &[T], new: &[T], name: impl Fn(&T) -> &Name) {
        let mut old: BTreeMap<_, _> = old.iter().map(|item| (name(item), item)).collect();
        for item in new {
            match old.remove(name(item)) {
                None => self.added.push(format!("{kind} {}", name(item))),
                Some(before) if before != item => {
                    self.changed.push(format!("{kind} {}", name(item)))
                }
                Some(_) => {}
            }
        }
        self.removed.extend(old.keys().map(|name| format!("{kind} {name}")));
    }
}
