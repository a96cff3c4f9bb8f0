//! One file, read a chunk at a time.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};

use crate::buffer::LineBuffer;
use crate::charset::Charset;
use crate::csv::CsvReader;
use crate::input::File;
use crate::jsonl::JsonReader;
use crate::layout::{Framing, Layout};
use crate::{Error, Options, RejectedRow, Report};
use fogcep_formats::MAX_MESSAGE_BYTES;
use fogcep_formats::mapping::{Mapping, OwnTime};
use fogcep_formats::record::{Delivery, without_mark};
use fogcep_formats::refusal::{Cause, Refusal};
use fogcep_formats::unpack::{Collector, Unpacker};

pub(crate) const TOO_LONG: &str = "the row is over the limit, 1 MiB";
/// How far ahead of its arrival a node lets an event be.
const MAX_AHEAD: Duration = Duration::from_seconds(60);

/// The streams that a file's rows can go to.
pub(crate) struct Targets {
    pub(crate) streams: Arc<[Arc<Stream>]>,
    /// One for each stream.
    pub(crate) mappings: Vec<Mapping>,
    /// The stream of all rows, if the input names one.
    pub(crate) given: Option<usize>,
    pub(crate) unpacker: Unpacker,
}

/// Where the rows of one chunk go.
pub(crate) struct Output<'a> {
    /// One entry for each stream.
    pub(crate) events: &'a mut [Events],
    pub(crate) origin: Origin,
    pub(crate) report: &'a mut Report,
    /// With their lines, in any order.
    pub(crate) refusals: Vec<(u64, Refusal)>,
}

enum Format {
    Csv(Box<CsvReader>),
    Json(JsonReader, Framing),
    /// Messages for the stream of that number.
    Own(usize, Framing),
}

pub(crate) struct FileReader {
    name: Name,
    origin: Origin,
    strict: bool,
    buffer: LineBuffer,
    targets: Targets,
    /// None until the first line that is not blank.
    format: Option<Format>,
}

impl FileReader {
    pub(crate) fn open(
        file: &File,
        streams: &Arc<[Arc<Stream>]>,
        options: &Options,
    ) -> Result<Self, Error> {
        let buffer =
            file.open().and_then(|source| LineBuffer::open(source, options.progress.clone()));
        let mappings = streams.iter().filter_map(|stream| Mapping::new(stream, &file.info));
        Ok(Self {
            name: file.name.clone(),
            origin: file.origin,
            strict: options.strict,
            buffer: buffer.map_err(|error| failure(&file.name, error))?,
            targets: Targets {
                streams: streams.clone(),
                mappings: mappings.collect(),
                given: file.stream,
                unpacker: Unpacker::default(),
            },
            format: None,
        })
    }

    /// Appends the events of the next chunk, and says whether more follow.
    pub(crate) fn read(
        &mut self,
        events: &mut [Events],
        report: &mut Report,
    ) -> Result<bool, Error> {
        let mut output = Output { events, origin: self.origin, report, refusals: Vec::new() };
        let more = self.decode(&mut output).map_err(|problem| failure(&self.name, problem))?;
        output.report.faults +=
            self.targets.mappings.iter().map(|mapping| mapping.faults.take()).sum::<u64>();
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
        let Self { buffer, targets, format, .. } = self;
        if format.is_none() {
            *format = detect(buffer, targets)?;
        }
        match format {
            Some(Format::Csv(reader)) => reader.decode(buffer, targets, output)?,
            Some(Format::Json(reader, framing)) => {
                texts(buffer, *framing, output, |text, line, output| {
                    reader.read(text, line, targets, output)
                });
            }
            Some(Format::Own(stream, framing)) => {
                let mapping = &mut targets.mappings[*stream];
                texts(buffer, *framing, output, |text, line, output| {
                    let delivery = Delivery { payload: text.as_bytes(), ..Delivery::default() };
                    let mut collector = RowCollector::new(output, *stream, line);
                    targets.unpacker.payload(mapping, delivery, &mut collector);
                    collector.finish(mapping);
                    Ok(())
                });
            }
            None => {}
        }
        advance(buffer, &mut output.refusals).map_err(|error| error.to_string())
    }
}

/// Moves on to the next chunk, past any endless line, and says whether there is one.
pub(crate) fn advance(
    buffer: &mut LineBuffer,
    refusals: &mut Vec<(u64, Refusal)>,
) -> io::Result<bool> {
    if buffer.is_last {
        return Ok(false);
    }
    if buffer.held_bytes() > MAX_MESSAGE_BYTES {
        refusals.push((buffer.line, TOO_LONG.into()));
        buffer.skip_line()?;
    }
    buffer.fill().map(|()| true)
}

/// None if the buffer's lines are blank, and so are consumed.
fn detect(buffer: &mut LineBuffer, targets: &Targets) -> Result<Option<Format>, String> {
    const WHOSE: &str = "this is not CSV or JSON Lines; give the input as STREAM=FILE, \
                         for a stream of its FORMAT";
    let only = targets.given.or((targets.mappings.len() == 1).then_some(0));
    Ok(match Layout::detect(buffer, only.map(|stream| &targets.mappings[stream]))? {
        None => None,
        Some(Layout::Table) => Some(Format::Csv(Box::new(CsvReader::open(buffer, targets)?))),
        Some(Layout::Objects(framing)) => Some(Format::Json(JsonReader::default(), framing)),
        Some(Layout::Messages(framing)) => Some(Format::Own(only.ok_or(WHOSE)?, framing)),
    })
}

/// Consumes the buffer's rows, and lets `read` have those that are not blank.
fn texts(
    buffer: &mut LineBuffer,
    framing: Framing,
    output: &mut Output,
    mut read: impl FnMut(&str, u64, &mut Output) -> Result<(), Refusal>,
) {
    let charset = buffer.charset;
    framing.rows(buffer, |row, line| {
        let outcome = row_text(row, charset)
            .and_then(|text| if text.is_empty() { Ok(()) } else { read(&text, line, output) });
        if let Err(refusal) = outcome {
            output.refusals.push((line, refusal));
        }
    });
}

/// Empty if the row is blank.
pub(crate) fn row_text(row: &[u8], charset: Charset) -> Result<Cow<'_, str>, Refusal> {
    if row.len() > MAX_MESSAGE_BYTES {
        return Err(TOO_LONG.into());
    }
    // Files that were joined carry their byte order marks along.
    let row = without_mark(row);
    Ok(if row.trim_ascii().is_empty() { Cow::default() } else { charset.decode(row)? })
}

pub(crate) fn failure(file: &str, problem: impl ToString) -> Error {
    Error::File { file: file.into(), problem: problem.to_string() }
}

impl Targets {
    /// Feeds a recorded MQTT message to every stream that subscribes to it.
    pub(crate) fn message(
        &mut self,
        delivery: Delivery,
        retained: bool,
        line: u64,
        output: &mut Output,
    ) {
        self.unpacker.learn_births(self.mappings.iter(), delivery, retained);
        let mut heard = false;
        for (stream, mapping) in self.mappings.iter_mut().enumerate() {
            if delivery.topic.is_some_and(|topic| mapping.subscribes(topic, retained)) {
                heard = true;
                let mut collector =
                    RowCollector { is_message: true, ..RowCollector::new(output, stream, line) };
                self.unpacker.payload(mapping, delivery, &mut collector);
            }
        }
        output.report.unsubscribed += u64::from(!heard);
    }
}

/// Takes the events of one row.
pub(crate) struct RowCollector<'a, 'b> {
    output: &'a mut Output<'b>,
    stream: usize,
    line: u64,
    /// Whether it is a recorded message, which a node would have judged by its arrival.
    is_message: bool,
    last_time: Option<Time>,
}

impl<'a, 'b> RowCollector<'a, 'b> {
    pub(crate) fn new(output: &'a mut Output<'b>, stream: usize, line: u64) -> Self {
        Self { output, stream, line, is_message: false, last_time: None }
    }

    /// Lets the next row read a local time that occurs twice by this one's.
    pub(crate) fn finish(self, mapping: &mut Mapping) {
        if let Some(time) = self.last_time {
            mapping.zone.set_near(time);
        }
    }
}

impl Collector for RowCollector<'_, '_> {
    fn events(&mut self) -> &mut Events {
        &mut self.output.events[self.stream]
    }

    fn admit(
        &mut self,
        mapping: &Mapping,
        own: OwnTime,
        arrival: Option<Time>,
    ) -> Result<(), Refusal> {
        let timely = match arrival {
            Some(arrival) if self.is_message => arrival - mapping.intake.late..=arrival + MAX_AHEAD,
            _ => Time::MIN..=Time::MAX,
        };
        let time = match (arrival.filter(|_| mapping.gives_way(&own)), own) {
            (_, Ok(Some(time))) if timely.contains(&time) => time,
            (Some(arrival), _) => arrival,
            (None, own) => {
                let time = own?.ok_or_else(|| mapping.timeless())?;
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
