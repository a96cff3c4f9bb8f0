//! The part of a pattern that a node below the stage can match.
//!
//! The part is a *relaxation*: steps that every candidate binds, each taken once and as `ANY`, in
//! their order and window. Every event of a candidate takes part in a match of it. So does every
//! event that `NEXT` would have taken instead, since it lies between the same neighbours. Passing
//! on only the events that take part therefore changes no candidate, and the stage can finish the
//! match with all of the pattern's meaning: no candidate has to travel.

use std::collections::BTreeSet;

use fogcep_language::Name;
use fogcep_language::rules::{
    Body, Expr, ExprKind, Gap, Keep, Pattern, Program, Shape, Times, Variable,
};

use crate::demand::{has_keyed_ticks, is_strict};

/// A stage's pattern, and which of its streams a partial match may thin out.
#[derive(Debug)]
pub(crate) struct Divisible {
    pub(crate) pattern: Pattern,
    pub(crate) streams: BTreeSet<Name>,
}

impl Divisible {
    /// If the stage is one pattern with two or more steps that could be matched below.
    pub(crate) fn of(stage: &Program) -> Option<Self> {
        let [rule] = &stage.rules[..] else { return None };
        let Body::Pattern(pattern) = &rule.body else { return None };
        let live = |name: &&Name| stage.stream(name).is_some_and(|s| s.intake().is_some());
        let streams = pattern.variables.iter().map(|variable| &variable.stream).filter(live);
        let streams =
            streams.filter(|stream| obstacle(pattern, stream).is_none()).cloned().collect();
        let divisible = Self { pattern: pattern.clone(), streams };
        let possible = !is_strict(pattern)
            && !has_keyed_ticks(rule, stage)
            && rule.estimates.is_empty()
            && divisible.steps(&divisible.streams).len() >= 2;
        possible.then_some(divisible)
    }

    /// The numbers of the variables on those streams.
    pub(crate) fn steps(&self, streams: &BTreeSet<Name>) -> Vec<usize> {
        let variables = &self.pattern.variables;
        (0..variables.len()).filter(|&number| streams.contains(&variables[number].stream)).collect()
    }

    /// The relaxation to those streams, which have two or more steps.
    pub(crate) fn part(&self, streams: &BTreeSet<Name>) -> Pattern {
        let steps = self.steps(streams);
        let shape = restrict(&self.pattern.shape, &steps).expect("it has steps");
        let variables = steps.iter().map(|&step| self.relax(step, &steps)).collect();
        Pattern {
            variables,
            shape,
            within: self.pattern.within,
            keep: Keep::All,
            skip: None,
            having: None,
        }
    }

    fn relax(&self, step: usize, steps: &[usize]) -> Variable {
        let variables = &self.pattern.variables;
        // An event that `NEXT` would have taken need not satisfy another step's conditions.
        let is_plain =
            |number: usize| !variables[number].repeated && variables[number].gap == Gap::Any;
        let holds_for_all = |condition: &&Expr| {
            condition
                .reads_only(|source| source == step || steps.contains(&source) && is_plain(source))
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
        let variable = &variables[step];
        let conditions = variable.conditions.iter().filter(holds_for_all).map(renumber).collect();
        Variable {
            repeated: false,
            gap: Gap::Any,
            between: Gap::Next,
            conditions,
            ..variable.clone()
        }
    }
}

/// Why the stage must see events of that stream that take part in no match, if it must.
pub(crate) fn obstacle(pattern: &Pattern, stream: &str) -> Option<String> {
    let mut variables = pattern.variables.iter().enumerate().filter(|(_, v)| &*v.stream == stream);
    variables.find_map(|(number, variable)| {
        let why = match variable {
            Variable { negated: true, .. } => "is negated",
            Variable { until: Some(_), .. } => "has an UNTIL",
            _ if !always_binds(&pattern.shape, number) => "is not in every match",
            _ => return None,
        };
        Some(format!("`{}` {why}", variable.name))
    })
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
