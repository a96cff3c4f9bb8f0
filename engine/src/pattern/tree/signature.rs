//! What makes the sub-patterns of two rules the same.

use std::hash::Hash;

use fogcep_model::rules::{Contiguity, Expr, ExprKind};
use xxhash_rust::xxh3::Xxh3Default;

use crate::pattern::model::{Goal, Model};
use crate::pattern::search::Test;
use crate::pattern::set::{MAX_VARIABLES, Set};

/// A hash of all that decides which tuples of those variables a goal accepts, whatever their names
/// and numbers and whatever else the pattern holds.
pub(crate) fn signature(goal: &Goal, model: &Model, variables: Set) -> u128 {
    let mut hasher = Xxh3Default::new();
    let place = |variable: usize| {
        if variables.contains(variable) { variables.rank(variable) } else { MAX_VARIABLES }
    };
    let places = |set: Set| (set & variables).iter().map(place).collect::<Set>();
    for variable in variables.iter() {
        let own = &model.variables[variable];
        (own.buffer, places(own.relations.before), places(own.relations.rivals)).hash(&mut hasher);
    }
    for class in &goal.classes {
        let terms = class.iter().filter(|term| variables.contains(term.variable));
        let terms: Vec<_> = terms.map(|term| (place(term.variable), &term.expr)).collect();
        if terms.iter().any(|term| term.0 != terms[0].0) {
            terms.hash(&mut hasher);
        }
    }
    for check in goal.checks.iter().filter(|check| check.needs.is_within(variables)) {
        let own = &model.variables[check.variable];
        let conditions = check.conditions(goal, model).into_iter();
        let conditions: Vec<_> =
            conditions.map(|condition| renumber(&condition.expr, place)).collect();
        (place(check.variable), own.buffer, places(check.needs), conditions).hash(&mut hasher);
        let interval = match check.test {
            Test::Holds(_) => None,
            Test::Contiguity { from, .. } => {
                Some((own.contiguity == Contiguity::Strict, places(from), Set::EMPTY))
            }
            Test::Absence { from, to, is_strict, .. } => {
                Some((is_strict, places(from), places(to)))
            }
        };
        interval.hash(&mut hasher);
        if interval.is_some_and(|(is_strict, ..)| is_strict) {
            model.timelines.iter().map(|all| all.buffer).collect::<Vec<_>>().hash(&mut hasher);
        }
    }
    hasher.digest128()
}

fn renumber(expr: &Expr, place: impl Fn(usize) -> usize) -> Expr {
    let mut expr = expr.clone();
    expr.rewrite(&mut |part| {
        if let ExprKind::Field { source, .. } | ExprKind::Aggregate { source, .. } = &mut part.kind
        {
            *source = place(*source);
        }
    });
    expr
}
