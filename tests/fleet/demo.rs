//! `fogcep demo`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{FOGCEP, eventually, text};

#[test]
fn the_demo_ends_by_itself_with_the_central_results() {
    let scratch = tempfile::TempDir::new().unwrap();
    let output = Command::new(FOGCEP).arg("demo").env("TMPDIR", scratch.path()).output().unwrap();
    let (matches, story) = (text(&output.stdout).lines().count(), text(&output.stderr));
    assert!(output.status.success() && matches >= 10, "{story}");
    let verdict = format!("{matches} of the {matches} that one machine finds");
    assert!(story.contains(&verdict) && story.contains("SIGKILL"), "{story}");
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn no_node_outlives_a_killed_demo() {
    let scratch = tempfile::TempDir::new().unwrap();
    let mut command = Command::new(FOGCEP);
    command.arg("demo").env("TMPDIR", scratch.path()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut demo = command.spawn().unwrap();
    let mut matches = BufReader::new(demo.stdout.take().unwrap()).lines();
    matches.next().unwrap().unwrap();

    let folder = scratch.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let locks = files.filter_map(|data| std::fs::File::open(data.join("lock")).ok());
    let locks: Vec<_> = locks.collect();
    assert!(locks.iter().filter(|lock| lock.try_lock().is_err()).count() >= 6);
    demo.kill().unwrap();
    demo.wait().unwrap();
    eventually("every node to end", || locks.iter().all(|it| it.try_lock().is_ok()).then_some(()));
}
