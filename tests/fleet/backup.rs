//! Backups of a running coordinator, and what a restore means for its fleet.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{FOG_NODE, Fleet, eventually, text};

const RULES: &str = "
    STREAM air (n INT, padding TEXT);
    RULE all SELECT n, padding FROM air;
    RULE own SELECT n FROM air AT EACH NODE;";

fn post(fleet: &Fleet, node: &str, n: u64) {
    fleet.post(node, "air", &json!({"n": n}).to_string());
}

fn results_of(fleet: &Fleet, rule: &str, count: usize) -> Vec<Value> {
    eventually("results", || {
        let mut results = fleet.results();
        results.retain(|it| it["rule"] == rule && it["status"] == "final");
        (results.len() >= count).then_some(results)
    })
}

fn numbers(results: &[Value]) -> Vec<u64> {
    results.iter().map(|it| it["data"]["n"].as_u64().unwrap()).collect()
}

/// Loses the coordinator's disk, and restores it.
fn restore(fleet: &mut Fleet, file: &str, wait: &str) {
    fleet.kill("cloud");
    fs::remove_dir_all(fleet.path("cloud")).unwrap();
    fleet.run(&["restore", file, "--data", "cloud", "--wait", wait]);
    fleet.start("cloud");
}

#[test]
fn a_restored_coordinator_gives_the_lost_results_again_and_is_obeyed() {
    let mut fleet = Fleet::secure(&[]);
    fleet.add("old", &["cloud"], &["--ingest"]);
    fleet.apply(&RULES.replace("TEXT);", "TEXT) ROAMING;"));
    post(&fleet, "old", 1);
    results_of(&fleet, "all", 1);
    fleet.run(&["backup", "first", "--data", "cloud"]);

    // The serials of its orders move on, with further starts and a further version.
    for _ in 0..2 {
        fleet.kill("cloud");
        fleet.start("cloud");
    }
    fleet.apply("RULE later SELECT n FROM air AT EACH NODE;");
    fleet.add("new", &["cloud"], &["--ingest"]);
    eventually("its admission", || {
        (fleet.request("new", "/readyz", &[], None).0 == 200).then_some(())
    });
    post(&fleet, "new", 2);
    post(&fleet, "old", 3);
    let ids = |results: Vec<Value>| Vec::from_iter(results.into_iter().map(|it| it["id"].clone()));
    let before = ids(results_of(&fleet, "all", 3));

    // The backup does not know `new`, so only the wait keeps the rule from passing its event.
    fleet.kill("new");
    restore(&mut fleet, "first", "1h");
    fleet.await_state("nodes", "old", "up");
    fleet.await_state("rules", "all", "waiting");
    fleet.start("new");
    fleet.await_state("nodes", "new", "up");
    assert_eq!(numbers(&results_of(&fleet, "all", 1)), [1]);
    // This coordinator never ordered `later`, so for all it knows its results are made up.
    eventually("their refusal", || {
        fleet.run(&["nodes"]).contains("results of old, of rules that").then_some(())
    });
    fleet.run(&["backup", "second", "--data", "cloud"]);
    restore(&mut fleet, "second", "1s");

    assert_eq!(ids(results_of(&fleet, "all", 3)), before);
    assert!(fleet.list("rules").iter().all(|rule| rule["name"] != "later"));
    assert!(fleet.results().iter().all(|result| result["rule"] != "later"));
    let mut own = numbers(&results_of(&fleet, "own", 3));
    own.sort();
    assert_eq!(own, [1, 2, 3]);
    assert!(fleet.results().iter().all(|result| result["missing"].is_null()));
    fleet.apply("RULE newest SELECT n FROM air AT EACH NODE;");
    post(&fleet, "old", 4);
    assert_eq!(numbers(&results_of(&fleet, "newest", 1)), [4]);
}

#[test]
fn nodes_that_enrolled_after_the_backup_can_be_retired_and_stay_so() {
    let mut fleet = Fleet::secure(&[]);
    fleet.run(&["backup", "file", "--data", "cloud"]);
    fleet.add("here", &["cloud"], &[]);
    fleet.add("away", &["cloud"], &[]);
    fleet.kill("away");
    restore(&mut fleet, "file", "0s");
    fleet.await_state("nodes", "here", "up");
    fleet.run(&["nodes", "retire", "here"]);
    fleet.kill("here");
    assert_eq!(fleet.attempt(&["nodes", "retire", "away"]).status.code(), Some(2));
    fleet.run(&["nodes", "retire", "away", "--force"]);

    // A successor under its name does not let the first one in again.
    let (token, cloud) = (fleet.token(&["--name", "here"]), fleet.url("cloud"));
    fleet.launch("heir", vec![FOG_NODE, "--name", "here", "--parent", &cloud, "--token", &token]);
    fleet.await_state("nodes", "here", "up");
    fleet.kill("heir");
    for node in ["here", "away"] {
        fs::remove_file(fleet.log_path(node)).unwrap();
        fleet.start(node);
        let log = || fs::read_to_string(fleet.log_path(node)).unwrap();
        eventually("its refusal", || log().contains("was retired or replaced").then_some(()));
    }
}

#[test]
fn what_the_coordinator_took_in_after_its_backup_is_a_gap() {
    let mut fleet = Fleet::new(&["--ingest"]);
    fleet.apply("STREAM air (n INT); RULE all SELECT n FROM air;");
    fleet.run(&["backup", "file", "--data", "cloud"]);
    post(&fleet, "cloud", 1);
    restore(&mut fleet, "file", "0s");
    eventually("the gap", || {
        fleet.list("rules")[0]["problems"].to_string().contains("is missing").then_some(())
    });
    post(&fleet, "cloud", 2);
    assert_eq!(numbers(&results_of(&fleet, "all", 1)), [2]);
}

#[test]
fn backups_taken_while_segments_are_sealed_and_the_log_is_replaced_are_whole() {
    let mut fleet = Fleet::new(&["--memory", "8MiB"]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    fleet.apply(RULES);
    let backups = std::thread::scope(|scope| {
        let posting = scope.spawn(|| {
            for n in 0..60 {
                let event = json!({"n": n, "padding": "x".repeat(50_000)});
                fleet.post("gate", "air", &event.to_string());
            }
            results_of(&fleet, "all", 60);
        });
        let mut backups = Vec::new();
        while backups.is_empty() || !posting.is_finished() {
            backups.push(format!("backup-{}", backups.len()));
            fleet.run(&["backup", backups.last().unwrap(), "--data", "cloud"]);
        }
        backups
    });
    assert!(fleet.path("cloud/0000000001.segment").exists());
    for file in backups.iter().step_by(backups.len().div_ceil(4)) {
        restore(&mut fleet, file, "0s");
        assert_eq!(numbers(&results_of(&fleet, "all", 60)), Vec::from_iter(0..60), "{file}");
    }
}

#[test]
fn a_bad_backup_or_folder_is_refused_and_nothing_is_left_behind() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    fleet.apply(RULES);
    fleet.write("good", "an earlier backup");
    let said = text(&fleet.attempt(&["backup", "good", "--data", "cloud", "--force"]).stderr);
    assert!(said.starts_with("wrote good, "), "{said}");
    let good = fs::read(fleet.path("good")).unwrap();
    let mut flipped = good.clone();
    *flipped.last_mut().unwrap() ^= 1;
    fs::write(fleet.path("flipped"), flipped).unwrap();
    fs::write(fleet.path("short"), &good[..good.len() - 2]).unwrap();
    let unpacked = zstd::decode_all(&good[..]).unwrap();
    tar::Archive::new(&unpacked[..]).unpack(fleet.path("by-hand")).unwrap();

    for (arguments, words) in [
        ("restore flipped --data new", "damaged"),
        ("restore short --data new", "damaged"),
        ("restore rules.cep --data new", "not a backup"),
        ("restore good --data cloud", "not empty"),
        ("backup good --data cloud", "good exists; --force replaces it"),
        ("backup file --data gate", "no coordinator"),
        ("backup cloud/file --data cloud", "cannot lie in the data folder"),
        ("coordinator --insecure --listen 0 --data by-hand", "`fogcep restore` has not finished"),
    ] {
        let output = fleet.attempt(&Vec::from_iter(arguments.split(' ')));
        let said = text(&output.stderr);
        assert!(!output.status.success() && said.contains(words), "{arguments}: {said}");
    }
    assert!(!fleet.path("file").exists());
    fleet.run(&["restore", "good", "--data", "new"]);
}

#[test]
fn a_home_that_the_backup_does_not_know_keeps_the_state_of_its_keys() {
    let mut fleet = Fleet::secure(&[]);
    fleet.add("old", &["cloud"], &["--ingest"]);
    fleet.apply(
        "STREAM air (n INT, padding TEXT); RULE all SELECT count(*) AS seen FROM air GROUP BY n;",
    );
    fleet.run(&["backup", "first", "--data", "cloud"]);
    fleet.add("new", &["cloud"], &["--ingest"]);
    eventually("its admission", || {
        (fleet.request("new", "/readyz", &[], None).0 == 200).then_some(())
    });
    post(&fleet, "new", 7);
    results_of(&fleet, "all", 1);

    restore(&mut fleet, "first", "1h");
    fleet.await_state("nodes", "new", "up");
    post(&fleet, "new", 7);
    let seen =
        results_of(&fleet, "all", 2).into_iter().map(|result| result["data"]["seen"].clone());
    assert_eq!(Vec::from_iter(seen), [1, 2]);
}
