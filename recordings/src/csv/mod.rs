//! Reads CSV with a header, in any of the usual dialects.

mod candidate;
mod cells;
mod chunk;
mod columns;
mod grid;
mod header;
mod names;
mod numbers;
mod objects;
mod shape;

use fogcep_model::Time;
use fogcep_model::rules::ExprKind;

use crate::buffer::LineBuffer;
use crate::targets::{Output, Targets};
pub(crate) use cells::{CellReader, Cells};
use chunk::{Chunk, Splitter};
use columns::{Binding, column_name, json_column};
use fogcep_formats::mapping::expressions;
use fogcep_formats::record::{Delivery, TIME_NAMES, not_text};
use fogcep_formats::refusal::Refusal;
pub(crate) use grid::MAX_COLUMNS;
use header::{Header, Purpose};
use names::Names;
pub(super) use objects::ObjectReader;
pub(crate) use shape::is_total;

/// How a row finds its stream.
enum Route {
    To(usize),
    ByName(usize, Names),
    /// Each row is an MQTT message.
    Message(MessageColumns),
}

struct MessageColumns {
    topic: usize,
    payload: usize,
    arrival: Option<usize>,
}

pub(super) struct CsvReader {
    header: Header,
    splitter: Splitter,
    route: Route,
    /// Each stream's rows in the current chunk.
    rows: Vec<Vec<u32>>,
    /// Each stream is bound at its first row, because a file need not have other streams' columns.
    bindings: Vec<Option<Binding>>,
}

impl CsvReader {
    /// Consumes the header.
    pub(super) fn open(buffer: &mut LineBuffer, targets: &Targets) -> Result<Self, String> {
        Self::under(Header::find(buffer, &wanted_names(targets), Purpose::Events)?, targets)
    }

    fn under(header: Header, targets: &Targets) -> Result<Self, String> {
        let route = route(&header, targets)?;
        let mut bindings: Vec<_> = targets.mappings.iter().map(|_| None).collect();
        if let Route::To(stream) = route {
            bindings[stream] = Some(Binding::new(&targets.mappings[stream], &header)?);
        }
        let splitter = header.splitter();
        Ok(Self { header, splitter, route, rows: vec![Vec::new(); bindings.len()], bindings })
    }

    /// Consumes the buffer's whole rows.
    pub(super) fn decode(
        &mut self,
        buffer: &mut LineBuffer,
        targets: &mut Targets,
        output: &mut Output,
    ) -> Result<(), String> {
        self.decode_table(buffer, targets, output)?;
        while self.splitter.is_at_header() {
            let line = buffer.line;
            let reader = Self::under(self.header.next(buffer)?, targets);
            *self = reader.map_err(|problem| format!("line {line}: {problem}"))?;
            self.decode_table(buffer, targets, output)?;
        }
        Ok(())
    }

    /// Consumes the buffer's whole rows, up to a new header.
    fn decode_table(
        &mut self,
        buffer: &mut LineBuffer,
        targets: &mut Targets,
        output: &mut Output,
    ) -> Result<(), String> {
        let chunk = self.splitter.split(buffer, &mut output.refusals);
        let all_rows = 0..chunk.rows() as u32;
        let mut refusals = Vec::new();
        match &mut self.route {
            Route::To(stream) => self.rows[*stream].extend(all_rows),
            Route::ByName(column, names) => {
                names.distribute(chunk, *column, &targets.streams, &mut self.rows, &mut refusals);
            }
            Route::Message(columns) => {
                for row in all_rows.filter(|&row| !chunk.is_blank(row)) {
                    let outcome = message(chunk, row, columns, targets, output);
                    refusals.extend(outcome.err().map(|refusal| (row, refusal)));
                }
            }
        }
        let mut streams = Vec::from_iter(self.rows.iter_mut().enumerate());
        streams.retain(|(_, rows)| !rows.is_empty());
        // The file's first time shows what later numbers mean, so its stream goes first.
        streams.sort_by_key(|(_, rows)| rows[0]);
        for (stream, rows) in streams {
            let binding = match &mut self.bindings[stream] {
                Some(binding) => binding,
                unbound => unbound.insert(Binding::new(&targets.mappings[stream], &self.header)?),
            };
            binding.decode(chunk, rows, output.origin, &mut output.events[stream], &mut refusals);
            output.report.faults += binding.mapping.faults.take();
            rows.clear();
        }
        let refusals = refusals.into_iter().filter(|&(row, _)| !chunk.is_blank(row));
        output.refusals.extend(refusals.map(|(row, refusal)| (chunk.line(row), refusal)));
        Ok(())
    }
}

/// The names by which a header is recognised.
fn wanted_names(targets: &Targets) -> Vec<String> {
    let routing = ["stream", "type", "topic", "payload"];
    let mut names: Vec<_> = TIME_NAMES.into_iter().chain(routing).map(String::from).collect();
    for (stream, mapping) in targets.mappings.iter().enumerate() {
        if targets.given.is_none_or(|given| given == stream) {
            for expr in expressions(&mut mapping.intake.clone()) {
                expr.walk(&mut |part| {
                    if let ExprKind::Raw(raw) = &part.kind {
                        names.extend(column_name(raw));
                        names.extend(json_column(raw).map(|(name, _)| name.into()));
                    }
                });
            }
        }
    }
    names.sort();
    names.dedup();
    names
}

fn route(header: &Header, targets: &Targets) -> Result<Route, String> {
    if let Some(stream) = targets.given {
        return Ok(Route::To(stream));
    }
    if let (Some(topic), Some(payload)) = (header.column("topic")?, header.column("payload")?) {
        let arrival = header.any_column(&TIME_NAMES)?;
        return Ok(Route::Message(MessageColumns { topic, payload, arrival }));
    }
    let column = match header.column("stream")? {
        Some(column) => column,
        None if targets.streams.len() == 1 => return Ok(Route::To(0)),
        None => header
            .column("type")?
            .ok_or_else(|| header.lacks("`stream` or `type`, so give the input as STREAM=FILE"))?,
    };
    Ok(Route::ByName(column, Names::default()))
}

/// Feeds a row to the streams as an MQTT message.
fn message(
    chunk: Chunk,
    row: u32,
    &MessageColumns { topic, payload, arrival }: &MessageColumns,
    targets: &mut Targets,
    output: &mut Output,
) -> Result<(), Refusal> {
    let text = |column| {
        fogcep_text::decode_piece(encoding_rs::UTF_8, chunk.cell(row, column)).map_err(not_text)
    };
    let topic = text(topic).map_err(|misfit| Refusal::misfit("topic", &misfit))?;
    targets.doubts.set_line(chunk.line(row));
    let arrival = arrival.map(|column| Time::parse(&text(column)?, &targets.utc)).transpose();
    let arrival = arrival.map_err(|misfit| Refusal::misfit("time", &misfit))?;
    let delivery =
        Delivery { payload: chunk.cell(row, payload), topic: Some(&topic), arrival, headers: &[] };
    targets.message(delivery, false, chunk.line(row), output);
    Ok(())
}
