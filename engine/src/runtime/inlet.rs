//! From named values to the events of one stream.

use fogcep_model::columns::{EventId, Events, Origin, value_bytes};
use fogcep_model::rules::{Expr, Intake, Stream};
use fogcep_model::{Field, Name, Point, Time, Type, Value};

use super::PushError;
use crate::Filter;

/// The events of one stream that wait for time to advance.
pub(super) struct Inlet {
    pub(super) pending: Events,
    /// The conjuncts of the stream's `WHERE` that need no raw message.
    filters: Vec<Filter>,
    distinct: bool,
    /// By field, the values of the event being pushed.
    given: Vec<Option<Value>>,
}

impl Inlet {
    pub(super) fn new(stream: &Stream, intake: &Intake) -> Self {
        let conjuncts = intake.filter.iter().flat_map(Expr::conjuncts);
        let on_fields = conjuncts.filter(|conjunct| conjunct.reads_only(|_| true));
        Self {
            pending: Events::new(stream.name.clone(), stream.fields.clone()),
            filters: on_fields.map(|conjunct| Filter::new(conjunct, &stream.fields)).collect(),
            distinct: intake.distinct,
            given: vec![None; stream.fields.len()],
        }
    }

    pub(super) fn name(&self) -> &Name {
        &self.pending.stream
    }

    /// Adds an event, all or nothing. Returns about how much memory it takes.
    pub(super) fn push<'a>(
        &mut self,
        time: Time,
        fields: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<usize, PushError> {
        let Events { stream, fields: declared, .. } = &self.pending;
        self.given.fill(None);
        for (name, value) in fields {
            let Some(number) = declared.iter().position(|field| *field.name == *name) else {
                let known = declared.iter().map(|field| field.name.clone()).collect();
                return Err(PushError::UnknownField {
                    stream: stream.clone(),
                    field: name.into(),
                    known,
                });
            };
            let Field { name: field, ty } = &declared[number];
            let value = fit(value, ty).map_err(|value| {
                let (stream, field, expected) = (stream.clone(), field.clone(), ty.clone());
                PushError::WrongType { stream, field, expected, value }
            })?;
            if self.given[number].replace(value).is_some() {
                return Err(PushError::RepeatedField {
                    stream: stream.clone(),
                    field: field.clone(),
                });
            }
        }
        self.pending.push_id(EventId { time, origin: Origin::default(), ordinal: 0 });
        let mut bytes = size_of::<EventId>();
        for (column, value) in self.pending.columns.iter_mut().zip(&mut self.given) {
            let value = value.take().unwrap_or_default();
            bytes += value_bytes(&value);
            column.push(&value);
        }
        Ok(bytes)
    }

    /// Replaces `due` by the events before `until`, as the stream's clauses would have them.
    pub(super) fn take_before(&mut self, until: Time, due: &mut Events) {
        self.pending.sort();
        if self.pending.count_before(until) == self.pending.len() {
            std::mem::swap(due, &mut self.pending);
            self.pending.truncate(0);
        } else {
            *due = self.pending.take_before(until);
        }
        for filter in &mut self.filters {
            let rows = filter.rows(due);
            if rows.len() < due.len() {
                *due = due.select(rows.iter().map(|&row| row as usize));
            }
        }
        if self.distinct {
            due.drop_repeats();
        }
        due.number();
    }
}

/// The value as one of that type; or, as the error, as it was.
fn fit(value: Value, ty: &Type) -> Result<Value, Value> {
    match (&value, ty) {
        (&Value::Int(int), Type::Float) => Ok(Value::Float(int as f64)),
        (&Value::Float(float), Type::Float) => Ok(float.into()),
        (&Value::Point(point), Type::Point) => {
            Point::new(point.latitude, point.longitude).map(Value::Point).ok_or(value)
        }
        (&Value::Time(time), Type::Time) => {
            Time::checked(time.micros()).map(Value::Time).ok_or(value)
        }
        (Value::Null, _)
        | (Value::Int(_), Type::Int)
        | (Value::Text(_), Type::Text)
        | (Value::Bool(_), Type::Bool)
        | (Value::Duration(_), Type::Duration)
        | (Value::Bytes(_), Type::Bytes) => Ok(value),
        _ => Err(value),
    }
}
