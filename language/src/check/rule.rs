//! `RULE`: which clauses go together, and what comes of them.

use super::alarm::check_alarm;
use super::clauses::{check_on_change, check_send};
use super::columns::Columns;
use super::constant::Constants;
use super::fleet::{check_delay, check_estimates, check_scope, waits};
use super::names::distinct;
use super::pattern::check_pattern;
use super::query::check_query;
use super::symbols::Symbols;
use super::table::check_writer;
use crate::errors::Result;
use crate::syntax::ast;
use fogcep_model::rules::{Body, FillWith, Rule, Version};

#[rustfmt::skip]
const COMMON: [&str; 11] = [
    "WHERE", "PARTITION BY", "ON CHANGE", "SEND", "UPSERT INTO", "DELETE FROM",
    "AT EACH", "PATIENCE", "GIVE UP AFTER", "ESTIMATE", "DELAY",
];

/// A kind of rule: the clause that makes it so, and those that it may have besides [`COMMON`].
struct Kind {
    head: &'static str,
    clauses: &'static [&'static str],
    check: fn(&Symbols, &ast::Rule, &mut Columns) -> Result<Body>,
}

const KINDS: [Kind; 3] = [
    Kind {
        head: "PATTERN",
        clauses: &["WITHIN", "MATCH", "KEEP", "AFTER MATCH SKIP", "HAVING", "RETURN", "SUPPRESS"],
        check: check_pattern,
    },
    Kind {
        head: "SELECT",
        clauses: &["FROM", "JOIN", "LEFT", "WINDOW", "FILL", "GROUP BY", "HAVING", "SUPPRESS"],
        check: check_query,
    },
    Kind {
        head: "ALARM ON",
        clauses: &["RAISE WHEN", "CLEAR WHEN", "REMIND EVERY", "EXPECT", "RETURN"],
        check: check_alarm,
    },
];

fn kind(rule: &ast::Rule) -> Result<&'static Kind> {
    let headed = |clause: &(&str, _)| KINDS.iter().find(|kind| kind.head == clause.0);
    let Some(kind) = rule.clauses.iter().find_map(headed) else {
        return Err(rule.name.span.error("a rule needs PATTERN, SELECT or ALARM ON"));
    };
    let fits =
        |clause| clause == kind.head || kind.clauses.iter().chain(&COMMON).any(|c| *c == clause);
    let Some((stray, span)) = rule.clauses.iter().find(|clause| !fits(clause.0)) else {
        return Ok(kind);
    };
    let help = match (*stray, kind.head) {
        ("SUPPRESS", _) => "an alarm is raised only once; steady it with FOR and CLEAR WHEN",
        ("GROUP BY", _) => "write PARTITION BY",
        ("WITHIN", "SELECT") => "write `WINDOW SLIDING d`, or `JOIN s WITHIN d ON …`",
        ("WINDOW", "PATTERN") => "write `WITHIN d`",
        ("RETURN", _) => "SELECT names the columns",
        _ => "split it in two: every rule is a stream that another can read",
    };
    Err(span.error(format!("{stray} does not go with {}", kind.head)).help(help))
}

pub(super) fn may_lie_on_cycle(rule: &ast::Rule) -> Result<()> {
    match (&rule.with.fill, rule.clause("FILL")) {
        (Some((FillWith::Linear, _)), Some(span)) => Err(span
            .error("FILL LINEAR in a cycle through a table would wait for its own results")
            .help("write FILL PREVIOUS, which needs no later window")),
        _ => Ok(()),
    }
}

pub(super) fn declare_rule(symbols: &mut Symbols, rule: &ast::Rule) -> Result<Rule> {
    let (name, with) = (rule.name.text.clone(), &rule.with);
    let mut columns = Columns::default();
    let body = (kind(rule)?.check)(symbols, rule, &mut columns)?;
    check_scope(symbols, rule, &mut columns)?;
    let (patience, give_up) = waits(symbols, rule)?;

    distinct(with.writes.iter().map(|write| &write.1), "written table")?;
    let writers = with.writes.iter().map(|write| check_writer(symbols, &name, write, &mut columns));
    let writers: Vec<_> = writers.collect::<Result<_>>()?;
    let on_change =
        with.on_change.as_ref().map(|clause| check_on_change(symbols, clause, &columns));
    let sends = with.sends.iter().map(|send| check_send(symbols, send, &columns));
    let checked = Rule {
        name: name.clone(),
        version: Version::default(),
        body,
        on_change: on_change.transpose()?,
        suppress: with
            .suppress
            .as_ref()
            .map(|pause| Constants(symbols).duration(pause))
            .transpose()?,
        sends: sends.collect::<Result<_>>()?,
        at: with.at.as_ref().map(|(at, _)| at.clone()),
        patience,
        give_up,
        delay: with.delay.as_ref().map(|delay| check_delay(symbols, delay)).transpose()?,
        estimates: check_estimates(symbols, rule)?,
        reads_written_table: false,
        fields: columns.fields.into(),
        values: columns.values,
    };

    for ((_, table), writer) in with.writes.iter().zip(writers) {
        symbols.tables.entry(table.text.clone()).and_modify(|table| table.writers.push(writer));
    }
    symbols.scopes.insert(name.clone(), checked.at.clone());
    symbols.fields.insert(name, checked.fields.clone());
    Ok(checked)
}
