//! What the engine allocates and holds.

use fogcep_engine::{Engine, Options, Time, Value, compile};
use fogcep_model::columns::{Batch, EventId, Events, Origin};
use fogcep_model::rules::Program;

const STREAM: &str = "STREAM a (id TEXT, k INT, v FLOAT);";

/// Events one millisecond apart, each with the key that `key` gives for its number.
fn batch(program: &Program, numbers: std::ops::Range<i64>, key: impl Fn(i64) -> i64) -> Batch {
    let mut events = Events::new("a".into(), program.streams[0].fields.clone());
    let time = |number: i64| Time::from_micros(number * 1_000);
    for number in numbers.clone() {
        let id = EventId { time: time(number), origin: Origin::default(), ordinal: 0 };
        let (key, value) = (key(number), (number * 7 % 100) as f64 / 10.0);
        events.push(id, &[format!("dev-{key}").into(), Value::Int(key), value.into()]);
    }
    Batch { streams: vec![events], until: time(numbers.end) }
}

fn engine(rules: &str) -> (Program, Engine) {
    let program = compile(&format!("{STREAM} {rules}")).unwrap();
    let engine = Engine::new(&program, Options::default());
    (program, engine)
}

/// Rules that need nothing of a key once it has been quiet for a second.
const FORGETFUL: [&str; 11] = [
    "RULE r SELECT id, v * 2 AS twice FROM a WHERE v > 5 AND id LIKE 'dev%';",
    "RULE r SELECT avg(v) AS x, max(v) AS y, v FROM a WINDOW TUMBLING 100ms GROUP BY id;",
    "RULE r SELECT sum(v) AS x FROM a WINDOW TUMBLING 20ms FILL PREVIOUS FOR 100ms GROUP BY id;",
    "RULE r SELECT avg(v) AS x, min(v) AS y, first(v) AS z FROM a WINDOW SLIDING 500ms GROUP BY k;",
    "RULE r SELECT sum(v) AS x FROM a WINDOW HOPPING 300ms EVERY 100ms GROUP BY k;",
    "RULE r SELECT count(*) AS n FROM a WINDOW SESSION 10ms GROUP BY id;",
    "RULE r SELECT avg(v) AS x FROM a WINDOW LATEST BY id FOR 200ms;",
    "RULE r SELECT b.v AS x FROM a JOIN a b WITHIN 100ms ON a.k = b.k;",
    "RULE r SELECT b.v AS x FROM a JOIN LATEST a b WITHIN 100ms ON a.id = b.id;",
    "RULE r ALARM ON a PARTITION BY id RAISE WHEN v > 3 FOR 20ms CLEAR WHEN SILENT FOR 30ms;",
    "RULE q SELECT v FROM a PARTITION BY id ON CHANGE v BY 1 OR EVERY 300ms SUPPRESS 100ms;
     RULE r SELECT count(*) AS n FROM q WINDOW TUMBLING 1 SECOND;",
];

#[test]
fn a_steady_stream_allocates_nothing() {
    let remembering = [
        "RULE r SELECT avg(v) AS x, prev(v) AS y, increase(v) AS z FROM a WINDOW LAST 5 GROUP BY k;",
        "TABLE t (k INT KEY, v FLOAT);
         RULE r SELECT k, coalesce(t[k].v, 0) + v AS v FROM a UPSERT INTO t;",
    ];
    for rules in FORGETFUL.into_iter().chain(remembering) {
        let (program, mut engine) = engine(rules);
        let mut results = 0;
        for second in 0..12 {
            let batch = batch(&program, second * 1_000..(second + 1) * 1_000, |n| n % 50);
            let allocations = allocation_counter::measure(|| {
                engine.feed(&batch);
                engine.drain_with(|given| results += given.ids.len());
            });
            assert!(second < 9 || allocations.count_total == 0, "{rules}: {allocations:?}");
        }
        assert!(results > 100, "{rules}");
    }
}

#[test]
fn keys_that_never_return_are_forgotten() {
    for rules in FORGETFUL {
        let (program, mut engine) = engine(rules);
        let mut feed = |seconds: std::ops::Range<i64>| {
            let held = allocation_counter::measure(|| {
                for second in seconds {
                    engine.feed(&batch(&program, second * 1_000..(second + 1) * 1_000, |n| n));
                    engine.drain_with(|_| {});
                }
            });
            held.bytes_current
        };
        feed(0..6);
        let growth_bytes = feed(6..16);
        assert!(growth_bytes < 40_000, "{rules} grew by {growth_bytes} bytes for 10,000 keys");
    }
}

#[test]
fn the_memory_that_a_rule_reports_is_about_what_it_holds() {
    for rules in [
        "RULE r ALARM ON a PARTITION BY id RAISE WHEN SILENT FOR 1 HOUR;",
        "RULE r SELECT median(v) AS x, list(id) AS y FROM a WINDOW TUMBLING 1 HOUR GROUP BY k;",
        "RULE r SELECT stddev(v) AS x FROM a WINDOW HOPPING 1 HOUR EVERY 1 MINUTE GROUP BY k;",
        "RULE r SELECT max(v) AS x FROM a WINDOW SLIDING 1 HOUR GROUP BY id HAVING x < 0;",
        "RULE r SELECT sum(v) AS x FROM a WINDOW LAST 9 GROUP BY id HAVING x < 0;",
    ] {
        let (program, mut engine) = engine(rules);
        let held = allocation_counter::measure(|| {
            (0..10).for_each(|s| engine.feed(&batch(&program, s * 1_000..(s + 1) * 1_000, |n| n)));
        });
        let ratio = engine.status()[0].memory_bytes as f64 / held.bytes_current as f64;
        assert!((0.7..1.5).contains(&ratio), "{rules} reports {ratio} of what it holds");
    }
}

/// Vectors and tables double, so they are as full for this many keys as for a million.
#[test]
fn an_alarm_takes_at_most_200_bytes_a_key() {
    const KEYS: i64 = 1_000_000 / 16;
    let (program, mut engine) =
        engine("RULE r ALARM ON a PARTITION BY id RAISE WHEN SILENT FOR 1 HOUR;");
    let allocations = allocation_counter::measure(|| {
        for first in (0..2 * KEYS).step_by(500) {
            engine.feed(&batch(&program, first..first + 500, |n| n % KEYS));
        }
    });
    let bytes_per_key = allocations.bytes_max as i64 / KEYS;
    assert!((50..=200).contains(&bytes_per_key), "{bytes_per_key} bytes a key");
}

#[test]
fn a_window_is_small_and_its_checkpoint_needs_little_more_than_its_bytes() {
    const WINDOWS: u64 = 10;
    const KEYS: i64 = 10_000;
    let rule = |number| {
        format!(
            "RULE r{number} SELECT avg(v) AS x FROM a WINDOW TUMBLING {number} HOURS GROUP BY id;"
        )
    };
    let program =
        compile(&format!("{STREAM}{}", String::from_iter((1..=WINDOWS).map(rule)))).unwrap();
    for (takes_slices, most_bytes_a_key) in [(false, 95), (true, 125)] {
        let mut engine = Engine::new(&program, Options { takes_slices, ..Options::default() });
        let held = allocation_counter::measure(|| {
            for first in (0..KEYS).step_by(1_000) {
                engine.feed(&batch(&program, first..first + 1_000, |n| n));
            }
        });
        let bytes_a_key = held.bytes_current / (WINDOWS as i64 * KEYS);
        assert!(bytes_a_key <= most_bytes_a_key, "{bytes_a_key} bytes a key");

        let mut bytes = 0;
        let saving = allocation_counter::measure(|| bytes = engine.checkpoint().len() as u64);
        // The counter takes a vector that grows to be held twice.
        assert!(saving.bytes_max < bytes * 5 / 2, "{saving:?} for {bytes} bytes");
    }
}
