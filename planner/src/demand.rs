//! What a stage needs of a stream: which events, and which of their fields.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::rules::{
    Body, Branch, Column, Comparison, Contiguity, Expr, ExprKind, Function, Input, JoinKind,
    Pattern, Program, Rule, Source, Stream, Variable,
};
use fogcep_model::{Name, Type, Value};
use fogcep_plan::{self as plan, Digest};

/// A filter and a projection under which a stage's results stay the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Demand {
    pub(crate) columns: BTreeSet<usize>,
    /// An event is needed if all the conditions of any one entry hold.
    alternatives: Vec<Vec<Expr>>,
}

impl Demand {
    /// Demands those columns of the events that satisfy the filter, if there is one.
    pub(crate) fn filtered(columns: Vec<usize>, filter: Option<&Expr>) -> Self {
        let conjuncts = filter.into_iter().flat_map(Expr::conjuncts).cloned().collect();
        Self { columns: columns.into_iter().collect(), alternatives: vec![conjuncts] }
    }

    /// Demands every field of every event.
    pub(crate) fn everything(stream: &Stream) -> Self {
        Self { columns: (0..stream.fields.len()).collect(), alternatives: vec![Vec::new()] }
    }

    pub(crate) fn of(program: &Program, stream: &Stream) -> Self {
        let mut estimates = program.rules.iter().flat_map(|rule| &rule.estimates);
        if program.is_writer(&stream.name) || estimates.any(|e| e.stream == stream.name) {
            return Self::everything(stream);
        }
        let mut demand = Self::default();
        for rule in &program.rules {
            if has_keyed_ticks(rule, program) && rule.streams().contains(&stream.name) {
                demand.alternatives.push(Vec::new());
            }
            match &rule.body {
                Body::Pattern(pattern) => demand.add_pattern(rule, pattern, stream),
                Body::Alarm(alarm) => demand.add_input(rule, &alarm.input, &alarm.filter, stream),
                Body::Query(query) => {
                    demand.add_input(rule, &query.input, &query.filter, stream);
                    for (source, join) in (1..).zip(&query.joins) {
                        if join.kind != JoinKind::Table && join.right == stream.name {
                            demand.columns.extend(columns_read(rule, source, stream.fields.len()));
                            demand.alternatives.push(Vec::new());
                        }
                    }
                }
            }
        }
        demand
    }

    /// Demands the same columns, but only of the events that those steps of the pattern need.
    pub(crate) fn for_steps(&self, pattern: &Pattern, steps: &[usize]) -> Self {
        let mut demand = Self { columns: self.columns.clone(), alternatives: Vec::new() };
        steps.iter().for_each(|&step| demand.add_step(pattern, step));
        demand
    }

    /// The least demand that covers all of those.
    pub(crate) fn union<'a>(demands: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut union = Self::default();
        for demand in demands {
            union.columns.extend(&demand.columns);
            union.alternatives.extend(demand.alternatives.iter().cloned());
        }
        union
    }

    /// Conditions of which a needed event satisfies at least one, or None if every event is needed. Of
    /// several thresholds on one field, only the widest is kept.
    pub(crate) fn conditions(&self) -> Option<Vec<Expr>> {
        let mut widest = BTreeMap::<u64, Expr>::new();
        for conjuncts in &self.alternatives {
            let condition = joined(Function::And, conjuncts.clone())?;
            let rival = widest.entry(family(&condition)).or_insert_with(|| condition.clone());
            if let (Some(own), Some(other)) = (threshold(&condition), threshold(rival))
                && own.is_wider_than(&other)
            {
                *rival = condition;
            }
        }
        Some(widest.into_values().collect())
    }

    /// The conditions as one filter, or None if every event is needed.
    pub(crate) fn filter(&self) -> Option<Expr> {
        joined(Function::Or, self.conditions()?)
    }

    /// The demanded part of the stream, as the source of a flow.
    pub(crate) fn source(&self, stream: &Stream) -> plan::Source {
        plan::Source {
            stream: stream.name.clone(),
            fields: stream.fields.clone(),
            filter: self.filter(),
            columns: self.columns.iter().copied().collect(),
        }
    }

    fn add_pattern(&mut self, rule: &Rule, pattern: &Pattern, stream: &Stream) {
        let variables = pattern.variables.iter().enumerate();
        for (number, variable) in variables.filter(|(_, v)| v.stream == stream.name) {
            self.columns.extend(&variable.keys);
            self.columns.extend(columns_read(rule, number, stream.fields.len()));
            if is_strict(pattern) {
                self.alternatives.push(Vec::new());
            }
            self.add_step(pattern, number);
        }
    }

    fn add_step(&mut self, pattern: &Pattern, step: usize) {
        let variable = &pattern.variables[step];
        let own = |condition: &Expr| {
            condition.reads_only(|source| source == step).then(|| as_source_zero(condition))
        };
        self.alternatives.push(variable.conditions.iter().filter_map(own).collect());
        // An event that ends a repetition matters although it is no element.
        self.alternatives.extend(variable.until.iter().map(|until| Vec::from_iter(own(until))));
    }

    fn add_input(&mut self, rule: &Rule, input: &Input, filter: &Option<Expr>, stream: &Stream) {
        for branch in input.branches.iter().filter(|branch| branch.stream == stream.name) {
            let read = columns_read(rule, 0, input.fields.len());
            self.columns.extend(read.into_iter().filter_map(|field| branch.columns[field]));
            let conjuncts =
                filter.iter().filter(|_| !rule.remembers_values()).flat_map(Expr::conjuncts);
            let own = conjuncts.filter(|conjunct| conjunct.reads_only(|source| source == 0));
            self.alternatives.push(own.map(|conjunct| on_branch(conjunct, branch)).collect());
        }
    }
}

/// A comparison of something with a constant.
struct Threshold<'a> {
    subject: &'a Expr,
    limit: &'a Value,
    is_floor: bool,
    is_inclusive: bool,
}

impl Threshold<'_> {
    fn is_wider_than(&self, other: &Self) -> bool {
        if self.limit == other.limit {
            self.is_inclusive
        } else {
            (self.limit < other.limit) == self.is_floor
        }
    }
}

fn threshold(condition: &Expr) -> Option<Threshold<'_>> {
    let ExprKind::Call(Function::Compare(comparison), sides) = &condition.kind else { return None };
    let (is_floor, is_inclusive) = match comparison {
        Comparison::Greater => (true, false),
        Comparison::GreaterOrEqual => (true, true),
        Comparison::Less => (false, false),
        Comparison::LessOrEqual => (false, true),
        Comparison::Equal | Comparison::NotEqual => return None,
    };
    match &sides[1].kind {
        ExprKind::Literal(limit @ (Value::Int(_) | Value::Float(_))) => {
            Some(Threshold { subject: &sides[0], limit, is_floor, is_inclusive })
        }
        _ => None,
    }
}

/// A hash that is equal for thresholds on one subject, of which one always implies the other.
pub(crate) fn family(condition: &Expr) -> u64 {
    match threshold(condition) {
        Some(Threshold { subject, is_floor, .. }) => Digest::of(&(true, subject, is_floor)).short(),
        None => Digest::of(&(false, condition)).short(),
    }
}

/// Whether some step is strictly contiguous, so that an event which fails every condition still
/// matters.
pub(crate) fn is_strict(pattern: &Pattern) -> bool {
    pattern
        .variables
        .iter()
        .any(|v| v.contiguity == Contiguity::Strict || v.between == Contiguity::Strict)
}

/// Whether ticks reach each of the rule's keys that has had an event, whatever the conditions.
pub(crate) fn has_keyed_ticks(rule: &Rule, program: &Program) -> bool {
    let ticks = |name: &Name| {
        program.stream(name).is_some_and(|s| matches!(s.source, Source::Schedule { .. }))
    };
    let is_keyed = |variable: &Variable| !variable.keys.is_empty();
    let has_keys = match &rule.body {
        Body::Pattern(pattern) => pattern.variables.iter().any(is_keyed),
        _ => rule.key_count() > 0,
    };
    has_keys && rule.streams().iter().any(ticks)
}

/// The fields that the rule reads of one source, which has `width` fields in all.
fn columns_read(rule: &Rule, of: usize, width: usize) -> BTreeSet<usize> {
    let mut columns = BTreeSet::new();
    for expression in rule.expressions() {
        expression.walk(&mut |part| match part.kind {
            ExprKind::Field { source, column: Column::Field(field), .. } if source == of => {
                columns.insert(field);
            }
            ExprKind::Event(source) if source == of => columns.extend(0..width),
            _ => {}
        });
    }
    columns
}

fn as_source_zero(condition: &Expr) -> Expr {
    let mut condition = condition.clone();
    condition.rewrite(&mut |part| {
        if let ExprKind::Field { source, .. } = &mut part.kind {
            *source = 0;
        }
    });
    condition
}

/// Rewrites a condition on a `UNION`'s fields in terms of the fields of one branch.
fn on_branch(condition: &Expr, branch: &Branch) -> Expr {
    let mut condition = condition.clone();
    condition.rewrite(&mut |part| {
        if let ExprKind::Field { column: Column::Field(field), .. } = &mut part.kind {
            match branch.columns[*field] {
                Some(own) => *field = own,
                None => part.kind = ExprKind::Literal(Value::Null),
            }
        }
    });
    condition
}

pub(crate) fn joined(connective: Function, mut parts: Vec<Expr>) -> Option<Expr> {
    match parts.len() {
        0 | 1 => parts.pop(),
        _ => Some(Expr { ty: Type::Bool, kind: ExprKind::Call(connective, parts) }),
    }
}
