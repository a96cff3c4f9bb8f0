//! Reads JSON Lines, whose rows are events or recorded MQTT messages.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use fogcep_model::{Time, Type, Value, Zone};

use crate::input::{find_stream, no_such_stream};
use crate::targets::{Output, RowCollector, Targets};
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_formats::json::{Json, Kind, Parser};
use fogcep_formats::record::{Delivery, row_time};
use fogcep_formats::refusal::Refusal;
use fogcep_formats::unpack::{batch, is_decoded, unpack_decoded, unpack_row};
use fogcep_formats::{CONTENT_TYPE, Header};

const NO_STREAM: &str = "no `stream` or `type` names its stream; give the input as STREAM=FILE";
pub(crate) const NO_OBJECT: &str = "not a JSON object";
/// The members that may hold a recorded message.
pub(crate) const PAYLOAD_NAMES: [&str; 3] = ["payload_base64", "payload_hex", "payload"];

#[derive(Default)]
pub(crate) struct JsonReader {
    parser: Parser,
}

impl JsonReader {
    /// Reads an object, or an array of them.
    pub(crate) fn read(
        &mut self,
        text: &str,
        line: u64,
        targets: &mut Targets,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        targets.doubts.set_line(line);
        for row in batch(self.parser.parse(text.trim()).map_err(|error| error.to_string())?) {
            if let Err(refusal) = route(row, line, targets, output) {
                output.refusals.push((line, refusal));
            }
        }
        Ok(())
    }
}

fn route(row: Json, line: u64, targets: &mut Targets, output: &mut Output) -> Result<(), Refusal> {
    if row.kind() != Kind::Object {
        return Err(NO_OBJECT.into());
    }
    let named = |name: &str| {
        find_stream(&targets.streams, name).ok_or_else(|| no_such_stream(&targets.streams, name))
    };
    if (targets.given.is_none() || is_reject(row))
        && let Some(message) = RecordedMessage::of(row)
    {
        let (payload, headers) = (&message.payload()?, &message.headers());
        let topic = message.topic.as_deref();
        let delivery = Delivery { payload, topic, arrival: arrival(row, &targets.utc)?, headers };
        if is_reject(row) {
            let own = || named(&text(row, "stream").ok_or(NO_STREAM)?).map_err(Refusal::from);
            targets.reject(targets.given.map_or_else(own, Ok)?, delivery, line, output);
        } else {
            targets.message(delivery, message.is_retained(), line, output);
        }
        return Ok(());
    }
    let stream = match targets.given {
        Some(stream) => stream,
        None => match text(row, "stream") {
            Some(name) => named(&name)?,
            None if targets.streams.len() == 1 => 0,
            None => named(&text(row, "type").ok_or(NO_STREAM)?)?,
        },
    };
    let (mapping, mut collector) =
        (&mut targets.mappings[stream], RowCollector::new(output, stream, line));
    collector.is_document = row.range().len() > MAX_MESSAGE_BYTES;
    if is_decoded(row) {
        unpack_decoded(mapping, row, &mut collector);
        collector.finish(mapping);
        return Ok(());
    }
    let arrival = match &mapping.intake.time {
        None => arrival(row, &mapping.zone)?,
        Some(from) if from.or_arrival || mapping.reads_arrival => {
            arrival(row, &mapping.zone).unwrap_or_default()
        }
        Some(_) => None,
    };
    unpack_row(mapping, row, &Delivery { arrival, ..Delivery::default() }, &mut collector);
    collector.finish(mapping);
    Ok(())
}

/// Whether `fogcep rejects` printed the row. It is then a message for one stream, even without a topic.
fn is_reject(row: Json) -> bool {
    row.exact_member("$reject").is_some()
}

fn text<'a>(row: Json<'a>, name: &str) -> Option<Cow<'a, str>> {
    row.member(name).filter(|json| json.kind() != Kind::Null)?.text()
}

pub(crate) fn arrival(row: Json, zone: &Zone) -> Result<Option<Time>, Refusal> {
    row_time(row, zone).map_err(|misfit| Refusal::misfit("time", &misfit))
}

/// A row that is an MQTT message.
pub(crate) struct RecordedMessage<'a> {
    /// Only a rejected request has none.
    pub(crate) topic: Option<Cow<'a, str>>,
    /// The member that holds the payload.
    holder: &'static str,
    row: Json<'a>,
}

impl<'a> RecordedMessage<'a> {
    pub(crate) fn of(row: Json<'a>) -> Option<Self> {
        let topic = text(row, "topic");
        if topic.is_none() && !is_reject(row) {
            return None;
        }
        let mut holders = PAYLOAD_NAMES.into_iter();
        Some(Self { topic, holder: holders.find(|name| row.member(name).is_some())?, row })
    }

    pub(crate) fn payload(&self) -> Result<Cow<'a, [u8]>, Refusal> {
        let Some(json) = self.row.member(self.holder).filter(|json| json.kind() != Kind::Null)
        else {
            return match is_reject(self.row) {
                true => Err("the node kept no payload, since it was over the limit, 1 MiB".into()),
                false => Ok(Cow::default()),
            };
        };
        let bytes = match (self.holder, json.text().ok_or("the payload has an invalid escape")?) {
            ("payload", Cow::Borrowed(text)) => return Ok(text.as_bytes().into()),
            ("payload", text) => Some(text.into_owned().into()),
            ("payload_base64", text) => BASE64.decode(&*text).ok(),
            (_, text) => match Value::parse(&text, &Type::Bytes, Zone::utc()) {
                Ok(Value::Bytes(bytes)) => Some(bytes.to_vec()),
                _ => text.is_empty().then(Vec::new),
            },
        };
        Ok(bytes.ok_or_else(|| format!("`{}` is not in that encoding", self.holder))?.into())
    }

    /// The row's `headers`, or the properties of MQTT 5 as `mosquitto_sub -F %j` prints them.
    pub(crate) fn headers(&self) -> Vec<Header> {
        let properties = self.row.exact_member("properties");
        let [media, pairs] = ["content-type", "user-properties"].map(|it| properties?.member(it));
        let pairs = pairs.or(self.row.exact_member("headers")).into_iter().flat_map(batch);
        let pairs = pairs.filter(|json| json.kind() == Kind::Object).flat_map(Json::members);
        let all = media.map(|value| (CONTENT_TYPE.into(), value)).into_iter().chain(pairs);
        all.filter_map(|(name, value)| Some((name.into(), value.text()?.into()))).collect()
    }

    pub(crate) fn is_retained(&self) -> bool {
        let flag = text(self.row, "retained").or_else(|| text(self.row, "retain"));
        matches!(flag.as_deref(), Some("true" | "1"))
    }
}
