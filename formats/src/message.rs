//! Messages to events.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fogcep_engine::columns::{EventId, Events, Origin};
use fogcep_language::rules::{Program, Stream};
use fogcep_language::{Name, Time, Value};

use crate::json::{Json, Kind, Parser};
use crate::record::{JsonRecord, utf8};
use crate::shape::{NodeInfo, Refusal, Shape, Surroundings, path_text};
use crate::topic_matches;

/// The largest message, and the longest row of a file.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// `EACH` copies the message's own fields into every event, so a small message can grow.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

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
}

/// Turns a node's live messages into events, and holds them until [`Decoder::take_events`].
///
/// With each message the caller gives `timely`: the times that a stream can take now. An earlier
/// event is late, and a later one too far ahead. An event that takes its arrival time is never
/// late: if the clock has stepped back, it takes the range's start.
pub struct Decoder {
    streams: Vec<(Shape, Events)>,
    origin: Origin,
    unpacker: Unpacker,
}

impl Decoder {
    /// A decoder for those of the program's streams that take input.
    pub fn new(program: &Program, node: NodeInfo, origin: Origin) -> Self {
        let surroundings = Surroundings { node: Arc::new(node), file: None };
        let with_events = |stream: &Arc<Stream>| {
            let events = Events::new(stream.name.clone(), stream.fields.clone());
            Some((Shape::new(stream, &surroundings)?, events))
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
        let record = JsonRecord {
            payload: message.payload,
            topic: Some(message.topic),
            arrival: Some(message.arrival),
            ..JsonRecord::default()
        };
        for (shape, events) in &mut self.streams {
            if shape.subscribes(message.topic, message.retained) {
                let timely = timely(&shape.stream);
                let mut sink = Live { events, origin: self.origin, timely, outcome: &mut outcome };
                self.unpacker.payload(shape, record, &mut sink);
                outcome.faults += shape.faults.take();
            }
        }
        outcome
    }

    /// Feeds the body of a request to one stream: an object, an array of them, or JSON Lines.
    /// None if no stream of that name takes input.
    pub fn post(
        &mut self,
        stream: &str,
        body: &[u8],
        arrival: Time,
        timely: impl Fn(&Stream) -> RangeInclusive<Time>,
    ) -> Option<Outcome> {
        let (shape, events) = self.streams.iter_mut().find(|(_, own)| &*own.stream == stream)?;
        let mut outcome = Outcome::default();
        let timely = timely(&shape.stream);
        let mut sink = Live { events, origin: self.origin, timely, outcome: &mut outcome };
        let is_lines = !shape.reads_bytes() && self.unpacker.is_lines(body);
        for (index, payload) in body.split(|&byte| is_lines && byte == b'\n').enumerate() {
            let earlier = sink.outcome.rejects.len();
            let start = without_mark(payload).trim_ascii_start().first();
            if shape.payload_type.is_none() && !matches!(start, None | Some(b'{' | b'[')) {
                sink.refuse("not a JSON object or array".into());
            } else {
                let record =
                    JsonRecord { payload, arrival: Some(arrival), ..JsonRecord::default() };
                self.unpacker.payload(shape, record, &mut sink);
            }
            for reject in sink.outcome.rejects[earlier..].iter_mut().filter(|_| is_lines) {
                reject.reason = format!("line {}: {}", index + 1, reject.reason);
            }
        }
        outcome.faults = shape.faults.take();
        Some(outcome)
    }

    /// The events since the last call, by stream name and in order of arrival, not yet numbered.
    pub fn take_events(&mut self) -> Vec<Events> {
        let filled = self.streams.iter_mut().filter(|(_, events)| !events.is_empty());
        filled.map(|(_, events)| std::mem::replace(events, events.empty_like())).collect()
    }
}

/// Where a message's events go, and who decides their time.
pub(crate) trait Sink {
    /// The time of an event whose `TIME FROM` gave `own`; or None, after refusing it.
    fn settle(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Option<Time>;
    fn push(&mut self, time: Time, values: &[Value]);
    fn refuse(&mut self, refusal: Refusal);
}

/// See [`Shape::time`].
pub(crate) type OwnTime = Result<Option<Time>, Refusal>;

struct Live<'a> {
    events: &'a mut Events,
    origin: Origin,
    timely: RangeInclusive<Time>,
    outcome: &'a mut Outcome,
}

impl Sink for Live<'_> {
    fn settle(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Option<Time> {
        let start = *self.timely.start();
        let (late, reason) = match own {
            Ok(Some(time)) if self.timely.contains(&time) => return Some(time),
            _ if shape.takes_arrival() => return arrival.max(Some(start)),
            Ok(Some(time)) if time < start => {
                (true, format!("{time} is late: the stream has reached {start}"))
            }
            Ok(Some(time)) => (false, format!("{time} is too far ahead of the node's clock")),
            Ok(None) => (false, shape.timeless().reason),
            Err(refusal) => (false, refusal.reason),
        };
        self.outcome.rejects.push(Reject { stream: self.events.stream.clone(), reason, late });
        None
    }

    fn push(&mut self, time: Time, values: &[Value]) {
        self.events.push(EventId { time, origin: self.origin, ordinal: 0 }, values);
        self.outcome.accepted += 1;
    }

    fn refuse(&mut self, Refusal { reason, .. }: Refusal) {
        self.outcome.rejects.push(Reject {
            stream: self.events.stream.clone(),
            reason,
            late: false,
        });
    }
}

impl Shape {
    pub(crate) fn subscribes(&self, topic: &str, retained: bool) -> bool {
        (self.intake.retained || !retained)
            && self.intake.topics.iter().any(|filter| topic_matches(filter, topic))
    }

    /// Whether an event without a usable time of its own takes its arrival time.
    pub(crate) fn takes_arrival(&self) -> bool {
        self.intake.time.as_ref().is_none_or(|from| from.or_arrival)
    }
}

/// Finds the events in a payload. Keeps its memory from one to the next.
#[derive(Default)]
pub(crate) struct Unpacker {
    parser: Parser,
    values: Vec<Value>,
}

impl Unpacker {
    /// Whether a body is JSON Lines, and not one value spread over lines.
    fn is_lines(&mut self, body: &[u8]) -> bool {
        let body = without_mark(body).trim_ascii();
        let mut parses = |bytes: &[u8]| {
            bytes.len() <= MAX_MESSAGE_BYTES
                && str::from_utf8(bytes).is_ok_and(|text| self.parser.parse(text).is_ok())
        };
        // A broken array or object must not be mistaken for lines, of which some would pass.
        let first = body.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let opens = matches!(first.last(), Some(b'{' | b'[' | b','));
        first.len() < body.len() && !opens && !parses(body)
    }

    /// Parses the record's payload, and gives the sink each event in it.
    pub(crate) fn payload(&mut self, shape: &mut Shape, record: JsonRecord, sink: &mut impl Sink) {
        if record.payload.len() > MAX_MESSAGE_BYTES {
            // An inlet cuts a huge message short, so its size is not known here.
            return sink.refuse("the message is over the limit, 1 MiB".to_owned().into());
        }
        let message = if shape.reads_bytes() && !record.payload.is_empty() {
            None
        } else {
            let text = match utf8(without_mark(record.payload)) {
                // Firmware written in C may send its string's terminator.
                Ok(text) => text.trim_end_matches('\0').trim(),
                Err(misfit) => return sink.refuse(misfit.to_string().into()),
            };
            match self.parser.parse(text) {
                _ if text.is_empty() => return,
                Ok(json) => Some(json),
                Err(error) if text.starts_with(['{', '[']) => {
                    return sink.refuse(error.to_string().into());
                }
                Err(_) => None,
            }
        };
        unpack(shape, JsonRecord { message, ..record }, &mut self.values, sink);
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Gives the sink each event of a parsed message. `values` is scratch space.
pub(crate) fn unpack(
    shape: &mut Shape,
    record: JsonRecord,
    values: &mut Vec<Value>,
    sink: &mut impl Sink,
) {
    if let Some(arrival) = record.arrival {
        shape.zone.set_near(arrival);
    }
    let mut unpacking = Unpacking { shape, values, sink, room_bytes: MAX_EXPANDED_BYTES };
    let complete = match record.message {
        Some(array) if array.kind() == Kind::Array => array.children().try_for_each(|element| {
            unpacking.message(JsonRecord { message: Some(element), ..record })
        }),
        _ => unpacking.message(record),
    };
    if complete.is_none() {
        sink.refuse("the rest of a message whose events are over the limit, 16 MiB".into());
    }
}

/// Each method gives None once the message has used up its room.
struct Unpacking<'a, S> {
    shape: &'a Shape,
    values: &'a mut Vec<Value>,
    sink: &'a mut S,
    room_bytes: usize,
}

impl<S: Sink> Unpacking<'_, S> {
    fn message(&mut self, record: JsonRecord) -> Option<()> {
        let Some(path) = &self.shape.intake.each else { return self.event(record) };
        let found: Option<Json> = record.message.and_then(|message| message.at(path));
        match found.map(|found| (found.kind(), found)) {
            None | Some((Kind::Null, _)) => Some(()),
            Some((Kind::Array, array)) => array.children().try_for_each(|element| {
                self.event(JsonRecord { element: Some(element), ..record })
            }),
            Some(_) if matches!(self.shape.accepts(&record), Ok(false)) => Some(()),
            Some(_) => {
                self.sink.refuse(format!("EACH: `{}` is not an array", path_text(path)).into());
                Some(())
            }
        }
    }

    fn event(&mut self, record: JsonRecord) -> Option<()> {
        let shape = self.shape;
        self.values.clear();
        match shape.accepts(&record) {
            Ok(false) => {}
            Err(refusal) => self.sink.refuse(refusal),
            Ok(true) => match shape.values(&record, self.values) {
                Err(refusal) => self.sink.refuse(refusal),
                Ok(()) => {
                    if let Some(time) = self.sink.settle(shape, shape.time(&record), record.arrival)
                    {
                        self.sink.push(time, self.values);
                    }
                }
            },
        }
        let bytes = |value: &Value| if let Value::Text(text) = value { 8 + text.len() } else { 8 };
        let used_bytes = size_of::<EventId>() + self.values.iter().map(bytes).sum::<usize>();
        self.room_bytes = self.room_bytes.checked_sub(used_bytes)?;
        Some(())
    }
}
