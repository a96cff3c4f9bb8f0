//! Checked rules.

use fogcep_model::{Malformed, Value};
use fogcep_proto::rules::*;

use super::values::field_type;
use super::{Decoded, Input, byte, choices, decoders, get, list, records, some, variant, verbatim};

records! {
    Program { streams, tables, rules }

    Stream { name, fields, source: some }
    source::Schedule { cron: some, zone }
    Cron { minutes, hours, days, months, weekdays: byte, either_day }
    Intake { values, time, zone, topics, retained, format: some, each, filter, late, distinct, sensor }
    intake::TimeFrom { value: some, layout, or_arrival }
    intake::Sensor { id, place }
    format::Csv { separator: byte, columns }
    Path { steps }

    Table { name, fields, key, rows: |bytes| list(bytes, verbatim::<Vec<Value>>), writers }
    table::Writer { rule, write: variant, columns }
    Mapping { column }

    Rule {
        name, version, body: some, fields, values, on_change, suppress, sends, at, patience, give_up,
        delay, estimates, reads_written_table,
    }
    rule::Estimate { stream, meters }
    OnChange { columns, or_every }
    on_change::Watched { column, by }
    Send { sink, delivery: variant, topic, body }
    Template { parts }

    Pattern { variables, shape: some, within, keep: variant, skip, having }
    Variable {
        name, stream, keys, negated, repeated, contiguity: variant, between: variant, until, conditions,
    }
    shape::Times { min, max }

    Query { input: some, joins, filter, keys, window, fill, having }
    fogcep_proto::rules::Input { fields, branches }
    input::Branch { stream, columns }
    Join { right, kind: some, outer, condition: some }
    join_kind::Latest { age }
    window::Tumbling { period: some, zone }
    window::Hopping { size, every }
    window::Latest { by: some, age }
    Fill { with: variant, limit }
    Slicing { stream, fields, filter, keys, length, partials, newest }
    slicing::Partial { measure: variant, argument: some }

    Alarm { input: some, filter, keys, raise: some, clear, remind, expect }
    alarm::Trigger { condition, hold }

    term::Aggregation { function: some, source }
    // `Column::Time` and `Column::Field` have the bytes of an option.
    term::Field { source, pick: variant, column }
}

choices! {
    Source, source::Kind { Intake, Schedule, Results }
    Format, format::Kind { Json, Csv, Line, Senml, CloudEvents, Sparkplug, Xml, Regex }
    Raw, raw::Kind { Path, Payload, Topic, TopicLevel, File, NodeName, NodeLabel, Arrival }
    path::Step, path::step::Kind { Member, Index }
    Body, body::Kind { Pattern, Query, Alarm }
    At, at::Kind { EachNode, EachLabel }
    template::Part, template::part::Kind { Text, Column, Rule, Id, Time, Status }
    Skip, skip::Kind { PastLast, ToNext, ToFirst, ToLast }
    JoinKind, join_kind::Kind { Within, Latest, Table }
    Window, window::Kind { Tumbling, Hopping, Session, Sliding, Last, Batch, Latest }
    Period, period::Kind { Fixed, Days, Weeks, Months }
    Aggregate, aggregate::Kind {
        Count, CountDistinct, Sum, Avg, Min, Max, Stddev, First, Last, Percentile: verbatim::<Value>,
        List, Increase, Duration, Integral,
    }
}

decoders! {
    for Shape: |bytes| match variant(bytes)? {
        kind @ 0 => Self { kind, variable: get(bytes)?, times: times(bytes)?, ..Self::default() },
        kind @ 1 => Self { kind, parts: get(bytes)?, times: times(bytes)?, ..Self::default() },
        kind @ (2 | 3) => Self { kind, parts: get(bytes)?, ..Self::default() },
        _ => return Err(Malformed),
    };
    for Expr: |bytes| expression(bytes)?;
}

/// Version 2 leaves out the quantifier of what occurs once.
fn times(bytes: &mut Input) -> Decoded<Option<shape::Times>> {
    Ok(some(bytes)?.filter(|times: &shape::Times| (times.min, times.max) != (1, Some(1))))
}

/// Version 1 nested an expression's operands, and version 2 lists their terms before its own.
fn expression(bytes: &mut Input) -> Decoded<Expr> {
    use term::Kind;
    let ty = field_type(bytes)?;
    let (kind, operands): (_, Vec<Expr>) = match variant(bytes)? {
        0 => (Kind::Literal(verbatim::<Value>(bytes)?), vec![]),
        1 => (Kind::Call(call(bytes)?), get(bytes)?),
        2 => {
            let (arms, otherwise): (Vec<(Expr, Expr)>, _) = get(bytes)?;
            let arms = arms.into_iter().flat_map(<[Expr; 2]>::from);
            (Kind::Case(()), arms.chain([otherwise]).collect())
        }
        3 => (Kind::Field(get(bytes)?), vec![]),
        4 => (Kind::Event(get(bytes)?), vec![]),
        5 => (Kind::Key(get(bytes)?), vec![]),
        6 => (Kind::Aggregate(get(bytes)?), Vec::from_iter(get::<Option<_>>(bytes)?)),
        7 => (Kind::Previous(()), vec![get(bytes)?]),
        8 => (Kind::Newest(()), vec![get(bytes)?]),
        9 => {
            let ((table, key), column) = get(bytes)?;
            (Kind::Lookup(term::Lookup { table, column }), key)
        }
        10 => (Kind::WindowStart(()), vec![]),
        11 => (Kind::WindowEnd(()), vec![]),
        12 => (Kind::AlarmChange(()), vec![]),
        13 => (Kind::AlarmSince(()), vec![]),
        14 => (Kind::Raw(get(bytes)?), vec![]),
        _ => return Err(Malformed),
    };
    let own = Term { r#type: Some(ty), operands: operands.len() as u32, kind: Some(kind) };
    let terms = operands.into_iter().flat_map(|operand| operand.terms);
    Ok(Expr { terms: terms.chain([own]).collect() })
}

/// A comparison (6) and the families of functions (18 to 24) have a second number.
fn call(bytes: &mut Input) -> Decoded<term::Call> {
    let function = get(bytes)?;
    let member = if matches!(function, 6 | 18..=24) { get(bytes)? } else { 0 };
    Ok(term::Call { function, member })
}
