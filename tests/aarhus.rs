//! Plays two months of a real city's traffic through a fleet:
//! `FOGCEP_TEST_AARHUS=DIR cargo test --release --test aarhus`. The folder holds `traffic/`,
//! `pollution/`, and in `expected/` a CSV file of each rule's results.

#[path = "fleet/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the fleet's tests use the rest")]
mod harness;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::plant::tree;
use crate::harness::{BrokerKind, essence, json_lines, text};

const RULES: &str = "
    STREAM traffic (segment INT FROM REPORT_ID, vehicles INT FROM vehicleCount, speed INT FROM avgSpeed)
    TIME FROM TIMESTAMP  MQTT 'traffic'  DISTINCT;
    STREAM pollution (segment INT, no2 INT FROM nitrogen_dioxide) TIME FROM timestamp  MQTT 'pollution';

    RULE jam_pollution
    PATTERN SEQ(traffic e1, traffic e2, pollution e3) PARTITION BY segment
    WHERE e1.vehicles > 20 AND e2.speed < 20 AND e3.no2 > 150
    WITHIN 30 MINUTES
    RETURN e1.ts AS busy_at, e2.ts AS slow_at, e3.no2 AS no2;";

/// A stream's rows, one message each, with their times, in order.
fn messages(folder: &Path, time_column: &str) -> Vec<(String, String)> {
    let mut messages = Vec::new();
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&file).unwrap();
        let mut lines = text.lines();
        let columns: Vec<_> = lines.next().unwrap().split(',').collect();
        for line in lines {
            let mut message: Value = columns.iter().copied().zip(line.split(',')).collect();
            message["segment"] = name.trim_start_matches(char::is_alphabetic).into();
            let time = message[time_column].as_str().unwrap().replace(' ', "T");
            messages.push((time, message.to_string()));
        }
    }
    messages.sort();
    messages
}

fn recordings() -> PathBuf {
    let folder = std::env::var_os("FOGCEP_TEST_AARHUS");
    fs::canonicalize(folder.expect("set FOGCEP_TEST_AARHUS to the folder of the recordings"))
        .unwrap()
}

/// The results in a file that is named after its rule.
fn expected(file: &Path) -> Vec<String> {
    let (rule, rows) = (file.file_stem().unwrap().to_str(), fs::read_to_string(file).unwrap());
    let mut rows = rows.lines().map(|line| line.split(','));
    let columns = rows.next().unwrap();
    let result = |cells| {
        let value = |cell: &str| cell.parse().unwrap_or(Value::from(cell));
        let mut data: Value =
            columns.clone().zip(cells).map(|(name, cell)| (name, value(cell))).collect();
        let ts = data.as_object_mut().unwrap().shift_remove("ts");
        essence(&json!({"rule": rule, "ts": ts, "data": data}))
    };
    rows.map(result).collect()
}

/// Each road's counter and its air sensor hang on different gateways.
fn late_scenario(folder: &Path) -> String {
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/aarhus.cep");
    let mut scenario = format!(
        "rules = {rules:?}\ntopology = {{ fanout = [2, 2] }}\nlate = {{ share = 0.1, up_to = '6h' }}\n"
    );
    for (first, stream) in ["traffic", "pollution"].into_iter().enumerate() {
        let mut files =
            Vec::from_iter(fs::read_dir(folder.join(stream)).unwrap().map(|it| it.unwrap().path()));
        files.sort();
        for (number, file) in (first..).zip(files) {
            let node = format!("gateway-{}", number % 4 + 1);
            scenario +=
                &format!("[[feed]]\nnode = {node:?}\nstream = {stream:?}\nfile = {file:?}\n");
        }
    }
    scenario
}

#[test]
fn aarhus_with_a_tenth_of_its_events_late() {
    let (folder, scratch) = (recordings(), tempfile::tempdir().unwrap());
    fs::write(scratch.path().join("late.toml"), late_scenario(&folder)).unwrap();
    let mut simulate = Command::new(env!("CARGO_BIN_EXE_fogcep"));
    simulate.args(["simulate", "late.toml", "--results", "results.jsonl"]).current_dir(&scratch);
    let output = simulate.output().unwrap();
    eprintln!("{}{}", text(&output.stdout), text(&output.stderr));
    assert!(output.status.success());

    let words = json_lines(&fs::read_to_string(scratch.path().join("results.jsonl")).unwrap());
    let last_words = BTreeMap::from_iter(words.iter().map(|word| (word["id"].to_string(), word)));
    let mut surplus = BTreeMap::<String, i32>::new();
    for word in last_words.into_values().filter(|word| word["status"] != "retracted") {
        assert!(word["status"] == "final" && word["missing"].is_null(), "{word}");
        // An alarm also shows its latest reading, which the expected files leave out.
        let mut word = word.clone();
        word["data"]
            .as_object_mut()
            .unwrap()
            .retain(|name, _| name != "vehicles" && name != "speed");
        *surplus.entry(essence(&word)).or_default() += 1;
    }
    for file in fs::read_dir(folder.join("expected")).unwrap() {
        expected(&file.unwrap().path())
            .into_iter()
            .for_each(|result| *surplus.entry(result).or_default() -= 1);
    }
    assert_eq!(surplus.len(), 5397);
    surplus.retain(|_, count| *count != 0);
    assert!(surplus.is_empty(), "{surplus:#?}");
}

#[test]
fn aarhus_with_and_without_the_relay_being_killed() {
    let folder = recordings();
    let expected = expected(&folder.join("expected/jam_pollution.csv"));
    assert_eq!(expected.len(), 2816);
    let streams = [("traffic", "TIMESTAMP"), ("pollution", "timestamp")]
        .map(|(stream, time)| (stream, messages(&folder.join(stream), time)));

    for kills_relay in [false, true] {
        let (mut fleet, mut brokers) = tree(BrokerKind::Mosquitto, None, &["relay"]);
        fleet.apply(RULES);
        let began = Instant::now();
        for percent in 0..100 {
            // Each gateway takes one stream, so that every match needs both.
            for ((stream, messages), broker) in streams.iter().zip(&mut brokers) {
                let part = messages.len() * percent / 100..messages.len() * (percent + 1) / 100;
                broker.publish(stream, messages[part].iter().map(|(_, message)| message));
            }
            match percent {
                40 if kills_relay => fleet.kill("relay"),
                60 if kills_relay => fleet.start("relay"),
                _ => {}
            }
        }
        let last = json!({"timestamp": "2015-01-01T00:00:00", "segment": 0, "nitrogen_dioxide": 0});
        brokers.iter_mut().for_each(|broker| broker.publish("pollution", [&last]));
        fleet.assert_exact(&expected, "2014-12-01T00:00:00Z");
        let events: usize = streams.iter().map(|(_, messages)| messages.len()).sum();
        eprintln!("{events} messages in {:.1?}, relay killed: {kills_relay}", began.elapsed());
    }
}
