//! `ALARM`.

use super::Checker;
use super::columns::Columns;
use super::expr::Typed;
use super::rows::{Place, Row};
use crate::errors::{Result, Span};
use crate::syntax::ast::{self, Word};
use fogcep_model::rules::{Alarm, Body, Expr, ExprKind, Function, Trigger};
use fogcep_model::{Duration, Name, Type, Value};

impl Checker {
    pub(super) fn alarm(&self, rule: &ast::Rule, columns: &mut Columns) -> Result<Body> {
        let with = &rule.with;
        let Some(raise) = &with.raise else {
            let help = "add `RAISE WHEN condition`, or `RAISE WHEN SILENT FOR 10 MINUTES`";
            return Err(rule.name.span.error("an alarm needs RAISE WHEN").help(help));
        };
        let (input, side) = self.input(&with.input)?;
        let sides = [side];
        let keys = self.keys(&with.keys, &sides, columns)?;
        let filter = self.condition(with.filter.as_ref(), &Row::new(&sides, Place::Event))?;

        // A tick has no fields, but the partition that it reaches has a key.
        let ticks = input.branches.iter().any(|branch| self.is_schedule(&branch.stream));
        let row = Row { keys: &keys, ..Row::new(&sides, Place::Trigger) };
        let condition_row = if ticks { row } else { Row { keys: &[], ..row } };
        let raise = self.trigger(raise, &condition_row, &row)?;
        let clear = with.clear.as_ref().map(|clear| self.trigger(clear, &condition_row, &row));
        let clear = clear.transpose()?;
        let silent = |trigger: &Trigger| trigger.condition.is_none();
        if let Some(span) = rule.clause("CLEAR WHEN")
            && silent(&raise)
            && clear.as_ref().is_some_and(silent)
        {
            return Err(span.error("silence cannot both raise an alarm and clear it"));
        }
        let remind = with.remind.as_ref().map(|every| self.positive_duration(every)).transpose()?;
        let expect = with.expect.as_ref().map(|table| self.expect(table, &raise, &keys));

        let (span, row) = (rule.name.span, Row { place: Place::AlarmResult, ..row });
        columns.add("alarm".into(), Expr { ty: Type::Text, kind: ExprKind::AlarmChange }, span)?;
        columns.add("since".into(), Expr { ty: Type::Time, kind: ExprKind::AlarmSince }, span)?;
        self.items(&with.items, &row, columns, &|star, columns| {
            latest_fields(&row, columns, star.span)
        })?;
        if with.items.is_empty() {
            latest_fields(&row, columns, span)?;
        }
        let expect = expect.transpose()?;
        Ok(Body::Alarm(Alarm { input, filter, keys, raise, clear, remind, expect }))
    }

    fn trigger(&self, trigger: &ast::Trigger, condition: &Row, hold: &Row) -> Result<Trigger> {
        Ok(Trigger {
            condition: self.condition(trigger.condition.as_ref(), condition)?,
            hold: trigger.hold.as_ref().map(|length| self.hold(length, hold)).transpose()?,
        })
    }

    /// `FOR`: a duration, or a number of seconds.
    fn hold(&self, hold: &ast::Expr, row: &Row) -> Result<Expr> {
        let mut length = self.infer(hold, row, Some(&Type::Duration))?;
        if matches!(length.expr.ty, Type::Int | Type::Float) {
            let second = ExprKind::Literal(Duration::from_seconds(1).into());
            let factors = vec![Typed::new(Type::Duration, second, hold.span), length];
            length = self.apply(Function::Multiply, factors, hold.span, row)?;
        }
        if matches!(length.literal(), Some(Value::Duration(d)) if *d < Duration::ZERO) {
            return Err(hold.span.error("FOR takes a duration of zero or more"));
        }
        self.coerce(length, &Type::Duration, row)
    }

    fn expect(&self, name: &Word, raise: &Trigger, keys: &[Expr]) -> Result<Name> {
        let table = self.table(name)?;
        if raise.condition.is_some() {
            return Err(name.span.error("EXPECT needs RAISE WHEN SILENT"));
        }
        let key: Vec<_> = table.key.iter().map(|column| &table.fields[*column]).collect();
        if !key.iter().map(|column| &column.ty).eq(keys.iter().map(|key| &key.ty)) {
            let key: Vec<_> = key.iter().map(|key| format!("{} {}", key.name, key.ty)).collect();
            let message =
                format!("PARTITION BY must match the key of `{name}`: {}", key.join(", "));
            return Err(name.span.error(message));
        }
        Ok(table.name.clone())
    }
}

/// The latest event's fields, but for those whose names the result has already used.
fn latest_fields(row: &Row, columns: &mut Columns, span: Span) -> Result<()> {
    for field in row.sides[0].fields.iter() {
        if let Some(value) = row.column(0, &field.name).filter(|_| !columns.has(&field.name)) {
            columns.add(field.name.clone(), value, span)?;
        }
    }
    Ok(())
}
