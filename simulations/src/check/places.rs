//! Finds the keys that have had events at several nodes.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_formats::ResultRow;
use fogcep_model::columns::{Events, Origin};
use fogcep_model::rules::Program;
use fogcep_model::{Name, Value};

/// The nodes at which each key of each rule has had an event.
pub struct Places(BTreeMap<Name, (usize, OriginsByKey)>);

type OriginsByKey = BTreeMap<Vec<Value>, BTreeSet<Origin>>;

impl Places {
    /// Those of the rules whose keys are independent.
    pub fn of<'a>(program: &Program, events: impl Iterator<Item = &'a Events> + Clone) -> Self {
        let mut rules = BTreeMap::new();
        for rule in &program.rules {
            let (all, mut keys) =
                (rule.key_columns(program).unwrap_or_default(), OriginsByKey::new());
            for (events, columns) in
                events.clone().filter_map(|own| Some((own, all.get(&own.stream)?)))
            {
                for row in 0..events.len() {
                    let key = columns.iter().map(|&column| events.value(row, column)).collect();
                    keys.entry(key).or_default().insert(events.origins[row]);
                }
            }
            rules.insert(rule.name.clone(), (rule.key_count(), keys));
        }
        Self(rules)
    }

    /// At how many nodes the key of that result has had events.
    pub fn count(&self, row: &ResultRow) -> usize {
        let Some((key_count, keys)) = self.0.get(&row.events.stream).filter(|own| own.0 > 0) else {
            return 0;
        };
        let key = Vec::from_iter(row.events.values(row.row).into_iter().take(*key_count));
        keys.get(&key).map_or(0, BTreeSet::len)
    }
}
