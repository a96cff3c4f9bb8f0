//! Rows of one stream to events, a column at a time.
//!
//! Plain cells go straight into their vectors. One that the quick parsers do not take, and every
//! computed field, goes through the stream's [`Shape`], which alone decides what is refused.

use fogcep_engine::columns::{Column, Data, Events, Origin};
use fogcep_language::eval::Misfit;
use fogcep_language::rules::{Expr, ExprKind, Function, PathStep, Raw};
use fogcep_language::{Time, Type, Value, Zone};

use super::cells::Table;
use super::header::Header;
use super::numbers;
use crate::record::{Record, utf8};
use crate::recording::file::TIME_NAMES;
use crate::shape::{Refusal, Shape, expressions, path_text};

/// A stream's declaration, bound to a file's columns.
pub(super) struct Binding {
    /// Each of its paths is now the number of a column.
    pub(super) shape: Shape,
    /// The column that stands for the arrival time.
    arrival: Option<usize>,
    timeless: Refusal,
}

impl Binding {
    pub(super) fn new(declared: &Shape, header: &Header) -> Result<Self, String> {
        let mut shape = declared.clone();
        let stream = &declared.stream.name;
        let arrival = match shape.takes_arrival() || shape.reads_arrival {
            true => header.any_column(&TIME_NAMES)?,
            false => None,
        };
        if shape.intake.time.is_none() && arrival.is_none() {
            return Err(header
                .lacks(&format!("`ts`, `time` or `timestamp`, and `{stream}` has no TIME FROM")));
        }
        for expr in expressions(&mut shape.intake) {
            bind(expr, header).map_err(|problem| match problem {
                Unbound::Missing(name) => {
                    header.lacks(&format!("`{name}`, which `{stream}` reads"))
                }
                Unbound::Twice(message) => message,
            })?;
        }
        Ok(Self { shape, arrival, timeless: declared.timeless() })
    }

    /// Appends the events of those rows, and the rows that give none to `refusals`.
    pub(super) fn decode(
        &mut self,
        table: Table,
        rows: &mut Vec<u32>,
        origin: Origin,
        events: &mut Events,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        if self.shape.intake.filter.is_some() {
            rows.retain(|&row| {
                let verdict = self.shape.accepts(&CsvRecord { table, row, arrival: self.arrival });
                verdict.map_err(|refusal| refusals.push((row, refusal))).unwrap_or(false)
            });
        }
        let (first_event, first_refusal) = (events.len(), refusals.len());
        self.times(table, rows, &mut events.times, refusals);
        events.origins.resize(events.times.len(), origin);
        events.ordinals.resize(events.times.len(), 0);
        for (field, column) in events.columns.iter_mut().enumerate() {
            self.field(field, table, rows, &events.times[first_event..], column, refusals);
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

    fn times(
        &mut self,
        table: Table,
        rows: &[u32],
        times: &mut Vec<Time>,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        let plain = match &self.shape.intake.time {
            Some(from) => plain_column(&from.value).filter(|_| from.layout.is_none()),
            None => self.arrival,
        };
        times.extend(rows.iter().map(|&row| {
            let quick =
                plain.and_then(|column| quick_time(table.span(row, column), &self.shape.zone));
            match quick.map_or_else(|| self.time(table, row), Ok) {
                Ok(time) => {
                    self.shape.zone.set_near(time);
                    time
                }
                Err(refusal) => {
                    refusals.push((row, refusal));
                    Time::MIN
                }
            }
        }));
    }

    #[inline(never)]
    fn time(&self, table: Table, row: u32) -> Result<Time, Refusal> {
        let record = CsvRecord { table, row, arrival: self.arrival };
        match self.shape.time(&record) {
            Ok(Some(time)) => Ok(time),
            own if !self.shape.takes_arrival() => {
                Err(own.err().unwrap_or_else(|| self.timeless.clone()))
            }
            own => match record.read(&Raw::Arrival, &Type::Time, &self.shape.zone) {
                Ok(Value::Time(time)) => Ok(time),
                Ok(_) => Err(own.err().unwrap_or_else(|| "the time is missing".into())),
                Err(misfit) => Err(Refusal::misfit("time", &misfit)),
            },
        }
    }

    fn field(
        &self,
        field: usize,
        table: Table,
        rows: &[u32],
        times: &[Time],
        column: &mut Column,
        refusals: &mut Vec<(u32, Refusal)>,
    ) {
        let expr = &self.shape.intake.values[field];
        let mut zone = self.shape.zone.clone();
        let mut evaluate = |at: usize, column: &mut Column| {
            let record = CsvRecord { table, row: rows[at], arrival: self.arrival };
            zone.set_near(times[at]);
            match self.shape.eval_in(expr, &record, &zone) {
                Ok(value) => column.push(&value),
                Err(misfit) => {
                    let name = &self.shape.stream.fields[field].name;
                    refusals.push((rows[at], Refusal::misfit(name, &misfit)));
                    column.push_null();
                }
            }
        };
        if let ExprKind::Literal(value) = &expr.kind {
            return rows.iter().for_each(|_| column.push(value));
        }
        let plain = plain_column(expr);
        let mut at = 0;
        while at < rows.len() {
            at += plain.map_or(0, |cell| {
                quick_cells(table, &rows[at..], cell, &expr.ty, &mut column.data)
            });
            if at < rows.len() {
                evaluate(at, column);
                at += 1;
            }
        }
    }
}

/// Appends cells until one needs more than a quick parser, and gives how many it took.
fn quick_cells(table: Table, rows: &[u32], column: usize, ty: &Type, data: &mut Data) -> usize {
    #[inline(always)]
    fn append<T>(rows: &[u32], values: &mut Vec<T>, parse: impl Fn(u32) -> Option<T>) -> usize {
        let before = values.len();
        values.reserve(rows.len());
        values.extend(rows.iter().map_while(|&row| parse(row)));
        values.len() - before
    }
    match (data, ty) {
        (Data::Int(ints), Type::Int) => append(rows, ints, |row| {
            let (text, length) = table.span(row, column);
            numbers::int(text, length)
        }),
        (Data::Float(floats), _) => append(rows, floats, |row| {
            let (text, length) = table.span(row, column);
            fast_float2::parse(&text[..length]).ok().filter(|float: &f64| float.is_finite())
        }),
        (Data::Text(texts), _) => {
            let text = |&row: &u32| {
                str::from_utf8(table.cell(row, column)).ok().filter(|text| !text.is_empty())
            };
            rows.iter().map_while(text).map(|text| texts.push(text)).count()
        }
        _ => 0,
    }
}

#[inline(always)]
fn quick_time((text, length): (&[u8], usize), zone: &Zone) -> Option<Time> {
    match numbers::int(text, length) {
        Some(count) => Time::from_epoch(count),
        None => Time::parse_iso(&text[..length], zone),
    }
}

/// The column, if the expression is nothing more.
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
        Raw::File | Raw::NodeName | Raw::NodeLabel(_) | Raw::Arrival => None,
    }
}

/// Replaces names by column numbers. Only a choice of `coalesce` may be missing.
fn bind(expr: &mut Expr, header: &Header) -> Result<(), Unbound> {
    match &mut expr.kind {
        ExprKind::Raw(raw) => {
            let Some(name) = column_name(raw) else { return Ok(()) };
            let column =
                header.column(&name).map_err(Unbound::Twice)?.ok_or(Unbound::Missing(name))?;
            *raw = Raw::Path(match *raw {
                Raw::TopicLevel(level) => vec![PathStep::Index(column), PathStep::Index(level)],
                _ => vec![PathStep::Index(column)],
            });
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

/// A row. A path is a column's number, and for `$topic[n]` then a level's.
struct CsvRecord<'a> {
    table: Table<'a>,
    row: u32,
    arrival: Option<usize>,
}

impl Record for CsvRecord<'_> {
    fn read(&self, raw: &Raw, ty: &Type, zone: &Zone) -> Result<Value, Misfit> {
        let cell = |column| utf8(self.table.cell(self.row, column));
        let text = match (raw, self.arrival) {
            (Raw::Path(path), _) => match path[..] {
                [PathStep::Index(column), PathStep::Index(level)] => {
                    cell(column)?.split('/').nth(level).unwrap_or_default()
                }
                _ => column_of(path).map_or(Ok(""), cell)?,
            },
            (Raw::Arrival, Some(column)) => cell(column)?,
            _ => "",
        };
        Value::parse(text, ty, zone).or_else(|misfit| {
            let is_number = matches!(ty, Type::Int | Type::Float | Type::Time);
            match is_number.then(|| numbers::respell(text, self.table.separator)).transpose()? {
                Some(Some(plain)) => Value::parse(&plain, ty, zone).map_err(|_| misfit),
                _ => Err(misfit),
            }
        })
    }
}
