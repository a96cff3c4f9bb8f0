//! The rules for which one node may give results.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use serde::{Deserialize, Serialize};

/// Beyond this many rules that were taken from a node, the first to go are forgotten.
const MAX_FORMER_RULES: usize = 10_000;

/// A stage's name, and one of its rules.
type Task = (Name, Name);

/// All that a node runs or has run: one that was cut off brings results of rules long removed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mandate {
    current: BTreeSet<Task>,
    /// Each with the number of the change that took it away.
    former: BTreeMap<Task, u64>,
    changes: u64,
}

impl Mandate {
    /// These are its tasks from now on. Tells whether that is news.
    pub(super) fn renew(&mut self, tasks: &BTreeSet<Task>) -> bool {
        if self.current == *tasks {
            return false;
        }
        self.changes += 1;
        self.former.extend(self.current.difference(tasks).map(|task| (task.clone(), self.changes)));
        self.former.retain(|task, _| !tasks.contains(task));
        self.current.clone_from(tasks);

        let mut by_age = Vec::from_iter(std::mem::take(&mut self.former));
        by_age.sort_by_key(|&(_, change)| change);
        self.former.extend(by_age.into_iter().rev().take(MAX_FORMER_RULES));
        true
    }

    pub(super) fn covers(&self, stage: &Name, rule: &Name) -> bool {
        let task = (stage.clone(), rule.clone());
        self.current.contains(&task) || self.former.contains_key(&task)
    }
}

#[test]
fn it_covers_what_was_ordered_until_too_much_has_followed() {
    let task = |n: usize| (Name::from(format!("r{n}@gate")), Name::from(format!("r{n}")));
    let covers = |mandate: &Mandate, n| mandate.covers(&task(n).0, &task(n).1);
    let mut mandate = Mandate::default();
    assert!(
        mandate.renew(&[task(0), task(1)].into()) && !mandate.renew(&[task(0), task(1)].into())
    );
    mandate.renew(&(1..=MAX_FORMER_RULES).map(task).collect());
    assert!(covers(&mandate, 0) && covers(&mandate, 1));
    assert!(!mandate.covers(&task(1).0, &task(2).1));
    assert!(!mandate.covers(&"r1@other".into(), &task(1).1));

    mandate.renew(&BTreeSet::new());
    assert!(!covers(&mandate, 0) && (1..=MAX_FORMER_RULES).all(|n| covers(&mandate, n)));
}
