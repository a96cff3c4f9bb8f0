//! `PATTERN`.

use std::sync::Arc;

use super::columns::Columns;
use super::columns::add_items;
use super::constant::Constants;
use super::expr::Typer;
use super::names::{distinct, field_of};
use super::owner::{Mentions, on_own_keys};
use super::steps::{Clause, Steps};
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Result, Span};
use crate::limits;
use crate::syntax::ast::{self, Quantifier};
use fogcep_model::rules::{Body, Contiguity, Keep, Pattern, Shape, Skip, Times, Variable};
use fogcep_model::{Field, Type};

pub(super) fn check_pattern(
    symbols: &Symbols,
    rule: &ast::Rule,
    columns: &mut Columns,
) -> Result<Body> {
    let (with, span) = (&rule.with, rule.clause("PATTERN").unwrap_or(rule.name.span));
    let (Some(pattern), Some(within)) = (&with.pattern, &with.within) else {
        let help = "say how long a match may last: `WITHIN 5 MINUTES`";
        return Err(span.error("a pattern needs WITHIN").help(help));
    };
    let steps = pattern.steps();
    if let Some(step) = steps.get(limits::VARIABLES) {
        let message = format!("a pattern is limited to {} variables", limits::VARIABLES);
        return Err(step.variable.span.error(message));
    }
    distinct(steps.iter().map(|step| &step.variable), "variable")?;
    if steps.iter().all(|step| step.negated) {
        let help = "to hear of silence, write `ALARM ON s RAISE WHEN SILENT FOR 1 HOUR`";
        return Err(span.error("a pattern needs a step without NOT").help(help));
    }
    let mut variables = Vec::new();
    let shape =
        shape_of(symbols, pattern, with.policy.unwrap_or(Contiguity::Any), false, &mut variables)?;
    within_limits(&shape, span)?;
    let fields = steps.iter().map(|step| symbols.stream_fields(&step.stream).cloned());
    let fields: Vec<_> = fields.collect::<Result<_>>()?;
    for key in &with.keys {
        pattern_key(symbols, key, &mut variables, &fields, columns)?;
    }

    let (bare, keys) = (variables.clone(), columns.fields.clone());
    let scope = Steps {
        variables: &bare,
        fields: &fields,
        keys: &keys,
        clause: Clause::Result,
        in_aggregate: false,
        selected: None,
    };
    for conjunct in with.filter.iter().flat_map(ast::Expr::conjuncts) {
        assign(symbols, conjunct, &scope, &shape, &mut variables)?;
    }
    for (source, step) in steps.iter().enumerate() {
        let Some(until) = &step.until else { continue };
        let clause = Clause::Until(source);
        let condition =
            Typer::new(symbols, &Steps { clause, ..scope }).typed(until, &Type::Bool)?;
        Mentions::of(&condition).check(source, &bare, &shape, until.span)?;
        variables[source].until = Some(on_own_keys(condition, source, &bare[source]));
    }

    add_items(
        symbols,
        &with.items,
        &scope,
        columns,
        &|star, columns| match star.parts.is_empty() {
            true => whole_events(&steps, &scope, columns),
            false => Err(star.span.error("a variable's name alone returns its whole event")),
        },
    )?;
    if with.items.is_empty() {
        whole_events(&steps, &scope, columns)?;
    }
    let having = Steps { selected: Some(columns), ..scope };
    Ok(Body::Pattern(Pattern {
        variables,
        shape,
        within: Constants(symbols).duration(within)?,
        keep: with.keep.unwrap_or(Keep::Longest),
        skip: with.skip.as_ref().map(|clause| skip(clause, &scope)).transpose()?,
        having: Typer::new(symbols, &having).condition(with.having.as_ref())?,
    }))
}

/// Numbers the variables as it meets them.
fn shape_of(
    symbols: &Symbols,
    pattern: &ast::Pattern,
    policy: Contiguity,
    repeated: bool,
    variables: &mut Vec<Variable>,
) -> Result<Shape> {
    let repeats =
        |quantifier| repeated || !matches!(quantifier, None | Some(&Quantifier::Optional));
    let mut each = |parts: &[ast::Pattern], repeated| -> Result<Vec<Shape>> {
        parts.iter().map(|part| shape_of(symbols, part, policy, repeated, variables)).collect()
    };
    Ok(match pattern {
        ast::Pattern::And(parts) => Shape::And(each(parts, repeated)?),
        ast::Pattern::Or(parts) => Shape::Or(each(parts, repeated)?),
        ast::Pattern::Seq(parts, quantifier) => {
            let quantifier = quantifier.as_deref();
            Shape::Seq(each(parts, repeats(quantifier))?, times(symbols, quantifier)?)
        }
        ast::Pattern::Step(step) => {
            variables.push(Variable {
                name: step.variable.text.clone(),
                stream: step.stream.text.clone(),
                keys: Vec::new(),
                negated: step.negated,
                repeated: repeats(step.quantifier.as_ref()),
                contiguity: step.policy.unwrap_or(if step.negated {
                    Contiguity::Any
                } else {
                    policy
                }),
                between: step.between.unwrap_or(Contiguity::Next),
                until: None,
                conditions: Vec::new(),
            });
            Shape::Step(variables.len() - 1, times(symbols, step.quantifier.as_ref())?)
        }
    })
}

fn times(symbols: &Symbols, quantifier: Option<&Quantifier>) -> Result<Times> {
    let count = |count, least| Constants(symbols).count(count, least..=limits::QUANTIFIER);
    Ok(match quantifier {
        None => Times::ONCE,
        Some(Quantifier::Optional) => Times { min: 0, max: Some(1) },
        Some(Quantifier::AtLeast(min)) => Times { min: *min, max: None },
        Some(Quantifier::Exactly(n)) => count(n, 1).map(|n| Times { min: n, max: Some(n) })?,
        Some(Quantifier::Range(min, max)) => {
            let min = count(min, 0)?;
            Times { min, max: max.as_ref().map(|max| count(max, min.max(1))).transpose()? }
        }
    })
}

/// One field of `PARTITION BY`, which every stream but a schedule must have.
fn pattern_key(
    symbols: &Symbols,
    key: &ast::Expr,
    variables: &mut [Variable],
    fields: &[Arc<[Field]>],
    columns: &mut Columns,
) -> Result<()> {
    let Some(name) = key.name() else {
        let help = "where the names differ, equate the fields in WHERE: that is as fast";
        return Err(key.span.error("a key is a field that all the streams have").help(help));
    };
    let mut agreed: Option<&Type> = None;
    for (variable, fields) in variables.iter_mut().zip(fields) {
        if symbols.is_schedule(&variable.stream) {
            continue;
        }
        let field = field_of(format_args!("`{}`", variable.stream), fields, name)?;
        let (ty, stream) = (&fields[field].ty, &variable.stream);
        if let Some(other) = agreed.replace(ty).filter(|other| *other != ty) {
            let message = format!("`{name}` is {ty} in `{stream}`, but {other} before");
            return Err(key.span.error(message).help("declare it alike in all the streams"));
        }
        variable.keys.push(field);
    }
    let ty = agreed.ok_or_else(|| key.span.error("a schedule has no fields"))?;
    columns.add_key(name.text.clone(), ty.clone(), key.span)
}

/// Gives a conjunct to its owner. One that names no variable holds for every positive step.
fn assign(
    symbols: &Symbols,
    conjunct: &ast::Expr,
    scope: &Steps,
    shape: &Shape,
    variables: &mut [Variable],
) -> Result<()> {
    let scope = Steps { clause: Clause::Condition, ..*scope };
    let condition = Typer::new(symbols, &scope).typed(conjunct, &Type::Bool)?;
    let mentions = Mentions::of(&condition);
    let owner = mentions.owner(variables);
    if let Some(owner) = owner {
        mentions.check(owner, variables, shape, conjunct.span)?;
    }
    let condition = Typed::of(condition, conjunct.span);
    for (source, variable) in variables.iter_mut().enumerate() {
        if owner.map_or(!variable.negated, |owner| owner == source) {
            let copy = symbols.copy(&condition, conjunct.span)?.expr;
            variable.conditions.push(on_own_keys(copy, source, variable));
        }
    }
    Ok(())
}

fn whole_events(steps: &[&ast::Step], scope: &Steps, columns: &mut Columns) -> Result<()> {
    for (source, step) in steps.iter().enumerate().filter(|(_, step)| !step.negated) {
        let name = &step.variable;
        if scope.keys.iter().any(|key| key.name == name.text) {
            let problem = name.span.error(format!("`{name}` names both a variable and a key"));
            return Err(problem.help("rename the variable"));
        }
        columns.add(name.text.clone(), scope.event(source), name.span)?;
    }
    Ok(())
}

fn skip(clause: &ast::Skip, scope: &Steps) -> Result<Skip> {
    Ok(match clause {
        ast::Skip::PastLast => Skip::PastLast,
        ast::Skip::ToNext => Skip::ToNext,
        ast::Skip::ToFirst(variable) => Skip::ToFirst(scope.variable(variable)?),
        ast::Skip::ToLast(variable) => Skip::ToLast(scope.variable(variable)?),
    })
}

fn within_limits(shape: &Shape, span: Span) -> Result<()> {
    let (steps, alternatives) = extent(shape);
    let message = if steps > limits::UNROLLED_STEPS {
        let limit = limits::UNROLLED_STEPS;
        format!("with its repeated SEQs written out, a pattern is limited to {limit} steps")
    } else if alternatives > limits::ALTERNATIVES {
        format!("a pattern is limited to {} ways of choosing among its ORs", limits::ALTERNATIVES)
    } else {
        return Ok(());
    };
    Err(span.error(message).help("split it in two: every rule is a stream that another can read"))
}

/// The steps of a shape with its repeated `SEQ`s written out, and its alternatives.
fn extent(shape: &Shape) -> (u64, u64) {
    let (parts, copies) = match shape {
        Shape::Step(..) => return (1, 1),
        Shape::Seq(parts, times) => (parts, times.max.unwrap_or(times.min.max(1))),
        Shape::And(parts) | Shape::Or(parts) => (parts, 1),
    };
    let combine =
        if matches!(shape, Shape::Or(_)) { u64::saturating_add } else { u64::saturating_mul };
    let extents = parts.iter().map(extent);
    let all = extents.reduce(|all, one| (all.0.saturating_add(one.0), combine(all.1, one.1)));
    let (steps, alternatives) = all.unwrap_or_default();
    (steps.saturating_mul(copies.into()), alternatives)
}
