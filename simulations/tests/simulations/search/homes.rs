//! What keys' homes must not cost: a correction needs a late event, or a key that was at several nodes.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Value;
use fogcep_model::columns::Origin;
use fogcep_model::rules::{Program, Rule};
use fogcep_simulations::{Fleet, Scenario};

/// Checks a run in which no event was late and none was lost.
pub(super) fn check(fleet: &Fleet, scenario: &Scenario) -> Result<(), String> {
    let program = fleet.program();
    for row in fleet.results().filter(|row| row.revision > 0 || row.late) {
        // The versions of an edited rule differ in their keys.
        let Some(rule) = program.rule(&row.events.stream).filter(|own| &*own.name != "latecomer")
        else {
            continue;
        };
        let key = &row.events.values(row.row)[..rule.key_count()];
        let places = places(rule, &program, scenario).remove(key).unwrap_or_default();
        // A key of an EXPECT table is first watched in the cloud.
        if places.len() + usize::from(rule.expected().is_some()) < 2 {
            return Err(format!("needless correction: {}", row.to_json()));
        }
    }
    Ok(())
}

/// The nodes at which each of the rule's keys has had an event.
fn places(
    rule: &Rule,
    program: &Program,
    scenario: &Scenario,
) -> BTreeMap<Vec<Value>, BTreeSet<Origin>> {
    let (columns, mut places) =
        (rule.key_columns(program).unwrap_or_default(), BTreeMap::<_, BTreeSet<_>>::new());
    for events in scenario.events.iter().chain(scenario.delayed.iter().map(|(_, events)| events)) {
        let Some(columns) = columns.get(&events.stream) else { continue };
        for row in 0..events.len() {
            let key = Vec::from_iter(columns.iter().map(|&column| events.value(row, column)));
            places.entry(key).or_default().insert(events.origins[row]);
        }
    }
    places
}

pub(super) fn features(fleet: &mut Fleet) -> [(&'static str, bool); 5] {
    let explanation =
        fleet.coordinator().map(|own| own.scheduler().explain().to_string()).unwrap_or_default();
    [
        ("home: keys decided there", "is decided there"),
        ("home: key moved to the cloud", "decides the other keys"),
        ("home: ended for lack of memory", "lacks the memory"),
        ("home: ended by an edit", "an edit has changed its keys"),
        ("home: none for ROAMING", "is ROAMING"),
    ]
    .map(|(feature, words)| (feature, explanation.contains(words)))
}
