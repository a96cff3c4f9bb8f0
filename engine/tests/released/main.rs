//! Checkpoints that released engines wrote still open, and give the results and ids that those
//! engines gave.
//!
//! Each file in `tests/fixtures` holds the cases of one release. `write.rs` makes such a file.

mod case;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;

use fogcep_engine::{Engine, Runtime, Time};
use fogcep_proto::Message;
use fogcep_proto::checkpoint::{Checkpoint, HEADER_BYTES, Kind, seal};

use self::case::{Case, Observed};

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    paths.sort();
    let cases = Vec::from_iter(paths.iter().flat_map(|path| {
        let json = zstd::decode_all(File::open(path).unwrap()).unwrap();
        serde_json::from_slice::<Vec<Case>>(&json).unwrap()
    }));
    assert!(cases.len() > 300, "only {} cases were found", cases.len());
    cases
});

/// The case of that name in the oldest fixture.
fn case(name: &str) -> &'static Case {
    CASES.iter().find(|case| case.name == name).unwrap()
}

fn assert_as_released(case: &Case, got: &Observed) {
    let Case { name, expected, .. } = case;
    assert_eq!(got.rules, expected.rules, "{name}");
    for rule in expected.results.keys().chain(got.results.keys()) {
        assert_eq!(got.results.get(rule), expected.results.get(rule), "`{rule}` in {name}");
    }
}

#[test]
fn a_released_checkpoint_gives_the_released_results() {
    for case in &*CASES {
        assert_as_released(case, &case.go_on(|_, _| {}));
    }
}

#[test]
fn released_state_survives_being_saved_again() {
    for case in &*CASES {
        let got = case.go_on(|engine, program| {
            *engine = Engine::restore(program, case.options(), &engine.checkpoint()).unwrap();
        });
        assert_as_released(case, &got);
    }
}

/// These ids stand in the source, so that writing the fixture again cannot hide a change in them.
#[test]
fn the_library_gives_the_ids_of_version_1() {
    for (name, rule, expected) in [
        ("patterns-auto-1", "absence", "ff474beaf3cb3a86ec070d7788db1d00"),
        ("windows-auto-1", "tumbling", "6edcbd3f52418f76ed0d6baf6cfa672e"),
        ("windows-auto-1", "session", "ebe18d5ae6ad017c33f015f3093ecbe0"),
        ("slices-auto-1", "hopping_mergeable", "65f3301a25f39a0aef7f30b17d70497a"),
        ("alarms-auto-1", "silent", "f7e4a171a39ec3dace21b5d5e5d30947"),
        ("alarms-reference-1", "reminded", "45d95400c76f2386004621afee3bf95c"),
        ("network-auto-1", "reader_of_linear", "e8cbd9b682fb2152b0176bda5bfaa9ca"),
    ] {
        let case = case(name);
        let mut runtime =
            Runtime::restore(&case.program(), case.options(), &case.checkpoint()).unwrap();
        runtime.advance_to(Time::from_micros(case.end)).unwrap();
        let first = runtime.results().into_iter().find(|result| &*result.rule == rule).unwrap();
        assert_eq!(first.id.to_string(), expected, "`{rule}` in {name}");
    }
}

/// The checksum catches damage by accident, so each damaged body here gets a checksum that fits.
#[test]
fn damaged_state_is_refused_or_read_but_never_panics() {
    let (mut random, mut refused, mut tried) = (fastrand::Rng::with_seed(0), 0, 0);
    for case in CASES.iter().filter(|case| case.name.ends_with("-1")) {
        let (program, whole) = (case.program(), case.checkpoint());
        for _ in 0..fogcep_testkit::seeds(30).count() {
            let (mut damaged, at) = (whole.clone(), random.usize(HEADER_BYTES..whole.len()));
            match random.u8(..4) {
                0 => damaged.truncate(at),
                1 => drop(damaged.splice(at..at, [0xff; 8])),
                _ => damaged[at] = random.u8(..) >> random.u8(..8),
            }
            seal(&mut damaged);
            damaged[0] = whole[0];
            refused += usize::from(Engine::restore(&program, case.options(), &damaged).is_err());
            tried += 1;
        }
    }
    assert!(refused > tried / 2, "only {refused} of {tried} damaged checkpoints were refused");
}

/// A new kind of state fails this test until the fixture of its release has been written.
#[test]
fn the_fixtures_hold_every_kind_of_state() {
    let mut missing = BTreeSet::from_iter((1..).map_while(|kind| Kind::try_from(kind).ok()));
    for case in CASES.iter().filter(|case| !case.name.starts_with("random")) {
        let engine = Engine::restore(&case.program(), case.options(), &case.checkpoint()).unwrap();
        let Checkpoint { rules, tables, buffers, .. } =
            Checkpoint::decode(&engine.checkpoint()[HEADER_BYTES..]).unwrap();
        let sections = (rules.iter().flat_map(|rule| &rule.sections))
            .chain(tables.iter().flat_map(|table| &table.sections))
            .chain(buffers.iter().flat_map(|buffer| &buffer.sections));
        sections.for_each(|section| _ = missing.remove(&section.kind()));
    }
    assert_eq!(missing, BTreeSet::new());
}
