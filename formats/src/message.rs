//! Decodes a node's live messages and requests into events.

use std::sync::Arc;

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::{Program, Stream};
use fogcep_model::{Name, Time};

use crate::broker::Header;
use crate::claims;
use crate::mapping::{InputInfo, Mapping, NodeInfo, OwnTime};
use crate::paths::Sightings;
use crate::record::Delivery;
use crate::refusal::{Cause, Refusal, Untimely};
use crate::timely::{Timely, Timing};
use crate::unpack::{Births, Collector, Unpacker};

/// The largest message, and the longest row of a file.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A message from a broker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// The topic on which the message was published.
    pub topic: &'a str,
    /// The message's bytes.
    pub payload: &'a [u8],
    /// When the node received the message.
    pub arrival: Time,
    /// Whether this is a retained message, which the broker sends on subscribing.
    pub retained: bool,
    /// What came beside the payload.
    pub headers: &'a [Header],
    /// The streams that must not take the message, although they may subscribe to its topic.
    pub except: &'a [Name],
}

/// What became of a message or a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// How many events were accepted.
    pub accepted: usize,
    /// The events that were rejected, including late ones.
    pub rejects: Vec<Reject>,
    /// The parts of the input that gave those rejects.
    pub parts: Vec<RejectedPart>,
    /// The accepted events that took their arrival time because their own cannot be true, each with
    /// its stream.
    pub restamped: Vec<(Name, Untimely)>,
    /// Divisions by zero and overflows in `FROM` expressions, which gave null.
    pub faults: u64,
    /// The size of a broker's message once it was unpacked.
    pub bytes: usize,
}

impl Outcome {
    /// How many events were refused as too late.
    pub fn late(&self) -> usize {
        self.rejects.iter().filter(|reject| reject.late).map(|reject| reject.events).sum()
    }

    /// How many were rejected for any other reason.
    pub fn rejected(&self) -> usize {
        self.rejects.iter().filter(|reject| !reject.late).map(|reject| reject.events).sum()
    }
}

/// An event that was not taken in, or all those of a message that was refused whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// The stream to which the event would have belonged.
    pub stream: Name,
    /// The explanation for the user.
    pub reason: String,
    /// Whether the event's only fault is to be too late.
    pub late: bool,
    /// Whether it has none of the stream's fields.
    pub foreign: bool,
    /// The event's time and device, if that time is its only fault.
    pub untimely: Option<Untimely>,
    /// How many events are refused. A message that cannot be read counts as one.
    pub events: usize,
    /// Whether the whole message or request is refused for being over a limit.
    pub over_limit: bool,
}

impl Reject {
    /// Rejects one event, for a reason other than its time.
    pub fn new(stream: Name, reason: String) -> Self {
        Self {
            stream,
            reason,
            late: false,
            foreign: false,
            untimely: None,
            events: 1,
            over_limit: false,
        }
    }
}

/// The smallest part of an input that gave rejects and is a message by itself: a line, an object of
/// a batch, or else the whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedPart {
    /// The stream that rejected it.
    pub stream: Name,
    /// Its bytes, unless they are over the limit for a message.
    pub payload: Option<Vec<u8>>,
    /// The first of its reasons.
    pub reason: String,
    /// How many of its events were rejected or late.
    pub rejected: usize,
    /// Whether none of them has any of the stream's fields.
    pub foreign: bool,
    /// How many were taken in.
    pub accepted: usize,
}

impl RejectedPart {
    /// A part that gave this reject and nothing else.
    pub fn new(reject: &Reject, part: &[u8]) -> Self {
        Self {
            stream: reject.stream.clone(),
            payload: (part.len() <= MAX_MESSAGE_BYTES).then(|| part.into()),
            reason: reject.reason.clone(),
            rejected: reject.events,
            foreign: reject.foreign,
            accepted: 0,
        }
    }
}

/// Turns a node's live messages into events, and holds them until [`Decoder::take_events`].
///
/// With each message the caller gives `timely`: the times that a stream can take now. An event that
/// takes its arrival time is never late: if the clock has stepped back, it takes the watermark.
pub struct Decoder {
    streams: Vec<(Mapping, Decoded)>,
    origin: Origin,
    unpacker: Unpacker,
}

/// A stream's events since they were last taken.
struct Decoded {
    events: Events,
    /// The rows that took their arrival time in place of their own, each with that own time.
    claims: Vec<(usize, Time)>,
}

impl Decoded {
    fn take(&mut self) -> Events {
        let none = self.events.empty_like();
        let events = std::mem::replace(&mut self.events, none);
        match &std::mem::take(&mut self.claims)[..] {
            [] => events,
            claims => claims::attach(events, claims),
        }
    }
}

impl Decoder {
    /// A decoder for those of the program's streams that take input.
    pub fn new(program: &Program, node: NodeInfo, origin: Origin) -> Self {
        let info = InputInfo { node: Arc::new(node), file: None };
        let with_events = |stream: &Arc<Stream>| {
            let events = Events::new(stream.name.clone(), stream.fields.clone());
            Some((Mapping::new(stream, &info)?, Decoded { events, claims: Vec::new() }))
        };
        let streams = program.streams.iter().filter_map(with_events).collect();
        Self { streams, origin, unpacker: Unpacker::default() }
    }

    /// Feeds a message to every stream that subscribes to its topic.
    pub fn message(&mut self, message: &Message, timely: impl Fn(&Stream) -> Timely) -> Outcome {
        let mut outcome = Outcome::default();
        let Message { topic, payload, arrival, retained, headers, except } = *message;
        let delivery = Delivery { payload, topic: Some(topic), arrival: Some(arrival), headers };
        self.unpacker.learn_births(
            self.streams.iter().map(|(mapping, _)| mapping),
            delivery,
            retained,
        );
        let mut strays = Outcome::default();
        for (mapping, Decoded { events, claims }) in &mut self.streams {
            if mapping.subscribes(topic, retained) && !except.contains(&mapping.stream.name) {
                let timely = timely(&mapping.stream);
                let (origin, accepted) = (self.origin, outcome.accepted);
                let (blamed, parts) = (outcome.rejects.len(), outcome.parts.len());
                let mut collector = Live {
                    events,
                    claims,
                    origin,
                    timely,
                    outcome: &mut outcome,
                    blamed,
                    is_from_broker: true,
                };
                let bytes = self.unpacker.payload(mapping, delivery, &mut collector);
                collector.blame(payload, collector.outcome.accepted - accepted);
                outcome.bytes += bytes;
                outcome.faults += mapping.faults.take();
                if outcome.accepted == accepted {
                    strays.rejects.extend(outcome.rejects.extract_if(blamed.., |it| it.foreign));
                    strays.parts.extend(outcome.parts.extract_if(parts.., |it| it.foreign));
                }
            }
        }
        // What one stream takes is no fault of the others on its topic.
        if outcome.accepted == 0 {
            outcome.rejects.append(&mut strays.rejects);
            outcome.parts.append(&mut strays.parts);
        }
        outcome
    }

    /// Feeds a request's body to one stream. The body is one message, one message a line, or events
    /// from [`write_event`](crate::write_event). Returns `None` if no stream of that name takes
    /// input. A request over a limit gives no event, and has that limit as its only reject.
    pub fn post(
        &mut self,
        stream: &str,
        body: &[u8],
        headers: &[Header],
        arrival: Time,
        timely: impl Fn(&Stream) -> Timely,
    ) -> Option<Outcome> {
        let (mapping, Decoded { events, claims }) =
            self.streams.iter_mut().find(|(_, own)| &*own.events.stream == stream)?;
        let mut outcome = Outcome::default();
        let timely = timely(&mapping.stream);
        let mut collector = Live {
            events,
            claims,
            origin: self.origin,
            timely,
            outcome: &mut outcome,
            blamed: 0,
            is_from_broker: false,
        };
        let request = Delivery { payload: body, topic: None, arrival: Some(arrival), headers };
        self.unpacker.body(mapping, request, &mut collector);
        let (accepted, faults) = (collector.outcome.accepted, mapping.faults.take());
        if let Some(limit) = collector.outcome.rejects.iter().find(|it| it.over_limit).cloned() {
            collector.withdraw(accepted);
            return Some(Outcome { rejects: vec![limit], ..Outcome::default() });
        }
        collector.blame(body, accepted);
        outcome.faults = faults;
        Some(outcome)
    }

    /// Adds which of the streams' paths this decoder's messages have had.
    pub fn add_sightings(&self, sightings: &mut Sightings) {
        self.streams.iter().for_each(|(mapping, _)| sightings.add(mapping));
    }

    /// Takes over what an earlier decoder has seen of the streams that have not changed.
    pub fn keep_sightings(&mut self, earlier: &Self) {
        for (mapping, _) in &mut self.streams {
            if let Some((same, _)) = earlier.streams.iter().find(|it| it.0.stream == mapping.stream)
            {
                mapping.paths = same.paths.clone();
            }
        }
    }

    /// What Sparkplug births have declared. The caller must keep this across decoders and restarts.
    pub fn births(&mut self) -> &mut Births {
        &mut self.unpacker.births
    }

    /// The events since the last call, by stream name and in order of arrival. They are not yet
    /// numbered, but the late ones have the ordinal [`EventId::FIRST_LATE`]. If any took its
    /// arrival time in place of its own, they [have a column](crate::has_claims) for that.
    pub fn take_events(&mut self) -> Vec<Events> {
        let filled = self.streams.iter_mut().filter(|(_, own)| !own.events.is_empty());
        filled.map(|(_, own)| own.take()).collect()
    }
}

struct Live<'a> {
    events: &'a mut Events,
    claims: &'a mut Vec<(usize, Time)>,
    origin: Origin,
    timely: Timely,
    outcome: &'a mut Outcome,
    /// How many of the outcome's rejects have their part.
    blamed: usize,
    /// A request, in contrast, may hold a spreadsheet's export, and its sender hears of a refusal.
    is_from_broker: bool,
}

impl Collector for Live<'_> {
    fn mends_clocks(&self) -> bool {
        self.is_from_broker && self.timely.judge(Time::from_seconds(0)) == Timing::Implausible
    }

    fn events(&mut self) -> &mut Events {
        self.events
    }

    #[inline]
    fn admit(
        &mut self,
        mapping: &Mapping,
        own: OwnTime,
        arrival: Option<Time>,
    ) -> Result<(), Refusal> {
        let watermark = self.timely.watermark;
        let arrival = arrival.map_or(watermark, |arrival| arrival.max(watermark));
        let untimely = |time| Untimely { time, device: mapping.device(self.events) };
        let (time, ordinal) = match own {
            Ok(Some(time)) if self.timely.judge(time) == Timing::InTime => (time, 0),
            _ if mapping.falls_back_to_arrival(&own) => {
                self.claims.extend(own.ok().flatten().map(|time| (self.events.len(), time)));
                (arrival, 0)
            }
            Ok(Some(time)) => match self.timely.judge(time) {
                Timing::InTime | Timing::Late => (time, EventId::FIRST_LATE),
                Timing::Implausible => {
                    self.outcome.restamped.push((self.events.stream.clone(), untimely(time)));
                    self.claims.push((self.events.len(), time));
                    (arrival, 0)
                }
                Timing::TooLate => {
                    let cause = Cause::Late(untimely(time).into());
                    return Err(Refusal { reason: self.timely.refusal(time), cause });
                }
            },
            Ok(None) => return Err(mapping.timeless()),
            Err(refusal) => return Err(refusal),
        };
        self.events.push_id(EventId { time, origin: self.origin, ordinal });
        self.outcome.accepted += 1;
        Ok(())
    }

    fn refuse(&mut self, Refusal { reason, cause }: Refusal) {
        let reject = Reject::new(self.events.stream.clone(), reason);
        self.outcome.rejects.push(match cause {
            Cause::Late(untimely) => Reject { late: true, untimely: Some(*untimely), ..reject },
            Cause::OverLimit { records } => Reject { events: records, over_limit: true, ..reject },
            Cause::Foreign => Reject { foreign: true, ..reject },
            Cause::Unreadable | Cause::Ambiguous => reject,
        });
    }

    fn withdraw(&mut self, count: usize) {
        self.events.truncate(self.events.len() - count);
        self.claims.retain(|&(row, _)| row < self.events.len());
        self.outcome.accepted -= count;
        let stream = &self.events.stream;
        self.outcome.restamped.retain(|(own, _)| own != stream);
    }

    #[inline]
    fn blame(&mut self, part: &[u8], accepted: usize) {
        let Outcome { rejects, parts, .. } = &mut *self.outcome;
        let own = &rejects[std::mem::replace(&mut self.blamed, rejects.len())..];
        let Some(first) = own.first() else { return };
        let rejected = own.iter().map(|reject| reject.events).sum();
        let foreign = own.iter().all(|reject| reject.foreign);
        parts.push(RejectedPart { rejected, foreign, accepted, ..RejectedPart::new(first, part) });
    }
}
