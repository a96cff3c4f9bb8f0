//! What keys' homes must not cost: a correction needs a late event, or a key that was at several nodes.

use fogcep_simulations::{Fleet, Places, Scenario};

/// Checks a run in which no event was late and none was lost.
pub(super) fn check(fleet: &Fleet, scenario: &Scenario) -> Result<(), String> {
    let (program, delayed) = (fleet.program(), scenario.delayed.iter().map(|(_, events)| events));
    let places = Places::of(&program, scenario.events.iter().chain(delayed));
    for row in fleet.results().filter(|row| row.revision > 0 || row.late) {
        // The versions of the edited rule differ in their keys.
        let Some(rule) = program.rule(&row.events.stream).filter(|own| &*own.name != "latecomer")
        else {
            continue;
        };
        // A key of an EXPECT table is first watched in the cloud.
        if places.count(&row) + usize::from(rule.expected().is_some()) < 2 {
            return Err(format!("needless correction: {}", row.to_json()));
        }
    }
    Ok(())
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
