//! The raw material of one event.

use fogcep_model::eval::Misfit;
use fogcep_model::rules::Raw;
use fogcep_model::{Point, Time, Type, Value, Zone};

use crate::json::{Json, Kind};

/// The fields that give a row's time where there is no `TIME FROM`, and a message's arrival.
/// The last is what `mosquitto_sub -F %j` prints.
pub(crate) const TIME_NAMES: [&str; 4] = ["ts", "time", "timestamp", "tst"];

/// A message, an element of one, or a row of a file.
pub(crate) trait Record {
    /// That piece as a value of `ty`; null if there is no such piece.
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit>;

    /// That piece, if [`Record::read`] would only [parse](Value::parse) it. This way needs no
    /// memory of its own.
    fn plain_text(&self, _: &Raw) -> Option<&str> {
        None
    }

    /// The time that its format gives it, if any.
    fn stamp(&self, _: &Zone) -> Result<Option<Time>, Misfit> {
        Ok(None)
    }
}

/// A message as it came. It has no paths.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delivery<'a> {
    pub(crate) payload: &'a [u8],
    pub(crate) topic: Option<&'a str>,
    pub(crate) arrival: Option<Time>,
}

impl Record for Delivery<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let text = |text: Option<&str>| Value::parse(text.unwrap_or_default(), ty, zone);
        match raw {
            Raw::Payload if *ty == Type::Bytes => Ok(Value::Bytes(self.payload.into())),
            Raw::Payload => text(Some(message_text(self.payload)?.trim())),
            Raw::Topic | Raw::TopicLevel(_) => text(self.plain_text(raw)),
            Raw::Arrival => Ok(Value::from(self.arrival).cast(ty, zone).unwrap_or_default()),
            Raw::Path(_) | Raw::File | Raw::NodeName | Raw::NodeLabel(_) => Ok(Value::Null),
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

/// A payload without a byte order mark, line end, or the terminator that C firmware may send.
#[inline]
pub(crate) fn message_text(payload: &[u8]) -> Result<&str, Misfit> {
    Ok(utf8(without_mark(payload))?.trim_end_matches(['\0', '\r', '\n']))
}

#[inline]
pub(crate) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Misfit> {
    str::from_utf8(bytes).map_err(|_| Misfit::new(&String::from_utf8_lossy(bytes), "is not UTF-8"))
}

pub(crate) fn json_value(json: Json, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
    let text = json.text().ok_or_else(|| Misfit::new(json.source(), "has an invalid escape"))?;
    match (json.kind(), ty) {
        (Kind::Null, _) => Ok(Value::Null),
        (_, Type::Text) => Ok((*text).into()),
        (Kind::Object, Type::Point) => point(json).map(Value::Point).ok_or_else(|| {
            Misfit::new(&text, "is not a POINT, which has `lat` and `lon`, or `coordinates`")
        }),
        _ => Value::parse(&text, ty, zone),
    }
}

/// The time in a member, if there is one.
pub(crate) fn json_time(member: Option<Json>, zone: &Zone) -> Result<Option<Time>, Misfit> {
    let value = member.map(|json| json_value(json, &Type::Time, zone)).transpose()?;
    Ok(if let Some(Value::Time(time)) = value { Some(time) } else { None })
}

/// The time of a row of JSON Lines, by the first of [`TIME_NAMES`] that it has.
pub(crate) fn row_time(row: Json, zone: &Zone) -> Result<Option<Time>, Misfit> {
    json_time(TIME_NAMES.iter().find_map(|name| row.member(name)), zone)
}

/// `{"lat": 56.1, "lon": 10.2}`, or GeoJSON.
fn point(json: Json) -> Option<Point> {
    let number = |json: Json| json.text()?.parse().ok();
    if let Some(coordinates) = json.member("coordinates").filter(|c| c.kind() == Kind::Array) {
        let mut numbers = coordinates.children().map(number);
        let (longitude, latitude) = (numbers.next()??, numbers.next()??);
        return Point::new(latitude, longitude);
    }
    named_point(|name| number(json.member(name)?))
}

/// The point whose latitude and longitude go by their usual names.
pub(crate) fn named_point(number: impl Fn(&str) -> Option<f64>) -> Option<Point> {
    let named = |names: &[&str]| names.iter().find_map(|name| number(name));
    Point::new(named(&["lat", "latitude"])?, named(&["lon", "lng", "longitude"])?)
}
