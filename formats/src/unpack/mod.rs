//! The events in a payload, by its stream's `FORMAT`.

mod body;
pub(crate) mod csv;
mod decoded;
mod emitter;
pub(crate) mod fields;
mod json;
pub(crate) mod line;
mod regex;
mod senml;
mod sparkplug;
pub(crate) mod xml;

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use fogcep_model::rules::Format;

use crate::MAX_MESSAGE_BYTES;
use crate::json::{Json, Parser};
use crate::record::{Delivery, message_text};
use crate::refusal::Refusal;
use crate::shape::Shape;
pub(crate) use decoded::is_decoded;
pub(crate) use emitter::Sink;
use emitter::{Emitter, Step, Stop};
use fields::Fields;
pub(crate) use json::batch;
pub(crate) use senml::is_senml;
pub(crate) use sparkplug::NAMESPACE;
pub use sparkplug::{Births, SavedBirths, subscriptions};

pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Finds the events in payloads. Keeps its memory from one to the next.
#[derive(Default)]
pub(crate) struct Unpacker {
    pub(crate) births: Births,
    parser: Parser,
    fields: Fields,
}

impl Unpacker {
    /// Notes what a message declares for later ones, whether or not a stream subscribes to it.
    pub(crate) fn hear<'a>(
        &mut self,
        mut shapes: impl Iterator<Item = &'a Shape>,
        delivery: Delivery,
        retained: bool,
    ) {
        if shapes.any(|shape| matches!(shape.intake.format, Format::Sparkplug)) {
            sparkplug::learn(&mut self.births, delivery, retained);
        }
    }

    /// Gives the sink each event in the payload, and tells how many bytes they take.
    pub(crate) fn payload(
        &mut self,
        shape: &mut Shape,
        delivery: Delivery,
        sink: &mut impl Sink,
    ) -> usize {
        let Self { births, parser, fields } = self;
        Emitter::run(shape, delivery.arrival, sink, |out| {
            if delivery.payload.len() > MAX_MESSAGE_BYTES {
                // An inlet cuts a huge message short, so its size is not known here.
                return Err("the message is over the limit, 1 MiB".into());
            }
            let shape = out.shape;
            let payload = match shape.reads_bytes() {
                true => delivery.payload.into(),
                false => {
                    let inflated = gunzipped(delivery.payload, MAX_MESSAGE_BYTES);
                    out.charge(match &inflated {
                        Ok(Cow::Borrowed(_)) => 0,
                        Ok(Cow::Owned(bytes)) => bytes.len(),
                        Err(_) => MAX_MESSAGE_BYTES,
                    })?;
                    inflated?
                }
            };
            let delivery = &Delivery { payload: &payload, ..delivery };
            match &shape.intake.format {
                _ if payload.is_empty() => Ok(()),
                Format::Json => json::unpack(delivery, parser, out),
                Format::CloudEvents => parsed(delivery, parser)?
                    .map_or(Ok(()), |json| json::cloud_events(delivery, json, out)),
                Format::Senml => parsed(delivery, parser)?
                    .map_or(Ok(()), |json| senml::unpack(delivery, json, fields, out)),
                Format::Csv { separator, columns } => {
                    csv::unpack(delivery, *separator, columns, fields, out)
                }
                Format::Line => out.lines(delivery, fields, None, line::parse),
                Format::Regex(_) => regex::unpack(delivery, fields, out),
                Format::Sparkplug => sparkplug::unpack(delivery, births, fields, out),
                Format::Xml => xml::unpack(delivery, out),
            }
        })
    }
}

/// Gives the sink each event in a row of JSON Lines.
pub(crate) fn unpack_row(shape: &mut Shape, row: Json, delivery: &Delivery, sink: &mut impl Sink) {
    Emitter::run(shape, delivery.arrival, sink, |out| json::message(delivery, Some(row), out));
}

/// Gives the sink the event of a row that [is decoded](is_decoded).
pub(crate) fn unpack_decoded(shape: &mut Shape, row: Json, sink: &mut impl Sink) {
    Emitter::run(shape, None, sink, |out| out.decoded(row));
}

/// A payload that must be JSON, unless it is blank.
fn parsed<'a>(delivery: &Delivery<'a>, parser: &'a mut Parser) -> Result<Option<Json<'a>>, Stop> {
    match message_text(delivery.payload)?.trim() {
        "" => Ok(None),
        text => Ok(Some(parser.parse(text).map_err(|error| error.to_string())?)),
    }
}

/// The bytes themselves, unless they are gzip.
#[inline]
pub(crate) fn gunzipped(bytes: &[u8], limit_bytes: usize) -> Result<Cow<'_, [u8]>, Refusal> {
    match bytes.starts_with(&GZIP_MAGIC) {
        true => inflated(MultiGzDecoder::new(bytes), limit_bytes).map(Cow::Owned),
        false => Ok(bytes.into()),
    }
}

fn inflated(decoder: impl Read, limit_bytes: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    match decoder.take(limit_bytes as u64 + 1).read_to_end(&mut bytes) {
        Ok(count) if count <= limit_bytes => Ok(bytes),
        Ok(_) => {
            Err(format!("it decompresses to over the limit, {} MiB", limit_bytes >> 20).into())
        }
        Err(error) => Err(format!("it cannot be decompressed: {error}").into()),
    }
}
