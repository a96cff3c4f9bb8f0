//! Writes a fixture of this engine's checkpoints, for later releases to go on from.
//!
//! ```text
//! cargo run -p fogcep-engine --example write_checkpoints -- engine/tests/fixtures/NAME.json.zst [SEEDS]
//! ```
//!
//! Run it once for each release that changes the checkpoint format, and never replace the fixture
//! of an earlier release. `SEEDS` is the number of random cases of each kind of rule.

mod case;

use std::collections::BTreeSet;
use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use fogcep_engine::{Engine, Mechanism, Options, Time, Value};
use fogcep_testkit::{Kind, Sample, TABLE_FILE};
use serde_json::{Value as Json, json};

use self::case::{Case, Event, batches};

const DEFAULT_SEEDS: u64 = 60;
const SECOND: i64 = 1_000_000;
/// The written rules' input begins five minutes before a midnight in Berlin.
const START: i64 = 1_743_288_900 * SECOND;
/// The written rules are checkpointed at these times.
const CUTS: [i64; 3] = [START + 150 * SECOND, START + 215 * SECOND, START + 283 * SECOND];
const END: i64 = START + 600 * SECOND;

const STREAMS: &str = include_str!("rules/streams.cep");
const PATTERNS: &str = include_str!("rules/patterns.cep");
const WINDOWS: &str = include_str!("rules/windows.cep");
const JOINS: &str = include_str!("rules/joins.cep");
const ALARMS: &str = include_str!("rules/alarms.cep");
const NETWORK: &str = include_str!("rules/network.cep");
const STOPPED: &str = include_str!("rules/stopped.cep");
const UNEDITED: &str = include_str!("rules/unedited.cep");
const EDITED: &str = include_str!("rules/edited.cep");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: write_checkpoints FILE [SEEDS]")?;
    let seeds = arguments.next().map_or(Ok(DEFAULT_SEEDS), |seeds| seeds.parse())?;

    let mut cases = [operators(), special_moments()].concat();
    cases.extend(Kind::ALL.iter().flat_map(|&kind| (0..seeds).map(move |seed| random(kind, seed))));
    zstd::stream::copy_encode(&*serde_json::to_vec(&cases)?, File::create_new(&path)?, 19)?;
    println!("wrote {} cases to {path}", cases.len());
    Ok(())
}

/// Every kind of operator, at each cut, under each mechanism that treats it differently.
fn operators() -> Vec<Case> {
    use Mechanism::{Auto, Reference};
    let both = [Auto, Reference];
    let mut cases = Vec::new();
    for (name, rules, mechanisms, takes_slices) in [
        ("patterns", PATTERNS, &Mechanism::ALL[..], false),
        ("windows", WINDOWS, &both, false),
        ("slices", WINDOWS, &both, true),
        ("joins", JOINS, &both, false),
        ("alarms", ALARMS, &both, false),
        ("network", NETWORK, &both, false),
        ("network-slices", NETWORK, &[Auto], true),
    ] {
        for &mechanism in mechanisms {
            let options = Options { mechanism, takes_slices, ..Options::default() };
            let own = [0, 1, 2].map(|cut| {
                let case = written(&format!("{name}-{mechanism}-{cut}"), rules);
                let engine = Engine::new(&case.program(), options.clone());
                pin(case, engine, mechanism, CUTS[cut])
            });
            assert_every_rule_has_state(&own);
            cases.extend(own);
        }
    }
    cases
}

/// Checkpoints of engines that are stopped, edited, not yet begun or at the end of a recording.
fn special_moments() -> Vec<Case> {
    let mut cases = Vec::new();
    for mechanism in [Mechanism::Auto, Mechanism::Reference] {
        let usual = Options { mechanism, ..Options::default() };
        let new = |name: &str, rules: &str, options: &Options| {
            let case = written(&format!("{name}-{mechanism}"), rules);
            (Engine::new(&case.program(), options.clone()), case)
        };
        let (engine, case) = new("not-begun", NETWORK, &usual);
        cases.push(pin(case, engine, mechanism, START));

        let waiting = Options { start: Some(Time::from_micros(CUTS[2])), ..usual.clone() };
        let (engine, case) = new("before-start", NETWORK, &waiting);
        cases.push(pin(case, engine, mechanism, CUTS[1]));

        let (mut engine, case) = new("recording-ended", &[ALARMS, NETWORK].concat(), &usual);
        engine.end_recording_at(Time::from_micros(CUTS[1] - 5 * SECOND));
        cases.push(pin(Case { end: i64::MAX, ..case }, engine, mechanism, CUTS[1]));

        let (engine, case) = new("edited", UNEDITED, &usual);
        let rules = [STREAMS, EDITED].concat();
        let edited = observe(Case { rules, ..pin(case, engine, mechanism, CUTS[1]) });
        // This checkpoint holds inherited alarms, and a table that still awaits its history.
        let engine = Engine::restore(&edited.program(), usual, &edited.checkpoint()).unwrap();
        let (name, checkpoint) = (format!("just-edited-{mechanism}"), save(&engine));
        cases.extend([observe(Case { name, checkpoint, ..edited.clone() }), edited]);
    }

    let small = Options { rule_memory_bytes: 20_000, ..Options::default() };
    let case = written("stopped", STOPPED);
    let engine = Engine::new(&case.program(), small);
    let case = pin(case, engine, Mechanism::Auto, CUTS[2]);
    let stopped = case.expected.rules.iter().filter(|rule| rule.contains("stopped:"));
    assert_eq!(stopped.count(), 3, "{:#?}", case.expected.rules);
    cases.push(case);
    cases
}

fn random(kind: Kind, seed: u64) -> Case {
    let sample = Sample::new(kind, seed);
    let events = sample.events.iter().map(|event| Event {
        stream: event.stream.into(),
        micros: event.time.micros(),
        origin: format!("node-{}", event.origin),
        values: event.values.iter().map(to_json).collect(),
    });
    let events = Vec::from_iter(events);
    let mut random = fastrand::Rng::with_seed(seed);
    let cut = events[random.usize(events.len() / 2..events.len())].micros + random.i64(0..=1);
    let (first, last) = (events[0].micros, events[events.len() - 1].micros);
    let mechanism = Mechanism::ALL[seed as usize % Mechanism::ALL.len()];
    let options = Options { mechanism, takes_slices: random.bool(), ..Options::default() };
    let case = Case {
        name: format!("random-{kind:?}-{seed}").to_lowercase(),
        rules: sample.rules.clone(),
        table_file: TABLE_FILE.1.into(),
        events,
        end: last + (last - first) / 2 + 1,
        ..Case::default()
    };
    pin(case, Engine::new(&sample.program(), options), mechanism, cut)
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Int(int) => json!(int),
        Value::Float(float) => json!(float),
        Value::Text(text) => json!(**text),
        other => panic!("samples hold no {other:?}"),
    }
}

/// A case of written rules, with their whole input and no checkpoint yet.
fn written(name: &str, rules: &str) -> Case {
    let (name, rules, table_file) = (name.into(), [STREAMS, rules].concat(), TABLE_FILE.1.into());
    Case { name, rules, table_file, events: readings(), end: END, ..Case::default() }
}

/// Readings of every type. Keys fall silent in turn, and the sizes of `x` differ so much that an
/// exact sum needs more than one word.
fn readings() -> Vec<Event> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut second = 0;
    let reading = |n: i64| {
        second += random.i64(0..=4);
        let k = (second / 45 + random.i64(0..=2)) % 5;
        let x = f64::from(random.i32(-20..400)) / 10.0 * if n % 23 == 0 { 1e40 } else { 1.0 };
        let mut values = vec![
            json!(n),
            json!(k),
            json!(random.i64(0..=9)),
            json!(x),
            json!(["p", "q", "a text that is too long to be kept inline"][random.usize(..3)]),
            json!(random.bool()),
            json!(START + random.i64(0..2) * 3_600 * SECOND),
            json!([56.0 + f64::from(random.u8(..2)) / 8.0, 10.25]),
        ];
        values[1..].iter_mut().filter(|_| random.u8(..16) == 0).for_each(|own| *own = Json::Null);
        Event {
            stream: ["A", "A", "B", "C"][random.usize(..4)].into(),
            micros: START + second * SECOND,
            origin: format!("node-{}", random.u8(..3)),
            values,
        }
    };
    (0..170).map(reading).collect()
}

/// Feeds the engine the case's events before `cut`, and leaves in the case its checkpoint and the
/// other events.
fn pin(mut case: Case, mut engine: Engine, mechanism: Mechanism, cut: i64) -> Case {
    let count = case.events.partition_point(|event| event.micros < cut);
    let earlier = Vec::from_iter(case.events.drain(..count));
    for batch in batches(&case.program(), &earlier, cut) {
        engine.feed(&batch);
        engine.drain_with(|_| {});
    }
    observe(Case { mechanism: mechanism.to_string(), checkpoint: save(&engine), ..case })
}

fn save(engine: &Engine) -> String {
    BASE64_STANDARD.encode(engine.checkpoint())
}

fn observe(case: Case) -> Case {
    Case { expected: case.go_on(|_, _| {}), ..case }
}

/// A rule pins nothing unless, in some case, it gives other results without its checkpoint.
fn assert_every_rule_has_state(cases: &[Case]) {
    let program = cases[0].program();
    let mut stateless = BTreeSet::from_iter(program.rules.iter().map(|rule| &*rule.name));
    for (case, cut) in cases.iter().zip(CUTS) {
        let options = Options { start: Some(Time::from_micros(cut)), ..case.options() };
        let empty = Engine::new(&program, options);
        let without = pin(case.clone(), empty, case.options().mechanism, cut).expected.results;
        stateless.retain(|&rule| without.get(rule) == case.expected.results.get(rule));
    }
    assert!(stateless.is_empty(), "{}: {stateless:?} need no checkpoint", cases[0].name);
}
