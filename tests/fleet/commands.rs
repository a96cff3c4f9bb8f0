//! The commands that manage a fleet.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Fleet, eventually, json_lines, text};

const RULES: &str = "STREAM air (room TEXT, ppm INT);
    RULE stuffy SELECT room, ppm FROM air WHERE ppm > 1000;";

fn fleet() -> Fleet {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    assert_eq!(fleet.apply(RULES), "added stream air\nadded rule stuffy\n");
    fleet
}

fn breathe(fleet: &Fleet, room: &str, ppm: u32) {
    fleet.post("gate", "air", &json!({"room": room, "ppm": ppm}).to_string());
}

fn names(list: &[Value]) -> Vec<&str> {
    list.iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(fleet: &Fleet, arguments: &[&str], code: i32, words: &[&str]) {
    let output = fleet.attempt(arguments);
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{said}");
    assert!(output.stdout.is_empty() && words.iter().all(|word| said.contains(word)), "{said}");
}

#[test]
fn the_skipped_lines_of_a_table_are_named() {
    let fleet = fleet();
    fleet.write("t.cep", "TABLE t (room TEXT KEY, max INT) FROM 't.csv';");
    fleet.write("t.csv", "attic,3\n\nroom,max\nhall,1\n");
    for arguments in
        [&["apply", "t.cep", "--dry-run"][..], &["apply", "t.cep"], &["check", "t.cep"]]
    {
        let output = fleet.attempt(arguments);
        let said = text(&output.stderr);
        assert!(output.status.success(), "{said}");
        assert!(said.contains("t.csv:1: skipped as a line above the header"), "{said}");
    }
}

#[test]
fn a_refused_command_says_why_and_changes_nothing() {
    let mut fleet = fleet();
    let before = fleet.run(&["rules", "source"]);
    for (rules, words) in [
        ("RULE fine SELECT ppm FROM air;\nRULE bad SELECT pmm FROM air;", ["bad.cep:2:17", "^^^"]),
        ("STREAM air (room TEXT);", ["the fleet's `stuffy`", "ppm"]),
        ("RULE bad SELECT FROM;", ["bad.cep:1:", "RULE bad"]),
        ("TABLE t (a INT KEY) FROM 'absent.csv';", ["bad.cep:1:", "absent.csv"]),
        ("RULE out SELECT ppm FROM air SEND TO mqtt;", ["no such sink", "--mqtt"]),
    ] {
        fleet.write("bad.cep", rules);
        assert_says(&fleet, &["apply", "bad.cep"], 2, &words);
    }
    assert_says(&fleet, &["rules", "remove", "air"], 2, &["stuffy"]);
    assert_says(&fleet, &["rules", "pause", "a/../b?"], 2, &["no rule `a/../b?`"]);
    assert_says(&fleet, &["rules", "rollback", "9"], 2, &["no version `9`"]);
    assert_says(&fleet, &["results", "--rule", "stufy"], 2, &["no rule `stufy`"]);
    assert_says(&fleet, &["nodes", "retire", "cloud"], 2, &["the coordinator itself"]);
    assert_eq!(fleet.run(&["rules", "source"]), before);
    breathe(&fleet, "a", 1200);
    assert_eq!(fleet.await_results(1).len(), 1);

    fleet.kill("cloud");
    assert_says(&fleet, &["nodes"], 1, &["no answer from the coordinator"]);
}

#[test]
fn a_node_names_a_path_until_a_message_has_it() {
    let fleet = fleet();
    let note = "gate: no message of `air` has had `ppm`";
    fleet.post("gate", "air", r#"{"room": "a", "co2": 700}"#);
    eventually("the note", || fleet.run(&["nodes"]).contains(note).then_some(()));
    breathe(&fleet, "a", 700);
    eventually("the note's end", || (!fleet.run(&["nodes"]).contains(note)).then_some(()));
}

#[test]
fn rules_change_by_versions() {
    let fleet = fleet();
    breathe(&fleet, "a", 700);
    fleet.write("limits.csv", "room,most\na,600\n");
    fleet.write(
        "more.cep",
        "TABLE limits (room TEXT KEY, most INT) FROM 'limits.csv';
         RULE over SELECT ppm FROM air WHERE ppm > limits[room].most;",
    );
    let added = "added table limits\nadded rule over\n";
    assert_eq!(fleet.run(&["apply", "more.cep", "--dry-run"]), added);
    assert_eq!(names(&fleet.list("rules")), ["stuffy"]);
    assert_eq!(fleet.run(&["apply", "more.cep", "--since", "1h"]), added);
    assert_eq!(fleet.await_results(1)[0]["data"], json!({"ppm": 700}));
    assert_eq!(fleet.run(&["apply", "more.cep"]), "");

    let pruned = fleet.run(&["apply", "rules.cep", "--prune"]);
    assert_eq!(pruned, "removed table limits\nremoved rule over\n");
    assert_eq!(fleet.run(&["rules", "rollback"]), added);
    assert_eq!(fleet.run(&["rules", "remove", "over"]), "removed rule over\n");
    let history: Vec<Value> =
        serde_json::from_str(&fleet.run(&["rules", "history", "--json"])).unwrap();
    let causes: Vec<_> = history.iter().map(|version| &version["cause"]).collect();
    assert_eq!(causes, ["apply", "apply", "apply", "rollback to 2", "remove"]);

    fleet.run(&["rules", "pause", "stuffy"]);
    breathe(&fleet, "a", 1200);
    fleet.await_state("rules", "stuffy", "paused");
    assert_eq!(fleet.run(&["results", "--rule", "stuffy"]), "");
    fleet.run(&["rules", "resume", "stuffy"]);
    assert_eq!(fleet.await_results(2)[1]["rule"], "stuffy");
}

#[test]
fn nodes_are_moved_and_retired() {
    let mut fleet = fleet();
    fleet.add("relay", &["cloud"], &[]);
    fleet.add("other", &["cloud"], &["--ingest"]);
    assert_says(&fleet, &["nodes", "move", "gate", "relay"], 0, &["`gate` is now under `relay`"]);
    assert_eq!(fleet.await_state("nodes", "gate", "up")["parent"], "relay");

    fleet.kill("other");
    breathe(&fleet, "a", 1200);
    fleet.await_state("rules", "stuffy", "waiting");
    assert!(fleet.run(&["rules"]).contains("stuffy: only the results of other wait"));
    assert_says(&fleet, &["nodes", "move", "other", "relay"], 0, &["moves once it is back"]);
    assert_eq!(text(&fleet.attempt(&["nodes", "retire", "other"]).stderr), "`other` is retired\n");
    fleet.await_state("nodes", "other", "retired");
    assert_eq!(fleet.await_results(1)[0]["status"], "final");
    assert_says(&fleet, &["nodes", "retire", "gate"], 0, &["warning: `gate` is still running"]);
}

#[test]
fn a_move_that_does_not_happen_is_a_failure() {
    let mut fleet = fleet();
    fleet.add("relay", &["cloud"], &[]);
    fleet.kill("relay");
    assert_says(&fleet, &["nodes", "move", "gate", "relay"], 1, &["is still under `cloud`"]);

    // Nor does a restarted coordinator make up figures for the absent node.
    fleet.kill("cloud");
    fleet.start("cloud");
    let listed = fleet.run(&["nodes"]);
    assert!(listed.lines().any(|row| row.starts_with("relay ") && row.ends_with('-')), "{listed}");
}

#[test]
fn results_come_in_pages_and_formats() {
    let fleet = fleet();
    let crowd = (0..2500).map(|number| json!({"room": "=1+1", "ppm": 2000 + number}));
    fleet.post("gate", "air", &Value::from_iter(crowd).to_string());
    let cursors: Vec<_> = fleet.await_results(2500).iter().map(|it| it["cursor"].clone()).collect();
    assert_eq!(cursors, Vec::from_iter(1..=2500));

    let (_, page) =
        fleet.request("cloud", "/v1/results?after=1020&limit=10&rule=stuffy", &[], None);
    assert_eq!(json_lines(&page), fleet.results()[1020..1030]);
    fleet.run(&["rules", "remove", "stuffy"]);
    let csv = fleet.run(&["results", "--after", "2499", "--format", "csv"]);
    let [header, row] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert_eq!(
        header,
        "rule,ts,room,ppm,result_id,result_status,result_cursor,result_revision,result_late"
    );
    assert!(row.contains(",'=1+1,4499,") && row.ends_with(",final,2500,0,false"), "{row}");
    let table = fleet.run(&["results", "--after", "2499", "--format", "table"]);
    assert!(table.contains("cursor") && table.contains("4499"), "{table}");
}

#[test]
fn following_results_outlasts_a_restart_of_the_coordinator() {
    let mut fleet = fleet();
    let mut command = fleet.command(&["results", "--follow"]);
    let mut follower = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || json_lines(&lines.next().unwrap().unwrap()).remove(0)["data"]["room"].take();
    breathe(&fleet, "before", 1200);
    let before = next();
    fleet.kill("cloud");
    breathe(&fleet, "after", 1200);
    fleet.start("cloud");
    let after = next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!([before, after], ["before", "after"]);
}
