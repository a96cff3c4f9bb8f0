//! `Runtime`.

use fogcep_engine::{Engine, Options, Runtime, Time, Value, compile};

use crate::second;

const RULES: &str = "
    STREAM meter (id TEXT, kwh FLOAT) WHERE kwh > 0 DISTINCT;
    STREAM hourly SCHEDULE '0 * * * *';
    RULE total SELECT sum(kwh) AS kwh FROM meter WINDOW TUMBLING 1 MINUTE GROUP BY id;
    RULE gone ALARM ON meter PARTITION BY id RAISE WHEN SILENT FOR 100 SECONDS RETURN kwh;";

fn push(runtime: &mut Runtime, seconds: i64, kwh: impl Into<Value>) {
    runtime.push("meter", second(seconds), [("kwh", kwh.into()), ("id", "m".into())]).unwrap();
}

fn lines(runtime: &mut Runtime) -> Vec<String> {
    runtime
        .results()
        .iter()
        .map(|result| result.to_string().replace("1970-01-01T00:", ""))
        .collect()
}

#[test]
fn it_can_move_to_another_thread() {
    let mut runtime = Runtime::compile(RULES).unwrap();
    push(&mut runtime, 1, 2.0);
    let engine = Engine::new(&compile(RULES).unwrap(), Options::default());
    let there = std::thread::spawn(move || (runtime.next_deadline(), engine.next_deadline()));
    assert_eq!(there.join().unwrap(), (Some(second(1)), None));
}

#[test]
fn events_come_in_any_order_and_meet_their_streams_clauses() {
    let mut runtime = Runtime::compile(RULES).unwrap();
    for (seconds, kwh) in [(70, 8.0), (10, 1.0), (20, -5.0), (10, 1.0), (30, f64::NAN)] {
        push(&mut runtime, seconds, Value::Float(kwh));
    }
    push(&mut runtime, 40, 2);
    runtime.advance_to(second(60)).unwrap();
    assert_eq!(lines(&mut runtime), ["01:00Z total id=m kwh=3"]);
    runtime.advance_to(second(170)).unwrap();
    assert_eq!(
        lines(&mut runtime),
        ["02:00Z total id=m kwh=8", "02:50Z gone id=m alarm=raised since=01:10Z kwh=8"]
    );
}

#[test]
fn a_bad_event_is_refused_whole_with_its_cause() {
    let mut runtime = Runtime::compile(RULES).unwrap();
    runtime.advance_to(second(5)).unwrap();
    let mut refusal = |stream, time, field: (&str, Value)| {
        runtime.push(stream, time, [("kwh", 1.0.into()), field]).unwrap_err().to_string()
    };
    let id = || ("id", Value::from("m"));
    assert_eq!(
        refusal("hourly", second(6), id()),
        "no stream `hourly` takes events; there are: meter"
    );
    assert_eq!(
        refusal("meter", second(6), ("name", "m".into())),
        "`meter` has no field `name`; it has: id, kwh"
    );
    assert_eq!(
        refusal("meter", second(6), ("id", 7.into())),
        "`meter.id` is TEXT, but the event gives Int(7)"
    );
    assert_eq!(refusal("meter", second(6), ("kwh", 2.into())), "the event gives `meter.kwh` twice");
    assert_eq!(
        refusal("meter", second(5), id()),
        "an event of `meter` at 1970-01-01T00:00:05Z is late: time has advanced to 1970-01-01T00:00:05Z"
    );
    assert!(refusal("meter", Time::MAX, id()).contains("outside the calendar"));

    runtime.push("meter", second(6), [("kwh", 4.0.into())]).unwrap();
    runtime.finish().unwrap();
    assert_eq!(lines(&mut runtime), ["01:00Z total id=null kwh=4"]);
}

#[test]
fn pushing_without_advancing_has_a_limit() {
    let mut runtime = Runtime::compile("STREAM log (line TEXT);").unwrap();
    let line = Value::from("x".repeat(64 << 20));
    let push =
        |runtime: &mut Runtime, at| runtime.push("log", second(at), [("line", line.clone())]);
    let refusal = (0..5).find_map(|at| push(&mut runtime, at).err()).unwrap();
    assert_eq!(refusal.to_string(), "256 MiB of events wait; call `advance_to` first");
    runtime.advance_to(second(5)).unwrap();
    assert_eq!(runtime.push("log", second(6), []), Ok(()));
}

#[test]
fn it_goes_on_from_a_checkpoint() {
    let program = compile(RULES).unwrap();
    let mut runtime = Runtime::new(&program, Options::default());
    push(&mut runtime, 10, 1.5);
    runtime.advance_to(second(20)).unwrap();
    let mut runtime =
        Runtime::restore(&program, Options::default(), &runtime.checkpoint()).unwrap();
    assert_eq!(runtime.advanced_to(), Some(second(20)));
    push(&mut runtime, 30, 2.0);
    runtime.finish().unwrap();
    assert_eq!(lines(&mut runtime), ["01:00Z total id=m kwh=3.5"]);
}

#[test]
fn an_overloaded_rule_is_reported_once() {
    let program =
        compile("STREAM a (v INT); RULE all SELECT count(DISTINCT v) AS n FROM a HAVING n < 0;");
    let options = Options { rule_memory_bytes: 2_000, ..Options::default() };
    let mut runtime = Runtime::new(&program.unwrap(), options);
    let failures = (0..100).filter_map(|n| {
        runtime.push("a", second(n), [("v", n.into())]).unwrap();
        runtime.advance_to(second(n)).err()
    });
    let failures: Vec<_> = failures.map(|failure| failure.to_string()).collect();
    assert_eq!(failures.len(), 1);
    assert!(
        failures[0].starts_with("`all` is overloaded: its state outgrew the memory limit of 2000")
    );
}
