//! What `reference` leaves to the frame that all operators share, worked out a second time:
//! `ON CHANGE`, `SUPPRESS`, written tables and schedules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_engine::Mechanism;
use fogcep_model::rules::{OnChange, Program, Write};
use fogcep_model::{Duration, Time, Value};
use fogcep_testkit::{Kind, Sample, seeds};
use jiff::tz::TimeZone;

use crate::compare::difference;
use crate::run::{Ending, Feeding, Outcome, Row, run};

fn outcome(program: &Program, sample: &Sample) -> Option<Outcome> {
    let feeding =
        Feeding { mechanism: Mechanism::Reference, seed: Some(sample.seed), restarts: true };
    run(program, &sample.events, Ending::Recording, feeding).ok()
}

/// Keeps each partition's first result, and those that `differ` from the last one kept.
fn keep_differing(rows: &mut Vec<Row>, key_count: usize, differ: impl Fn(&Row, &Row) -> bool) {
    let mut passed = BTreeMap::new();
    rows.retain(|row| {
        let key = row.values[..key_count].to_vec();
        let passes = passed.get(&key).is_none_or(|last| differ(last, row));
        passed.extend(passes.then(|| (key, row.clone())));
        passes
    });
}

#[test]
fn on_change_and_suppress_filter_the_results_of_the_bare_rule() {
    for seed in seeds(150) {
        let sample = Sample::new(Kind::Window, seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut program = sample.program();
        let rule = Arc::make_mut(&mut program.rules[0]);
        (rule.on_change, rule.suppress) = (None, None);
        let (keys, column) =
            (rule.key_count(), rule.fields.iter().position(|f| &*f.name == "v").unwrap());
        let mut expected = outcome(&program, &sample).unwrap();

        let mut duration = || rng.bool().then(|| Duration::from_seconds(10 * rng.i64(0..6)));
        let (or_every, suppress) = (duration(), duration());
        let by = rng.bool().then(|| rng.i64(1..4));
        for rows in expected.values_mut() {
            keep_differing(rows, keys, |last, row| {
                let changed = match (&last.values[column], &row.values[column], by) {
                    (Value::Int(old), Value::Int(new), Some(by)) => (new - old).abs() >= by,
                    (old, new, _) => old != new,
                };
                changed || or_every.is_some_and(|every| row.time - last.time >= every)
            });
            keep_differing(rows, keys, |last, row| {
                suppress.is_none_or(|pause| row.time - last.time >= pause)
            });
        }

        let rule = Arc::make_mut(&mut program.rules[0]);
        let on_change = OnChange { columns: vec![(column, by.map(|by| by as f64))], or_every };
        (rule.on_change, rule.suppress) = (Some(on_change.clone()), suppress);
        let found = difference(&program, &expected, &outcome(&program, &sample).unwrap());
        assert!(found.is_none(), "{sample}{on_change:?} {suppress:?}\n{}", found.unwrap());
    }
}

#[test]
fn a_lookup_sees_the_writes_of_all_earlier_times() {
    let (seeds, mut checked) = (seeds(120), 0);
    for seed in seeds.clone() {
        let mut sample = Sample::new(Kind::Network, seed);
        if !sample.rules.contains("TABLE state") {
            continue;
        }
        sample.rules += "RULE seen SELECT k, state[k].v AS v FROM A UNION B UNION C;\n";
        let program = sample.program();
        let Some(outcome) = outcome(&program, &sample) else { continue };
        let mut writes = Vec::new();
        for writer in &program.table("state").unwrap().writers {
            let value =
                |row: &Row, column: usize| writer.columns[column].map(|c| row.values[c].clone());
            let rows = outcome.get(&writer.rule).into_iter().flatten();
            writes.extend(rows.map(|row| (row.time, writer.write, value(row, 0), value(row, 1))));
        }
        writes.sort_by_key(|write| write.0);
        for Row { time, values, .. } in &outcome["seen"] {
            let key = Some(values[0].clone()).filter(|key| !key.is_null());
            let newest = writes.iter().rfind(|write| write.0 < *time && write.2 == key);
            let row = newest.filter(|write| write.1 == Write::Upsert).and_then(|w| w.3.clone());
            assert_eq!(values[1], row.into(), "{sample}at {time}");
            checked += 1;
        }
    }
    assert!(seeds.count() < 20 || checked > 100, "only {checked} lookups were checked");
}

/// Watches the zone's clocks minute by minute: a tick is due when they first reach or pass its time.
#[test]
fn a_schedule_ticks_when_the_clocks_first_reach_its_times() {
    for seed in seeds(40) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (zone, change) = [
            ("Europe/Berlin", 1_743_296_400),
            ("Europe/Berlin", 1_761_440_400),
            ("America/Santiago", 1_757_217_600),
            ("Australia/Lord_Howe", 1_743_865_200),
        ][rng.usize(..4)];
        let (hours, step, weekday) = ([rng.i8(0..4), rng.i8(0..24)], rng.i8(7..=60), rng.i8(0..7));
        let days: Vec<_> =
            (0..7).filter(|day| *day != weekday).map(|day| day.to_string()).collect();
        let cron = format!("*/{step} {},{} * * {}", hours[0], hours[1], days.join(","));
        let (from, to) = (change - 86_400, change + 86_400);

        let rules = TimeZone::get(zone).unwrap();
        let clock = |second| {
            second
                + i64::from(
                    rules.to_offset(jiff::Timestamp::from_second(second).unwrap()).seconds(),
                )
        };
        let is_listed = |local| {
            let local = TimeZone::UTC.to_datetime(jiff::Timestamp::from_second(local).unwrap());
            let on_day = local.weekday().to_sunday_zero_offset() != weekday;
            on_day && hours.contains(&local.hour()) && local.minute() % step == 0
        };
        let (mut expected, mut reached) = (BTreeSet::new(), clock(from - 60));
        for second in (from..=to).step_by(60) {
            if (reached + 60..=clock(second)).step_by(60).any(is_listed) {
                expected.insert(Time::from_seconds(second));
            }
            reached = reached.max(clock(second));
        }

        let mut sample = Sample::new(Kind::Window, seed);
        sample.rules = format!(
            "STREAM A ({}); STREAM t SCHEDULE '{cron}' ZONE '{zone}'; RULE r SELECT 1 AS one FROM t UNION A WHERE n IS NULL;",
            fogcep_testkit::FIELDS
        );
        sample.events.truncate(2);
        for (event, second) in sample.events.iter_mut().zip([from, to]) {
            (event.stream, event.time) = ("A", Time::from_seconds(second));
        }
        let ticks = outcome(&sample.program(), &sample).unwrap().remove("r").unwrap_or_default();
        assert_eq!(
            Vec::from_iter(ticks.iter().map(|row| row.time)),
            Vec::from_iter(expected),
            "{sample}"
        );
    }
}
