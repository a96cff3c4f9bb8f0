//! `ON CHANGE` and `SEND`, which work on a rule's results.

use super::columns::Columns;
use super::constant::Constants;
use super::names::{field_of, names, position};
use super::symbols::Symbols;
use crate::errors::Result;
use crate::syntax::ast::{self, Word};
use fogcep_model::rules::{OnChange, Send, Template, TemplatePart};
use fogcep_model::{Type, Value};

const ABOUT_RESULT: [(&str, TemplatePart); 7] = [
    ("rule", TemplatePart::Rule),
    ("id", TemplatePart::Id),
    ("ts", TemplatePart::Time),
    ("status", TemplatePart::Status),
    ("revision", TemplatePart::Revision),
    ("late", TemplatePart::Late),
    ("missing", TemplatePart::Missing),
];

pub(super) fn check_on_change(
    symbols: &Symbols,
    clause: &ast::OnChange,
    result: &Columns,
) -> Result<OnChange> {
    let mut columns = Vec::new();
    for (name, by) in &clause.columns {
        let column = field_of("the result", &result.fields, name)?;
        let by = by.as_ref().map(|by| least_change(symbols, by, &result.fields[column].ty));
        columns.push((column, by.transpose()?));
    }
    let or_every = clause.or_every.as_ref().map(|every| Constants(symbols).duration(every));
    Ok(OnChange { columns, or_every: or_every.transpose()? })
}

fn least_change(symbols: &Symbols, by: &ast::Expr, ty: &Type) -> Result<f64> {
    if !matches!(ty, Type::Int | Type::Float | Type::Duration) {
        let problem = by.span.error(format!("BY measures numbers and durations, not {ty}"));
        return Err(problem.help("without BY, any difference counts"));
    }
    match Constants(symbols).value(by)? {
        Value::Int(least) if least > 0 => Ok(least as f64),
        Value::Float(least) if least > 0.0 => Ok(least),
        Value::Duration(least) if least.micros() > 0 && *ty == Type::Duration => {
            Ok(least.seconds())
        }
        _ => Err(by.span.error("BY takes an amount above zero")),
    }
}

pub(super) fn check_send(symbols: &Symbols, send: &ast::Send, result: &Columns) -> Result<Send> {
    let text = |expr: &Option<ast::Expr>| {
        expr.as_ref().map(|expr| Constants(symbols).text(expr)).transpose()
    };
    let topic = text(&send.topic)?.map(|text| topic(&text, result)).transpose()?;
    let [body, retract_body] = [&send.body, &send.retract_body]
        .map(|body| text(body)?.map(|text| template(&text, result)).transpose());
    let within = send.within.as_ref().map(|(_, within)| Constants(symbols).duration(within));
    Ok(Send {
        sink: send.sink.text.clone(),
        delivery: send.delivery,
        topic,
        body: body?,
        retract_body: retract_body?,
        within: within.transpose()?,
    })
}

fn topic(text: &Word, result: &Columns) -> Result<Template> {
    let parts = template(text, result)?;
    let wild = |part: &_| matches!(part, TemplatePart::Text(t) if t.contains(['+', '#', '\0']));
    if parts.is_empty() || parts.iter().any(wild) {
        let problem = text.span.error("a TOPIC to send to is not empty, and has no `+` or `#`");
        return Err(problem.help("fill a level from a column: 'alerts/{{room}}'"));
    }
    Ok(parts)
}

fn template(text: &Word, result: &Columns) -> Result<Template> {
    let (mut parts, mut rest) = (Vec::new(), &*text.text);
    while let Some(open) = rest.find("{{") {
        // Of `{{{`, as in JSON that opens with a hole, the first brace is text.
        let open = open + rest[open + 2..].bytes().take_while(|byte| *byte == b'{').count();
        let Some((name, after)) = rest[open + 2..].split_once("}}") else {
            return Err(text.span.error("a `{{` in this template is never closed by `}}`"));
        };
        parts.extend((open > 0).then(|| TemplatePart::Text(rest[..open].into())));
        parts.push(hole(name.trim(), result).ok_or_else(|| {
            let known = names(&result.fields).chain(ABOUT_RESULT.iter().map(|about| about.0));
            let problem = text.span.error(format!("the result has no column `{}`", name.trim()));
            problem.suggest(name.trim(), known)
        })?);
        rest = after;
    }
    parts.extend((!rest.is_empty()).then(|| TemplatePart::Text(rest.into())));
    Ok(parts)
}

/// A column hides a fact about the result that has the same name, which `$name` still reaches.
fn hole(name: &str, result: &Columns) -> Option<TemplatePart> {
    position(&result.fields, name).map(TemplatePart::Column).or_else(|| {
        let name = name.strip_prefix('$').unwrap_or(name);
        ABOUT_RESULT.into_iter().find(|about| about.0 == name).map(|about| about.1)
    })
}
