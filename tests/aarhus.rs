//! Plays two months of a real city's traffic through mosquitto and a fleet:
//! `FOGCEP_TEST_AARHUS=DIR cargo test --test aarhus`. The folder holds `traffic/`, `pollution/` and
//! `expected/jam_pollution.csv`.

#[path = "fleet/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the fleet's tests use the rest")]
mod harness;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::plant::tree;
use crate::harness::{BrokerKind, essence};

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

fn expected(file: &Path) -> Vec<String> {
    let result = |line: &str| {
        let [ts, segment, busy, slow, no2] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let [segment, no2] = [segment, no2].map(|cell| cell.parse::<i64>().unwrap());
        let data = json!({"segment": segment, "busy_at": busy, "slow_at": slow, "no2": no2});
        essence(&json!({"rule": "jam_pollution", "ts": ts, "data": data}))
    };
    fs::read_to_string(file).unwrap().lines().skip(1).map(result).collect()
}

#[test]
fn aarhus_with_and_without_the_relay_being_killed() {
    let folder = std::env::var_os("FOGCEP_TEST_AARHUS").map(PathBuf::from);
    let folder = folder.expect("set FOGCEP_TEST_AARHUS to the folder of the recordings");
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
