//! `tail`, `rejects`, and what the status and the answers say about bad senders.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::{await_problem, events, now};
use crate::harness::{Fleet, essence, eventually, json_lines, text};

const AIR: &str = "STREAM air (room TEXT, ppm INT FROM reading.ppm); STREAM other (n INT);
    RULE stuffy SELECT room, ppm FROM air WHERE ppm > 1200;";

fn post_air(fleet: &Fleet, node: &str, values: std::ops::Range<i64>) {
    let rows = values.map(|ppm| json!({"room": "l\"ab", "reading": {"ppm": ppm}}));
    fleet.post(node, "air", &Value::from_iter(rows).to_string());
}

fn ppms(lines: &str) -> Vec<i64> {
    json_lines(lines).iter().map(|event| event["$fields"]["ppm"].as_i64().unwrap()).collect()
}

#[test]
fn tail_gives_each_event_of_any_node_once_and_run_reads_it() {
    let mut fleet = Fleet::new(&["--ingest"]);
    fleet.add("relay", &["cloud"], &[]);
    fleet.add("gate", &["relay"], &["--ingest"]);
    fleet.apply(AIR);
    post_air(&fleet, "cloud", 0..5);
    post_air(&fleet, "gate", 5..12_000);
    post_air(&fleet, "cloud", 12_000..12_004);
    let results = fleet.await_results(12_003 - 1200);
    let tail = |fleet: &Fleet, flags: &[&str]| {
        fleet.run(&[&["tail", "air", "--no-follow"], flags].concat())
    };
    assert_eq!(ppms(&tail(&fleet, &[])), Vec::from_iter(11_994..12_004));
    assert_eq!(
        ppms(&tail(&fleet, &["--node", "cloud", "-n", "5"])),
        [4, 12_000, 12_001, 12_002, 12_003]
    );
    fleet.write("air.jsonl", &tail(&fleet, &["--since", "1h"]));
    let again = json_lines(&fleet.run(&["run", "rules.cep", "air.jsonl", "--strict"]));
    // Each node's results come on their own, so those of different nodes have no fixed order.
    let [mut again, mut results] =
        [again, results].map(|all| Vec::from_iter(all.iter().map(essence)));
    again.sort();
    results.sort();
    assert!(again == results);

    let (printed, notes) = (fleet.path("printed"), fleet.path("notes"));
    let mut command = fleet.command(&["tail", "air", "-n", "1"]);
    command.stdout(File::create(&printed).unwrap()).stderr(File::create(&notes).unwrap());
    let mut following = command.spawn().unwrap();
    let await_text = |file, wanted: &str| {
        eventually(wanted, || fs::read_to_string(file).ok().filter(|text| text.contains(wanted)))
    };
    await_text(&printed, ":12003}");
    fleet.kill("relay");
    await_text(&notes, "gate is unreachable");
    assert_eq!(fleet.attempt(&["tail", "air", "--no-follow"]).status.code(), Some(1));
    post_air(&fleet, "gate", 20_000..20_003);
    fleet.kill("cloud");
    await_text(&notes, "trying again");
    fleet.start("cloud");
    fleet.start("relay");
    assert_eq!(
        ppms(&await_text(&printed, ":20002},\"node\":\"gate\"}\n")),
        [12_003, 20_000, 20_001, 20_002]
    );
    following.kill().unwrap();
    following.wait().unwrap();

    for (arguments, expected) in [
        (&["tail", "fire"][..], "no stream `fire`"),
        (&["tail", "stuffy"], "results --rule stuffy"),
        (&["tail", "air", "--node", "relay"], "`relay` does not take in `air`"),
        (&["tail", "air", "--since", "soon"], "write a duration"),
        (&["tail", "air", "-n", "10001"], "at most 10000"),
        (&["rejects", "--node", "nobody"], "no node `nobody`"),
    ] {
        let output = fleet.attempt(arguments);
        assert!(text(&output.stderr).contains(expected), "{}", text(&output.stderr));
        assert_eq!(output.status.code(), Some(2));
    }
    assert_eq!(fleet.request("cloud", "/v1/streams/air/events?after=x", &[], None).0, 400);
}

#[test]
fn a_device_with_a_wrong_clock_is_named_with_the_remedy() {
    let mut fleet = Fleet::new(&["--ingest"]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    fleet.apply(
        "STREAM s (meter TEXT) TIME FROM ts CORRECT FOR 1 HOUR; RULE copy SELECT meter FROM s;",
    );
    fleet.apply("RULE twin SELECT meter FROM s;");
    let reading = |meter: &str, seconds: i64| json!({"meter": meter, "ts": now().micros() / 1_000_000 + seconds});
    let body = json!([
        reading("slow", -7260),
        reading("right", 0),
        reading("fast", 900),
        reading("slow", -7260)
    ]);
    fleet.request("gate", "/v1/streams/s", &[], Some(&body.to_string()));
    fleet.request("cloud", "/v1/streams/s", &[], Some("{"));

    await_problem(&fleet, &["slow", "trails by 2 h", "refused 2 of", "CORRECT FOR"]);
    await_problem(&fleet, &["fast", "is ahead by 15 min", "their arrival time"]);
    let rules = fleet.run(&["rules"]);
    assert!(
        rules.contains("copy, twin: at gate, the clock of") && !rules.contains("right"),
        "{rules}"
    );
    let count = |node| fleet.run(&["rejects", "--node", node]).lines().count() - 1;
    assert_eq!([count("gate"), count("cloud")], [2, 1]);
}

#[test]
fn a_sender_beyond_the_rate_is_refused_and_nothing_of_it_is_stored() {
    let fleet = Fleet::new(&["--ingest", "--ingest-rate", "1KiB"]);
    fleet.apply("STREAM s (n INT); RULE copy SELECT n FROM s;");
    fleet.post("cloud", "s", &events(0..1, 0, 900_000)[0]);
    let (status, answer) = fleet.request("cloud", "/v1/streams/s", &[], Some(r#"{"n": 1}"#));
    assert!(status == 429 && answer.contains("--ingest-rate, 1.0 KiB a second"), "{answer}");
    assert_eq!(fleet.list("nodes")[0]["accepted"], 1);
}
