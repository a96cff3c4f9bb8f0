//! Records: the raw input from which one event is made.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use fogcep_model::eval::Misfit;
use fogcep_model::rules::{PathStep, Raw};
use fogcep_model::{Point, Time, Type, Value, Zone};
use fogcep_text::NotText;

use crate::broker::Header;
use crate::json::{Json, Kind};
use crate::refusal::sketch;

/// The fields that give a row's time where the stream has no `TIME FROM`, and a recorded message's
/// arrival. `mosquitto_sub -F %j` prints `tst`.
pub const TIME_NAMES: [&str; 4] = ["ts", "time", "timestamp", "tst"];

/// A message, an element of one, or a row of a file. A *piece* is a part of a record that a stream
/// can read, such as a JSON path or a level of the topic.
pub trait Record {
    /// Reads a piece as a value of `ty`. A missing piece is null.
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit>;

    /// Borrows a piece's text, if [`Record::read`] would only [parse](Value::parse) that text. This
    /// lets the common case avoid an allocation.
    fn plain_text(&self, _: &Raw) -> Option<&str> {
        None
    }

    /// Whether the record has a piece at that path, be it null.
    fn has(&self, _: &[PathStep]) -> bool {
        true
    }

    /// Whether the record says that a piece is a text. A cell does not say what it is.
    fn is_string(&self, _: &Raw) -> bool {
        false
    }

    /// The record as it was written, or else its name, if that is at hand. A refusal sketches it.
    fn source(&self) -> Option<&str> {
        None
    }

    /// The timestamp that the format gives the record, if any.
    fn stamp(&self, _: &Zone) -> Result<Option<Time>, Misfit> {
        Ok(None)
    }
}

/// A message as it arrived. As a record it offers `$payload`, `$topic` and `$arrival`.
#[derive(Clone, Copy, Default)]
pub struct Delivery<'a> {
    /// The message's bytes.
    pub payload: &'a [u8],
    /// Only a message from a broker has a topic.
    pub topic: Option<&'a str>,
    /// When a node received the message, if that is known.
    pub arrival: Option<Time>,
    /// What came beside the payload.
    pub headers: &'a [Header],
}

impl Record for Delivery<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let text = |text: Option<&str>| Value::parse(text.unwrap_or_default(), ty, zone);
        match raw {
            Raw::Payload if *ty == Type::Bytes => Ok(Value::Bytes(self.payload.into())),
            Raw::Payload => text(Some(message_text(self.payload)?.trim())),
            Raw::Topic | Raw::TopicLevel(_) => text(self.plain_text(raw)),
            Raw::Arrival => Ok(Value::from(self.arrival).cast(ty, zone).unwrap_or_default()),
            _ => Ok(Value::Null),
        }
    }

    fn plain_text(&self, raw: &Raw) -> Option<&str> {
        match raw {
            Raw::Topic => self.topic,
            Raw::TopicLevel(level) => self.topic?.split(['/']).nth(*level),
            _ => None,
        }
    }
}

/// A payload as text, without the line end or the NUL that C firmware may send after it.
#[inline]
pub fn message_text(payload: &[u8]) -> Result<Cow<'_, str>, Misfit> {
    const ENDS: [char; 3] = ['\0', '\r', '\n'];
    Ok(match fogcep_text::decode(payload).map_err(not_text)? {
        Cow::Borrowed(text) => text.trim_end_matches(ENDS).into(),
        Cow::Owned(text) => text.trim_end_matches(ENDS).to_owned().into(),
    })
}

/// A payload as bytes that can be cut at line feeds. Faulty UTF-8 is passed on as it is, so that
/// a fault costs only its own line.
pub(crate) fn utf8_lines(payload: &[u8]) -> Result<Cow<'_, [u8]>, Misfit> {
    match fogcep_text::decode(payload) {
        Ok(Cow::Borrowed(text)) => Ok(text.as_bytes().into()),
        Ok(Cow::Owned(text)) => Ok(text.into_bytes().into()),
        Err(error) if error.encoding == UTF_8 => Ok(without_mark(payload).into()),
        Err(error) => Err(not_text(error)),
    }
}

/// Drops a byte order mark, which joined files also have at the start of later lines.
#[inline]
pub(crate) fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

/// Quotes bytes that are not text.
#[cold]
pub fn not_text(error: NotText) -> Misfit {
    Misfit::new(&error.lossy, &format!("is not {}", error.encoding.name()))
}

/// Reads a JSON value as a value of `ty`.
pub fn json_value(json: Json, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
    let text = json.text().ok_or_else(|| Misfit::new(json.source(), "has an invalid escape"))?;
    match (json.kind(), ty) {
        (Kind::Null, _) => Ok(Value::Null),
        (_, Type::Text) => Ok((*text).into()),
        (Kind::Object, Type::Point) => point(json).map(Value::Point).ok_or_else(|| {
            Misfit::new(
                &sketch(&text),
                "is not a POINT, which has `lat` and `lon`, or `coordinates`",
            )
        }),
        // The sketch fits no better, and its misfit quotes none of the values.
        (Kind::Object | Kind::Array, _) => Value::parse(&text, ty, zone)
            .map_err(|misfit| Value::parse(&sketch(&text), ty, zone).err().unwrap_or(misfit)),
        _ => Value::parse(&text, ty, zone),
    }
}

/// Reads the time in a member, if there is a member and it is not null.
pub fn json_time(member: Option<Json>, zone: &Zone) -> Result<Option<Time>, Misfit> {
    let value = member.map(|json| json_value(json, &Type::Time, zone)).transpose()?;
    Ok(if let Some(Value::Time(time)) = value { Some(time) } else { None })
}

/// Reads the time of a row of JSON Lines from the first of [`TIME_NAMES`] that the row has.
pub fn row_time(row: Json, zone: &Zone) -> Result<Option<Time>, Misfit> {
    json_time(TIME_NAMES.iter().find_map(|name| row.member(name)), zone)
}

/// Reads `{"lat": 56.1, "lon": 10.2}`, or a GeoJSON point.
fn point(json: Json) -> Option<Point> {
    let number = |json: Json| json.text()?.parse().ok();
    if let Some(coordinates) = json.member("coordinates").filter(|c| c.kind() == Kind::Array) {
        let mut numbers = coordinates.children().map(number);
        let (longitude, latitude) = (numbers.next()??, numbers.next()??);
        return Point::new(latitude, longitude);
    }
    named_point(|name| number(json.member(name)?))
}

/// Builds a point from the members that have the usual names for latitude and longitude.
pub(crate) fn named_point(number: impl Fn(&str) -> Option<f64>) -> Option<Point> {
    let named = |names: &[&str]| names.iter().find_map(|name| number(name));
    Point::new(named(&["lat", "latitude"])?, named(&["lon", "lng", "longitude"])?)
}
