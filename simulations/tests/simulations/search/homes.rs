//! What keys' homes must not cost: a correction needs a late event, or a key that was at several nodes.

use fastrand::Rng;
use fogcep_simulations::{Change, Fleet, Places, Scenario, Step};

use super::world::{World, pick};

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

/// Few random rules look up rows or expect keys, and none loses its homes while it runs.
#[test]
fn no_key_loses_a_result_on_its_way_to_the_cloud() {
    const RULES: [&str; 7] = [
        "ALARM ON A PARTITION BY k RAISE WHEN v > limits[k].v FOR 2 SECONDS",
        "ALARM ON A PARTITION BY k RAISE WHEN SILENT FOR 3 SECONDS EXPECT limits",
        "SELECT sum(v - limits[k].v) AS excess FROM A WINDOW TUMBLING 5 SECONDS GROUP BY k",
        "SELECT v FROM A WHERE v - prev(v) > 2 PARTITION BY k",
        "PATTERN SEQ(A a, NOT B b) PARTITION BY k WHERE a.v > 4 WITHIN 3 SECONDS RETURN a.n",
        "SELECT max(v) AS most FROM A WINDOW SESSION 3 SECONDS GROUP BY k",
        "SELECT n FROM A WHERE v > 4",
    ];
    let mut failures = Vec::new();
    for seed in fogcep_testkit::seeds(28) {
        let (rule, rng) = (RULES[seed as usize % RULES.len()], &mut Rng::with_seed(seed));
        let mut world = World::around(rule, seed);
        if rng.bool() {
            let times = &world.scenario.events.iter().find(|own| !own.is_empty()).unwrap().times;
            let reader = "RULE latecomer SELECT count(*) FROM r WINDOW BATCH 1000;";
            let (at, change) = (pick(rng, times), Change::Apply(reader.into()));
            world.scenario.steps.push(Step { at, node: "cloud".into(), change });
            world.scenario.steps.sort_by_key(|step| step.at);
        }
        let world = if rng.bool() { world.with_late_events() } else { world };
        failures.extend(
            super::play(&world, |_| {}).err().map(|finding| (seed, format!("{world}\n{finding}"))),
        );
    }
    if let Some((seed, what)) = failures.first() {
        let all = Vec::from_iter(failures.iter().map(|failure| failure.0));
        panic!("{what}\nreplay it with FOGCEP_SEED={seed}; these seeds fail: {all:?}");
    }
}

pub(super) fn features(fleet: &mut Fleet) -> [(&'static str, bool); 4] {
    let explanation =
        fleet.coordinator().map(|own| own.scheduler().explain().to_string()).unwrap_or_default();
    [
        ("home: keys decided there", "is decided there"),
        ("home: key moved to the cloud", "decides the other keys"),
        ("home: ended by an edit", "an edit has changed its keys"),
        ("home: none for ROAMING", "is ROAMING"),
    ]
    .map(|(feature, words)| (feature, explanation.contains(words)))
}
