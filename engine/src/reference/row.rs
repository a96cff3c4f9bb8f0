//! What the expressions of queries and alarms see: one event, its partners, and earlier values.

use fogcep_model::rules::{Column, Expr, ExprKind, Input, Rule};
use fogcep_model::{Time, Value};

use super::{Environment, Event, Key};
use crate::output::Identity;

/// Values that are kept for some of a rule's expressions, in the order of [`remembered`].
pub(super) type Memory = Vec<Value>;

#[derive(Clone)]
pub(super) struct Row {
    pub(super) time: Time,
    pub(super) identity: Identity,
    /// The time and the fields of each source. A missing partner is None.
    pub(super) sources: Vec<Option<(Time, Vec<Value>)>>,
    /// The partition's memory as it was before this row.
    pub(super) earlier: Memory,
}

/// The `x` of every `prev(x)` and of an alarm's every `last(x)`.
pub(super) fn remembered(rule: &Rule) -> Vec<&Expr> {
    let mut all = Vec::new();
    for expr in rule.expressions() {
        expr.walk(&mut |part| {
            if let ExprKind::Previous(inner) | ExprKind::Newest(inner) = &part.kind {
                all.push(&**inner);
            }
        });
    }
    all
}

impl Row {
    /// Gives the event the fields of the `UNION`, if it is of one of the union's streams.
    /// `identity` is what comes before the event in a result's id.
    pub(super) fn of(event: &Event, input: &Input, identity: Identity) -> Option<Self> {
        let branch = input.branches.iter().position(|branch| branch.stream == event.stream)?;
        let columns = input.branches[branch].columns.iter();
        let values = columns.map(|column| column.map(|own| event.values[own].clone()).into());
        Some(Self {
            time: event.time(),
            identity: identity.event(branch, event.id),
            sources: vec![Some((event.time(), values.collect()))],
            earlier: Memory::new(),
        })
    }

    /// A row without any event.
    pub(super) fn blank(time: Time) -> Self {
        Self { time, identity: Identity::default(), sources: Vec::new(), earlier: Memory::new() }
    }

    /// A tick as it reaches the partition of that key.
    pub(super) fn with_key(&self, fields: &[Expr], key: &[Value]) -> Self {
        let mut row = self.clone();
        for (field, value) in fields.iter().zip(key) {
            if let ExprKind::Field { source, column: Column::Field(field), .. } = field.kind
                && let Some((_, values)) = &mut row.sources[source]
            {
                values[field] = value.clone();
            }
        }
        row
    }

    pub(super) fn key(&self, fields: &[Expr], env: Environment<'_>) -> Key {
        fields.iter().map(|field| self.value(field, &[], env)).collect()
    }

    /// Takes the partition's memory, and leaves in it this row's values that are not null.
    pub(super) fn pass_through(
        &mut self,
        memory: &mut Memory,
        key: &[Value],
        env: Environment<'_>,
    ) {
        let remembered = remembered(env.rule);
        memory.resize(remembered.len(), Value::Null);
        self.earlier = memory.clone();
        for (kept, expr) in memory.iter_mut().zip(remembered) {
            match self.value(expr, key, env) {
                Value::Null => {}
                value => *kept = value,
            }
        }
    }

    pub(super) fn holds(&self, condition: &Expr, key: &[Value], env: Environment<'_>) -> bool {
        self.value(condition, key, env) == Value::Bool(true)
    }

    pub(super) fn value(&self, expr: &Expr, key: &[Value], env: Environment<'_>) -> Value {
        env.eval(expr, self.time, &|leaf| self.leaf(leaf, key, env))
    }

    pub(super) fn leaf(&self, leaf: &Expr, key: &[Value], env: Environment<'_>) -> Value {
        let earlier = |inner: &Expr| {
            let place = remembered(env.rule).iter().position(|expr| *expr == inner);
            place.and_then(|place| self.earlier.get(place)).cloned().into()
        };
        match &leaf.kind {
            ExprKind::Key(number) => key[*number].clone(),
            ExprKind::Field { source, column, .. } => match (self.sources.get(*source), column) {
                (Some(Some((time, _))), Column::Time) => (*time).into(),
                (Some(Some((_, values))), Column::Field(field)) => values[*field].clone(),
                _ => Value::Null,
            },
            ExprKind::Previous(inner) => earlier(inner),
            ExprKind::Newest(_) if self.sources.is_empty() => Value::Null,
            ExprKind::Newest(inner) => match self.value(inner, key, env) {
                Value::Null => earlier(inner),
                value => value,
            },
            _ => unreachable!("the checker allows no {leaf:?} here"),
        }
    }
}
