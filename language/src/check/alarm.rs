//! `ALARM`.

use super::columns::Columns;
use super::columns::add_items;
use super::constant::Constants;
use super::expr::Typer;
use super::rows::{Clause, Row};
use super::rows::{partition_keys, union};
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Result, Span};
use crate::syntax::ast::{self, Word};
use fogcep_model::rules::{Alarm, Body, Expr, ExprKind, Function, Trigger};
use fogcep_model::{Duration, Name, Type, Value};

pub(super) fn check_alarm(
    symbols: &Symbols,
    rule: &ast::Rule,
    columns: &mut Columns,
) -> Result<Body> {
    let with = &rule.with;
    let Some(raise) = &with.raise else {
        let help = "add `RAISE WHEN condition`, or `RAISE WHEN SILENT FOR 10 MINUTES`";
        return Err(rule.name.span.error("an alarm needs RAISE WHEN").help(help));
    };
    let (input, side) = union(symbols, &with.input)?;
    let sides = [side];
    let keys = partition_keys(symbols, &with.keys, &sides, columns)?;
    let filter =
        Typer::new(symbols, &Row::new(&sides, Clause::Event)).condition(with.filter.as_ref())?;

    // A tick has no fields, but the partition that it reaches has a key.
    let ticks = input.branches.iter().any(|branch| symbols.is_schedule(&branch.stream));
    let row = Row { keys: &keys, ..Row::new(&sides, Clause::Trigger) };
    let condition_row = if ticks { row } else { Row { keys: &[], ..row } };
    let raise = check_trigger(symbols, raise, &condition_row, &row)?;
    let clear =
        with.clear.as_ref().map(|clear| check_trigger(symbols, clear, &condition_row, &row));
    let clear = clear.transpose()?;
    let silent = |trigger: &Trigger| trigger.condition.is_none();
    if let Some(span) = rule.clause("CLEAR WHEN")
        && silent(&raise)
        && clear.as_ref().is_some_and(silent)
    {
        return Err(span.error("silence cannot both raise an alarm and clear it"));
    }
    let remind = with
        .remind
        .as_ref()
        .map(|every| Constants(symbols).positive_duration(every))
        .transpose()?;
    let expect = with.expect.as_ref().map(|table| check_expect(symbols, table, &raise, &keys));

    let (span, row) = (rule.name.span, Row { clause: Clause::AlarmResult, ..row });
    columns.add("alarm".into(), Expr { ty: Type::Text, kind: ExprKind::AlarmChange }, span)?;
    columns.add("since".into(), Expr { ty: Type::Time, kind: ExprKind::AlarmSince }, span)?;
    add_items(symbols, &with.items, &row, columns, &|star, columns| {
        latest_fields(&row, columns, star.span)
    })?;
    if with.items.is_empty() {
        latest_fields(&row, columns, span)?;
    }
    let expect = expect.transpose()?;
    Ok(Body::Alarm(Alarm { input, filter, keys, raise, clear, remind, expect }))
}

fn check_trigger(
    symbols: &Symbols,
    trigger: &ast::Trigger,
    condition: &Row,
    hold: &Row,
) -> Result<Trigger> {
    Ok(Trigger {
        condition: Typer::new(symbols, condition).condition(trigger.condition.as_ref())?,
        hold: trigger.hold.as_ref().map(|length| hold_length(symbols, length, hold)).transpose()?,
    })
}

/// `FOR`: a duration, or a number of seconds.
fn hold_length(symbols: &Symbols, hold: &ast::Expr, row: &Row) -> Result<Expr> {
    let mut length = Typer::new(symbols, row).infer(hold, Some(&Type::Duration))?;
    if matches!(length.expr.ty, Type::Int | Type::Float) {
        let second = ExprKind::Literal(Duration::from_seconds(1).into());
        let factors = vec![Typed::new(Type::Duration, second, hold.span), length];
        length = Typer::new(symbols, row).apply(Function::Multiply, factors, hold.span)?;
    }
    if matches!(length.literal(), Some(Value::Duration(d)) if *d < Duration::ZERO) {
        return Err(hold.span.error("FOR takes a duration of zero or more"));
    }
    Typer::new(symbols, row).coerce(length, &Type::Duration)
}

fn check_expect(symbols: &Symbols, name: &Word, raise: &Trigger, keys: &[Expr]) -> Result<Name> {
    let table = symbols.table(name)?;
    if raise.condition.is_some() {
        return Err(name.span.error("EXPECT needs RAISE WHEN SILENT"));
    }
    let key: Vec<_> = table.key.iter().map(|column| &table.fields[*column]).collect();
    if !key.iter().map(|column| &column.ty).eq(keys.iter().map(|key| &key.ty)) {
        let key: Vec<_> = key.iter().map(|key| format!("{} {}", key.name, key.ty)).collect();
        let message = format!("PARTITION BY must match the key of `{name}`: {}", key.join(", "));
        return Err(name.span.error(message));
    }
    Ok(table.name.clone())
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
