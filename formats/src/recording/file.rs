//! One file, read a chunk at a time.

use std::sync::Arc;

use fogcep_engine::columns::{EventId, Events, Origin};
use fogcep_language::rules::Stream;
use fogcep_language::{Duration, Name, Time, Value};

use super::csv::CsvReader;
use super::input::File;
use super::jsonl::JsonReader;
use super::window::Window;
use super::{Error, Options, RejectedRow, Report};
use crate::MAX_MESSAGE_BYTES;
use crate::message::{OwnTime, Sink, Unpacker};
use crate::record::JsonRecord;
use crate::shape::{Refusal, Shape};

/// The fields that give a row's time where there is no `TIME FROM`, and a message's arrival.
/// The last is what `mosquitto_sub -F %j` prints.
pub(super) const TIME_NAMES: [&str; 4] = ["ts", "time", "timestamp", "tst"];
pub(super) const TOO_LONG: &str = "the row is over the limit, 1 MiB";
/// How far ahead of its arrival a node lets an event be.
const MAX_AHEAD: Duration = Duration::from_seconds(60);

/// The streams that a file's rows can go to.
pub(super) struct Targets {
    pub(super) streams: Arc<[Arc<Stream>]>,
    /// One for each stream.
    pub(super) shapes: Vec<Shape>,
    /// The stream of all rows, if the input names one.
    pub(super) given: Option<usize>,
}

/// Where the rows of one chunk go.
pub(super) struct Output<'a> {
    /// One entry for each stream.
    pub(super) events: &'a mut [Events],
    pub(super) origin: Origin,
    pub(super) report: &'a mut Report,
    /// With their lines, in any order.
    pub(super) refusals: Vec<(u64, Refusal)>,
}

enum Format {
    Csv(Box<CsvReader>),
    Json(JsonReader),
}

pub(super) struct FileReader {
    name: Name,
    origin: Origin,
    strict: bool,
    window: Window,
    targets: Targets,
    /// None until the first line that is not blank.
    format: Option<Format>,
}

impl FileReader {
    pub(super) fn open(
        file: &File,
        streams: &Arc<[Arc<Stream>]>,
        options: &Options,
    ) -> Result<Self, Error> {
        let window = file.open().and_then(|source| Window::open(source, options.progress.clone()));
        let shapes = streams.iter().filter_map(|stream| Shape::new(stream, &file.surroundings));
        Ok(Self {
            name: file.name.clone(),
            origin: file.origin,
            strict: options.strict,
            window: window.map_err(|error| failure(&file.name, error))?,
            targets: Targets {
                streams: streams.clone(),
                shapes: shapes.collect(),
                given: file.stream,
            },
            format: None,
        })
    }

    /// Appends the events of the next chunk, and says whether more follow.
    pub(super) fn read(
        &mut self,
        events: &mut [Events],
        report: &mut Report,
    ) -> Result<bool, Error> {
        let mut output = Output { events, origin: self.origin, report, refusals: Vec::new() };
        let more = self.decode(&mut output).map_err(|problem| failure(&self.name, problem))?;
        output.report.faults +=
            self.targets.shapes.iter().map(|shape| shape.faults.take()).sum::<u64>();
        output.refusals.sort_by_key(|(line, _)| *line);
        for (line, Refusal { reason, ambiguous }) in output.refusals {
            let row = || RejectedRow { file: self.name.clone(), line, reason };
            if self.strict || ambiguous {
                return Err(Error::Row(row()));
            }
            output.report.reject(row);
        }
        Ok(more)
    }

    fn decode(&mut self, output: &mut Output) -> Result<bool, String> {
        let Self { window, targets, format, .. } = self;
        if format.is_none() {
            *format = detect(window, targets)?;
        }
        match format {
            Some(Format::Csv(reader)) => reader.decode(window, targets, output)?,
            Some(Format::Json(reader)) => reader.decode(window, targets, output),
            None => {}
        }
        if window.is_last {
            return Ok(false);
        }
        if window.held_bytes() > MAX_MESSAGE_BYTES {
            output.refusals.push((window.line, TOO_LONG.into()));
            window.skip_line().map_err(|error| error.to_string())?;
        }
        window.fill().map_err(|error| error.to_string())?;
        Ok(true)
    }
}

/// Tells the format from the first lines. None if they are blank, and so are consumed.
fn detect(window: &mut Window, targets: &Targets) -> Result<Option<Format>, String> {
    const ONE_A_LINE: &str =
        "this is one JSON document; `jq -c` writes JSON Lines, an object a line";
    let lines = window.lines();
    let trimmed = lines.split(|&byte| byte == window.newline).map(<[u8]>::trim_ascii);
    let mut filled = trimmed.filter(|line| !line.is_empty());
    let is_comment = |line: &&[u8]| line.starts_with(b"#") || line.starts_with(b"//");
    match filled.clone().find(|line| !is_comment(line)).or_else(|| filled.next()) {
        None if lines.is_empty() && window.held_bytes() > MAX_MESSAGE_BYTES => {
            Err("the first line is over the limit, 1 MiB".into())
        }
        None => {
            window.consume(lines.len(), memchr::memchr_iter(window.newline, lines).count() as u64);
            Ok(None)
        }
        Some(b"{" | b"[") => Err(ONE_A_LINE.into()),
        Some([b'{', ..] | [b'[', b'{' | b' ' | b']', ..]) => {
            Ok(Some(Format::Json(JsonReader::default())))
        }
        Some(_) => Ok(Some(Format::Csv(Box::new(CsvReader::open(window, targets)?)))),
    }
}

fn failure(file: &str, problem: impl ToString) -> Error {
    Error::File { file: file.into(), problem: problem.to_string() }
}

impl Targets {
    /// Feeds a recorded MQTT message to every stream that subscribes to it.
    pub(super) fn message(
        &mut self,
        record: JsonRecord,
        retained: bool,
        unpacker: &mut Unpacker,
        line: u64,
        output: &mut Output,
    ) {
        let mut heard = false;
        for (stream, shape) in self.shapes.iter_mut().enumerate() {
            if record.topic.is_some_and(|topic| shape.subscribes(topic, retained)) {
                heard = true;
                unpacker.payload(
                    shape,
                    record,
                    &mut Row { output, stream, line, is_message: true },
                );
            }
        }
        output.report.unsubscribed += u64::from(!heard);
    }
}

/// Takes the events of one row.
pub(super) struct Row<'a, 'b> {
    pub(super) output: &'a mut Output<'b>,
    pub(super) stream: usize,
    pub(super) line: u64,
    /// Whether it is a recorded message, which a node would have judged by its arrival.
    pub(super) is_message: bool,
}

impl Sink for Row<'_, '_> {
    fn settle(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Option<Time> {
        let timely = match arrival {
            Some(arrival) if self.is_message => arrival - shape.intake.late..=arrival + MAX_AHEAD,
            _ => Time::MIN..=Time::MAX,
        };
        match own {
            Ok(Some(time)) if timely.contains(&time) => return Some(time),
            _ if shape.takes_arrival() && arrival.is_some() => return arrival,
            Ok(Some(time)) => {
                self.output.report.untimely += 1;
                return Some(time);
            }
            Ok(None) => self.refuse(shape.timeless()),
            Err(refusal) => self.refuse(refusal),
        }
        None
    }

    fn push(&mut self, time: Time, values: &[Value]) {
        let id = EventId { time, origin: self.output.origin, ordinal: 0 };
        self.output.events[self.stream].push(id, values);
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.output.refusals.push((self.line, refusal));
    }
}
