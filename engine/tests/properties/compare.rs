//! Finds where two runs differ, and the fewest events with which they still do.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fogcep_engine::Mechanism;
use fogcep_model::Value;
use fogcep_model::rules::Program;
use fogcep_testkit::{Event, Sample};

use crate::run::{Ending, Feeding, Outcome, Row, run};

/// Floats agree to nine digits: `stddev` and interpolation are not rounded just once.
fn agree(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => (a - b).abs() <= 1e-9 * a.abs().max(1.0),
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| agree(a, b))
        }
        (Value::Record(a), Value::Record(b)) => {
            a.len() == b.len()
                && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && agree(&a.1, &b.1))
        }
        _ => a == b,
    }
}

/// A rule on other rules makes its ids from its values, so a float's last digit reaches them.
fn same(a: &Row, b: &Row) -> bool {
    let ids_agree = a.id == b.id || a.values != b.values;
    ids_agree && a.time == b.time && a.values.iter().zip(&b.values).all(|(a, b)| agree(a, b))
}

/// The results of the first rule that differs, from just before where it does.
pub(crate) fn difference(program: &Program, expected: &Outcome, got: &Outcome) -> Option<String> {
    program.rules.iter().find_map(|rule| {
        let [expected, got] =
            [expected, got].map(|all| all.get(&rule.name).map_or(&[][..], |rows| rows));
        let alike = expected.iter().zip(got).take_while(|(a, b)| same(a, b)).count();
        let show = |rows: &[Row]| -> String {
            let line = |Row { id, time, values }: &Row| {
                let named = rule.fields.iter().zip(values).map(|(f, v)| format!(" {}={v}", f.name));
                format!(
                    "  {:.6} {}{}\n",
                    id.to_string(),
                    time.micros() / 1_000_000,
                    String::from_iter(named)
                )
            };
            rows.iter().skip(alike.saturating_sub(1)).take(4).map(line).collect()
        };
        (alike < expected.len().max(got.len())).then(|| {
            format!("{} should give\n{}but gives\n{}", rule.name, show(expected), show(got))
        })
    })
}

/// Panics, with the sample cut down, unless feeding it so gives what is `expected`.
pub(crate) fn hold(
    sample: &Sample,
    program: &Program,
    ending: Ending,
    feeding: Feeding,
    expected: &Outcome,
) {
    let fault = |events: &[Event], expected: &Outcome| match catch_unwind(AssertUnwindSafe(|| {
        run(program, events, ending, feeding)
    })) {
        Ok(Ok(got)) => difference(program, expected, &got),
        Ok(Err(overload)) => Some(overload),
        Err(_) => Some("the engine panics".into()),
    };
    let Some(mut found) = fault(&sample.events, expected) else { return };
    let mut least = sample.clone();
    for _ in 0..2 {
        for place in (0..least.events.len()).rev() {
            let mut fewer = least.events.clone();
            fewer.remove(place);
            let expected = run(program, &fewer, ending, Feeding::at_once(Mechanism::Reference));
            if let Some(still) = expected.ok().and_then(|expected| fault(&fewer, &expected)) {
                (least.events, found) = (fewer, still);
            }
        }
    }
    panic!("{least}{ending:?}, {feeding:?}\n{found}");
}
