//! What a stage needs of a stream: which events, and which of their fields.

use std::collections::BTreeSet;

use fogcep_language::rules::{
    Body, Branch, Column, Expr, ExprKind, Function, Gap, Input, JoinKind, Pattern, Program, Rule,
    Source, Stream, Variable,
};
use fogcep_language::{Name, Type, Value};

/// A filter and a projection under which a stage's results stay the same.
#[derive(Default)]
pub(crate) struct Demand {
    pub(crate) columns: BTreeSet<usize>,
    /// An event is needed if all the conditions of any one entry hold.
    alternatives: Vec<Vec<Expr>>,
}

impl Demand {
    /// Every event, whole.
    pub(crate) fn everything(stream: &Stream) -> Self {
        Self { columns: (0..stream.fields.len()).collect(), alternatives: vec![Vec::new()] }
    }

    pub(crate) fn of(program: &Program, stream: &Stream) -> Self {
        let mut writers = program.tables.iter().flat_map(|table| &table.writers);
        let mut estimates = program.rules.iter().flat_map(|rule| &rule.estimates);
        if writers.any(|writer| writer.rule == stream.name)
            || estimates.any(|e| e.stream == stream.name)
        {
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

    /// The condition on source 0, unless every event is needed.
    pub(crate) fn filter(&self) -> Option<Expr> {
        let mut alternatives = Vec::new();
        for conditions in &self.alternatives {
            let all = joined(Function::And, conditions.clone())?;
            if !alternatives.contains(&all) {
                alternatives.push(all);
            }
        }
        joined(Function::Or, alternatives)
    }

    fn add_pattern(&mut self, rule: &Rule, pattern: &Pattern, stream: &Stream) {
        let variables = pattern.variables.iter().enumerate();
        for (number, variable) in variables.filter(|(_, v)| v.stream == stream.name) {
            self.columns.extend(&variable.keys);
            self.columns.extend(columns_read(rule, number, stream.fields.len()));
            let own = |condition: &Expr| {
                condition.reads_only(|source| source == number).then(|| as_source_zero(condition))
            };
            if is_strict(pattern) {
                self.alternatives.push(Vec::new());
            }
            self.alternatives.push(variable.conditions.iter().filter_map(own).collect());
            // An event that ends a repetition matters although it is no element.
            self.alternatives.extend(variable.until.iter().map(|until| Vec::from_iter(own(until))));
        }
    }

    fn add_input(&mut self, rule: &Rule, input: &Input, filter: &Option<Expr>, stream: &Stream) {
        for branch in input.branches.iter().filter(|branch| branch.stream == stream.name) {
            let read = columns_read(rule, 0, input.fields.len());
            self.columns.extend(read.into_iter().filter_map(|field| branch.columns[field]));
            let conjuncts = filter.iter().filter(|_| !looks_back(rule)).flat_map(Expr::conjuncts);
            let own = conjuncts.filter(|conjunct| conjunct.reads_only(|source| source == 0));
            self.alternatives.push(own.map(|conjunct| on_branch(conjunct, branch)).collect());
        }
    }
}

/// Whether some gap admits no event at all, so that one which fails every condition still matters.
pub(crate) fn is_strict(pattern: &Pattern) -> bool {
    pattern.variables.iter().any(|v| v.gap == Gap::Strict || v.between == Gap::Strict)
}

/// Whether it has ticks that reach each key that has had an event, whatever the conditions.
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

/// Whether the rule remembers values of events that its `WHERE` drops.
pub(crate) fn looks_back(rule: &Rule) -> bool {
    let mut found = false;
    for expression in rule.expressions() {
        expression.walk(&mut |part| {
            found |= matches!(part.kind, ExprKind::Previous(_) | ExprKind::Newest(_));
        });
    }
    found
}

/// The fields of one source, of `width` in all, that any expression of the rule reads.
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

/// A condition on a `UNION`'s fields, in terms of one branch's own.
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

fn joined(connective: Function, mut parts: Vec<Expr>) -> Option<Expr> {
    match parts.len() {
        0 | 1 => parts.pop(),
        _ => Some(Expr { ty: Type::Bool, kind: ExprKind::Call(connective, parts) }),
    }
}
