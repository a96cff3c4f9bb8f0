//! What a node's brokers hand to it. Each is known by its place in [`Inlet::brokers`].
//!
//! [`Inlet::brokers`]: crate::Inlet::brokers

use fogcep_formats::Message;
use fogcep_formats::{Cursors, LogRecord};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};

use super::Intake;
use super::receipts::digest;
use crate::clock::TOLERANCE;
use crate::context::Context;
use crate::{Incoming, Node, NotTaken};

/// Small messages may unpack to much, so a turn takes no more of them once they have come to this.
const MAX_TURN_BYTES: usize = 8 << 20;

/// Arrivals run at most this far ahead of the clock. Beyond that the clock has been set back.
const SPREAD: Duration = Duration::from_seconds(1);

impl Node {
    /// Whether it would take in that broker's next message now. If not, leave it with the broker.
    pub fn takes_from(&self, broker: usize) -> bool {
        self.intake.as_ref().is_some_and(|intake| intake.arrival(Some(broker), &self.cx).is_ok())
    }

    /// A message from MQTT. A bad one is counted, and is no error.
    pub fn handle_message(&mut self, broker: usize, message: Incoming) -> Result<(), NotTaken> {
        self.with_intake(|intake, cx| intake.handle_message(broker, message, cx))
    }

    /// A record from Kafka. Its cursor is committed together with its events.
    pub fn handle_record(&mut self, broker: usize, record: &LogRecord) -> Result<(), NotTaken> {
        self.with_intake(|intake, cx| {
            let arrival = intake.arrival_in_turn(broker, cx)?;
            if let Some(payload) = &record.value {
                let message = Message { topic: &record.topic, payload, arrival, retained: false };
                intake.decode(broker, &message, cx);
            }
            intake.cursors.insert((record.topic.clone(), record.partition), record.next);
            intake.cursors_moved = true;
            Ok(())
        })
    }

    /// Where it goes on reading Kafka.
    pub fn cursors(&self) -> Cursors {
        self.intake.as_ref().map(|intake| intake.cursors.clone()).unwrap_or_default()
    }

    /// A marker has come back, behind all that the broker held when it was published.
    pub fn handle_marker(&mut self, broker: usize, marker: Time) {
        // A persistent session may still hold a marker from when the clock was wrong.
        if let Some(intake) = &mut self.intake
            && self.cx.clock.time().is_some_and(|now| marker <= now + TOLERANCE)
        {
            let heard = &mut intake.progress.heard[broker];
            heard.marker = heard.marker.max(marker);
        }
    }

    /// The broker has confirmed those topics. `session_survived` is false if it has just accepted a
    /// connection without having a session for this node.
    pub fn handle_subscribed(&mut self, broker: usize, topics: &[Name], session_survived: bool) {
        if let Some(intake) = &mut self.intake {
            intake.handle_subscribed(broker, topics, session_survived, &mut self.cx);
        }
    }

    /// Records of that topic will never be read.
    pub fn handle_dropped(&mut self, broker: usize, topic: &Name) {
        if let Some(intake) = &self.intake {
            intake.handle_dropped(broker, topic, &mut self.cx);
        }
    }

    /// Why the broker cannot be read, for the status.
    pub fn handle_trouble(&mut self, broker: usize, cause: String) {
        if let Some(intake) = &mut self.intake {
            intake.feeds[broker].trouble = Some(cause);
        }
    }
}

impl Intake {
    /// Messages of one turn arrive a microsecond apart, or their order would be lost to a `SEQ`.
    fn arrival_in_turn(&mut self, broker: usize, cx: &Context) -> Result<Time, NotTaken> {
        if self.turn_bytes >= MAX_TURN_BYTES {
            return Err(NotTaken::NotReady("its turn is full"));
        }
        let now = self.arrival(Some(broker), cx)?;
        let is_crowded = (now..now + SPREAD).contains(&self.last_arrival);
        let is_later = is_crowded && !self.progress.inlet.events_clock;
        self.last_arrival = if is_later { self.last_arrival.next() } else { now };
        Ok(self.last_arrival)
    }

    fn handle_message(
        &mut self,
        broker: usize,
        message: Incoming,
        cx: &Context,
    ) -> Result<(), NotTaken> {
        let arrival = self.arrival_in_turn(broker, cx)?;
        let Incoming { topic, payload, retained, packet, redelivered } = message;
        let receipt = digest([&packet.to_le_bytes(), topic.as_bytes(), payload]);
        let is_in_doubt = |[minute, ..]: [u32; 3]| self.is_in_doubt(broker, minute, cx);
        if redelivered && self.feeds[broker].receipts.get(receipt).is_some_and(is_in_doubt) {
            return Ok(());
        }
        let accepted = self.decode(broker, &Message { topic, payload, arrival, retained }, cx);
        // A repeated Sparkplug birth would erase the aliases that later ones gave.
        if packet != 0 && (accepted > 0 || topic.contains("BIRTH/")) {
            self.feeds[broker].receipts.add(receipt, [minute_of(arrival), 0, 0]);
        }
        Ok(())
    }

    /// Tells how many events the message gave.
    fn decode(&mut self, broker: usize, message: &Message, cx: &Context) -> usize {
        let feed = &mut self.feeds[broker];
        feed.traffic.count(message.payload);
        let outcome =
            feed.reader.decoder.message(message, |stream| self.progress.timely(stream, cx));
        self.count(&outcome, message.topic, message.arrival, cx);
        self.turn_bytes += outcome.bytes;
        outcome.accepted
    }

    /// Whether the broker may have missed the acknowledgement of a message stored in that minute.
    /// Once a later marker is back it has not, and an equal message with that packet id is new.
    fn is_in_doubt(&self, broker: usize, minute: u32, cx: &Context) -> bool {
        let progress = |stream: &Stream| cx.journal.watermark(&stream.name);
        let marker = self.progress.heard[broker].marker;
        let heard = self.carried_by(broker).map(progress).fold(marker, Time::max);
        self.progress.inlet.events_clock || minute_of(heard) <= minute + 1
    }
}

fn minute_of(time: Time) -> u32 {
    (time.micros() / 60_000_000).clamp(0, i32::MAX.into()) as u32
}
