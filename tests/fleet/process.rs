//! How a node starts, refuses to start, and stops.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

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
        ("new", &["--insecure", "--stream", "air"], 2, "--mqtt or --ingest"),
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
