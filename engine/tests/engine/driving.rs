//! The loop that takes an engine through a recording, and its division into shards.

use std::borrow::Cow;

use fogcep_engine::{Duration, Engine, Input, Options, Stride, compile, shard};
use fogcep_model::columns::Results;
use fogcep_model::rules::Program;

use crate::{batch, second};

const RULES: &str = "STREAM a (k INT, v INT);
                     RULE r SELECT sum(v) AS x FROM a WINDOW HOPPING 50s EVERY 10s GROUP BY k;";

/// Forty events of ten keys, two in each second, and then the end of the recording.
fn inputs(program: &Program) -> [Input<'static>; 2] {
    let fields = Vec::from_iter((0..40).map(|n| [n % 10, n]));
    let events = Vec::from_iter(fields.iter().map(|own| ("a", own[1] / 2, &own[..])));
    [Input::Batch(Cow::Owned(batch(program, &events, second(20)))), Input::End(second(19))]
}

/// The results, and the number of steps.
fn drive(program: &Program, inputs: &[Input<'_>], stride: Stride) -> (Results, usize) {
    let mut engine = Engine::new(program, Options::default());
    let (mut all, mut steps) = (Results::new(&program.rules[0]), 0);
    for input in inputs {
        let Ok(()) = engine.drive(input, stride, |engine| {
            steps += 1;
            engine.drain_with(|results| all.extend(results, 0..results.ids.len()));
            Ok::<_, std::convert::Infallible>(())
        });
    }
    (all, steps)
}

#[test]
fn a_stride_changes_the_steps_and_no_result() {
    let program = compile(RULES).unwrap();
    let by = |stride| drive(&program, &inputs(&program), stride);
    let (whole, steps) = by(Stride::WHOLE);
    assert_eq!((whole.ids.len(), steps), (60, 2));
    assert_eq!(by(Stride { events: 8, timers: None }), (whole.clone(), 6));
    assert_eq!(
        by(Stride { events: usize::MAX, timers: Some(Duration::from_seconds(10)) }),
        (whole, 5)
    );
}

#[test]
fn shards_by_key_give_the_results_of_one_engine() {
    let program = compile(RULES).unwrap();
    let [Input::Batch(events), end] = inputs(&program) else { unreachable!() };
    let parts = Vec::from_iter(shard::divide(&program, 3).iter().map(|shard| {
        let own = Input::Batch(Cow::Owned(shard.select(&events).unwrap()));
        drive(&shard.program, &[own, end.clone()], Stride::WHOLE).0
    }));
    assert!(parts.len() == 3 && parts.iter().all(|part| !part.ids.is_empty()));
    assert_eq!(shard::merge(parts), drive(&program, &inputs(&program), Stride::WHOLE).0);
}
