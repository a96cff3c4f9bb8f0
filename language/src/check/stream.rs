//! `STREAM`.

use std::sync::Arc;

use super::constant::Constants;
use super::cron;
use super::expr::{Scope, Typer};
use super::format::message_format;
use super::names::distinct;
use super::names::{field_of, position};
use super::raw::{self, each_path, raw_piece};
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Problem, Result};
use crate::syntax::ast::{self, Form, Word};
use fogcep_model::rules::{
    Column, Expr, ExprKind, Format, Intake, PathStep, Pick, Raw, Sensor, Source, Stream, TimeFrom,
};
use fogcep_model::{Duration, Field, Name, Type, Zone, eval};

/// The default `LATE` of a stream whose events bring their own time.
const LATE: Duration = Duration::from_seconds(5);

/// Names in a stream's clauses: declared fields first, then constants, then pieces of the message.
struct Message<'a> {
    declared: Vec<(Name, Expr)>,
    zone: &'a Zone,
    has_each: bool,
}

impl Scope for Message<'_> {
    fn name(&self, name: &Word) -> Result<Option<Typed>> {
        let declared = self.declared.iter().find(|field| field.0 == name.text);
        Ok(declared.map(|field| Typed::of(field.1.clone(), name.span)))
    }

    fn unknown(&self, name: &Word, _: Vec<&str>) -> Problem {
        name.span.error(format!("no field `{name}`"))
    }

    fn special(&self, symbols: &Symbols, expr: &ast::Expr) -> Result<Option<Typed>> {
        let raw = match &expr.form {
            Form::Name(name) if symbols.constants.contains_key(&name.text) => return Ok(None),
            Form::Name(name) => match self.name(name)? {
                Some(field) => return symbols.copy(&field, name.span).map(Some),
                None => raw_piece(symbols, expr)?,
            },
            Form::Meta(_) | Form::Member(_) | Form::Index => raw_piece(symbols, expr)?,
            _ => return Ok(None),
        };
        raw::check_place(&raw, self.has_each, expr.span)?;
        Ok(Some(match raw {
            Raw::Index => Typed::new(Type::Int, ExprKind::Raw(raw), expr.span),
            Raw::Arrival => Typed::new(Type::Time, ExprKind::Raw(raw), expr.span),
            _ => Typed::open(ExprKind::Raw(raw), expr.span),
        }))
    }

    fn keeps_digits(&self) -> bool {
        true
    }

    fn zone(&self) -> &Zone {
        self.zone
    }
}

fn member(name: &Name, ty: &Type) -> Expr {
    Expr { ty: ty.clone(), kind: ExprKind::Raw(Raw::Path(vec![PathStep::Member(name.clone())])) }
}

pub(super) fn declare_stream(symbols: &mut Symbols, stream: &ast::Stream) -> Result<()> {
    distinct(stream.fields.iter().map(|field| &field.name), "field")?;
    if let Some(field) = stream.fields.iter().find(|field| field.key) {
        let problem = field.name.span.error("only a table has a KEY");
        return Err(problem.help("rules choose their keys with PARTITION BY"));
    }
    let declared: Vec<_> = stream.fields.iter().filter(|f| &*f.name.text != "ts").collect();
    let field = |f: &&ast::Field| Field { name: f.name.text.clone(), ty: f.ty.clone() };
    let fields: Arc<[Field]> = declared.iter().map(field).collect();
    let zone = stream.with.zone.as_ref().map(|zone| Constants(symbols).zone(zone)).transpose()?;
    let source = match &stream.with.schedule {
        Some(cron) => schedule(symbols, stream, cron, zone)?,
        None => Source::Intake(Box::new(check_intake(symbols, stream, &declared, &fields, zone)?)),
    };
    let name = stream.name.text.clone();
    symbols.fields.insert(name.clone(), fields.clone());
    symbols.streams.insert(name.clone(), Arc::new(Stream { name, fields, source }));
    Ok(())
}

fn schedule(
    symbols: &Symbols,
    stream: &ast::Stream,
    cron: &ast::Expr,
    zone: Option<Name>,
) -> Result<Source> {
    let clause = stream.clauses.iter().find(|clause| !["SCHEDULE", "ZONE"].contains(&clause.0));
    if let Some(span) = stream.fields.first().map(|f| f.name.span).or(clause.map(|c| c.1)) {
        let help = "write `STREAM name SCHEDULE '0 7 * * *' [ZONE 'Europe/Berlin'];`";
        return Err(span.error("a schedule has no fields and no input").help(help));
    }
    Ok(Source::Schedule { cron: cron::parse(&Constants(symbols).text(cron)?)?, zone })
}

fn check_intake(
    symbols: &Symbols,
    stream: &ast::Stream,
    declared: &[&ast::Field],
    fields: &[Field],
    zone: Option<Name>,
) -> Result<Intake> {
    let with = &stream.with;
    let local = zone.as_deref().and_then(|name| Zone::named(name).ok());
    let local = local.as_ref().unwrap_or(Zone::utc());
    let scope = |declared| Message { declared, zone: local, has_each: with.each.is_some() };
    let value = |field: &&ast::Field| match &field.from {
        Some(from) => Typer::new(symbols, &scope(Vec::new())).assigned(from, &field.ty),
        None => Ok(member(&field.name.text, &field.ty)),
    };
    let values: Vec<Expr> = declared.iter().map(value).collect::<Result<_>>()?;

    let computed = declared.iter().zip(&values).filter(|(field, _)| field.from.is_some());
    let computed = computed.map(|(field, value)| (field.name.text.clone(), value.clone()));
    let time = time_from(symbols, stream, &scope(computed.collect()))?;

    let own_field = |(number, field): (usize, &Field)| {
        let column = Column::Field(number);
        let kind = ExprKind::Field { source: 0, pick: Pick::Current, column };
        (field.name.clone(), Expr { ty: field.ty.clone(), kind })
    };
    let own_fields = scope(fields.iter().enumerate().map(own_field).collect());
    let filter = Typer::new(symbols, &own_fields).condition(with.filter.as_ref())?;

    let duration = |written| Constants(symbols).duration(written);
    let late = with.late.as_ref().map(duration).transpose()?;
    let topic = |filter| topic_filter(Constants(symbols).text(filter)?);
    let mut intake = Intake {
        values,
        late: Duration::ZERO,
        correct_for: with.correct_for.as_ref().map(duration).transpose()?,
        time,
        topics: with.topics.iter().map(topic).collect::<Result<_>>()?,
        retained: with.retained,
        format: Format::Json,
        each: with.each.as_ref().map(|each| each_path(symbols, each)).transpose()?,
        filter,
        distinct: with.distinct,
        roaming: with.roaming,
        sensor: with.sensor.as_ref().map(|s| sensor(&stream.name, fields, s)).transpose()?,
        zone,
    };
    raw::apply_null_markers(symbols, &with.nulls, &mut intake)?;
    let format = message_format(symbols, stream, &intake)?;
    let has_time = intake.time.is_some() || format.has_time();
    let late = late.unwrap_or(if has_time { LATE } else { Duration::ZERO });
    Ok(Intake { format, late, ..intake })
}

/// `TIME FROM`; or a declared `ts TIME`, which says the same.
fn time_from(symbols: &Symbols, stream: &ast::Stream, scope: &Message) -> Result<Option<TimeFrom>> {
    let clause = stream.with.time.as_ref();
    let declared = stream.fields.iter().find(|field| &*field.name.text == "ts");
    let restates = |time: &ast::TimeFrom| time.value.name().is_some_and(|n| &*n.text == "ts");
    if let Some(field) = declared.filter(|f| f.ty != Type::Time || !clause.is_none_or(restates)) {
        let problem = field.name.span.error("`ts` is the time of every event");
        let help = format!("leave it out, or give it another name: `stamp {} FROM ts`", field.ty);
        return Err(problem.help(help));
    }
    let layout = clause.and_then(|time| time.layout.as_ref());
    let layout = layout.map(|layout| time_layout(Constants(symbols).text(layout)?)).transpose()?;
    let ty = if layout.is_some() { Type::Text } else { Type::Time };
    let from = declared.and_then(|field| field.from.as_ref());
    let value = match (from.or(clause.map(|time| &time.value)), declared) {
        (Some(from), _) => Typer::new(symbols, scope).assigned(from, &ty)?,
        (None, Some(field)) => member(&field.name.text, &ty),
        (None, None) => return Ok(None),
    };
    Ok(Some(TimeFrom { value, layout, or_arrival: clause.is_some_and(|t| t.or_arrival) }))
}

fn sensor(stream: &Word, fields: &[Field], (id, place): &(Word, Word)) -> Result<Sensor> {
    if position(fields, &place.text).is_some_and(|place| fields[place].ty != Type::Point) {
        let help = format!("declare it as `{place} POINT FROM point(lat, lon)`");
        return Err(place.span.error("a sensor's place is a POINT").help(help));
    }
    let field = |name| field_of(format_args!("`{stream}`"), fields, name);
    Ok(Sensor { id: field(id)?, place: field(place)? })
}

/// The rules of MQTT 5, section 4.7.
fn topic_filter(filter: Word) -> Result<Name> {
    let levels: Vec<_> = filter.text.split('/').collect();
    let fault = if filter.text.is_empty() || filter.text.len() > usize::from(u16::MAX) {
        "an MQTT filter has 1 to 65535 bytes"
    } else if filter.text.contains('\0') {
        "an MQTT filter holds no zero byte"
    } else if levels.iter().any(|level| level.len() > 1 && level.contains(['+', '#'])) {
        "in an MQTT filter, `+` and `#` fill a whole level"
    } else if levels[..levels.len() - 1].contains(&"#") {
        "in an MQTT filter, `#` is the last level"
    } else {
        return Ok(filter.text);
    };
    Err(filter.span.error(fault).help("for example 'site/+/temperature' or 'site/#'"))
}

fn time_layout(layout: Word) -> Result<Name> {
    eval::check_layout(&layout.text).map_err(|cause| layout.span.error(cause))?;
    Ok(layout.text)
}
