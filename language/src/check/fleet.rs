//! `AT`, `PATIENCE`, `GIVE UP AFTER`, `DELAY` and `ESTIMATE`.

use super::columns::Columns;
use super::constant::Constants;
use super::constant::DAY;
use super::names::distinct;
use super::symbols::Symbols;
use crate::errors::Result;
use crate::limits;
use crate::syntax::ast::{self, Tree};
use fogcep_model::rules::{At, Estimate, Expr, ExprKind, Rule};
use fogcep_model::{Duration, Type, Value};

const PATIENCE: Duration = Duration::from_seconds(30);
const GIVE_UP: Duration = Duration::from_micros(3 * DAY.micros());

/// Where a rule runs, as the end of a sentence.
fn place(at: Option<&At>) -> String {
    at.map_or_else(|| "sees the whole fleet".into(), |at| format!("runs {at}"))
}

/// Checks that all which an `AT` rule reads is at hand in its scope, and adds the scope's column.
pub(super) fn check_scope(
    symbols: &Symbols,
    rule: &ast::Rule,
    columns: &mut Columns,
) -> Result<()> {
    let Some((at, span)) = &rule.with.at else { return Ok(()) };
    let mut inherited = false;
    for input in rule.inputs() {
        match symbols.scopes.get(&input.text) {
            Some(Some(theirs)) if theirs == at => inherited = true,
            Some(Some(At::EachNode)) | None => {}
            Some(theirs) => {
                let theirs = place(theirs.as_ref());
                let message = format!("a rule {at} cannot read `{input}`, which {theirs}");
                let help = format!("run `{input}` {at} too, or take the AT from this rule");
                return Err(input.span.error(message).help(help));
            }
        }
    }
    let name = at.column();
    match columns.value(name) {
        None => {
            let unknown = Expr { ty: Type::Text, kind: ExprKind::Literal(Value::Null) };
            columns.add(name.into(), unknown, *span)
        }
        Some(Expr { ty: Type::Text, kind: ExprKind::Field { .. } | ExprKind::Key(_) })
            if inherited =>
        {
            Ok(())
        }
        Some(_) => {
            let message = format!("{at} adds the column `{name}`, which the result has already");
            Err(span.error(message).help("leave yours out, or give it another name with AS"))
        }
    }
}

/// `PATIENCE` and `GIVE UP AFTER`. A default yields to the other clause, if that is written.
pub(super) fn waits(symbols: &Symbols, rule: &ast::Rule) -> Result<(Duration, Duration)> {
    let ast::RuleClauses { patience, give_up, .. } = &rule.with;
    let patience = patience.as_ref().map(|wait| Constants(symbols).duration(wait)).transpose()?;
    let Some(written) = give_up else {
        let patience = patience.unwrap_or(PATIENCE);
        return Ok((patience, GIVE_UP.max(patience)));
    };
    let give_up = Constants(symbols).positive_duration(written)?;
    if patience.is_some_and(|patience| patience > give_up) {
        let problem = written.span.error("GIVE UP AFTER is shorter than PATIENCE");
        return Err(problem.help("make them equal to have no provisional results"));
    }
    Ok((patience.unwrap_or(PATIENCE.min(give_up)), give_up))
}

pub(super) fn check_delay(symbols: &Symbols, written: &ast::Expr) -> Result<Duration> {
    let delay = Constants(symbols).duration(written)?;
    if delay > limits::DELAY {
        return Err(written.span.error(format!("DELAY is limited to {}", limits::DELAY)));
    }
    Ok(delay)
}

pub(super) fn check_estimates(symbols: &Symbols, rule: &ast::Rule) -> Result<Vec<Estimate>> {
    distinct(rule.with.estimates.iter().map(|clause| &clause.0), "clause to ESTIMATE a stream")?;
    let inputs: Vec<&str> = rule.inputs().iter().map(|input| &*input.text).collect();
    let estimates = rule.with.estimates.iter().map(|(stream, distance)| {
        if !inputs.contains(&&*stream.text) {
            let problem = stream.span.error(format!("this rule reads no stream `{stream}`"));
            return Err(problem.suggest(&stream.text, inputs.iter().copied()));
        }
        let intake = symbols.streams.get(&stream.text).and_then(|stream| stream.intake());
        if intake.and_then(|intake| intake.sensor).is_none() {
            let problem = stream.span.error(format!("`{stream}` does not locate its sensors"));
            return Err(problem.help("ESTIMATE needs a STREAM with `SENSOR field AT point`"));
        }
        let meters = match Constants(symbols).value(distance)? {
            Value::Int(meters) if meters > 0 => meters as f64,
            Value::Float(meters) if meters > 0.0 => meters,
            _ => return Err(distance.span.error("expected a number of metres above zero")),
        };
        Ok(Estimate { stream: stream.text.clone(), meters })
    });
    estimates.collect()
}

/// Once all writers are known: notes whether the rule depends on any, and checks their scopes.
pub(super) fn written_tables(symbols: &Symbols, rule: &mut Rule, tree: &Tree) -> Result<()> {
    for table in rule.tables() {
        for writer in &symbols.tables[&table].writers {
            rule.reads_written_table = true;
            let theirs = &symbols.scopes[&writer.rule];
            if rule.at.is_none() || *theirs == rule.at {
                continue;
            }
            let written = tree.rules.iter().find(|written| written.name.text == rule.name);
            if let Some((at, span)) = written.and_then(|written| written.with.at.as_ref()) {
                let (writer, theirs) = (&writer.rule, place(theirs.as_ref()));
                let message =
                    format!("a rule {at} cannot read `{table}`: its writer `{writer}` {theirs}");
                let help = format!("run `{writer}` {at} too, or take the AT from this rule");
                return Err(span.error(message).help(help));
            }
        }
    }
    Ok(())
}
