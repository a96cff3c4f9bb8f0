//! Runs each fuzz target on its seeds and on a few mutations of them, so that none can rot.

use std::panic::catch_unwind;

use fastrand::Rng;
use fogcep_fuzz::TARGETS;
use fogcep_testkit::{Kind, Sample};

const MARKS: &[u8] = b"\0\x01\x7f\x80\xff\n\r\t \"'\\,;:=.-/<>&[]{}()019";

fn mutated(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut input = seeds[rng.usize(..seeds.len())].clone();
    for _ in 0..rng.usize(1..=3) {
        let start = rng.usize(..=input.len());
        let end = input.len().min(start + rng.usize(..=1) * rng.usize(1..=4));
        let other = &seeds[rng.usize(..seeds.len())];
        let other = &other[rng.usize(..=other.len())..];
        let patch = match rng.u8(..4) {
            0 => Vec::new(),
            1 => vec![rng.u8(..); (end - start).max(1)],
            2 => vec![MARKS[rng.usize(..MARKS.len())]],
            _ => other[..other.len().min(rng.usize(..24))].to_vec(),
        };
        input.splice(start..end, patch);
    }
    input
}

fn check(name: &str) {
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let seeds = (target.seeds)();
    for seed in &seeds {
        assert!((target.run)(seed), "this seed is no longer sound: {}", seed.escape_ascii());
    }
    for seed in fogcep_testkit::seeds(400) {
        let input = mutated(&seeds, &mut Rng::with_seed(seed));
        let outcome = catch_unwind(|| (target.run)(&input));
        assert!(outcome.is_ok(), "seed {seed}: {}", input.escape_ascii());
    }
}

macro_rules! targets {
    ($($name:ident),*) => {
        const _: () = assert!([$(stringify!($name)),*].len() == TARGETS.len());
        $(#[test]
        fn $name() {
            check(stringify!($name));
        })*
    };
}

targets!(rules, messages, files, inference, journal, link);

#[test]
fn a_sample_of_one_pattern_compiles_to_one_rule() {
    for seed in fogcep_testkit::seeds(3) {
        let sample = Sample::new(Kind::Pattern, seed);
        assert_eq!(sample.program().rules.len(), 1, "{sample}");
    }
}
