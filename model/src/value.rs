//! Types, and values of them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Duration, Time};

/// The name of a stream, rule, table, field or node. Cheap to clone.
pub type Name = Arc<str>;

/// The type of a field or an expression. Every type admits null.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A 64-bit integer.
    Int,
    /// A finite 64-bit float.
    Float,
    /// UTF-8 text.
    Text,
    /// True or false.
    Bool,
    /// An instant.
    Time,
    /// A place on Earth.
    Point,
    /// The difference of two instants.
    Duration,
    /// What `from_hex` and `from_base64` give.
    Bytes,
    /// What `list` and a repeated variable give.
    List(Arc<Type>),
    /// A whole event, as a pattern without `RETURN` gives it.
    Record(Arc<[Field]>),
}

/// As a rule spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Int => "INT",
            Self::Float => "FLOAT",
            Self::Text => "TEXT",
            Self::Bool => "BOOL",
            Self::Time => "TIME",
            Self::Point => "POINT",
            Self::Duration => "DURATION",
            Self::Bytes => "BYTES",
            Self::List(item) => return write!(f, "LIST of {item}"),
            Self::Record(_) => "EVENT",
        })
    }
}

/// A named, typed column of a stream, a table or a rule's results.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// The name as declared.
    pub name: Name,
    /// The type of its values.
    pub ty: Type,
}

/// A place on Earth, in degrees.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// North of the equator, from -90 to 90.
    pub latitude: f64,
    /// East of Greenwich, from -180 to 180.
    pub longitude: f64,
}

impl Point {
    /// The point, if it is on Earth.
    pub fn new(latitude: f64, longitude: f64) -> Option<Self> {
        (latitude.abs() <= 90.0 && longitude.abs() <= 180.0).then_some(Self { latitude, longitude })
    }
}

/// One value of any [`Type`].
///
/// `Eq`, `Ord` and `Hash` are those of a *key*: null equals null and sorts first, and the two
/// zeros of a float are one. SQL's comparisons, where null is unknown, are functions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is the `Type` of its name")]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Bool(bool),
    Time(Time),
    Point(Point),
    Duration(Duration),
    Bytes(Arc<[u8]>),
    List(Arc<[Value]>),
    Record(Arc<[(Name, Value)]>),
}

impl Value {
    /// Whether there is no value.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::Bool(_) => 4,
            Self::Time(_) => 5,
            Self::Point(_) => 6,
            Self::Duration(_) => 7,
            Self::Bytes(_) => 8,
            Self::List(_) => 9,
            Self::Record(_) => 10,
        }
    }
}

/// What `CAST(… AS TEXT)` gives: a duration in seconds, a point in WKT, bytes in hexadecimal.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index: usize| if index == 0 { "" } else { ", " };
        match self {
            Self::Null => f.pad("null"),
            Self::Int(int) => int.fmt(f),
            Self::Float(float) if *float == 0.0 || (1e-7..1e21).contains(&float.abs()) => {
                one_zero(*float).fmt(f)
            }
            Self::Float(float) => write!(f, "{float:e}"),
            Self::Text(text) => f.pad(text),
            Self::Bool(truth) => truth.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::Point(point) => write!(f, "POINT({} {})", point.longitude, point.latitude),
            Self::Duration(duration) => duration.seconds().fmt(f),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_str("]")
            }
            Self::Record(fields) => {
                f.write_str("{")?;
                for (index, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}{name}: {value}", comma(index))?;
                }
                f.write_str("}")
            }
        }
    }
}

/// Adding zero turns -0.0 into 0.0 and changes nothing else.
fn one_zero(float: f64) -> f64 {
    float + 0.0
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        let floats = |a: f64, b: f64| one_zero(a).total_cmp(&one_zero(b));
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => floats(*a, *b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Point(a), Self::Point(b)) => {
                floats(a.latitude, b.latitude).then(floats(a.longitude, b.longitude))
            }
            (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            (Self::Record(a), Self::Record(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bits = |float: f64| one_zero(float).to_bits();
        match self {
            Self::Null => state.write_u8(0),
            Self::Int(int) => int.hash(state),
            Self::Float(float) => bits(*float).hash(state),
            Self::Text(text) => text.hash(state),
            Self::Bool(truth) => truth.hash(state),
            Self::Time(time) => time.hash(state),
            Self::Point(point) => (bits(point.latitude), bits(point.longitude)).hash(state),
            Self::Duration(duration) => duration.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::List(items) => items.hash(state),
            Self::Record(fields) => fields.hash(state),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    i64 => Int, i32 => Int, bool => Bool, &str => Text, String => Text,
    Time => Time, Point => Point, Duration => Duration
);

/// NaN and the infinities are null.
impl From<f64> for Value {
    fn from(float: f64) -> Self {
        if float.is_finite() { Self::Float(float) } else { Self::Null }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
