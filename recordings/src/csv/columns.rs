//! Turns the rows of one stream into events, a column at a time.
//!
//! Plain cells go straight into their vectors. Computed fields, and cells that the fast parsers do
//! not take, go through the stream's [`Mapping`], which alone decides what is refused.

use fogcep_model::columns::{Column, Data, Events, Origin};
use fogcep_model::eval::Misfit;
use fogcep_model::rules::{Expr, ExprKind, Function, PathStep, Raw};
use fogcep_model::{Time, Type, Value, Zone};

use super::chunk::Chunk;
use super::grid::Spans;
use super::header::Header;
use super::numbers;
use crate::encoding::Charset;
use fogcep_formats::mapping::{Mapping, expressions, path_text};
use fogcep_formats::record::{Record, TIME_NAMES};
use fogcep_formats::refusal::Refusal;
use fogcep_formats::spelling::NumberStyle;
use fogcep_formats::unpack::read_json_cell;

/// A stream's declaration, bound to a file's columns.
pub(super) struct Binding {
    /// The stream's mapping, with a column's number in place of each path.
    pub(super) mapping: Mapping,
    /// The column that stands for the arrival time.
    arrival: Option<usize>,
    /// The column in which `$topic[n]` is found.
    topic: Option<usize>,
    style: NumberStyle,
    charset: Charset,
    timeless: Refusal,
}

impl Binding {
    pub(super) fn new(declared: &Mapping, header: &Header) -> Result<Self, String> {
        let mut mapping = declared.clone();
        let stream = &declared.stream.name;
        let arrival = match mapping.takes_arrival() || mapping.reads_arrival {
            true => header.any_column(&TIME_NAMES)?,
            false => None,
        };
        if mapping.intake.time.is_none() && arrival.is_none() {
            return Err(header
                .lacks(&format!("`ts`, `time` or `timestamp`, and `{stream}` has no TIME FROM")));
        }
        for expr in expressions(&mut mapping.intake) {
            bind(expr, header).map_err(|problem| match problem {
                Unbound::Missing(name) => {
                    header.lacks(&format!("`{name}`, which `{stream}` reads"))
                }
                Unbound::Twice(message) => message,
            })?;
        }
        let (style, charset) = (header.style, header.charset);
        let topic = header.column("topic").ok().flatten();
        Ok(Self { mapping, arrival, topic, style, charset, timeless: declared.timeless() })
    }

    /// Appends the events of those rows, and the rows that give none to `refusals`.
    pub(super) fn decode(
        &mut self,
        chunk: Chunk,
        rows: &mut Vec<u32>,
        origin: Origin,
        events: &mut Events,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        if self.mapping.intake.filter.is_some() {
            rows.retain(|&row| {
                let verdict = self.mapping.accepts(&self.record(chunk, row));
                verdict.map_err(|refusal| refusals.push((row, refusal))).unwrap_or(false)
            });
        }
        let (first_event, first_refusal) = (events.len(), refusals.len());
        self.times(chunk, rows, &mut events.times, refusals);
        events.origins.resize(events.times.len(), origin);
        events.ordinals.resize(events.times.len(), 0);
        for (field, column) in events.columns.iter_mut().enumerate() {
            let times = &events.times[first_event..];
            let read = || self.field(field, chunk, rows, times, column, refusals);
            self.mapping.zone.ignoring_folds(read);
        }
        if refusals.len() > first_refusal {
            let refused = &mut refusals[first_refusal..];
            refused.sort_by_key(|&(row, _)| row);
            let is_kept =
                |at: &usize| refused.binary_search_by_key(&rows[*at], |&(row, _)| row).is_err();
            let kept: Vec<_> = (0..rows.len()).filter(is_kept).map(|at| first_event + at).collect();
            let kept = events.select(kept.into_iter());
            events.truncate(first_event);
            events.append(&kept);
            refusals.dedup_by_key(|(row, _)| *row);
        }
    }

    fn record<'a>(&self, chunk: Chunk<'a>, row: u32) -> CsvRecord<'a> {
        let Self { arrival, topic, style, charset, .. } = *self;
        self.mapping.zone.doubts().inspect(|doubts| doubts.set_line(chunk.line(row)));
        CsvRecord { chunk, row, arrival, topic, style, charset }
    }

    fn times(
        &mut self,
        chunk: Chunk,
        rows: &[u32],
        times: &mut Vec<Time>,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        let plain = match &self.mapping.intake.time {
            Some(from) => plain_column(&from.value).filter(|_| from.layout.is_none()),
            None => self.arrival,
        };
        let times = grow(times, rows.len());
        let cells = plain.map(|column| chunk.column(column));
        let is_numbers = |cells: &Spans| {
            rows.first().is_some_and(|&row| cells.get(row).iter().all(u8::is_ascii_digit))
        };
        let rest = match cells.filter(is_numbers) {
            Some(cells) => numbers::epochs(cells, rows, times),
            None => (0..rows.len()).collect(),
        };
        // The rows from here up to the next of `rest` have been read as plain numbers.
        let mut unseen = 0;
        for at in rest {
            times[unseen..at].last().inspect(|&&time| self.mapping.zone.set_near(time));
            unseen = at + 1;
            let iso =
                cells.and_then(|cells| Time::parse_iso(cells.get(rows[at]), &self.mapping.zone));
            match iso.map_or_else(|| self.time(chunk, rows[at]), Ok) {
                Ok(time) => {
                    self.mapping.zone.set_near(time);
                    times[at] = time;
                }
                Err(refusal) => refusals.push((rows[at], refusal)),
            }
        }
        times[unseen..].last().inspect(|&&time| self.mapping.zone.set_near(time));
    }

    #[inline(never)]
    fn time(&self, chunk: Chunk, row: u32) -> Result<Time, Refusal> {
        let record = self.record(chunk, row);
        match self.mapping.time(&record) {
            Ok(Some(time)) => Ok(time),
            own if !self.mapping.takes_arrival() => {
                Err(own.err().unwrap_or_else(|| self.timeless.clone()))
            }
            own => match record.read(&Raw::Arrival, &Type::Time, &self.mapping.zone) {
                Ok(Value::Time(time)) => Ok(time),
                Ok(_) => Err(own.err().unwrap_or_else(|| "the time is missing".into())),
                Err(misfit) => Err(Refusal::misfit("time", &misfit)),
            },
        }
    }

    fn field(
        &self,
        field: usize,
        chunk: Chunk,
        rows: &[u32],
        times: &[Time],
        column: &mut Column,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        let expr = &self.mapping.intake.values[field];
        let mut zone = self.mapping.zone.clone();
        let mut evaluate = |at: usize| {
            let record = self.record(chunk, rows[at]);
            zone.set_near(times[at]);
            self.mapping.eval_in(expr, &record, &zone).unwrap_or_else(|misfit| {
                let name = &self.mapping.stream.fields[field].name;
                refusals.push((rows[at], Refusal::misfit(name, &misfit)));
                Value::Null
            })
        };
        match (plain_column(expr), &mut column.data, &expr.kind) {
            (Some(cell), Data::Int(ints), _) if expr.ty == Type::Int => {
                let (first, ints) = (ints.len(), grow(ints, rows.len()));
                for at in numbers::ints(chunk.column(cell), rows, ints) {
                    match evaluate(at) {
                        Value::Int(int) => ints[at] = int,
                        _ => column.nulls.insert(first + at),
                    }
                }
            }
            (Some(cell), Data::Float(floats), _) if self.style.has_decimal_points() => {
                let (first, floats) = (floats.len(), grow(floats, rows.len()));
                for at in numbers::floats(chunk.column(cell), rows, floats) {
                    match evaluate(at) {
                        Value::Float(float) => floats[at] = float,
                        _ => column.nulls.insert(first + at),
                    }
                }
            }
            (Some(cell), _, _) if expr.ty == Type::Bool => {
                for (at, &row) in rows.iter().enumerate() {
                    column.push(&match chunk.cell(row, cell) {
                        b"true" | b"1" => Value::Bool(true),
                        b"false" | b"0" => Value::Bool(false),
                        _ => evaluate(at),
                    });
                }
            }
            (Some(cell), Data::Text(_), _) => {
                for (at, &row) in rows.iter().enumerate() {
                    match (str::from_utf8(chunk.cell(row, cell)), &mut column.data) {
                        (Ok(text), Data::Text(texts)) if !text.is_empty() => texts.push(text),
                        _ => column.push(&evaluate(at)),
                    }
                }
            }
            (_, _, ExprKind::Literal(value)) => rows.iter().for_each(|_| column.push(value)),
            _ => (0..rows.len()).for_each(|at| column.push(&evaluate(at))),
        }
    }
}

/// Appends that many default values, and lends them.
fn grow<T: Clone + Default>(values: &mut Vec<T>, count: usize) -> &mut [T] {
    let first = values.len();
    values.resize(first + count, T::default());
    &mut values[first..]
}

/// The column's number, if the expression only reads a column.
fn plain_column(expr: &Expr) -> Option<usize> {
    match &expr.kind {
        ExprKind::Raw(Raw::Path(path)) => column_of(path),
        _ => None,
    }
}

fn column_of(path: &[PathStep]) -> Option<usize> {
    if let [PathStep::Index(column)] = path { Some(*column) } else { None }
}

enum Unbound {
    Missing(String),
    Twice(String),
}

/// The name of the column that stands for a piece of a message.
pub(super) fn column_name(raw: &Raw) -> Option<String> {
    match raw {
        Raw::Path(path) => Some(path_text(path)),
        Raw::Payload => Some("payload".into()),
        Raw::Topic | Raw::TopicLevel(_) => Some("topic".into()),
        Raw::Key => Some("key".into()),
        Raw::Index => Some("index".into()),
        Raw::File | Raw::NodeName | Raw::NodeLabel(_) | Raw::Arrival => None,
    }
}

/// The name of a column that may hold a piece within JSON, and the path that leads on from there.
pub(super) fn json_column(raw: &Raw) -> Option<(&str, &[PathStep])> {
    let Raw::Path(path) = raw else { return None };
    let is_fixed = |step: &PathStep| matches!(step, PathStep::Member(_) | PathStep::Index(_));
    match &path[..] {
        [PathStep::Member(name), rest @ ..] if !rest.is_empty() && rest.iter().all(is_fixed) => {
            Some((name, rest))
        }
        _ => None,
    }
}

/// Replaces names by column numbers. Only a choice of `coalesce` may be missing.
fn bind(expr: &mut Expr, header: &Header) -> Result<(), Unbound> {
    match &mut expr.kind {
        ExprKind::Raw(raw) => {
            let Some(name) = column_name(raw) else { return Ok(()) };
            let find = |name: &str| header.column(name).map_err(Unbound::Twice);
            let (column, rest) = match (find(&name)?, json_column(raw)) {
                (None, Some((outer, rest))) => (find(outer)?, rest),
                (column, _) => (column, &[][..]),
            };
            let column = PathStep::Index(column.ok_or(Unbound::Missing(name))?);
            if !matches!(raw, Raw::TopicLevel(_)) {
                *raw = Raw::Path([&[column], rest].concat());
            }
        }
        ExprKind::Call(Function::Coalesce, choices) => {
            let mut missing = Vec::new();
            for choice in &mut *choices {
                match bind(choice, header) {
                    Err(unbound @ Unbound::Missing(_)) => {
                        choice.kind = ExprKind::Literal(Value::Null);
                        missing.push(unbound);
                    }
                    other => other?,
                }
            }
            if missing.len() == choices.len() {
                return Err(missing.swap_remove(0));
            }
        }
        ExprKind::Call(_, parts) => parts.iter_mut().try_for_each(|part| bind(part, header))?,
        ExprKind::Case(arms, otherwise) => {
            let parts = arms.iter_mut().flat_map(|(condition, value)| [condition, value]);
            parts.chain([&mut **otherwise]).try_for_each(|part| bind(part, header))?;
        }
        _ => {}
    }
    Ok(())
}

/// A row as a record. A path holds a column's number, and perhaps leads on into JSON in its cell.
struct CsvRecord<'a> {
    chunk: Chunk<'a>,
    row: u32,
    arrival: Option<usize>,
    topic: Option<usize>,
    style: NumberStyle,
    charset: Charset,
}

impl Record for CsvRecord<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let column = match raw {
            Raw::Path(path) => path.get(..1).and_then(column_of),
            Raw::TopicLevel(_) => self.topic,
            Raw::Arrival => self.arrival,
            _ => None,
        };
        let cell = column.map_or(&[][..], |column| self.chunk.cell(self.row, column));
        let cell = self.charset.decode(cell)?;
        let text = match raw {
            Raw::Path(path) if path.len() > 1 => {
                return read_json_cell(&cell, &path[1..], ty, zone);
            }
            Raw::TopicLevel(level) => cell.split('/').nth(*level).unwrap_or_default(),
            _ => &cell,
        };
        self.style.parse(text, ty, zone)
    }
}
