//! Real links that fall silent or keep breaking, behind a forwarder that the test controls.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use serde_json::json;

use crate::harness::{FOG_NODE, Fleet, eventually};

/// Carries a gateway's connections to the coordinator.
#[derive(Default)]
struct Carrier {
    connections: AtomicUsize,
    /// The connections before this one swallow all bytes, and tell neither end.
    first_alive: AtomicUsize,
    /// Unless this is 0, a connection breaks when it has carried so many bytes, both ways together.
    lasts_bytes: AtomicUsize,
    is_down: AtomicBool,
}

impl Carrier {
    /// Adds the node `gate`, whose uplink it carries.
    fn start(fleet: &mut Fleet, flags: &[&str]) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let parent = format!("https://{}", listener.local_addr().unwrap());
        let (carrier, cloud) = (Arc::new(Self::default()), fleet.address("cloud").to_owned());
        let shared = carrier.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !shared.is_down.load(SeqCst)) {
                let (carrier, far) = (shared.clone(), TcpStream::connect(&cloud));
                thread::spawn(move || far.map(|far| carrier.carry(&near, &far)));
            }
        });
        let token = fleet.token(&["--name", "gate", "--host", "127.0.0.1"]);
        let own = [FOG_NODE, "--name", "gate", "--parent", &parent, "--token", &token, "--ingest"];
        fleet.launch("gate", [&own, flags].concat());
        fleet.await_state("nodes", "gate", "up");
        carrier
    }

    fn carry(&self, near: &TcpStream, far: &TcpStream) {
        let (number, carried) = (self.connections.fetch_add(1, SeqCst), &AtomicUsize::new(0));
        let is_alive = || number >= self.first_alive.load(SeqCst);
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            let mut packet = [0; 1400];
            while let Ok(length @ 1..) = from.read(&mut packet) {
                let total = carried.fetch_add(length, SeqCst) + length;
                let is_spent = (1..total).contains(&self.lasts_bytes.load(SeqCst));
                if is_alive() && (is_spent || to.write_all(&packet[..length]).is_err()) {
                    break;
                }
            }
            if is_alive() {
                [from, to].into_iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| copy(near, far));
            copy(far, near);
        });
    }

    /// Acts as a router that has forgotten its connections.
    fn forget(&self) {
        self.first_alive.store(self.connections.load(SeqCst), SeqCst);
    }
}

const LOCAL: &str = "STREAM air (ppm INT); RULE all SELECT ppm FROM air AT EACH NODE;";
/// No test lasts until such a ping.
const NO_PINGS: [&str; 2] = ["--ping-interval", "3600"];

#[test]
fn a_gateway_with_a_result_notices_that_its_quiet_link_has_died() {
    let mut fleet = Fleet::secure(&[]);
    let carrier = Carrier::start(&mut fleet, &NO_PINGS);
    fleet.apply(LOCAL);
    carrier.forget();
    fleet.post("gate", "air", r#"{"ppm": 1}"#);
    fleet.await_results(1);
}

#[test]
fn a_parent_that_waits_for_a_watermark_notices_that_a_quiet_link_has_died() {
    let mut fleet = Fleet::secure(&["--ingest"]);
    let carrier = Carrier::start(&mut fleet, &NO_PINGS);
    fleet.apply(
        "STREAM air (ppm INT);
         RULE quiet ALARM ON air RAISE WHEN SILENT FOR 8s PATIENCE 1 DAY;
         RULE all SELECT ppm FROM air PATIENCE 1 DAY;",
    );
    fleet.post("cloud", "air", r#"{"ppm": 1}"#);
    fleet.await_results(1);
    // The request for the alarm's watermark is acknowledged by then.
    thread::sleep(std::time::Duration::from_secs(3));
    carrier.forget();
    let log = || std::fs::read_to_string(fleet.log_path("cloud")).unwrap();
    eventually("the link's end", || log().contains("a child is gone").then_some(()));
}

#[test]
fn an_idle_gateway_finds_its_dead_link_by_a_ping_and_dials_again() {
    let mut fleet = Fleet::secure(&[]);
    let carrier = Carrier::start(&mut fleet, &["--ping-interval", "3"]);
    thread::sleep(std::time::Duration::from_secs(3));
    carrier.forget();
    let has_dialled = || carrier.connections.load(SeqCst) > carrier.first_alive.load(SeqCst);
    eventually("a new connection", || has_dialled().then_some(()));
}

#[test]
fn a_backlog_of_events_and_results_crosses_a_link_that_breaks_every_20_kb() {
    const EVENTS: usize = 4000;
    let mut fleet = Fleet::secure(&[]);
    let carrier = Carrier::start(&mut fleet, &["--clock", "events"]);
    fleet.apply(
        "STREAM air (id INT) TIME FROM ts LATE 0s;
         RULE far SELECT id FROM air; RULE near SELECT id FROM air AT EACH NODE;",
    );
    carrier.is_down.store(true, SeqCst);
    carrier.forget();
    let mut rng = fastrand::Rng::with_seed(1);
    let event = |second| json!({"ts": 1_735_689_600 + second, "id": rng.i64(..) >> 11});
    let events = serde_json::Value::from_iter((0..=EVENTS).map(event));
    fleet.post("gate", "air", &events.to_string());
    carrier.lasts_bytes.store(20_000, SeqCst);
    carrier.is_down.store(false, SeqCst);

    let results = fleet.await_results(2 * EVENTS);
    for rule in ["far", "near"] {
        let own = results.iter().filter(|result| result["rule"] == rule);
        let sent = events.as_array().unwrap()[..EVENTS].iter().map(|event| &event["id"]);
        assert!(own.map(|result| &result["data"]["id"]).eq(sent), "{rule}");
    }
    let links = carrier.connections.load(SeqCst) - carrier.first_alive.load(SeqCst);
    assert!(links > 5, "only {links} links");
}
