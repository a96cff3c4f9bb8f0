//! One file, read a chunk at a time.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};

use super::charset::Charset;
use super::csv::CsvReader;
use super::input::File;
use super::jsonl::JsonReader;
use super::layout::{Extent, Layout};
use super::window::Window;
use super::{Error, Options, RejectedRow, Report};
use crate::MAX_MESSAGE_BYTES;
use crate::record::{Delivery, without_mark};
use crate::refusal::{Cause, Refusal};
use crate::shape::{OwnTime, Shape};
use crate::unpack::{Sink, Unpacker};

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
    pub(super) unpacker: Unpacker,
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
    Json(JsonReader, Extent),
    /// Messages for the stream of that number.
    Own(usize, Extent),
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
                unpacker: Unpacker::default(),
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
        for (line, Refusal { reason, cause }) in output.refusals {
            let row = || RejectedRow { file: self.name.clone(), line, reason };
            if self.strict || cause == Cause::Ambiguous {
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
            Some(Format::Json(reader, extent)) => {
                texts(window, *extent, output, |text, line, output| {
                    reader.read(text, line, targets, output)
                });
            }
            Some(Format::Own(stream, extent)) => {
                let shape = &mut targets.shapes[*stream];
                texts(window, *extent, output, |text, line, output| {
                    let delivery = Delivery { payload: text.as_bytes(), ..Delivery::default() };
                    let mut sink = RowSink::new(output, *stream, line);
                    targets.unpacker.payload(shape, delivery, &mut sink);
                    sink.finish(shape);
                    Ok(())
                });
            }
            None => {}
        }
        advance(window, &mut output.refusals).map_err(|error| error.to_string())
    }
}

/// Moves on to the next chunk, past any endless line, and says whether there is one.
pub(super) fn advance(window: &mut Window, refusals: &mut Vec<(u64, Refusal)>) -> io::Result<bool> {
    if window.is_last {
        return Ok(false);
    }
    if window.held_bytes() > MAX_MESSAGE_BYTES {
        refusals.push((window.line, TOO_LONG.into()));
        window.skip_line()?;
    }
    window.fill().map(|()| true)
}

/// None if the window's lines are blank, and so are consumed.
fn detect(window: &mut Window, targets: &Targets) -> Result<Option<Format>, String> {
    const WHOSE: &str = "this is not CSV or JSON Lines; give the input as STREAM=FILE, \
                         for a stream of its FORMAT";
    let only = targets.given.or((targets.shapes.len() == 1).then_some(0));
    Ok(match Layout::detect(window, only.map(|stream| &targets.shapes[stream]))? {
        None => None,
        Some(Layout::Table) => Some(Format::Csv(Box::new(CsvReader::open(window, targets)?))),
        Some(Layout::Objects(extent)) => Some(Format::Json(JsonReader::default(), extent)),
        Some(Layout::Messages(extent)) => Some(Format::Own(only.ok_or(WHOSE)?, extent)),
    })
}

/// Consumes the window's rows, and lets `read` have those that are not blank.
fn texts(
    window: &mut Window,
    extent: Extent,
    output: &mut Output,
    mut read: impl FnMut(&str, u64, &mut Output) -> Result<(), Refusal>,
) {
    let charset = window.charset;
    extent.rows(window, |row, line| {
        let outcome = row_text(row, charset)
            .and_then(|text| if text.is_empty() { Ok(()) } else { read(&text, line, output) });
        if let Err(refusal) = outcome {
            output.refusals.push((line, refusal));
        }
    });
}

/// Empty if the row is blank.
pub(super) fn row_text(row: &[u8], charset: Charset) -> Result<Cow<'_, str>, Refusal> {
    if row.len() > MAX_MESSAGE_BYTES {
        return Err(TOO_LONG.into());
    }
    // Files that were joined carry their byte order marks along.
    let row = without_mark(row);
    Ok(if row.trim_ascii().is_empty() { Cow::default() } else { charset.decode(row)? })
}

pub(super) fn failure(file: &str, problem: impl ToString) -> Error {
    Error::File { file: file.into(), problem: problem.to_string() }
}

impl Targets {
    /// Feeds a recorded MQTT message to every stream that subscribes to it.
    pub(super) fn message(
        &mut self,
        delivery: Delivery,
        retained: bool,
        line: u64,
        output: &mut Output,
    ) {
        self.unpacker.hear(self.shapes.iter(), delivery, retained);
        let mut heard = false;
        for (stream, shape) in self.shapes.iter_mut().enumerate() {
            if delivery.topic.is_some_and(|topic| shape.subscribes(topic, retained)) {
                heard = true;
                let mut sink = RowSink { is_message: true, ..RowSink::new(output, stream, line) };
                self.unpacker.payload(shape, delivery, &mut sink);
            }
        }
        output.report.unsubscribed += u64::from(!heard);
    }
}

/// Takes the events of one row.
pub(super) struct RowSink<'a, 'b> {
    output: &'a mut Output<'b>,
    stream: usize,
    line: u64,
    /// Whether it is a recorded message, which a node would have judged by its arrival.
    is_message: bool,
    last_time: Option<Time>,
}

impl<'a, 'b> RowSink<'a, 'b> {
    pub(super) fn new(output: &'a mut Output<'b>, stream: usize, line: u64) -> Self {
        Self { output, stream, line, is_message: false, last_time: None }
    }

    /// Lets the next row read a local time that occurs twice by this one's.
    pub(super) fn finish(self, shape: &mut Shape) {
        if let Some(time) = self.last_time {
            shape.zone.set_near(time);
        }
    }
}

impl Sink for RowSink<'_, '_> {
    fn events(&mut self) -> &mut Events {
        &mut self.output.events[self.stream]
    }

    fn admit(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Result<(), Refusal> {
        let timely = match arrival {
            Some(arrival) if self.is_message => arrival - shape.intake.late..=arrival + MAX_AHEAD,
            _ => Time::MIN..=Time::MAX,
        };
        let time = match (arrival.filter(|_| shape.gives_way(&own)), own) {
            (_, Ok(Some(time))) if timely.contains(&time) => time,
            (Some(arrival), _) => arrival,
            (None, own) => {
                let time = own?.ok_or_else(|| shape.timeless())?;
                self.output.report.untimely += 1;
                time
            }
        };
        let id = EventId { time, origin: self.output.origin, ordinal: 0 };
        self.events().push_id(id);
        self.last_time = Some(time);
        Ok(())
    }

    fn refuse(&mut self, mut refusal: Refusal) {
        // One device's message casts no doubt on those of others.
        if self.is_message {
            refusal.cause = Cause::Unreadable;
        }
        self.output.refusals.push((self.line, refusal));
    }
}
