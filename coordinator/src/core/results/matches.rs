//! Finds the events behind a pattern's result.
//!
//! A result does not store its events, since every match would then pay for the few that are looked
//! at. They are found again by running the pattern over the result's window.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fogcep_formats::{ResultRow, write_value};
use fogcep_model::columns::{Batch, Events, ResultId, Results};
use fogcep_model::rules::{Body, Expr, ExprKind, Keep, Pattern, Program, Rule, Source, Stream};
use fogcep_model::{Field, Time, Type, Value};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::core::refusal::Refused;
use crate::core::trial::{Deadline, TimeUp, Trial};

/// The events that one variable of a pattern was bound to.
#[derive(Serialize, ToSchema)]
pub(crate) struct MatchStep {
    variable: String,
    stream: String,
    /// Whether the variable stands after `NOT`, and so has no events.
    negated: bool,
    /// Each event with its fields and `ts`.
    #[schema(value_type = Vec<Object>)]
    events: Vec<Box<RawValue>>,
}

/// The search for one result's events.
///
/// Try [`stored_steps`](Self::stored_steps) first. Otherwise [`add`](Self::add) the events of each
/// of its [`inputs`](Self::inputs) within its [`window`](Self::window), and [`run`](Self::run) it.
pub(crate) struct MatchSearch {
    /// Holds only the result's rule.
    program: Program,
    pattern: Pattern,
    id: ResultId,
    time: Time,
    values: Vec<Value>,
    input: Batch,
}

impl MatchSearch {
    pub(crate) fn new(
        ResultRow { events, row, id, .. }: ResultRow,
        program: &Program,
    ) -> Result<Self, Refused> {
        let name = &events.stream;
        let impossible = |why| Err(Refused::Impossible(format!("`{name}` {why}")));
        let Some(rule) = program.rule(name).filter(|rule| rule.fields == events.fields) else {
            return impossible("has been changed or removed since");
        };
        let Body::Pattern(pattern) = rule.body.clone() else {
            return impossible("is no pattern, so its results are no matches");
        };
        let (program, time) = (program.part(std::slice::from_ref(name)), events.times[row]);
        Ok(Self {
            program,
            pattern,
            id,
            time,
            values: events.values(row),
            input: Batch::empty(time.next()),
        })
    }

    /// The answer, if the result's own columns hold every event.
    pub(crate) fn stored_steps(&self) -> Option<Vec<MatchStep>> {
        let columns = &self.program.rules[0].values;
        let bound = self.pattern.variables.iter().enumerate().map(|(number, variable)| {
            let column = columns.iter().position(|value| value.kind == ExprKind::Event(number));
            column.map(|it| self.values[it].clone()).or(variable.negated.then_some(Value::Null))
        });
        Some(self.steps(bound.collect::<Option<_>>()?))
    }

    /// The streams that the pattern's variables read.
    pub(crate) fn inputs(&self) -> Vec<Arc<Stream>> {
        let is_read = |name| self.pattern.variables.iter().any(|variable| variable.stream == name);
        self.program.streams.iter().filter(|it| is_read(it.name.clone())).cloned().collect()
    }

    pub(crate) fn window(&self) -> RangeInclusive<Time> {
        self.time - self.pattern.within..=self.time
    }

    /// Keeps those of an input's events that have the result's key.
    pub(crate) fn add(&mut self, events: &Events) {
        let variable = self.pattern.variables.iter().find(|it| it.stream == events.stream);
        let keys = variable.iter().flat_map(|variable| variable.keys.iter().zip(&self.values));
        let has_key = |&row: &usize| keys.clone().all(|(&at, key)| events.value(row, at) == *key);
        self.input.add(events.select((0..events.len()).filter(has_key)));
    }

    /// The answer, if exactly one match in the added events is the result.
    pub(crate) fn run(mut self, deadline: Deadline) -> Result<Option<Vec<MatchStep>>, TimeUp> {
        self.input.sort();
        // Matches from before the window may have decided which candidates were skipped.
        let relaxed = Pattern { skip: None, keep: Keep::All, ..self.pattern.clone() };
        for pattern in [self.pattern.clone(), relaxed] {
            if let Some(bound) = self.replay(pattern, deadline)? {
                return Ok(Some(self.steps(bound)));
            }
        }
        Ok(None)
    }

    /// What each variable is bound to, if exactly one match of `pattern` is the result.
    fn replay(&self, pattern: Pattern, deadline: Deadline) -> Result<Option<Vec<Value>>, TimeUp> {
        let rule = &self.program.rules[0];
        let at = rule
            .at
            .as_ref()
            .and_then(|at| rule.fields.iter().position(|it| *it.name == *at.column()));
        let rule = match at.map(|column| &self.values[column]) {
            Some(Value::Text(scope)) => rule.in_scope(scope),
            _ => Rule::clone(rule),
        };
        let rules = vec![Arc::new(with_events(rule, pattern, &self.program))];
        let program = Program { rules, ..self.program.clone() };
        // The id of a result that stems from other results hashes its columns, and those have changed.
        let has_other_id = program.streams.iter().any(|stream| stream.source == Source::Results);
        let mut found = Vec::new();
        let mut trial = Trial::new(&program, deadline, |Results { events, ids }: &Results| {
            for row in (0..ids.len()).filter(|&row| events.times[row] == self.time) {
                let mut values = events.values(row);
                if ids[row] == self.id || has_other_id && values.starts_with(&self.values) {
                    found.push(values.split_off(self.values.len()));
                }
            }
        });
        trial.feed(self.input.clone())?;
        trial.end(self.time)?;
        Ok(found.pop().filter(|_| found.is_empty()))
    }

    fn steps(&self, bound: Vec<Value>) -> Vec<MatchStep> {
        let steps = self.pattern.variables.iter().zip(bound).map(|(variable, bound)| MatchStep {
            variable: variable.name.to_string(),
            stream: variable.stream.to_string(),
            negated: variable.negated,
            events: match &bound {
                Value::Null => Vec::new(),
                Value::List(events) => events.iter().map(as_json).collect(),
                event => vec![as_json(event)],
            },
        });
        steps.collect()
    }
}

fn as_json(event: &Value) -> Box<RawValue> {
    let mut json = Vec::new();
    write_value(&mut json, event);
    serde_json::from_slice(&json).expect("a value is written as JSON")
}

/// The rule with this pattern, changed to give every match and one more column for each variable.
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
