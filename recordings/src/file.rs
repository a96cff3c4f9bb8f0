//! Decodes one file into events, a chunk at a time.

use std::sync::Arc;

use fogcep_formats::json::alike;
use fogcep_formats::mapping::Mapping;
use fogcep_formats::record::Delivery;
use fogcep_formats::refusal::{Cause, Refusal};
use fogcep_formats::unpack::Unpacker;
use fogcep_model::columns::{Events, Origin};
use fogcep_model::eval::Misfit;
use fogcep_model::rules::Stream;
use fogcep_model::{Name, Zone};

use crate::buffer::LineBuffer;
use crate::content::Form;
use crate::csv::CsvReader;
use crate::dump::{self, Dumped};
use crate::fold::Folds;
use crate::input::File;
use crate::jsonl::{JsonReader, PAYLOAD_NAMES};
use crate::layout::{Framing, Layout};
use crate::options::Options;
use crate::parquet;
use crate::report::{Error, RejectedRow, Report};
use crate::targets::{Output, RowCollector, Targets};

enum Format {
    Csv(Box<CsvReader>),
    Json(JsonReader, Framing),
    /// Messages for the stream of that number.
    Own(usize, Framing),
    Dump,
}

pub(crate) struct FileReader {
    name: Name,
    origin: Origin,
    strict: bool,
    buffer: LineBuffer,
    targets: Targets,
    folds: Folds,
    /// The format is detected at the first line that is not blank.
    format: Option<Format>,
}

impl FileReader {
    pub(crate) fn open(
        file: &File,
        streams: &Arc<[Arc<Stream>]>,
        options: &Options,
    ) -> Result<Self, Error> {
        let mappings = streams.iter().filter_map(|stream| Mapping::new(stream, &file.info));
        let mut mappings = Vec::from_iter(mappings);
        let (mut utc, doubts) = (Zone::utc().clone(), Arc::default());
        let zones = mappings.iter_mut().map(|mapping| &mut mapping.zone);
        Zone::begin_file(zones.chain([&mut utc]), Some(&doubts));
        Ok(Self {
            folds: Folds::new(&mappings),
            name: file.name.clone(),
            origin: file.origin,
            strict: options.strict,
            buffer: LineBuffer::open(file, &options.progress)?,
            targets: Targets {
                streams: streams.clone(),
                mappings,
                given: file.stream,
                unpacker: Unpacker::default(),
                utc,
                doubts,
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
        let old_lengths = Vec::from_iter(events.iter().map(Events::len));
        let mut output = Output { events, origin: self.origin, report, refusals: Vec::new() };
        let more =
            self.decode(&mut output).map_err(|problem| Error::in_file(&self.name, problem))?;
        let doubts = &self.targets.doubts;
        let times = output.events.iter().zip(&old_lengths).map(|(own, &old)| &own.times[old..]);
        let doubt = doubts.weigh(times).err().or_else(|| doubts.first().filter(|_| !more));
        let refusal = |(line, misfit): (u64, Misfit)| (line, Refusal::misfit("time", &misfit));
        output.refusals.extend(doubt.map(refusal));
        let settled = self.folds.settle(output.events, &old_lengths, more);
        output.report.faults +=
            self.targets.mappings.iter().map(|mapping| mapping.faults.take()).sum::<u64>();
        self.targets.mappings.iter().for_each(|mapping| output.report.sightings.add(mapping));
        output.report.skip(&self.name, &mut self.buffer.skips);
        output.refusals.sort_by_key(|(line, _)| *line);
        for (line, Refusal { reason, cause }) in output.refusals {
            let row = || RejectedRow { file: self.name.clone(), line, reason };
            if self.strict || cause == Cause::Ambiguous {
                return Err(Error::Row(row()));
            }
            output.report.reject(row);
        }
        settled.map(|()| more).map_err(|problem| Error::in_file(&self.name, problem))
    }

    fn decode(&mut self, output: &mut Output) -> Result<bool, String> {
        let Self { buffer, targets, format, .. } = self;
        if format.is_none() {
            *format = detect(buffer, targets)?;
        }
        let unreadable = match format {
            Some(Format::Csv(reader)) => reader.decode(buffer, targets, output).map(|()| vec![])?,
            Some(Format::Json(reader, framing)) => {
                framing.rows(buffer, |text, line| reader.read(text, line, targets, output))?
            }
            Some(Format::Own(stream, framing)) => framing.rows(buffer, |text, line| {
                let delivery = Delivery { payload: text.as_bytes(), ..Delivery::default() };
                unpack(delivery, *stream, line, targets, output);
                Ok(())
            })?,
            Some(Format::Dump) => {
                dump::messages(buffer, |message, line| dumped(&message, line, targets, output))
            }
            None => Vec::new(),
        };
        output.refusals.extend(unreadable);
        buffer.advance(&mut output.refusals).map_err(|error| error.to_string())
    }
}

/// Feeds a message to one stream, whatever its topic.
fn unpack(
    delivery: Delivery,
    stream: usize,
    line: u64,
    targets: &mut Targets,
    output: &mut Output,
) {
    targets.doubts.set_line(line);
    let (mapping, mut collector) =
        (&mut targets.mappings[stream], RowCollector::new(output, stream, line));
    targets.unpacker.payload(mapping, delivery, &mut collector);
    collector.finish(mapping);
}

/// Feeds a message to the streams that subscribe to it. If the input has a stream of its own, that
/// alone is fed, and needs no topic filter.
fn dumped(message: &Dumped, line: u64, targets: &mut Targets, output: &mut Output) {
    targets.doubts.set_line(line);
    let has_no_filter = |stream: &usize| targets.mappings[*stream].intake.topics.is_empty();
    match targets.given.or(only_stream(targets).filter(has_no_filter)) {
        None => targets.message(message.delivery(), false, line, output),
        Some(stream)
            if has_no_filter(&stream)
                || targets.mappings[stream].subscribes(message.topic, false) =>
        {
            unpack(message.delivery(), stream, line, targets, output);
        }
        Some(_) => output.report.unsubscribed += 1,
    }
}

/// The stream of all rows that do not name their own, if that is known.
fn only_stream(targets: &Targets) -> Option<usize> {
    targets.given.or((targets.mappings.len() == 1).then_some(0))
}

/// Detects the file's format. A blank file gives `None`.
fn detect(buffer: &mut LineBuffer, targets: &mut Targets) -> Result<Option<Format>, String> {
    const WHOSE: &str = "this is not CSV or JSON Lines; give the input as STREAM=FILE, \
                         for a stream of its FORMAT";
    let only = only_stream(targets);
    if let Form::Parquet { columns, .. } = &buffer.form {
        let has = |name: &str| columns.iter().any(|column| alike(column, name));
        let holds_messages =
            targets.given.is_none() && has("topic") && PAYLOAD_NAMES.into_iter().any(has);
        for (stream, mapping) in targets.mappings.iter_mut().enumerate().filter(|_| !holds_messages)
        {
            parquet::bind(mapping, columns, only == Some(stream))?;
        }
    }
    Ok(match Layout::detect(buffer, only.map(|stream| &targets.mappings[stream]))? {
        None => None,
        Some(Layout::Table) => Some(Format::Csv(Box::new(CsvReader::open(buffer, targets)?))),
        Some(Layout::Objects(framing)) => Some(Format::Json(JsonReader::default(), framing)),
        Some(Layout::Dump) => Some(Format::Dump),
        Some(Layout::Messages(framing)) => Some(Format::Own(only.ok_or(WHOSE)?, framing)),
    })
}
