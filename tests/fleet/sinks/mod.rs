//! Sinks against real servers, each of which is stopped on the way.

mod corrections;
mod daemon;
mod files;
mod mail;
mod mqtt;
mod oauth;
mod order;
mod postgres;
mod postgres_setups;
mod receiver;
mod set_aside;
mod settings;
mod webhook;

use std::collections::BTreeSet;
use std::fs;
use std::ops::{Deref, Range};
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::daemon::Daemon;
use crate::harness::{Fleet, eventually};

/// A name that tries to escape from every kind of template at once.
const HOSTILE: &str =
    "../x/\"},'); DROP TABLE t;--]]><a b='&#?\\\r\nBcc: eve@example.org\r\n.\r\n$+é";

/// A folder with a password, and with a certificate for 127.0.0.1, its key and its authority.
struct Files(TempDir);

impl Files {
    const PASSWORD: &str = "correct horse";

    fn new() -> Self {
        let files = Self(TempDir::new().unwrap());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (key, server) =
            (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".into()]));
        files.write("ca.pem", &authority.pem());
        files.write("cert.pem", &server.unwrap().signed_by(&key, &authority).unwrap().pem());
        files.write("key.pem", &key.serialize_pem());
        files.write("password", Self::PASSWORD);
        files
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// `DIR` in the text stands for the folder, except where a key or a certificate holds it by chance.
    fn write(&self, file: &str, text: &str) -> String {
        let folder = if file.ends_with(".pem") { "DIR" } else { self.0.path().to_str().unwrap() };
        fs::write(self.path(file), text.replace("DIR", folder)).unwrap();
        self.path(file).to_str().unwrap().into()
    }
}

/// A fleet in which one node takes in the stream `s`, and sends the results of a rule `r`.
struct Site {
    fleet: Fleet,
    node: &'static str,
}

impl Deref for Site {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl Site {
    fn cloud(files: &Files, settings: &str, sends: &str) -> Self {
        let settings = files.write("node.toml", settings);
        let site = Self { fleet: Fleet::new(&["--ingest", "--config", &settings]), node: "cloud" };
        site.apply(&rules(sends));
        site
    }

    /// A gateway below a relay, which must pass on what is asked of the gateway's sinks.
    fn gateway(files: &Files, settings: &str, sends: &str) -> Self {
        let mut fleet = Fleet::new(&[]);
        fleet.add("relay", &["cloud"], &[]);
        fleet.add(
            "gate",
            &["relay"],
            &["--ingest", "--config", &files.write("node.toml", settings)],
        );
        fleet.apply(&rules(&format!("AT EACH NODE {sends}")));
        Self { fleet, node: "gate" }
    }

    fn send(&self, events: impl IntoIterator<Item = (u64, impl AsRef<str>)>) {
        let event = |(n, who): (u64, _)| json!({ "n": n, "who": AsRef::<str>::as_ref(&who) });
        self.post(self.node, "s", &Value::from_iter(events.into_iter().map(event)).to_string());
    }

    fn send_numbers(&self, numbers: Range<u64>) {
        self.send(numbers.map(|n| (n, "ann")));
    }

    fn restart(&mut self) {
        self.fleet.kill(self.node);
        self.fleet.start(self.node);
        eventually("the node to be ready", || {
            self.list("nodes").into_iter().find(|it| it["name"] == self.node && it["ready"] == true)
        });
    }

    /// Waits until the sink's status has all that `wanted` has.
    #[track_caller]
    fn await_sink(&self, name: &str, wanted: Value) -> Value {
        let has_all = |sink: &Value| wanted.as_object().unwrap().iter().all(|(k, v)| sink[k] == *v);
        eventually(&format!("the sink {name} to have {wanted}"), || {
            self.list("sinks").into_iter().find(|sink| sink["name"] == name && has_all(sink))
        })
    }

    /// Waits until the sink fails with those words.
    #[track_caller]
    fn await_error(&self, name: &str, words: &str) {
        eventually(&format!("the sink {name} to say {words}"), || {
            let sink = self.await_sink(name, json!({ "state": "failing" }));
            sink["error"].as_str().unwrap().contains(words).then_some(())
        });
    }

    /// The number and the reason of each result that the sink has set aside.
    fn failed(&self, sink: &str) -> Vec<(u64, String)> {
        let all: Vec<Value> =
            serde_json::from_str(&self.run(&["sinks", "failed", sink, "--json"])).unwrap();
        let read = |it: &Value| (number(&it["result"]), it["reason"].as_str().unwrap().into());
        all.iter().map(read).collect()
    }

    /// Waits until the sink has set aside just those results, for reasons with those words.
    #[track_caller]
    fn assert_failed(&self, sink: &str, expected: &[(u64, &str)]) {
        self.await_sink(sink, json!({ "backlog": 0, "set_aside": expected.len() }));
        let failed = self.failed(sink);
        assert_eq!(failed.len(), expected.len());
        for ((n, reason), (expected_n, words)) in failed.iter().zip(expected) {
            assert!(n == expected_n && reason.contains(words), "{failed:#?}");
        }
    }
}

fn rules(clauses: &str) -> String {
    format!("STREAM s (n INT, who TEXT); RULE r SELECT n, who FROM s {clauses};")
}

fn number(result: &Value) -> u64 {
    result["data"]["n"].as_u64().unwrap()
}

/// What the sink `out` delivers to.
trait Server {
    fn start(&mut self);
    fn stop(&mut self);
    /// The `n` of each result that it has, in the order of their arrival.
    fn numbers(&self) -> Vec<u64>;
}

/// Stops the server and kills the node, each with results under way.
fn assert_nothing_is_lost(site: &mut Site, server: &mut impl Server) {
    let reach = |server: &dyn Server, n| {
        eventually("a result to arrive", || server.numbers().contains(&n).then_some(()));
    };
    site.send_numbers(0..40);
    reach(server, 0);
    server.stop();
    site.send_numbers(40..80);
    site.await_results(80);
    eventually("a backlog", || {
        let sink = site.await_sink("out", json!({ "state": "failing" }));
        sink["backlog"].as_u64().filter(|&backlog| backlog >= 40)
    });
    server.start();
    reach(server, 40);
    site.send_numbers(80..120);
    site.restart();
    site.send_numbers(120..160);
    reach(server, 159);

    site.await_sink("out", json!({ "state": "ok", "backlog": 0, "set_aside": 0, "dropped": 0 }));
    let (mut numbers, mut seen) = (server.numbers(), BTreeSet::new());
    numbers.retain(|&n| seen.insert(n));
    assert_eq!(numbers, Vec::from_iter(0..160));
}
