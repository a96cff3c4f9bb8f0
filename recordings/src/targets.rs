//! The streams that a file's rows can go to, and the events that the rows become.

use std::sync::Arc;

use fogcep_formats::mapping::{Mapping, OwnTime};
use fogcep_formats::record::Delivery;
use fogcep_formats::refusal::{Cause, Refusal};
use fogcep_formats::unpack::{Collector, MAX_EXPANDED_BYTES, Unpacker};
use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::eval::Doubts;
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Time, Zone};

use crate::report::Report;

/// How far ahead of its arrival a node lets an event be.
const MAX_AHEAD: Duration = Duration::from_seconds(60);
/// The limit for the events of one JSON document.
const MAX_DOCUMENT_EVENT_BYTES: usize = 256 << 20;

pub(crate) struct Targets {
    pub(crate) streams: Arc<[Arc<Stream>]>,
    /// One for each stream.
    pub(crate) mappings: Vec<Mapping>,
    /// The stream of all rows, if the input names one.
    pub(crate) given: Option<usize>,
    pub(crate) unpacker: Unpacker,
    /// The zone of the arrivals of recorded messages.
    pub(crate) utc: Zone,
    pub(crate) doubts: Arc<Doubts>,
}

/// Where the rows of one chunk go.
pub(crate) struct Output<'a> {
    /// One entry for each stream.
    pub(crate) events: &'a mut [Events],
    pub(crate) origin: Origin,
    pub(crate) report: &'a mut Report,
    /// The refused rows with their lines, in any order.
    pub(crate) refusals: Vec<(u64, Refusal)>,
}

impl Targets {
    /// Feeds a recorded MQTT message to every stream that subscribes to it.
    pub(crate) fn message(
        &mut self,
        delivery: Delivery,
        retained: bool,
        line: u64,
        output: &mut Output,
    ) {
        delivery.arrival.inspect(|&arrival| self.utc.set_near(arrival));
        self.unpacker.learn_births(self.mappings.iter(), delivery, retained);
        let (mut heard, mut is_taken, mut strays) = (false, false, Vec::new());
        for (stream, mapping) in self.mappings.iter_mut().enumerate() {
            if delivery.topic.is_some_and(|topic| mapping.subscribes(topic, retained)) {
                heard = true;
                let refused = output.refusals.len();
                let mut collector =
                    RowCollector { is_message: true, ..RowCollector::new(output, stream, line) };
                self.unpacker.payload(mapping, delivery, &mut collector);
                if collector.last_time.is_some() {
                    is_taken = true;
                } else {
                    let is_stray = |(_, it): &mut (u64, Refusal)| it.cause == Cause::Foreign;
                    strays.extend(output.refusals.extract_if(refused.., is_stray));
                }
                // An arrival shows the pass of a repeated hour better than the file's order does.
                if delivery.arrival.is_some() {
                    mapping.zone.take_met_fold();
                }
            }
        }
        // What one stream takes is no fault of the others on its topic.
        if !is_taken {
            output.refusals.append(&mut strays);
        }
        output.report.unsubscribed += u64::from(!heard);
    }

    /// Feeds a message or a request to the stream that once rejected it.
    pub(crate) fn reject(
        &mut self,
        stream: usize,
        delivery: Delivery,
        line: u64,
        output: &mut Output,
    ) {
        delivery.arrival.inspect(|&arrival| self.utc.set_near(arrival));
        let mapping = &mut self.mappings[stream];
        let collector =
            &mut RowCollector { is_message: true, ..RowCollector::new(output, stream, line) };
        match delivery.topic {
            Some(_) => _ = self.unpacker.payload(mapping, delivery, collector),
            None => self.unpacker.body(mapping, delivery, collector),
        }
    }
}

/// Takes the events of one row.
pub(crate) struct RowCollector<'a, 'b> {
    output: &'a mut Output<'b>,
    stream: usize,
    line: u64,
    /// Whether the row is a recorded message, whose time a node would have judged by its arrival.
    is_message: bool,
    /// Whether the row is a JSON document that is larger than any message.
    pub(crate) is_document: bool,
    last_time: Option<Time>,
}

impl<'a, 'b> RowCollector<'a, 'b> {
    pub(crate) fn new(output: &'a mut Output<'b>, stream: usize, line: u64) -> Self {
        Self { output, stream, line, is_message: false, is_document: false, last_time: None }
    }

    /// Remembers this row's time, which decides the next row's if that falls in a repeated hour.
    pub(crate) fn finish(self, mapping: &mut Mapping) {
        if let Some(time) = self.last_time {
            mapping.zone.set_near(time);
        }
    }
}

impl Collector for RowCollector<'_, '_> {
    fn limit_bytes(&self) -> usize {
        if self.is_document { MAX_DOCUMENT_EVENT_BYTES } else { MAX_EXPANDED_BYTES }
    }

    fn events(&mut self) -> &mut Events {
        &mut self.output.events[self.stream]
    }

    fn admit(
        &mut self,
        mapping: &Mapping,
        own: OwnTime,
        arrival: Option<Time>,
    ) -> Result<(), Refusal> {
        let timely = match arrival {
            Some(arrival) if self.is_message => arrival - mapping.intake.late..=arrival + MAX_AHEAD,
            _ => Time::MIN..=Time::MAX,
        };
        let time = match (arrival.filter(|_| mapping.falls_back_to_arrival(&own)), own) {
            (_, Ok(Some(time))) if timely.contains(&time) => time,
            (Some(arrival), _) => arrival,
            (None, own) => {
                let time = own?.ok_or_else(|| mapping.timeless())?;
                self.output.report.untimely += 1;
                time
            }
        };
        let id = EventId { time, origin: self.output.origin, ordinal: 0 };
        self.events().push_id(id);
        self.last_time = Some(time);
        Ok(())
    }

    fn refuse(&mut self, mut refusal: Refusal) {
        // One device's message casts no doubt on those of others.
        if self.is_message && refusal.cause == Cause::Ambiguous {
            refusal.cause = Cause::Unreadable;
        }
        self.output.refusals.push((self.line, refusal));
    }
}
