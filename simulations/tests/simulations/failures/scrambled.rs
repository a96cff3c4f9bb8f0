//! One key's history arrives in any order, so that each correction corrects the ones before.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fogcep_engine::{Engine, Options};
use fogcep_formats::Status;
use fogcep_model::columns::Batch;

use super::*;

const RULES: &str = "
    RULE warm ALARM ON A PARTITION BY k RAISE WHEN v > 6 FOR 3 SECONDS CLEAR WHEN v < 4 RETURN v
    SEND TO valve TOPIC 'warm' BODY '{{alarm}}';
    RULE page SELECT k, alarm FROM warm;
    RULE last SELECT alarm FROM warm PARTITION BY k ON CHANGE alarm
    SEND TO valve TOPIC 'last' BODY '{{alarm}}';
    RULE hot SELECT v > 6 AS hot FROM A PARTITION BY k ON CHANGE hot
    SEND TO valve TOPIC 'hot' BODY '{{hot}}';
    RULE twice PATTERN SEQ(warm a, warm b) PARTITION BY k WITHIN 20 MINUTES
    AFTER MATCH SKIP PAST LAST RETURN a.alarm AS first;";

type Content = (String, Time, Vec<Value>);

fn content(row: &ResultRow) -> Content {
    (row.events.stream.to_string(), row.events.times[row.row], row.events.values(row.row))
}

/// Returns the fleet, and the value of each second. Some lie before the rules began.
fn play(seed: u64) -> (History, BTreeMap<i64, i64>) {
    let cloud = NodeSpec { sinks: vec!["valve".into()], ..relay("cloud", &[]) };
    let mut fleet = History::of([vec![cloud], two_gateways()].concat(), RULES);
    let (mut rng, mut values, mut now) = (fastrand::Rng::with_seed(seed), BTreeMap::new(), 0);
    for _ in 0..12 {
        now += rng.choice([4, 4, 30, 700]).unwrap();
        let second = if rng.u8(..4) == 0 { now } else { rng.i64(-3600..now) };
        let v = rng.choice([0, 5, 9, 9]).unwrap();
        if let Entry::Vacant(free) = values.entry(second) {
            free.insert(v);
            match second == now {
                true => fleet.at(now).event("one", "A", 1, v),
                false => fleet.at(now).late("one", "A", second, 1, v),
            };
        }
    }
    // This puts the key on the fleet's clock.
    values.insert(now + 10, 5);
    fleet.at(now + 10).event("one", "A", 1, 5).at(now + 7200);
    (fleet, values)
}

fn central(fleet: &History, values: &BTreeMap<i64, i64>) -> Vec<Content> {
    let program = fleet.program();
    let mut events = Events::new("A".into(), program.fields("A").unwrap().clone());
    for (&second, &v) in values {
        let id = EventId { time: time(second), origin: Origin::default(), ordinal: 0 };
        events.push(id, &[1.into(), v.into()]);
    }
    let mut engine = Engine::new(&program, Options::default());
    engine.feed(&Batch { streams: vec![events], until: fleet.now() });
    let batches = Vec::from_iter(engine.drain_batches());
    let rows =
        batches.iter().flat_map(|own| (0..own.ids.len()).map(|row| ResultRow::new(own, row)));
    rows.map(|row| content(&row)).collect()
}

#[test]
fn what_stands_and_what_a_valve_last_heard_are_the_central_answer() {
    for seed in fogcep_testkit::seeds(60) {
        let (fleet, values) = play(seed);
        let context = format!("FOGCEP_SEED={seed}: {values:?}\n{:#?}", fleet.lines());
        let mut last_words = BTreeMap::new();
        for row in fleet.results() {
            let due = last_words.insert(row.id, row).map_or(0, |earlier| earlier.revision + 1);
            assert_eq!(row.revision, due, "{} with {context}", line(&row));
        }
        let standing = last_words.values().filter(|row| row.status == Status::Final);
        let (mut standing, mut wanted) =
            (Vec::from_iter(standing.map(content)), central(&fleet, &values));
        standing.sort();
        wanted.sort();
        assert_eq!(standing, wanted, "{context}");

        for rule in ["warm", "last", "hot"] {
            let sent = fleet.trace().deliveries.iter().filter(|own| own.topic().unwrap() == rule);
            let heard = Vec::from_iter(sent.map(|own| own.body().unwrap()));
            if let Some((.., present)) = wanted.iter().rfind(|own| own.0 == rule) {
                let present = present[1].to_string();
                let believed = heard.last().map_or("cleared", String::as_str);
                assert_eq!(believed, present, "{rule} with {context}");
            }
            assert!(
                heard.windows(2).all(|two| two[0] != two[1]),
                "{rule}: {heard:?} with {context}"
            );
        }
    }
}
