//! Results that are published where their own streams listen.

use serde_json::{Value, json};

use super::await_gate;
use crate::harness::{Broker, BrokerKind, Fleet, eventually, text};

const STREAMS: &str =
    "STREAM air (room TEXT FROM $topic[1], ppm INT) MQTT 'site/#', 'fogcep/results/#';
    STREAM alerts (ppm INT) MQTT 'site/+/alert'; RULE heard SELECT ppm FROM alerts;";
const ALERT: &str = r#"TOPIC 'site/{{room}}/alert' BODY '{"ppm": {{ppm}} }'"#;

/// Has one reading raise an alert, which another stream hears. Returns the gateway's status.
fn alert_once(kind: BrokerKind, versions: [&str; 2], clauses: &str) -> Value {
    let mut broker = Broker::start(kind, "127.0.0.1");
    let [url, inlet] = versions.map(|version| format!("{}?version={version}", broker.url));
    let settings = tempfile::NamedTempFile::new().unwrap();
    let sinks = format!(
        "[sinks.site]\ntype = 'mqtt'\nurl = '{url}'\n\
         [sinks.preset]\ntype = 'mqtt'\nurl = '{url}'\ntopic = 'site/x/alert'\nbody = '{{\"ppm\": 1500}}'"
    );
    std::fs::write(&settings, sinks).unwrap();
    let config = ["--config", settings.path().to_str().unwrap()];
    let mut fleet = Fleet::new(&config);
    fleet.add("gate", &["cloud"], &[&config[..], &["--mqtt", &inlet]].concat());
    fleet.apply(&format!(
        "{STREAMS} RULE stuffy SELECT room, ppm FROM air WHERE ppm > 1000 {clauses};"
    ));
    let count = |rule: &str| fleet.results().iter().filter(|it| it["rule"] == rule).count();
    broker.publish("site/lab/air", [json!({"ppm": 1500})]);
    eventually("the alert to be heard", || (count("heard") > 0).then_some(()));

    // By now the alert is back. A device may still use its topic.
    broker.publish("site/lab/alert", [r#"{"ppm":7}"#]);
    eventually("the device to be heard", || (count("heard") > 1).then_some(()));
    assert_eq!([count("stuffy"), count("heard")], [1, 2], "{clauses}");
    await_gate(&fleet, "two events in each stream", |gate| gate["accepted"] == 4)
}

/// The gateway's rejects in each arrangement. `versions` are those of the sinks and of the inlet.
fn rejected(kind: BrokerKind, versions: [&str; 2]) -> [Value; 4] {
    [
        format!("AT EACH NODE SEND TO mqtt SEND TO mqtt {ALERT}"),
        "AT EACH NODE SEND TO preset".into(),
        format!("SEND TO site SEND TO site {ALERT}"),
        "SEND TO preset".into(),
    ]
    .map(|clauses| alert_once(kind, versions, &clauses)["rejected"].clone())
}

#[test]
fn a_result_does_not_come_back_under_mqtt_3() {
    assert_eq!(rejected(BrokerKind::Embedded, ["3.1.1"; 2]), [0, 0, 1, 1]);
}

/// Two gateways on MQTT 3.1.1, where every node's sinks lead to the broker of `there`.
fn with_sinks_to_another_gateway() -> (Fleet, [Broker; 2], tempfile::NamedTempFile) {
    let brokers = [(); 2].map(|()| Broker::start(BrokerKind::Embedded, "127.0.0.1"));
    let (settings, url) = (tempfile::NamedTempFile::new().unwrap(), &brokers[1].url);
    let sinks = format!(
        "[sinks.far]\ntype = 'mqtt'\nurl = '{url}'\n\
         [sinks.preset]\ntype = 'mqtt'\nurl = '{url}'\ntopic = 'air/copy'\nbody = '{{\"ppm\": 1500}}'"
    );
    std::fs::write(&settings, sinks).unwrap();
    let config = ["--config", settings.path().to_str().unwrap()];
    let mut fleet = Fleet::new(&config);
    for (name, broker) in ["here", "there"].into_iter().zip(&brokers) {
        fleet.add(name, &["cloud"], &[&config[..], &["--mqtt", &broker.url]].concat());
    }
    fleet.apply("STREAM air (room TEXT FROM $topic[1], ppm INT) MQTT 'air/+';");
    (fleet, brokers, settings)
}

#[test]
fn a_result_that_another_node_would_take_for_a_reading_is_not_sent() {
    let (fleet, mut brokers, _settings) = with_sinks_to_another_gateway();
    for (at, fix) in [("", "?version=5"), ("AT EACH NODE", "the sink's settings")] {
        let send = r#"SEND TO far TOPIC 'air/{{room}}' BODY '{"ppm": {{ppm}} }'"#;
        fleet.write("copy.cep", &format!("RULE copy SELECT room, ppm FROM air {at} {send};"));
        let output = fleet.attempt(&["apply", "copy.cep"]);
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(said.contains("'air/+'") && said.contains(fix), "{said}");
    }

    // The coordinator does not know a gateway's templates, so that gateway must refuse.
    fleet.apply("RULE copy SELECT ppm FROM air AT EACH NODE SEND TO preset;");
    brokers[0].publish("air/lab", [json!({"ppm": 1500})]);
    let is_set_aside = || {
        text(&fleet.attempt(&["sinks", "failed", "preset"]).stdout)
            .contains("speaks only MQTT 3.1.1")
            .then_some(())
    };
    eventually("the result to be set aside", is_set_aside);
    brokers[1].publish("air/hall", [json!({"ppm": 7})]);
    let results = eventually("the other gateway's reading", || {
        Some(fleet.results()).filter(|all| all.iter().any(|it| it["data"]["ppm"] == 7))
    });
    assert_eq!(results.len(), 2);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_result_does_not_come_back_under_mqtt_5() {
    assert_eq!(rejected(BrokerKind::Mosquitto, ["5"; 2]), [0; 4]);
    assert_eq!(rejected(BrokerKind::Mosquitto, ["3.1.1", "5"]), [0, 0, 1, 1]);
}
