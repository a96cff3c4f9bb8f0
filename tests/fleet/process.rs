//! How a node starts, refuses to start, and stops.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use axum::http::Request;
use serde_json::json;

use crate::harness::{FOG_NODE, Fleet, eventually, text};

/// Starts a node that must fail, and gives its exit code and its words.
fn refusal(fleet: &Fleet, data: &str, flags: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(FOG_NODE);
    command.env("FOGCEP_NAME", "gate").env("FOGCEP_PARENT", fleet.url("cloud"));
    let output = command.arg("--data").arg(fleet.path(data)).args(flags).output().unwrap();
    (output.status.code(), text(&output.stderr))
}

#[test]
fn a_node_says_why_it_cannot_start() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    let taken = fleet.url("cloud").replace("http://", "");
    for (data, flags, code, words) in [
        ("new", &[][..], 2, "pass --insecure"),
        ("new", &["--insecure", "--backup", "https://a"], 2, "write http://"),
        ("new", &["--insecure", "--stream", "air"], 2, "--kafka or --ingest"),
        ("new", &["--insecure", "--listen", &taken], 1, "cannot listen on"),
        ("gate", &["--insecure"], 1, "another process is using it"),
    ] {
        let (got, said) = refusal(&fleet, data, flags);
        assert!(got == Some(code) && said.contains(words), "{flags:?}: {got:?}, {said}");
    }

    fleet.apply("STREAM air (ppm INT);");
    (0..20).for_each(|_| fleet.post("gate", "air", r#"{"ppm": 1}"#));
    fleet.kill("gate");
    let files = fs::read_dir(fleet.path("gate")).unwrap().map(|entry| entry.unwrap().path());
    let log = files.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let mut bytes = fs::read(&log).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    fs::write(log, bytes).unwrap();
    let (code, said) = refusal(&fleet, "gate", &["--insecure"]);
    assert!(code == Some(1) && said.contains("is damaged at byte"), "{code:?}, {said}");
}

#[test]
fn a_node_that_cannot_write_stops_and_keeps_all_that_it_acknowledged() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    fleet.apply("STREAM air (ppm INT); RULE all SELECT ppm FROM air;");
    fleet.kill("gate");
    // A limit on the size of files stands in for a full disk, which would need root.
    fleet.start_under("gate", &["sh", "-c", r#"trap '' XFSZ; ulimit -f 16; exec "$@""#, "sh"]);
    let url = format!("{}/v1/streams/air", fleet.url("gate"));
    let client = fleet.client();
    let is_stored = |ppm: &i32| {
        let request = Request::post(&url).body(json!({"ppm": ppm}).to_string()).unwrap();
        client.fetch(request).is_ok_and(|answer| answer.status().is_success())
    };
    let mut stored: Vec<_> = (0..1000).take_while(is_stored).collect();
    assert!((1..1000).contains(&stored.len()));
    assert_eq!(fleet.take("gate").wait().unwrap().code(), Some(1));
    let said = fs::read_to_string(fleet.log_path("gate")).unwrap();
    assert!(said.contains("error: the data folder") && said.contains("File too large"), "{said}");

    fleet.start("gate");
    fleet.post("gate", "air", r#"{"ppm": -1}"#);
    // The write that failed may have been a later one than that of the unanswered request.
    let unanswered = stored.len() as i32;
    stored.push(-1);
    let results = eventually("the last result", || {
        let values = fleet.results().into_iter().map(|mut it| it["data"]["ppm"].take());
        let values: Vec<_> = values.filter(|ppm| *ppm != unanswered).collect();
        values.contains(&json!(-1)).then_some(values)
    });
    assert_eq!(results, stored);
}

#[test]
fn sigterm_ends_a_node_cleanly() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    for name in ["gate", "cloud"] {
        let mut process = fleet.take(name);
        let signal = format!("kill -TERM {}", process.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
        assert!(eventually("its end", || process.try_wait().unwrap()).success());
    }
}

#[test]
fn a_post_that_cannot_be_taken_is_refused_at_once() {
    let mut fleet = Fleet::new(&[]);
    fleet.add("gate", &["cloud"], &["--ingest"]);
    let mut socket = TcpStream::connect(fleet.url("gate").replace("http://", "")).unwrap();
    let head = "POST /v1/streams/air HTTP/1.1\r\nHost: gate\r\nContent-Length: 9000000\r\n\r\n";
    socket.write_all(head.as_bytes()).unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(text(&status), "HTTP/1.1 413");

    // With an empty folder and no coordinator, nobody has admitted it.
    fleet.kill("cloud");
    fleet.kill("gate");
    fs::remove_dir_all(fleet.path("gate")).unwrap();
    fleet.start("gate");
    let (status, answer) = fleet.request("gate", "/v1/streams/air", &[], Some("{}"));
    assert!(status == 503 && answer.contains("admitted"), "{status} {answer}");
}
