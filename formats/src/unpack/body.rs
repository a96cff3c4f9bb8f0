//! The body of a request.

use fogcep_model::Time;
use fogcep_model::columns::Events;
use fogcep_model::rules::Format;

use super::emitter::REJECT_BYTES;
use super::{Emitter, Sink, Unpacker, gunzipped, is_decoded, parsed};
use crate::MAX_MESSAGE_BYTES;
use crate::json::{Json, Parser};
use crate::record::{Delivery, without_mark};
use crate::refusal::Refusal;
use crate::shape::{OwnTime, Shape};
use crate::write::DECODED_FIELDS;

const MAX_INFLATED_BYTES: usize = 8 << 20;
const MAX_EXPANDED_BYTES: usize = 64 << 20;

impl Unpacker {
    /// Gives the sink the events of one message, or of one a line.
    pub(crate) fn body(
        &mut self,
        shape: &mut Shape,
        body: &[u8],
        arrival: Time,
        sink: &mut impl Sink,
    ) {
        let body = match gunzipped(body, MAX_INFLATED_BYTES) {
            _ if shape.reads_bytes() => body.into(),
            Ok(body) => body,
            Err(refusal) => return sink.refuse(refusal),
        };
        let is_decoded = self.holds_decoded(&body);
        let is_lines = is_decoded || self.is_lines(shape, &body);
        let is_several = is_lines && body.trim_ascii_end().contains(&b'\n');
        let wants_object = shape.intake.format == Format::Json && shape.payload_type.is_none();
        let ends = memchr::memchr_iter(b'\n', if is_lines { &body } else { &[] });
        let (mut start, mut used_bytes) = (0, 0);
        for (line, end) in (1..).zip(ends.chain([body.len()])) {
            let payload = &body[std::mem::replace(&mut start, end + 1)..end];
            let sink = &mut OnLine { sink, line: is_several.then_some(line) };
            if used_bytes > MAX_EXPANDED_BYTES {
                let reason = "the rest of a request whose events are over the limit, 64 MiB";
                return sink.refuse(reason.into());
            }
            let delivery = Delivery { payload, topic: None, arrival: Some(arrival) };
            used_bytes += match without_mark(payload).trim_ascii_start().first() {
                _ if is_decoded => self.decoded_line(shape, &delivery, sink),
                Some(first) if wants_object && !matches!(first, b'{' | b'[') => {
                    sink.refuse("not a JSON object or array".into());
                    REJECT_BYTES
                }
                _ => self.payload(shape, delivery, sink),
            };
        }
    }

    fn holds_decoded(&mut self, body: &[u8]) -> bool {
        let first = first_line(body);
        memchr::memmem::find(first, DECODED_FIELDS.as_bytes()).is_some()
            && parse(&mut self.parser, first).is_some_and(is_decoded)
    }

    fn decoded_line(&mut self, shape: &mut Shape, line: &Delivery, sink: &mut impl Sink) -> usize {
        let parser = &mut self.parser;
        Emitter::run(shape, line.arrival, sink, |out| {
            parsed(line, parser)?.map_or(Ok(()), |row| out.decoded(row))
        })
    }

    /// Whether a body holds a message a line, and not one message spread over lines.
    fn is_lines(&mut self, shape: &Shape, body: &[u8]) -> bool {
        match shape.intake.format {
            Format::Csv { .. } | Format::Line | Format::Regex(_) => true,
            Format::Sparkplug | Format::Xml => false,
            Format::Json | Format::Senml | Format::CloudEvents => {
                let (first, body) = (first_line(body), without_mark(body).trim_ascii());
                // A broken array or object must not be mistaken for lines, of which some would pass.
                let opens = matches!(first.last(), Some(b'{' | b'[' | b','));
                let is_one = || first.len() == body.len() || opens || shape.reads_bytes();
                !is_one() && parse(&mut self.parser, body).is_none()
            }
        }
    }
}

fn first_line(body: &[u8]) -> &[u8] {
    let mut lines = without_mark(body).trim_ascii().split(|&byte| byte == b'\n');
    lines.next().unwrap_or_default().trim_ascii()
}

fn parse<'a>(parser: &'a mut Parser, bytes: &'a [u8]) -> Option<Json<'a>> {
    parser.parse(str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_MESSAGE_BYTES)?).ok()
}

/// Names the line in every reason.
struct OnLine<'a, S> {
    sink: &'a mut S,
    line: Option<u64>,
}

impl<S: Sink> Sink for OnLine<'_, S> {
    fn events(&mut self) -> &mut Events {
        self.sink.events()
    }

    #[inline]
    fn admit(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Result<(), Refusal> {
        self.sink.admit(shape, own, arrival)
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.sink.refuse(match self.line {
            Some(line) => refusal.on_line(line),
            None => refusal,
        });
    }
}
