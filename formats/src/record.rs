//! The raw material of one event.

use fogcep_language::eval::Misfit;
use fogcep_language::rules::Raw;
use fogcep_language::{Point, Time, Type, Value, Zone};

use crate::json::{Json, Kind};

/// A message, an element of one, or a row of a file.
pub(crate) trait Record {
    /// That piece as a value of `ty`; null if there is no such piece.
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit>;
}

/// A message that is JSON, a bare word or plain bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct JsonRecord<'a> {
    pub(crate) payload: &'a [u8],
    /// The parsed payload, or one element if it is an array.
    pub(crate) message: Option<Json<'a>>,
    /// The element that `EACH` is at.
    pub(crate) element: Option<Json<'a>>,
    pub(crate) topic: Option<&'a str>,
    pub(crate) arrival: Option<Time>,
}

impl Record for JsonRecord<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let text = |text: Option<&str>| Value::parse(text.unwrap_or_default(), ty, zone);
        match raw {
            Raw::Path(path) => {
                let found = self.element.and_then(|element| element.at(path));
                let found = found.or_else(|| self.message?.at(path));
                found.map_or(Ok(Value::Null), |json| json_value(json, ty, zone))
            }
            Raw::Payload if *ty == Type::Bytes => Ok(Value::Bytes(self.payload.into())),
            Raw::Payload => match self.element.or(self.message) {
                Some(json) => json_value(json, ty, zone),
                None => text(Some(utf8(self.payload)?.trim())),
            },
            Raw::Topic => text(self.topic),
            Raw::TopicLevel(n) => text(self.topic.and_then(|topic| topic.split('/').nth(*n))),
            Raw::Arrival => Ok(Value::from(self.arrival).cast(ty, zone).unwrap_or_default()),
            Raw::File | Raw::NodeName | Raw::NodeLabel(_) => Ok(Value::Null),
        }
    }
}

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

/// `{"lat": 56.1, "lon": 10.2}`, or GeoJSON.
fn point(json: Json) -> Option<Point> {
    let number = |json: Json| json.text()?.parse().ok();
    if let Some(coordinates) = json.member("coordinates").filter(|c| c.kind() == Kind::Array) {
        let mut numbers = coordinates.children().map(number);
        let (longitude, latitude) = (numbers.next()??, numbers.next()??);
        return Point::new(latitude, longitude);
    }
    let named = |names: &[&str]| names.iter().find_map(|name| number(json.member(name)?));
    Point::new(named(&["lat", "latitude"])?, named(&["lon", "lng", "longitude"])?)
}
