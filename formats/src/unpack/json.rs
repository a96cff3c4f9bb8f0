//! `FORMAT json` and `FORMAT cloudevents`.

use std::cell::RefCell;

use fogcep_model::eval::Misfit;
use fogcep_model::rules::{PathStep, Raw};
use fogcep_model::{Time, Type, Value, Zone};

use super::emitter::{Collector, Emitter, Step};
use crate::json::{Json, Kind, Parser};
use crate::mapping::path_text;
use crate::record::{Delivery, Record, json_time, json_value, message_text};

/// Up to this size, finding a piece again costs less than caching it.
const SMALL_MESSAGE_BYTES: usize = 1 << 10;

pub(super) fn unpack(
    delivery: &Delivery,
    parser: &mut Parser,
    out: &mut Emitter<impl Collector>,
) -> Step {
    if out.mapping.reads_bytes() {
        return message(delivery, None, out);
    }
    let text = message_text(delivery.payload)?;
    let text = text.trim();
    match parser.parse(text) {
        _ if text.is_empty() => Ok(()),
        Ok(json) if json.kind() == Kind::Array => {
            json.children().try_for_each(|json| message(delivery, Some(json), out))
        }
        Ok(json) => message(delivery, Some(json), out),
        Err(error) if text.starts_with(['{', '[']) => Err(error.to_string().into()),
        Err(_) => message(delivery, None, out),
    }
}

/// Parses a payload that must be JSON, and passes it on unless it is blank.
pub(super) fn parsed(
    delivery: &Delivery,
    parser: &mut Parser,
    then: impl FnOnce(Json) -> Step,
) -> Step {
    match message_text(delivery.payload)?.trim() {
        "" => Ok(()),
        text => then(parser.parse(text).map_err(|error| error.to_string())?),
    }
}

/// Iterates over an array's elements, or yields any other value once.
pub fn batch(json: Json) -> impl Iterator<Item = Json> {
    let is_array = json.kind() == Kind::Array;
    json.children().take_while(move |_| is_array).chain((!is_array).then_some(json))
}

pub(super) fn message(
    delivery: &Delivery,
    message: Option<Json>,
    out: &mut Emitter<impl Collector>,
) -> Step {
    let outer = &Outer::new(message);
    each(|path| message?.at(path), |element| JsonRecord { delivery, outer, element }, out)
}

pub(super) fn cloud_events(
    delivery: &Delivery,
    json: Json,
    out: &mut Emitter<impl Collector>,
) -> Step {
    batch(json).try_for_each(|envelope| {
        if envelope.kind() != Kind::Object {
            return out
                .refuse(Misfit::new(envelope.source(), "is not a CloudEvent, a JSON object"));
        }
        let data = envelope.exact_member("data");
        let find = |path: &[PathStep]| data.and_then(|data| data.at(path)).or(envelope.at(path));
        let stamp = &json_time(envelope.member("time"), &out.mapping.zone);
        let [data, envelope] = &[data, Some(envelope)].map(Outer::new);
        let record = |element| CloudEvent {
            data: JsonRecord { delivery, outer: data, element },
            envelope: JsonRecord { delivery, outer: envelope, element },
            stamp,
        };
        each(find, record, out)
    })
}

/// Emits a record for each element that `EACH` finds, or one for the message if there is no `EACH`.
fn each<'a, R: Record>(
    find: impl Fn(&[PathStep]) -> Option<Json<'a>>,
    record: impl Fn(Option<Json<'a>>) -> R,
    out: &mut Emitter<impl Collector>,
) -> Step {
    let Some(path) = &out.mapping.intake.each else { return out.event(&record(None)) };
    match find(path).map(|found| (found.kind(), found)) {
        None | Some((Kind::Null, _)) => Ok(()),
        Some((Kind::Array, array)) => {
            array.children().try_for_each(|element| out.event(&record(Some(element))))
        }
        Some(_) => {
            out.refuse_own(&record(None), format!("EACH: `{}` is not an array", path_text(path)))
        }
    }
}

/// `None` means that the message has no such piece.
type Piece = Option<Result<Value, Misfit>>;

/// The message around the elements of `EACH`. Every element may read the same outer pieces, so a
/// large message caches them to avoid quadratic time.
struct Outer<'a> {
    json: Option<Json<'a>>,
    known: RefCell<Vec<(Vec<PathStep>, Type, Piece)>>,
}

impl<'a> Outer<'a> {
    fn new(json: Option<Json<'a>>) -> Self {
        Self { json, known: RefCell::default() }
    }

    fn read(&self, path: &[PathStep], ty: &Type, zone: &Zone) -> Piece {
        self.json?.at(path).map(|json| json_value(json, ty, zone))
    }

    fn recall(&self, path: &[PathStep], ty: &Type, zone: &Zone) -> Piece {
        let mut known = self.known.borrow_mut();
        if let Some((.., piece)) = known.iter().find(|own| own.0 == path && own.1 == *ty) {
            return piece.clone();
        }
        let piece = self.read(path, ty, zone);
        known.push((path.into(), ty.clone(), piece.clone()));
        piece
    }
}

/// A message that is JSON, a bare word or plain bytes.
struct JsonRecord<'a> {
    delivery: &'a Delivery<'a>,
    outer: &'a Outer<'a>,
    /// The current element of `EACH`.
    element: Option<Json<'a>>,
}

impl JsonRecord<'_> {
    fn recalls(&self) -> bool {
        let is_large = |json: Json| json.range().len() > SMALL_MESSAGE_BYTES;
        self.element.is_some() && self.outer.json.is_some_and(is_large)
    }

    fn at(&self, path: &[PathStep], ty: &Type, zone: &Zone) -> Piece {
        match self.element.and_then(|element| element.at(path)) {
            Some(json) => Some(json_value(json, ty, zone)),
            None if self.recalls() => self.outer.recall(path, ty, zone),
            None => self.outer.read(path, ty, zone),
        }
    }
}

impl Record for JsonRecord<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let piece = match raw {
            Raw::Path(path) => self.at(path, ty, zone),
            Raw::Payload if *ty != Type::Bytes => self.at(&[], ty, zone),
            _ => None,
        };
        piece.unwrap_or_else(|| self.delivery.read(raw, ty, zone))
    }

    #[inline(always)]
    fn plain_text(&self, raw: &Raw) -> Option<&str> {
        let Raw::Path(path) = raw else { return self.delivery.plain_text(raw) };
        match self.element.and_then(|element| element.at(path)) {
            Some(json) => json.plain_text(),
            None if self.recalls() => None,
            None => self.outer.json?.at(path)?.plain_text(),
        }
    }
}

struct CloudEvent<'a> {
    data: JsonRecord<'a>,
    envelope: JsonRecord<'a>,
    stamp: &'a Result<Option<Time>, Misfit>,
}

impl Record for CloudEvent<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let piece = if let Raw::Path(path) = raw { self.data.at(path, ty, zone) } else { None };
        piece.unwrap_or_else(|| self.envelope.read(raw, ty, zone))
    }

    fn stamp(&self, _: &Zone) -> Result<Option<Time>, Misfit> {
        self.stamp.clone()
    }
}
