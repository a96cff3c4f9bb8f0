//! The part of a pattern that a node below the stage can match.
//!
//! The part is a *relaxation*: steps that every candidate binds, each taken once and as `ANY`, in
//! their order and window. Every event of a candidate takes part in a match of it. So does every
//! event that `NEXT` would have taken instead, since it lies between the same neighbours. Passing
//! on only the events that take part therefore changes no candidate, and the stage can finish the
//! match with all of the pattern's meaning: no candidate has to travel.

use fogcep_model::rules::{
    Column, Comparison, Contiguity, Expr, ExprKind, Function, Keep, Pattern, Pick, Shape, Times,
    Variable,
};

/// The relaxation of a pattern to those steps, which are two or more and have no [`obstacle`].
pub(crate) fn relaxation(pattern: &Pattern, steps: &[usize]) -> Pattern {
    Pattern {
        variables: steps.iter().map(|&step| relax(pattern, step, steps)).collect(),
        shape: restrict(&pattern.shape, steps).expect("it has steps"),
        within: pattern.within,
        keep: Keep::All,
        skip: None,
        having: None,
    }
}

/// Whether a step is taken once and as `ANY`. Only then may other steps' conditions read it in a
/// relaxation, because an event that `NEXT` would have taken instead need not satisfy them.
pub(crate) fn is_plain(variable: &Variable) -> bool {
    !variable.repeated && variable.contiguity == Contiguity::Any
}

fn relax(pattern: &Pattern, step: usize, steps: &[usize]) -> Variable {
    let holds_for_all = |condition: &&Expr| {
        condition.reads_only(|source| {
            source == step || steps.contains(&source) && is_plain(&pattern.variables[source])
        })
    };
    let renumber = |condition: &Expr| {
        let mut condition = condition.clone();
        condition.rewrite(&mut |part| {
            if let ExprKind::Field { source, .. } = &mut part.kind {
                *source = steps.partition_point(|step| step < source);
            }
        });
        condition
    };
    let variable = &pattern.variables[step];
    let conditions = variable.conditions.iter().filter(holds_for_all).map(renumber).collect();
    Variable {
        repeated: false,
        contiguity: Contiguity::Any,
        between: Contiguity::Next,
        conditions,
        ..variable.clone()
    }
}

/// The reason, if there is one, why the stage must also see that step's events outside any match.
pub(crate) fn obstacle(pattern: &Pattern, step: usize) -> Option<&'static str> {
    match pattern.variables[step] {
        Variable { negated: true, .. } => Some("is negated"),
        Variable { until: Some(_), .. } => Some("has an UNTIL"),
        _ if !always_binds(&pattern.shape, step) => Some("is not in every match"),
        _ => None,
    }
}

fn always_binds(shape: &Shape, variable: usize) -> bool {
    let any = |parts: &[Shape]| parts.iter().any(|part| always_binds(part, variable));
    match shape {
        Shape::Step(own, times) => *own == variable && times.min > 0,
        Shape::Seq(parts, times) => times.min > 0 && any(parts),
        Shape::And(parts) => any(parts),
        Shape::Or(_) => false,
    }
}

/// Whether no event of step `late` that matters to a candidate is earlier than one of step `early`.
pub(crate) fn precedes(shape: &Shape, early: usize, late: usize) -> bool {
    let (parts, is_ordered) = match shape {
        Shape::Step(..) => return false,
        Shape::Seq(_, times) if times.max != Some(1) => return false,
        Shape::Seq(parts, _) => (parts, true),
        Shape::And(parts) | Shape::Or(parts) => (parts, false),
    };
    let part_of = |step| parts.iter().position(|part| holds(part, step));
    match (part_of(early), part_of(late)) {
        (Some(one), Some(other)) if one == other => precedes(&parts[one], early, late),
        (one, other) => is_ordered && one < other,
    }
}

fn holds(shape: &Shape, step: usize) -> bool {
    match shape {
        Shape::Step(own, _) => *own == step,
        Shape::Seq(parts, _) | Shape::And(parts) | Shape::Or(parts) => {
            parts.iter().any(|part| holds(part, step))
        }
    }
}

/// The pairs of a field of `step` and a field of `other` that the conditions of `step` equate.
pub(crate) fn equalities(pattern: &Pattern, step: usize, other: usize) -> Vec<(usize, usize)> {
    let field = |side: &Expr, of: usize| match side.kind {
        ExprKind::Field { source, pick: Pick::Current, column: Column::Field(field) } => {
            (source == of).then_some(field)
        }
        _ => None,
    };
    let pair = |condition: &Expr| match &condition.kind {
        ExprKind::Call(Function::Compare(Comparison::Equal), sides) => {
            let read = |own: usize| field(&sides[own], step).zip(field(&sides[1 - own], other));
            read(0).or_else(|| read(1))
        }
        _ => None,
    };
    pattern.variables[step].conditions.iter().filter_map(pair).collect()
}

/// The shape with only those steps, renumbered and each taken once.
fn restrict(shape: &Shape, steps: &[usize]) -> Option<Shape> {
    let group = |parts: &[Shape], make: fn(Vec<Shape>) -> Shape| {
        let mut parts: Vec<_> = parts.iter().filter_map(|part| restrict(part, steps)).collect();
        if parts.len() > 1 { Some(make(parts)) } else { parts.pop() }
    };
    match shape {
        Shape::Step(variable, _) => {
            steps.binary_search(variable).ok().map(|n| Shape::Step(n, Times::ONCE))
        }
        Shape::Seq(parts, _) => group(parts, |parts| Shape::Seq(parts, Times::ONCE)),
        Shape::And(parts) => group(parts, Shape::And),
        Shape::Or(_) => None,
    }
}
