//! Streams, and how messages become their events.

use std::sync::Arc;

use super::Expr;
use crate::{Duration, Field, Name};

/// A named sequence of events.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    /// Unique among streams, tables and rules.
    pub name: Name,
    /// What each event holds besides its time.
    pub fields: Arc<[Field]>,
    /// Where the events come from.
    pub source: Source,
}

impl Stream {
    /// How messages are decoded, if this stream takes any.
    pub fn intake(&self) -> Option<&Intake> {
        match &self.source {
            Source::Intake(intake) => Some(intake),
            Source::Schedule { .. } | Source::Results => None,
        }
    }
}

/// Where a stream's events come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Messages and rows of files.
    Intake(Box<Intake>),
    /// The calendar. The engine makes these ticks itself.
    Schedule {
        /// When it ticks.
        cron: Cron,
        /// The IANA zone of those local times; UTC if none.
        zone: Option<Name>,
    },
    /// A rule of that name which runs elsewhere: see [`Program::part`](super::Program::part).
    Results,
}

/// The clauses of a `STREAM` that takes input.
#[derive(Clone, Debug, PartialEq)]
pub struct Intake {
    /// For each field, an expression of its type over [`Raw`] pieces.
    pub values: Vec<Expr>,
    /// `TIME FROM`.
    pub time: Option<TimeFrom>,
    /// The IANA zone of times that name none; UTC if none.
    pub zone: Option<Name>,
    /// MQTT topic filters.
    pub topics: Vec<Name>,
    /// Whether retained messages delivered on subscribing are events.
    pub retained: bool,
    /// How a message is read.
    pub format: Format,
    /// `EACH`: the array or object whose children are the events. An empty path is `$payload`.
    pub each: Option<Vec<PathStep>>,
    /// `WHERE`, over the declared fields as source 0 and over raw pieces.
    pub filter: Option<Expr>,
    /// How long a live event may trail its node's clock.
    pub late: Duration,
    /// `CORRECT FOR`: how late an event may be and still count. By default, the node's retention.
    pub correct_for: Option<Duration>,
    /// Whether repeats of an event are dropped at its origin.
    pub distinct: bool,
    /// `ROAMING`: its keys move between gateways, so none has a home.
    pub roaming: bool,
    /// `SENSOR … AT …`.
    pub sensor: Option<Sensor>,
}

/// `TIME FROM expr [AS 'layout'] [OR ARRIVAL]`.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeFrom {
    /// A TIME; or a TEXT if there is a layout.
    pub value: Expr,
    /// The layout of the text, in strftime's notation.
    pub layout: Option<Name>,
    /// Whether an unusable time gives way to the arrival time.
    pub or_arrival: bool,
}

/// Which field names a device, and which locates it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sensor {
    /// The number of the field that names it.
    pub id: usize,
    /// The number of a POINT field.
    pub place: usize,
}

/// How a message's bytes are read.
#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    /// An object, an array of them, or a bare value.
    Json,
    /// An event a line, without a header.
    Csv {
        /// The byte between cells.
        separator: u8,
        /// The names of a line's cells, in order.
        columns: Vec<Name>,
    },
    /// InfluxDB's line protocol.
    Line,
    /// A SenML pack in JSON.
    Senml,
    /// A structured CloudEvent in JSON, or a batch of them.
    CloudEvents,
    /// Sparkplug B.
    Sparkplug,
    /// An XML document.
    Xml,
    /// The named groups of this regular expression.
    Regex(Name),
}

impl Format {
    /// Whether it has a place for an event's time, which serves where there is no `TIME FROM`.
    pub fn has_time(&self) -> bool {
        matches!(self, Self::Line | Self::Senml | Self::CloudEvents | Self::Sparkplug)
    }
}

/// A piece of a message, or of what is known about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Raw {
    /// `ENERGY.Power`, `rxInfo[0].rssi`, `$payload[0]`, or a column of a file. Never empty.
    Path(Vec<PathStep>),
    /// `$payload`.
    Payload,
    /// `$topic`.
    Topic,
    /// `$topic[n]`.
    TopicLevel(usize),
    /// `$file`.
    File,
    /// `$node.name`.
    NodeName,
    /// `$node.LABEL`.
    NodeLabel(Name),
    /// `$arrival`.
    Arrival,
    /// `$key`: the name of the member that `EACH` is at.
    Key,
    /// `$index`: the position of the element that `EACH` is at, from 0.
    Index,
}

/// One step into a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PathStep {
    /// A member of an object.
    Member(Name),
    /// An element of an array.
    Index(usize),
    /// `[$key]`.
    EachKey,
    /// `[$index]`.
    EachIndex,
    /// `.*`, which stands only in the path of `EACH`: every member or element.
    All,
}

/// Five cron fields as bit sets: bit n is set if the value n is listed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cron {
    /// 0 to 59.
    pub minutes: u64,
    /// 0 to 23.
    pub hours: u32,
    /// 1 to 31.
    pub days: u32,
    /// 1 to 12.
    pub months: u16,
    /// 0 (Sunday) to 6.
    pub weekdays: u8,
    /// Cron's oddity: with both day fields restricted, a date need match only one of them.
    pub either_day: bool,
}
