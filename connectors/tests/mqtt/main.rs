//! The inlet and the sink against a real mosquitto: `cargo test --test mqtt -- --ignored`.

mod broker;

use std::time::Duration;

use fogcep_connectors::mqtt::Publisher;
use fogcep_connectors::{Arrival, Message};
use fogcep_formats::MAX_IN_DOUBT;
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_model::Time;

use crate::broker::{Mosquitto, publication};

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| String::from_utf8_lossy(&message.payload).into()).collect()
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn what_was_not_settled_comes_again_under_the_same_packet_id() {
    let broker = Mosquitto::new();
    let mut reader = broker.inlet("gate", &["t"]);
    assert!(!reader.subscribed().await);
    broker.publish("t", numbers(0..3000)).await;

    // Far more than mosquitto's default of 20 are in flight, and none beyond the window.
    let mut first = Vec::new();
    while first.len() < 1024 {
        let Arrival::Message(message) = reader.next().await else { panic!("not a message") };
        first.push(message);
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(reader.arrivals.is_empty());
    reader.controls.settle(1);
    reader.next().await;
    drop(reader);

    let again = broker.inlet("gate", &["t"]).drain(1).await;
    assert_eq!(texts(&again), numbers(1..3000));
    for (old, new) in first[1..].iter().zip(&again) {
        assert_eq!(Message { redelivered: true, ..old.clone() }, *new);
    }
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn a_huge_message_is_cut_and_the_next_ones_follow() {
    let broker = Mosquitto::new();
    let mut reader = broker.inlet("gate", &["t"]);
    reader.subscribed().await;
    let sizes = [MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES + 1, 20 << 20, 0, 1];
    broker.publish("t", sizes.map(|size| "x".repeat(size))).await;

    let got: Vec<_> = reader.drain(1).await.iter().map(|message| message.payload.len()).collect();
    assert_eq!([got[0], got[1], got[3], got[4]], [sizes[0], sizes[1], 0, 1]);
    assert!((MAX_MESSAGE_BYTES + 1..2 * MAX_MESSAGE_BYTES).contains(&got[2]));
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn overlapping_and_former_filters_bring_no_second_copy() {
    let broker = Mosquitto::new();
    let mut reader = broker.inlet("gate", &["a/+/c", "a/b/+", "old"]);
    reader.subscribed().await;
    broker.publish("a/b/c", numbers(0..1)).await;
    assert_eq!(texts(&reader.drain(1).await), ["0"]);
    drop(reader);

    let mut reader = broker.inlet("gate", &["a/#"]);
    reader.drain(2).await;
    broker.publish("old", numbers(1..2)).await;
    broker.publish("a/b/c", numbers(2..3)).await;
    assert_eq!(texts(&reader.drain(3).await), ["2"]);
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn markers_are_never_messages_and_count_only_for_their_own_node() {
    let broker = Mosquitto::new();
    let (mut all, mut other) = (broker.inlet("all", &["#"]), broker.inlet("other", &["t"]));
    all.subscribed().await;
    other.drain(7).await;
    assert_eq!(all.next().await, Arrival::Marker(Time::MIN));
    assert_eq!(all.drain(1).await, []);
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn a_lost_session_is_reported_and_a_publisher_waits_for_its_broker() {
    let mut broker = Mosquitto::new();
    let mut reader = broker.inlet("gate", &["t"]);
    reader.subscribed().await;
    reader.controls.subscribe(vec!["t".into(), "u".into()]);
    assert!(reader.subscribed().await);

    broker.stop();
    let mut publisher = Publisher::new(broker.address(), "gate");
    let kept = [publication("v", "kept".into())];
    let delivery = tokio::spawn(async move { publisher.publish_all(&kept).await });
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(!delivery.is_finished());

    broker.start();
    assert!(!reader.subscribed().await);
    tokio::time::timeout(Duration::from_secs(20), delivery).await.unwrap().unwrap();
    broker.publish("u", numbers(0..1)).await;
    assert_eq!(texts(&reader.drain(1).await), ["0"]);
}

#[tokio::test]
#[ignore = "needs mosquitto"]
async fn a_crash_in_a_backlog_repeats_few_settled_messages() {
    let broker = Mosquitto::new();
    broker.inlet("gate", &["t"]).subscribed().await;
    broker.publish("t", numbers(0..40_000)).await;
    let mut reader = broker.inlet("gate", &["t"]);
    let mut settled = 0;
    while settled < 20_000 {
        settled += usize::from(matches!(reader.next().await, Arrival::Message(_)));
        reader.controls.settle(1);
    }
    drop(reader);

    let again = broker.inlet("gate", &["t"]).drain(1).await;
    assert_eq!(texts(&again), numbers(40_000 - again.len()..40_000));
    assert!((20_000..=20_000 + MAX_IN_DOUBT as usize).contains(&again.len()), "{}", again.len());
}
