//! What a live node takes from a sender, and what it keeps of the rest.

use fogcep_formats::{Decoder, MAX_MESSAGE_BYTES, Message, Outcome, Timely};
use fogcep_model::Time;
use fogcep_model::rules::Stream;

use crate::gzip;
use crate::messages::{NOW, decoder, publish, reasons, taken, timely};

fn post(decoder: &mut Decoder, body: impl AsRef<[u8]>) -> Outcome {
    decoder.post("s", body.as_ref(), &[], NOW, timely).unwrap()
}

#[test]
fn a_sender_cannot_set_what_comes_from_the_node() {
    let forged = r#"{"ts": 99, "$fields": {"id": "7", "x": "south"}}"#;
    let decode = |clauses: &str| {
        let decoder = &mut decoder(&format!("STREAM s (id TEXT, x TEXT FROM {clauses};"));
        let outcome = post(decoder, forged);
        [taken(decoder), reasons(&outcome)].concat().join(" ")
    };
    assert_eq!(decode("place)"), "s@99 7|south");
    assert_eq!(decode("$node.name)"), "s@99 7|gw");
    assert_eq!(decode("$node.floor)"), "s@99 7|null");
    assert_eq!(decode("upper($node.site))"), "s@99 7|NORTH");
    assert_eq!(decode("$node.site || '/' || id)"), "s@99 7|north/7");
    assert_eq!(decode("$node.site || id) NULL AS '?'"), "s@99 7|north7");
    assert!(decode("$node.site || room)").starts_with("x: `$fields` cannot set what comes from"));
    assert_eq!(decode("place) WHERE $node.site = 'south' AND kind = 1"), "");
    assert_eq!(decode("$node.site) WHERE x = 'south'"), "");
    assert_eq!(decode("$node.site) WHERE x = 'north' AND kind = 1"), "s@99 7|north");

    // To a broker's message, `$fields` is a member like any other.
    let decoder = &mut decoder("STREAM s (id TEXT, x TEXT FROM $node.site) MQTT 'x';");
    publish(decoder, "x", r#"{"id": "1", "x": "south", "$fields": {"id": "7", "x": "south"}}"#);
    assert_eq!(taken(decoder), ["s@100 1|north"]);
}

#[test]
fn a_request_over_any_limit_gives_nothing() {
    let good = r#"{"note": "n", "items": [0]}"#;
    let expanding = |count| {
        format!(r#"{{"note":"{}","items":[{}0]}}"#, "n".repeat(100_000), "0,".repeat(count))
    };
    let members: String = (0..5000).map(|number| format!(r#""m{number}":0,"#)).collect();
    let decoder = &mut decoder("STREAM s (note TEXT) EACH items;");
    post(decoder, good);
    for (rest, limit) in [
        (
            format!("[{}]", " ".repeat(MAX_MESSAGE_BYTES)),
            "line 3: the message is over the limit, 1 MiB",
        ),
        (" ".repeat(8 << 20), "8 MiB"),
        (expanding(1000), "line 3: the message's 1001 events are over the limit, 16 MiB"),
        (vec![expanding(100); 7].join("\n"), "64 MiB"),
        ("[".repeat(65), "64 levels"),
        (format!(r#"{{{members}"last":0}}"#), "4096 members"),
    ] {
        let outcome = post(decoder, gzip(format!("{good}\nbad\n{rest}\n{good}")));
        let [reject] = &outcome.rejects[..] else { panic!("{limit}") };
        assert!(reject.over_limit && reject.reason.contains(limit), "{reject:?}");
        assert!(outcome.accepted == 0 && outcome.parts.is_empty());
    }
    assert_eq!(taken(decoder), ["s@100 n"]);
}

#[test]
fn every_record_of_a_message_over_its_limit_is_counted() {
    let decoder = &mut decoder("STREAM s (name TEXT) FORMAT senml MQTT 'x';");
    let pack = format!(r#"[{{"bn":"{}"}}{}]"#, "n".repeat(500_000), r#",{"v":1}"#.repeat(50_000));
    let outcome = publish(decoder, "x", pack);
    assert_eq!((outcome.accepted, outcome.rejected(), taken(decoder).len()), (0, 50_000, 0));
}

#[test]
fn a_reject_is_blamed_on_the_smallest_part_that_is_a_message() {
    let parts = |outcome: Outcome| {
        let parts = outcome.parts.into_iter().map(|part| {
            let payload = String::from_utf8(part.payload.unwrap_or_default()).unwrap();
            format!("{payload} -{} +{}", part.rejected, part.accepted)
        });
        Vec::from_iter(parts)
    };
    let json = &mut decoder("STREAM s (v INT) EACH all MQTT 'x';");
    let [good, mixed] =
        [r#"{"all": [{"v": 1}]}"#, r#"{"all": [{"v": 1}, {"v": "x"}, {"v": "y"}]}"#];
    let wanted = [format!("{mixed} -2 +1")];
    assert_eq!(parts(publish(json, "x", mixed)), wanted);
    assert_eq!(parts(publish(json, "x", format!("[{good}, {mixed}]"))), wanted);
    assert_eq!(parts(post(json, gzip(format!("{good}\n{mixed}\n{good}")))), wanted);
    assert_eq!(parts(post(json, "{")), ["{ -1 +0"]);
    assert_eq!(parts(publish(json, "x", " ".repeat(MAX_MESSAGE_BYTES + 1))), [" -1 +0"]);
    let two = &mut decoder("STREAM a (v INT) MQTT 'x'; STREAM b (w INT) MQTT 'x';");
    assert_eq!([r#"{"v": 1}"#, "{}"].map(|it| parts(publish(two, "x", it)).len()), [0, 2]);
    let csv = &mut decoder("STREAM s (v INT) FORMAT csv MQTT 'x';");
    assert_eq!(parts(publish(csv, "x", "1\nx\n2\ny")), ["x -1 +0", "y -1 +0"]);
}

#[test]
fn a_day_number_is_refused_unless_it_is_a_clock_that_was_never_set() {
    let now = Time::from_seconds(1_737_360_000);
    let timely =
        |_: &Stream| Timely { plausible: Time::from_seconds(1 << 30)..=now, ..Timely::ALWAYS };
    let decoder = &mut decoder("STREAM s (v INT) TIME FROM ts MQTT 'a';");
    let message = |payload: &'static [u8]| Message {
        topic: "a",
        payload,
        arrival: now,
        retained: false,
        headers: &[],
        except: &[],
    };
    let (whole, fraction) = (br#"{"ts": 45677, "v": 1}"#, br#"{"ts": 45677.25, "v": 1}"#);
    for outcome in [
        decoder.post("s", whole, &[], now, timely).unwrap(),
        decoder.message(&message(fraction), timely),
        decoder.message(&message(whole), |_| Timely::ALWAYS),
    ] {
        assert!(outcome.accepted == 0 && outcome.rejects[0].reason.contains("spreadsheet's day"));
    }
    assert_eq!(decoder.message(&message(whole), timely).restamped.len(), 1);
    assert_eq!(taken(decoder), ["s@1737360000 1"]);
}
