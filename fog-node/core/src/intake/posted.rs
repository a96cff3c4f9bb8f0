//! What is handed to a node directly.

use fogcep_formats::Reject;
use fogcep_model::columns::{Events, Origin};

use super::Intake;
use super::receipts::digest;
use crate::context::Context;
use crate::{Node, NotTaken, Posted};

/// How many reasons an answer to a request gives.
const MAX_REASONS: usize = 10;

impl Node {
    /// The body of a request. One that repeats an idempotency key is stored once.
    pub fn handle_post(
        &mut self,
        stream: &str,
        body: &[u8],
        key: Option<&str>,
    ) -> Result<Posted, NotTaken> {
        self.with_intake(|intake, cx| intake.handle_post(stream, body, key, cx))
    }

    /// Events that are already decoded, as one message of its first broker. `packet` tells it from
    /// all others, so that it is stored once however often it is delivered. Tells how many were in
    /// time, unless it is a repeat.
    pub fn handle_events(
        &mut self,
        events: Events,
        packet: u64,
    ) -> Result<Option<usize>, NotTaken> {
        self.with_intake(|intake, cx| intake.handle_events(events, packet, cx))
    }
}

impl Intake {
    fn handle_post(
        &mut self,
        stream: &str,
        body: &[u8],
        key: Option<&str>,
        cx: &Context,
    ) -> Result<Posted, NotTaken> {
        let arrival = self.arrival(None, cx)?;
        let receipt = key.map(|key| digest([stream.as_bytes(), key.as_bytes()]));
        if let Some(counts) = receipt.and_then(|receipt| self.requests.get(receipt)) {
            let [accepted, rejected, late] = counts.map(|count| count as usize);
            return Ok(Posted { accepted, rejected, late, reasons: Vec::new() });
        }
        let outcome =
            self.reader.decoder.post(stream, body, arrival, |own| self.progress.timely(own, cx));
        let outcome = outcome.ok_or_else(|| NotTaken::UnknownStream(stream.into()))?;
        self.posts.count(body);
        self.count(&outcome, "HTTP", arrival, cx);
        let (accepted, rejected, late) = (outcome.accepted, outcome.rejected(), outcome.late());
        if let Some(receipt) = receipt {
            self.requests.add(receipt, [accepted, rejected, late].map(|count| count as u32));
        }
        let reasons =
            outcome.rejects.into_iter().take(MAX_REASONS).map(|reject| reject.reason).collect();
        Ok(Posted { accepted, rejected, late, reasons })
    }

    fn handle_events(
        &mut self,
        events: Events,
        packet: u64,
        cx: &Context,
    ) -> Result<Option<usize>, NotTaken> {
        let arrival = self.arrival(Some(0), cx)?;
        let stream = self.taken().find(|stream| stream.name == events.stream);
        let stream = stream.ok_or_else(|| NotTaken::UnknownStream(events.stream.to_string()))?;
        if self.feeds[0].receipts.get(packet).is_some() {
            return Ok(None);
        }
        let (timely, mut events) =
            (self.progress.timely(stream, cx), events.conform(&stream.fields));
        events.origins.fill(Origin::new(&cx.settings.name));
        for &time in events.times.iter().filter(|time| !timely.contains(time)) {
            let reason = format!("{time} is not between {} and {}", timely.start(), timely.end());
            let (stream, late) = (events.stream.clone(), time < *timely.start());
            self.tally.reject(&Reject { stream, reason, late, untimely: None }, "feed", arrival);
        }
        self.feeds[0].receipts.add(packet, [0; 3]);
        let kept =
            events.select((0..events.len()).filter(|&row| timely.contains(&events.times[row])));
        let accepted = kept.len();
        self.keep(kept, Some(0));
        Ok(Some(accepted))
    }
}
