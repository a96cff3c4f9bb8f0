//! Every release must go on from the folders that any earlier one has left.
//!
//! A fixture is a fleet that was killed in mid-flight, with the events that were still to come and
//! the results that all of them give. `FOGCEP_TEST_WRITE_FIXTURE=1` writes that of this version.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use fogcep_model::Time;
use fogcep_store::Folder;
use serde_json::{Value, json};

use crate::harness::{Broker, BrokerKind, Fleet, essence, eventually, json_lines};

const NODES: [&str; 3] = ["cloud", "east", "west"];
const UNTIL_SECOND: i64 = 7200;

fn time(second: i64) -> String {
    Time::from_seconds(1_700_000_000 + second).to_string()
}

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/version-{version}.tar.zst"))
}

/// So little memory that a few large events fill a segment.
fn fleet(broker: &Broker) -> Fleet {
    let mut fleet = Fleet::secure(&["--memory=8MiB"]);
    let flags = ["--ingest", "--clock=events", "--retention=forever", "--memory=8MiB"];
    fleet.add(
        "east",
        &["cloud"],
        &[&flags[..], &["--label=site=a", "--mqtt", &broker.url]].concat(),
    );
    fleet.add("west", &["cloud"], &flags);
    fleet
}

/// Each under its own key, so that it can be sent twice.
fn post(fleet: &Fleet, events: &[Value]) {
    for event in events {
        let [node, stream, key] = ["node", "stream", "ts"].map(|key| event[key].as_str().unwrap());
        let (path, body) = (format!("/v1/streams/{stream}"), event.to_string());
        let answer = eventually("a node to be ready", || {
            let (status, answer) =
                fleet.request(node, &path, &[("Idempotency-Key", key)], Some(&body));
            (status != 503).then_some(answer)
        });
        assert!(answer.starts_with(r#"{"accepted":1,"#), "{answer}");
    }
}

/// West hears some of the first quarter and of the last.
fn recording() -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let event = |n: i64| {
        let stream = if n % 5 == 0 { "door" } else { "heat" };
        let is_west = stream == "heat" && !(25..75).contains(&n) && rng.bool();
        let node = if is_west { "west" } else { "east" };
        let padding = "x".repeat(if n == 5 || n == 6 { 600_000 } else { 0 });
        let (ts, room, deg) = (time(10 * n), rng.u8(..2), rng.u8(..100));
        let (node, stream) = if padding.is_empty() { (node, stream) } else { ("east", "heat") };
        json!({"node": node, "stream": stream, "ts": ts, "room": room, "deg": deg, "padding": padding})
    };
    (0..100).map(event).collect()
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

fn write(path: &Path) {
    let broker = Broker::start(BrokerKind::Embedded, "127.0.0.1");
    let (mut fleet, events) = (fleet(&broker), recording());
    fleet.write("rooms.csv", "room,name\n0,hall\n1,lab\n");
    fleet.apply("STREAM door (room INT) TIME FROM ts;");
    fleet.apply(include_str!("fixtures.cep"));
    fleet.write("all.jsonl", &lines(&events));
    let until = time(UNTIL_SECOND);
    let run = ["run", "rules.cep", "all.jsonl", "--label=site=a", "--until", &until];
    fleet.write("central.jsonl", &fleet.run(&run));

    let await_result = |fleet: &Fleet, key: &str, value: &str, count: usize| {
        let found = || fleet.results().iter().filter(|result| result[key] == value).count();
        eventually(value, || (found() >= count).then_some(()));
    };
    post(&fleet, &events[..25]);
    await_result(&fleet, "rule", "padded", 2);
    fleet.kill("west");
    post(&fleet, &events[25..50]);
    await_result(&fleet, "status", "provisional", 3);
    fleet.write("stored.jsonl", &lines(&fleet.results()));
    fleet.run(&["backup", "backup", "--data", "cloud"]);
    fleet.kill("cloud");
    post(&fleet, &events[50..75]);
    fleet.kill("east");
    // The last few that were sent come again.
    fleet.write("rest.jsonl", &lines(&events[70..]));

    let packed = zstd::Encoder::new(File::create(path).unwrap(), 9).unwrap();
    let mut archive = tar::Builder::new(packed.auto_finish());
    for node in NODES {
        assert!(node == "west" || fleet.path(node).join("0000000000.segment").exists());
        archive.append_dir_all(node, fleet.path(node)).unwrap();
    }
    for file in ["backup", "central.jsonl", "stored.jsonl", "rest.jsonl"] {
        archive.append_path_with_name(fleet.path(file), file).unwrap();
    }
    archive.finish().unwrap();
}

fn open(path: &Path) {
    let broker = Broker::start(BrokerKind::Embedded, "127.0.0.1");
    let mut fleet = fleet(&broker);
    for node in NODES {
        fleet.kill(node);
        fs::remove_dir_all(fleet.path(node)).unwrap();
    }
    let packed = zstd::Decoder::new(File::open(path).unwrap()).unwrap();
    tar::Archive::new(packed).unpack(fleet.path("")).unwrap();
    let [central, stored, rest] = ["central", "stored", "rest"]
        .map(|name| json_lines(&fs::read_to_string(fleet.path(&format!("{name}.jsonl"))).unwrap()));
    let central = Vec::from_iter(central.iter().map(essence));
    let assert_whole = |fleet: &Fleet| {
        fleet.assert_exact(&central, &time(UNTIL_SECOND));
        assert!(fleet.results().starts_with(&stored), "the stored results have changed");
    };

    NODES.iter().for_each(|node| fleet.start(node));
    post(&fleet, &rest);
    let tick = |node| json!({"node": node, "stream": "heat", "ts": time(2 * UNTIL_SECOND)});
    post(&fleet, &[tick("east"), tick("west")]);
    assert_whole(&fleet);

    fleet.kill("cloud");
    fs::remove_dir_all(fleet.path("cloud")).unwrap();
    fleet.run(&["restore", "backup", "--data", "cloud", "--wait", "0s"]);
    fleet.start("cloud");
    assert_whole(&fleet);
    fleet.run(&["rules", "rollback", "1"]);
    assert!(fleet.list("rules").is_empty());
}

#[test]
fn the_folders_of_every_version_give_the_central_results() {
    if std::env::var_os("FOGCEP_TEST_WRITE_FIXTURE").is_some() {
        write(&fixture(Folder::VERSION));
    }
    (1..=Folder::VERSION).for_each(|version| open(&fixture(version)));
}
