//! The rules for which one node may give results.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_proto::{Malformed, convert, node as pb};

/// Beyond this many rules that were taken from a node, the first to go are forgotten.
const MAX_FORMER_RULES: usize = 10_000;

/// A stage's name, and one of its rules.
type Task = (Name, Name);

/// The rules that a node runs or has run. A node that was cut off brings results of former rules.
#[derive(Default)]
pub(super) struct GrantedRules {
    current: BTreeSet<Task>,
    /// Each former task with the number of the change that took it away.
    former: BTreeMap<Task, u64>,
    changes: u64,
}

convert!(GrantedRules as pb::GrantedRules:
    |Self { current, former, changes }| {
        let rule = |(stage, rule): &Task| pb::GrantedRule { stage: stage.to_string(), rule: rule.to_string() };
        let former = former.iter().map(|(task, &change)| pb::FormerRule { rule: Some(rule(task)), change });
        let current = current.iter().map(rule).collect();
        pb::GrantedRules { current, former: former.collect(), changes: *changes }
    },
    |pb::GrantedRules { current, former, changes }| {
        let task = |pb::GrantedRule { stage, rule }| (stage.into(), rule.into());
        let former = former.into_iter().map(|old| Some((task(old.rule?), old.change)));
        let former = former.collect::<Option<_>>().ok_or(Malformed)?;
        Self { current: current.into_iter().map(task).collect(), former, changes }
    },
);

impl GrantedRules {
    /// Makes these the node's tasks, and tells whether they have changed.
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
fn a_former_rule_stays_granted_until_too_many_others_have_gone() {
    use fogcep_proto::Stored;

    let task = |n: usize| (Name::from(format!("r{n}@gate")), Name::from(format!("r{n}")));
    let covers = |granted: &GrantedRules, n| granted.covers(&task(n).0, &task(n).1);
    let mut granted = GrantedRules::default();
    assert!(
        granted.renew(&[task(0), task(1)].into()) && !granted.renew(&[task(0), task(1)].into())
    );
    granted.renew(&(1..=MAX_FORMER_RULES).map(task).collect());
    let mut granted = GrantedRules::from_bytes(&granted.to_bytes()).unwrap();
    assert!(covers(&granted, 0) && covers(&granted, 1));
    assert!(!granted.covers(&task(1).0, &task(2).1));
    assert!(!granted.covers(&"r1@other".into(), &task(1).1));

    granted.renew(&BTreeSet::new());
    assert!(!covers(&granted, 0) && (1..=MAX_FORMER_RULES).all(|n| covers(&granted, n)));
}
