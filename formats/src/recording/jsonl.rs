//! JSON Lines.

use fogcep_language::{Time, Type, Value, Zone};

use super::file::{Output, Row, TIME_NAMES, TOO_LONG, Targets};
use super::input::{find_stream, no_such_stream};
use super::window::Window;
use crate::MAX_MESSAGE_BYTES;
use crate::json::{Json, Kind, Parser};
use crate::message::{Sink, Unpacker, unpack};
use crate::record::{JsonRecord, json_value, utf8};
use crate::shape::Refusal;
use crate::write::DECODED_FIELDS;

#[derive(Default)]
pub(super) struct JsonReader {
    parser: Parser,
    router: Router,
}

impl JsonReader {
    /// Consumes the window's lines.
    pub(super) fn decode(
        &mut self,
        window: &mut Window,
        targets: &mut Targets,
        output: &mut Output,
    ) {
        let text = window.lines();
        let (mut start, mut line) = (0, window.line);
        for end in memchr::memchr_iter(window.newline, text) {
            if let Err(refusal) = self.line(text[start..end].trim_ascii(), line, targets, output) {
                output.refusals.push((line, refusal));
            }
            (start, line) = (end + 1, line + 1);
        }
        window.consume(start, line - window.line);
    }

    fn line(
        &mut self,
        text: &[u8],
        line: u64,
        targets: &mut Targets,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(TOO_LONG.into());
        }
        // Files that were joined carry their byte order marks along.
        let text = utf8(text).map_err(|misfit| misfit.to_string())?.trim_start_matches('\u{feff}');
        if text.is_empty() {
            return Ok(());
        }
        let json = self.parser.parse(text).map_err(|error| error.to_string())?;
        if json.kind() != Kind::Array {
            return self.router.row(json, line, targets, output);
        }
        for element in json.children() {
            if let Err(refusal) = self.router.row(element, line, targets, output) {
                output.refusals.push((line, refusal));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Router {
    unpacker: Unpacker,
    values: Vec<Value>,
}

impl Router {
    fn row(
        &mut self,
        row: Json,
        line: u64,
        targets: &mut Targets,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        if row.kind() != Kind::Object {
            return Err("not a JSON object".into());
        }
        let text =
            |name| row.member(name).filter(|json| json.kind() != Kind::Null).and_then(Json::text);
        if targets.given.is_none()
            && let Some(topic) = text("topic")
            && let Some(payload) = row.member("payload")
        {
            let payload = match payload.kind() {
                Kind::Null => "".into(),
                _ => payload.text().ok_or("the payload has an invalid escape")?,
            };
            let record = JsonRecord {
                payload: payload.as_bytes(),
                topic: Some(&topic),
                arrival: arrival(row, Zone::utc())?,
                ..JsonRecord::default()
            };
            let retained = text("retained").or_else(|| text("retain"));
            let retained = matches!(retained.as_deref(), Some("true" | "1"));
            targets.message(record, retained, &mut self.unpacker, line, output);
            return Ok(());
        }
        let named = |name: &str| {
            find_stream(&targets.streams, name)
                .ok_or_else(|| no_such_stream(&targets.streams, name))
        };
        let stream = match targets.given {
            Some(stream) => stream,
            None => match text("stream") {
                Some(name) => named(&name)?,
                None if targets.streams.len() == 1 => 0,
                None => named(&text("type").ok_or(NO_STREAM)?)?,
            },
        };
        self.event(row, targets, &mut Row { output, stream, line, is_message: false })
    }

    fn event(&mut self, row: Json, targets: &mut Targets, sink: &mut Row) -> Result<(), Refusal> {
        let shape = &mut targets.shapes[sink.stream];
        if let Some(fields) = row.exact_member(DECODED_FIELDS) {
            self.values.clear();
            for field in shape.stream.fields.iter() {
                let value =
                    fields.member(&field.name).map(|json| json_value(json, &field.ty, &shape.zone));
                let value =
                    value.transpose().map_err(|misfit| Refusal::misfit(&field.name, &misfit))?;
                self.values.push(value.unwrap_or_default());
            }
            sink.push(arrival(row, &shape.zone)?.ok_or("`ts` is missing")?, &self.values);
            return Ok(());
        }
        let arrival = match &shape.intake.time {
            None => arrival(row, &shape.zone)?,
            Some(from) if from.or_arrival || shape.reads_arrival => {
                arrival(row, &shape.zone).unwrap_or_default()
            }
            Some(_) => None,
        };
        let record = JsonRecord { message: Some(row), arrival, ..JsonRecord::default() };
        let earlier = sink.output.events[sink.stream].len();
        unpack(shape, record, &mut self.values, sink);
        if let Some(&time) = sink.output.events[sink.stream].times[earlier..].last() {
            shape.zone.set_near(time);
        }
        Ok(())
    }
}

const NO_STREAM: &str = "no `stream` or `type` names its stream; give the input as STREAM=FILE";

fn arrival(row: Json, zone: &Zone) -> Result<Option<Time>, Refusal> {
    let found = TIME_NAMES.iter().find_map(|name| row.member(name));
    match found.map(|json| json_value(json, &Type::Time, zone)) {
        Some(Ok(Value::Time(time))) => Ok(Some(time)),
        Some(Err(misfit)) => Err(Refusal::misfit("time", &misfit)),
        _ => Ok(None),
    }
}
