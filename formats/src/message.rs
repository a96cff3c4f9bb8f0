//! Messages to events.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::{Program, Stream};
use fogcep_model::{Name, Time};

use crate::mapping::{InputInfo, Mapping, NodeInfo, OwnTime};
use crate::record::Delivery;
use crate::refusal::{Cause, Refusal, Untimely};
use crate::unpack::{Births, Collector, Unpacker};

/// The largest message, and the longest row of a file.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A message from a broker.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Where it was published.
    pub topic: &'a str,
    /// What it says.
    pub payload: &'a [u8],
    /// When the node took it in.
    pub arrival: Time,
    /// Whether the broker delivered it on subscribing, from its store.
    pub retained: bool,
}

/// What became of a message or a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// How many events it gave.
    pub accepted: usize,
    /// The events that it failed to give, the late ones included.
    pub rejects: Vec<Reject>,
    /// Divisions by zero and overflows in `FROM` expressions, which gave null.
    pub faults: u64,
    /// What a broker's message came to, once unpacked.
    pub bytes: usize,
}

impl Outcome {
    /// How many events were behind their stream's progress.
    pub fn late(&self) -> usize {
        self.rejects.iter().filter(|reject| reject.late).count()
    }

    /// How many were rejected for any other reason.
    pub fn rejected(&self) -> usize {
        self.rejects.len() - self.late()
    }
}

/// An event that was not taken in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// Whose event it would have been.
    pub stream: Name,
    /// In words for the user.
    pub reason: String,
    /// Whether its only fault is to be behind the stream's progress.
    pub late: bool,
    /// Its time and its device, if that time is its only fault.
    pub untimely: Option<Untimely>,
}

/// Turns a node's live messages into events, and holds them until [`Decoder::take_events`].
///
/// With each message the caller gives `timely`: the times that a stream can take now. An earlier
/// event is late, and a later one too far ahead. An event that takes its arrival time is never
/// late: if the clock has stepped back, it takes the range's start.
pub struct Decoder {
    streams: Vec<(Mapping, Events)>,
    origin: Origin,
    unpacker: Unpacker,
}

impl Decoder {
    /// A decoder for those of the program's streams that take input.
    pub fn new(program: &Program, node: NodeInfo, origin: Origin) -> Self {
        let info = InputInfo { node: Arc::new(node), file: None };
        let with_events = |stream: &Arc<Stream>| {
            let events = Events::new(stream.name.clone(), stream.fields.clone());
            Some((Mapping::new(stream, &info)?, events))
        };
        let streams = program.streams.iter().filter_map(with_events).collect();
        Self { streams, origin, unpacker: Unpacker::default() }
    }

    /// Feeds a message to every stream that subscribes to its topic.
    pub fn message(
        &mut self,
        message: &Message,
        timely: impl Fn(&Stream) -> RangeInclusive<Time>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let Message { topic, payload, arrival, retained } = *message;
        let delivery = Delivery { payload, topic: Some(topic), arrival: Some(arrival) };
        self.unpacker.learn_births(
            self.streams.iter().map(|(mapping, _)| mapping),
            delivery,
            retained,
        );
        for (mapping, events) in &mut self.streams {
            if mapping.subscribes(topic, retained) {
                let timely = timely(&mapping.stream);
                let mut collector =
                    Live { events, origin: self.origin, timely, outcome: &mut outcome };
                let bytes = self.unpacker.payload(mapping, delivery, &mut collector);
                outcome.bytes += bytes;
                outcome.faults += mapping.faults.take();
            }
        }
        outcome
    }

    /// Feeds the body of a request to one stream: a message of its format, or one a line, or events
    /// from [`write_event`](crate::write_event). None if no stream of that name takes input.
    pub fn post(
        &mut self,
        stream: &str,
        body: &[u8],
        arrival: Time,
        timely: impl Fn(&Stream) -> RangeInclusive<Time>,
    ) -> Option<Outcome> {
        let (mapping, events) = self.streams.iter_mut().find(|(_, own)| &*own.stream == stream)?;
        let mut outcome = Outcome::default();
        let timely = timely(&mapping.stream);
        let mut collector = Live { events, origin: self.origin, timely, outcome: &mut outcome };
        self.unpacker.body(mapping, body, arrival, &mut collector);
        outcome.faults = mapping.faults.take();
        Some(outcome)
    }

    /// What Sparkplug births have declared, which must outlive this decoder and the process.
    pub fn births(&mut self) -> &mut Births {
        &mut self.unpacker.births
    }

    /// The events since the last call, by stream name and in order of arrival, not yet numbered.
    pub fn take_events(&mut self) -> Vec<Events> {
        let filled = self.streams.iter_mut().filter(|(_, events)| !events.is_empty());
        filled.map(|(_, events)| std::mem::replace(events, events.empty_like())).collect()
    }
}

struct Live<'a> {
    events: &'a mut Events,
    origin: Origin,
    timely: RangeInclusive<Time>,
    outcome: &'a mut Outcome,
}

impl Collector for Live<'_> {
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
        let start = *self.timely.start();
        let untimely = |time| Box::new(Untimely { time, device: mapping.device(self.events) });
        let time = match own {
            Ok(Some(time)) if self.timely.contains(&time) => time,
            _ if mapping.gives_way(&own) => arrival.map_or(start, |arrival| arrival.max(start)),
            Ok(Some(time)) if time < start => {
                let reason = format!("{time} is late: the stream has reached {start}");
                return Err(Refusal { reason, cause: Cause::Late(untimely(time)) });
            }
            Ok(Some(time)) => {
                let reason = format!("{time} is too far ahead of the node's clock");
                return Err(Refusal { reason, cause: Cause::Early(untimely(time)) });
            }
            Ok(None) => return Err(mapping.timeless()),
            Err(refusal) => return Err(refusal),
        };
        self.events.push_id(EventId { time, origin: self.origin, ordinal: 0 });
        self.outcome.accepted += 1;
        Ok(())
    }

    fn refuse(&mut self, Refusal { reason, cause }: Refusal) {
        let late = matches!(cause, Cause::Late(_));
        let untimely = match cause {
            Cause::Late(untimely) | Cause::Early(untimely) => Some(*untimely),
            Cause::Unreadable | Cause::Ambiguous => None,
        };
        let stream = self.events.stream.clone();
        self.outcome.rejects.push(Reject { stream, reason, late, untimely });
    }
}
