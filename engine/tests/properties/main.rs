//! Random rules and events: every mechanism gives the results of `reference`, with the same ids
//! and in the same order, however the input is cut and wherever the engine is restarted.
//!
//! `FOGCEP_SEEDS=100000` tries more samples, and `FOGCEP_SEED=n` replays one.

mod checkpoints;
mod compare;
mod frame;
mod pulls;
mod run;
mod silence;
mod slices;

use std::collections::HashSet;

use fogcep_engine::Mechanism;
use fogcep_model::Duration;
use fogcep_testkit::{Kind, Sample, seeds};
use run::{Ending, Feeding, run};

const TUNED: [Mechanism; 4] = [Mechanism::Auto, Mechanism::Nfa, Mechanism::Tree, Mechanism::Join];

fn ending(sample: &Sample) -> Ending {
    let span = sample.events[sample.events.len() - 1].time - sample.events[0].time;
    match sample.seed % 4 {
        0 | 1 => Ending::Recording,
        2 => Ending::After(Duration::ZERO),
        _ => Ending::After(span),
    }
}

fn agree_with_reference(kind: Kind, quick: u64, mechanisms: &[Mechanism]) {
    let (seeds, mut fruitful) = (seeds(quick), 0);
    for seed in seeds.clone() {
        let sample = Sample::new(kind, seed);
        let (program, ending) = (sample.program(), ending(&sample));
        let reference = Feeding::at_once(Mechanism::Reference);
        // The odd sample has more bindings than `reference` tries.
        let Ok(expected) = run(&program, &sample.events, ending, reference) else { continue };
        fruitful += usize::from(!expected.is_empty());
        let mut ids = HashSet::new();
        assert!(expected.values().flatten().all(|row| ids.insert(row.id)), "ids repeat\n{sample}");
        for &mechanism in mechanisms {
            for (seed, restarts) in [(None, false), (Some(seed), false), (Some(!seed), true)] {
                let feeding = Feeding { mechanism, seed, restarts };
                compare::hold(&sample, &program, ending, feeding, &expected);
            }
        }
    }
    let tried = seeds.count();
    assert!(tried < 20 || fruitful * 2 > tried, "only {fruitful} of {tried} samples give results");
}

#[test]
fn patterns() {
    agree_with_reference(Kind::Pattern, 80, &TUNED);
}

#[test]
fn patterns_that_share_work() {
    agree_with_reference(Kind::Patterns, 20, &TUNED);
}

#[test]
fn windows() {
    agree_with_reference(Kind::Window, 200, &[Mechanism::Auto]);
}

#[test]
fn joins() {
    agree_with_reference(Kind::Join, 100, &[Mechanism::Auto]);
}

#[test]
fn alarms() {
    agree_with_reference(Kind::Alarm, 300, &[Mechanism::Auto]);
}

#[test]
fn rules_on_rules_and_tables() {
    agree_with_reference(Kind::Network, 60, &[Mechanism::Auto]);
}

#[test]
fn reference_depends_on_no_cut_or_restart() {
    for kind in Kind::ALL {
        agree_with_reference(kind, 12, &[Mechanism::Reference]);
    }
}
