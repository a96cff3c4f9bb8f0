//! Ids for results that come from other rules' results.
//!
//! As an event, a result is known by its place among the results of its instant. That place differs
//! between a provisional run and the final one, so an id made from it could confirm one device's
//! alert with another's. The id is therefore made from the result's content.

use fogcep_model::columns::{ResultId, Results};
use fogcep_model::rules::{Body, ExprKind, Program, Rule, Source, Version, Window};
use foldhash::HashMap;

use super::Identity;

/// Names results by their time, some of their columns, and how many equal ones came before.
pub(super) struct ByContent {
    columns: Vec<usize>,
    repeats: HashMap<ResultId, u64>,
}

impl ByContent {
    /// Returns None if the rule's ids do not depend on another rule's results.
    pub(super) fn of(rule: &Rule, program: &Program) -> Option<Self> {
        let is_rule = |name: &str| program.stream(name).is_none_or(|s| s.source == Source::Results);
        let closes = |window: &Window| {
            matches!(window, Window::Tumbling(..) | Window::Hopping { .. } | Window::Session(_))
        };
        let all = 0..rule.values.len();
        let columns = match &rule.body {
            _ if !rule.streams().iter().any(|name| is_rule(name)) => return None,
            Body::Query(query) if query.window.as_ref().is_some_and(closes) => return None,
            Body::Query(_) | Body::Pattern(_) => all.collect(),
            Body::Alarm(_) => {
                let names_it = |&n: &usize| {
                    n < rule.key_count() || rule.values[n].kind == ExprKind::AlarmChange
                };
                all.filter(names_it).collect()
            }
        };
        Some(Self { columns, repeats: HashMap::default() })
    }

    /// Replaces the ids of results that hold whole instants.
    pub(super) fn name(&mut self, Results { events, ids }: &mut Results, version: Version) {
        self.repeats.clear();
        for (row, id) in ids.iter_mut().enumerate() {
            let add =
                |identity: Identity, &column: &usize| identity.value(&events.value(row, column));
            let (content, time) =
                (self.columns.iter().fold(Identity::default(), add), events.times[row]);
            let repeats = self.repeats.entry(content.finish(version, time)).or_default();
            *id = content.word(*repeats).finish(version, time);
            *repeats += 1;
        }
    }
}
