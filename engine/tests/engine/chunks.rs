//! Large batches go through plain queries a column at a time, and small ones a row at a time.

use fogcep_engine::{Mechanism, Options, Outcome, Runtime, Value, compile};

use crate::second;

const COLUMNS: [&str; 6] = [
    "count(*) AS n, avg(v) AS a, sum(x) AS b",
    "count(s) AS n, min(s) AS a, max(x) AS b, first(v) AS c, last(s) AS d",
    "count(DISTINCT v) AS n, median(x) AS a, sum(v * 2) / count(*) AS b, window_end AS c",
    "sum(100 / v) AS n, v AS a, upper(s) AS b, ts AS c",
    "v AS n, 7 AS a, s AS b, point(x, v) AS c",
    "max(v) AS n, window_start AS a",
];

const WINDOWS: [&str; 5] = [
    "",
    "WINDOW SLIDING 2 SECONDS",
    "WINDOW SLIDING 40 SECONDS",
    "WINDOW TUMBLING 7 SECONDS",
    "WINDOW TUMBLING 3 SECONDS FILL PREVIOUS FOR 6 SECONDS",
];

const RESTS: [&str; 5] = [
    "",
    "GROUP BY k HAVING n > 2",
    "WHERE v > 1 GROUP BY id",
    "GROUP BY id, k HAVING 6 / (n - 1) < 5",
    "WHERE x < 4 GROUP BY id HAVING id != 'd1' SUPPRESS 3 SECONDS",
];

/// The results and the faults of the same events, with time advanced after so many seconds.
fn run(rule: &str, seed: u64, seconds: i64, mechanism: Mechanism) -> (Vec<Outcome>, u64) {
    let text = format!("STREAM a (k INT, id TEXT, v INT, x FLOAT, s TEXT); RULE r SELECT {rule};");
    let options = Options { mechanism, ..Options::default() };
    let mut runtime = Runtime::new(&compile(&text).unwrap(), options);
    let mut random = fastrand::Rng::with_seed(seed);
    let has_nulls = random.bool();
    for time in 1..=160 {
        for _ in 0..random.u8(..8) {
            let values: [Value; 5] = [
                random.i32(0..9).into(),
                format!("d{}", random.u8(..9)).into(),
                random.i32(0..9).into(),
                (f64::from(random.i32(0..40)) / 8.0).into(),
                "ab".repeat(random.usize(..12)).into(),
            ];
            let values =
                values.map(|v| if has_nulls && random.u8(..9) == 0 { Value::Null } else { v });
            runtime
                .push("a", second(time), ["k", "id", "v", "x", "s"].into_iter().zip(values))
                .unwrap();
        }
        if time % seconds == 0 {
            runtime.advance_to(second(time)).unwrap();
        }
    }
    runtime.finish().unwrap();
    (runtime.results(), runtime.status()[0].faults)
}

#[test]
fn both_ways_give_the_results_of_the_reference() {
    let shapes = COLUMNS.iter().flat_map(|columns| WINDOWS.map(|window| (columns, window)));
    let shapes =
        shapes.filter(|(columns, window)| !(columns.contains("window_") && window.is_empty()));
    for (seed, (columns, window)) in (0..).zip(shapes) {
        for rest in [RESTS[seed as usize / 2 % 5], RESTS[seed as usize % 3 + 1]] {
            let rule = format!("{columns} FROM a {window} {rest}");
            let by_rows = run(&rule, seed, 1, Mechanism::Auto);
            assert!(!by_rows.0.is_empty(), "{rule}");
            for seconds in [9, 160] {
                assert!(
                    run(&rule, seed, seconds, Mechanism::Auto) == by_rows,
                    "seed {seed}: {rule}"
                );
            }
            if rest.contains("GROUP BY id, k") {
                assert!(
                    run(&rule, seed, 160, Mechanism::Reference).0 == by_rows.0,
                    "seed {seed}: {rule}"
                );
            }
        }
    }
}
