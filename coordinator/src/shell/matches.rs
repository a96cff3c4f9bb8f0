//! `GET /v1/results/CURSOR/events`: the events behind a pattern's result.
//!
//! A result does not store them, as every match would then pay for what few are asked. They are
//! found again by running the pattern over its window, as the nodes' journals still hold it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use fogcep_formats::{Status, write_value};
use fogcep_model::columns::{Batch, EventId, Events, ResultId, Results};
use fogcep_model::rules::{Body, Expr, ExprKind, Keep, Pattern, Program, Rule, Source, Stream};
use fogcep_model::{Field, Time, Type, Value};
use fogcep_node::{Access, Failure, Handle, Route};
use fogcep_proto::JournalQuery;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::openapi::list;
use super::trial::{Trial, Turn};
use super::{journals, search};
use crate::core::Coordinator;

/// The most of one stream that is fetched, from all nodes together, and how many in each round.
const MAX_EVENTS: usize = 100_000;
const ROUND_EVENTS: usize = 2_000;

pub(super) fn route() -> Route<Coordinator> {
    Route::get("/v1/results/{cursor}/events", Access::Read, events)
        .about("The events that a pattern's result matched, step by step")
        .gives(list::<MatchStep>())
}

#[derive(Serialize, ToSchema)]
struct MatchStep {
    variable: String,
    stream: String,
    /// Whether it stands after `NOT`, and so has no events.
    negated: bool,
    /// Each with its fields and `ts`.
    #[schema(value_type = Vec<Object>)]
    events: Vec<Box<RawValue>>,
}

/// A stored result.
struct Sought {
    id: ResultId,
    time: Time,
    values: Vec<Value>,
}

fn impossible(why: impl ToString) -> Failure {
    Failure::new(StatusCode::CONFLICT, why)
}

async fn events(
    State(core): State<Handle<Coordinator>>,
    Path(cursor): Path<String>,
) -> Result<Json<Vec<MatchStep>>, Failure> {
    let unknown = || Failure::new(StatusCode::NOT_FOUND, format!("no result `{cursor}` is stored"));
    let cursor: u64 = cursor.parse().map_err(|_| unknown())?;
    let (emissions, program) = core
        .try_call(move |cloud| {
            Ok((cloud.results(cursor.saturating_sub(1), None, 1)?, cloud.program().clone()))
        })
        .await?;
    let mut rows = emissions.iter().flat_map(|emission| emission.rows());
    let result = rows.find(|row| row.cursor == Some(cursor)).ok_or_else(unknown)?;
    let (name, row) = (&result.events.stream, result.row);
    let rule = program.rule(name).filter(|rule| rule.fields == result.events.fields);
    let rule =
        rule.ok_or_else(|| impossible(format!("`{name}` has been changed or removed since")))?;
    let Body::Pattern(pattern) = &rule.body else {
        return Err(impossible(format!("`{name}` is no pattern, so its results are no matches")));
    };
    let sought =
        Sought { id: result.id, time: result.events.times[row], values: result.events.values(row) };
    let bound = match returned(rule, pattern, &sought) {
        Some(bound) => bound,
        None => {
            find_again(&core, program.part(std::slice::from_ref(name)), pattern, sought).await?
        }
    };
    let steps = pattern.variables.iter().zip(bound).map(|(variable, bound)| MatchStep {
        variable: variable.name.to_string(),
        stream: variable.stream.to_string(),
        negated: variable.negated,
        events: match &bound {
            Value::Null => Vec::new(),
            Value::List(events) => events.iter().map(as_json).collect(),
            event => vec![as_json(event)],
        },
    });
    Ok(Json(steps.collect()))
}

fn as_json(event: &Value) -> Box<RawValue> {
    let mut json = Vec::new();
    write_value(&mut json, event);
    serde_json::from_slice(&json).expect("a value is written as JSON")
}

/// What each variable was bound to, if the result's own columns hold all of that.
fn returned(rule: &Rule, pattern: &Pattern, result: &Sought) -> Option<Vec<Value>> {
    let bound = pattern.variables.iter().enumerate().map(|(number, variable)| {
        let column = rule.values.iter().position(|value| value.kind == ExprKind::Event(number));
        column
            .map(|column| result.values[column].clone())
            .or(variable.negated.then_some(Value::Null))
    });
    bound.collect()
}

/// `program` holds only the pattern's rule.
async fn find_again(
    core: &Handle<Coordinator>,
    program: Program,
    pattern: &Pattern,
    sought: Sought,
) -> Result<Vec<Value>, Failure> {
    let window = sought.time - pattern.within..=sought.time;
    let (mut batch, mut problems) = (Batch::empty(sought.time.next()), Vec::new());
    for stream in &program.streams {
        let Some(variable) = pattern.variables.iter().find(|it| it.stream == stream.name) else {
            continue;
        };
        let events = match stream.source {
            Source::Intake(_) => taken_in(core, stream, &window, &mut problems).await?,
            Source::Results => stored(core, stream, &window).await?,
            Source::Schedule { .. } => continue,
        };
        let is_in_partition = |&row: &usize| {
            let mut keys = variable.keys.iter().zip(&sought.values);
            keys.all(|(&field, key)| events.value(row, field) == *key)
        };
        batch.add(events.select((0..events.len()).filter(is_in_partition)));
    }
    batch.sort();
    let pattern = pattern.clone();
    let found = Turn::take().await?.spend(move || {
        // Earlier matches, which this window lacks, may have decided which candidates were skipped.
        let relaxed = Pattern { skip: None, keep: Keep::All, ..pattern.clone() };
        match replay(&program, pattern, &batch, &sought)? {
            None => replay(&program, relaxed, &batch, &sought),
            found => Ok(found),
        }
    });
    found.await?.ok_or_else(|| {
        problems.push("the rule, or a table that it reads, may have changed since".into());
        impossible(format!("its events cannot be found again: {}", problems[0]))
    })
}

/// A stream's events in that window, from the journals of its origins.
async fn taken_in(
    core: &Handle<Coordinator>,
    stream: &Stream,
    window: &RangeInclusive<Time>,
    problems: &mut Vec<String>,
) -> Result<Events, Failure> {
    let name = stream.name.clone();
    let mut nodes =
        core.call(move |cloud| cloud.origins(Some(&name), None)).await?.map_err(impossible)?;
    let (mut all, mut cursor) =
        (Events::new(stream.name.clone(), stream.fields.clone()), Default::default());
    while !nodes.is_empty() {
        if all.len() > MAX_EVENTS {
            let why = format!("its window holds over {MAX_EVENTS} events of `{}`", stream.name);
            return Err(impossible(format!("{why}; a rule without RETURN keeps its events")));
        }
        let (from, limit) =
            (Some(window.start().micros()), ROUND_EVENTS.div_ceil(nodes.len()) as u32);
        let peek = JournalQuery {
            stream: stream.name.to_string(),
            from,
            limit,
            ..JournalQuery::default()
        };
        let reading = journals::read(core, std::mem::take(&mut nodes), peek, cursor).await?;
        for (node, mut events) in reading.events {
            let within = events.take_before(window.end().next());
            all.append(&within.conform(&stream.fields));
            nodes.retain(|other| *other != node);
            nodes.extend((events.is_empty() && reading.more).then_some(node));
        }
        problems.extend(reading.problems);
        cursor = reading.cursor;
    }
    Ok(all)
}

/// Another rule's final results in that window.
async fn stored(
    core: &Handle<Coordinator>,
    stream: &Stream,
    window: &RangeInclusive<Time>,
) -> Result<Events, Failure> {
    let mut all = Events::new(stream.name.clone(), stream.fields.clone());
    let newest = core.call(|cloud| cloud.as_ref().last_cursor()).await?;
    let searched = search::backwards(core, Some(stream.name.to_string()), 0, newest, |result| {
        let (events, time) = (result.events, result.events.times[result.row]);
        if result.status == Status::Final
            && window.contains(&time)
            && events.fields == stream.fields
        {
            all.push(EventId { ordinal: 0, ..events.id(result.row) }, &events.values(result.row));
        }
        all.len() < MAX_EVENTS
    });
    searched.await?;
    let mut all = all.select((0..all.len()).rev());
    all.sort();
    all.number();
    Ok(all)
}

/// What each variable is bound to in the one match that is the sought result, if there is one.
fn replay(
    program: &Program,
    pattern: Pattern,
    batch: &Batch,
    sought: &Sought,
) -> Result<Option<Vec<Value>>, Failure> {
    let (rule, columns) = (&program.rules[0], sought.values.len());
    let at =
        rule.at.as_ref().and_then(|at| rule.fields.iter().position(|it| *it.name == *at.column()));
    let rule = match at.map(|column| &sought.values[column]) {
        Some(Value::Text(scope)) => rule.in_scope(scope),
        _ => Rule::clone(rule),
    };
    let program =
        Program { rules: vec![Arc::new(with_events(rule, pattern, program))], ..program.clone() };
    // The id of a result of other rules' results hashes its columns, which are now more.
    let is_named_by_content = program.streams.iter().any(|stream| stream.source == Source::Results);
    let mut found = Vec::new();
    let mut trial = Trial::new(&program, |Results { events, ids }: &Results| {
        for row in (0..ids.len()).filter(|&row| events.times[row] == sought.time) {
            let mut values = events.values(row);
            if ids[row] == sought.id || is_named_by_content && values.starts_with(&sought.values) {
                found.push(values.split_off(columns));
            }
        }
    });
    trial.feed(batch.clone())?;
    trial.end(sought.time)?;
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// The rule with that pattern, giving every match, and a further column for each variable.
fn with_events(rule: Rule, pattern: Pattern, program: &Program) -> Rule {
    let (mut fields, mut values) = (rule.fields.to_vec(), rule.values);
    for (number, variable) in pattern.variables.iter().enumerate() {
        let own = program.fields(&variable.stream).map_or(&[][..], |fields| fields);
        let time = Field { name: "ts".into(), ty: Type::Time };
        let time = own.iter().all(|field| field.name != time.name).then_some(time);
        let event = Type::Record(own.iter().cloned().chain(time).collect());
        let ty = if variable.repeated { Type::List(event.into()) } else { event };
        let kind =
            if variable.negated { ExprKind::Literal(Value::Null) } else { ExprKind::Event(number) };
        fields.push(Field { name: format!("${number}").into(), ty: ty.clone() });
        values.push(Expr { ty, kind });
    }
    let (body, fields) = (Body::Pattern(pattern), fields.into());
    Rule { body, fields, values, on_change: None, suppress: None, ..rule }
}
