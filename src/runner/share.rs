//! How a program's work is divided among engines without changing a result.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fogcep_model::columns::{Batch, Data, Events};
use fogcep_model::rules::{Body, Column, Expr, ExprKind, FillWith, Input, JoinKind, Program, Rule};
use fogcep_model::{Name, Type};

/// One engine's work: some rules, for all keys or for some.
pub(super) struct Share {
    pub(super) program: Program,
    keys: Option<KeyShare>,
}

struct KeyShare {
    /// For each stream, the field that every rule partitions it by.
    fields: BTreeMap<Name, usize>,
    number: u64,
    count: u64,
}

/// At most `count` shares: by key if all rules partition alike, and else by rule.
pub(super) fn divide(program: &Program, count: usize) -> Vec<Share> {
    if let Some(fields) = common_keys(program).filter(|_| count > 1) {
        let count = count as u64;
        let keys = |number| Some(KeyShare { fields: fields.clone(), number, count });
        return (0..count)
            .map(|number| Share { program: program.clone(), keys: keys(number) })
            .collect();
    }
    let mut names = vec![Vec::new(); count];
    for (number, group) in independent_groups(program).into_iter().enumerate() {
        names[number % count].extend(group);
    }
    names.retain(|names| !names.is_empty());
    names.iter().map(|names| Share { program: program.part(names), keys: None }).collect()
}

impl Share {
    /// The batch's events that are this share's; None if they all are.
    pub(super) fn select(&self, batch: &Batch) -> Option<Batch> {
        let KeyShare { fields, number, count } = self.keys.as_ref()?;
        let own = |events: &Events| {
            let data = &events.columns[*fields.get(&events.stream)?].data;
            let hash = |row: usize| match data {
                Data::Int(ints) => (ints[row] as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
                Data::Text(texts) => {
                    BuildHasherDefault::<DefaultHasher>::new().hash_one(texts.get(row))
                }
                _ => 0,
            };
            let is_own = |&row: &usize| ((hash(row) >> 32) * count) >> 32 == *number;
            let rows: Vec<_> = (0..events.len()).filter(is_own).collect();
            Some(events.select(rows.iter().copied()))
        };
        Some(Batch { streams: batch.streams.iter().filter_map(own).collect(), until: batch.until })
    }
}

/// The named rules, and all that they depend on.
pub(super) fn with_dependencies(program: &Program, names: &[Name]) -> Vec<Name> {
    let mut all = names.to_vec();
    let mut next = 0;
    while let Some(rule) = all.get(next).and_then(|name| program.rule(name)) {
        let inputs = program.dependencies(rule).into_iter();
        let new: Vec<_> =
            inputs.filter(|name| program.rule(name).is_some() && !all.contains(name)).collect();
        all.extend(new);
        next += 1;
    }
    all
}

/// Sets of rules of which none depends on a rule of another.
fn independent_groups(program: &Program) -> Vec<Vec<Name>> {
    let mut groups: Vec<Vec<Name>> = Vec::new();
    for rule in &program.rules {
        let mut group = with_dependencies(program, std::slice::from_ref(&rule.name));
        let touched = groups.extract_if(.., |other| other.iter().any(|name| group.contains(name)));
        let touched: Vec<_> = touched.flatten().collect();
        group.extend(touched);
        group.sort();
        group.dedup();
        groups.push(group);
    }
    groups
}

/// For each stream the field that is every rule's first key, if no partition affects another.
fn common_keys(program: &Program) -> Option<BTreeMap<Name, usize>> {
    let mut fields = BTreeMap::new();
    for rule in &program.rules {
        // Results and ticks are numbered across all keys, and a written table is read by all.
        let takes_input =
            |name: &Name| program.stream(name).is_some_and(|stream| stream.intake().is_some());
        if !program.dependencies(rule).iter().all(takes_input) {
            return None;
        }
        for (stream, field) in first_keys(rule)? {
            let ty = &program.fields(stream)?[field].ty;
            let can_hash = matches!(ty, Type::Int | Type::Text) && *ty == rule.fields[0].ty;
            if !can_hash || *fields.entry(stream.clone()).or_insert(field) != field {
                return None;
            }
        }
    }
    Some(fields)
}

/// For each stream that the rule reads, the field of its first key.
fn first_keys(rule: &Rule) -> Option<Vec<(&Name, usize)>> {
    fn of_input<'a>(input: &'a Input, keys: &[Expr]) -> Option<Vec<(&'a Name, usize)>> {
        let ExprKind::Field { source: 0, column: Column::Field(key), .. } = keys.first()?.kind
        else {
            return None;
        };
        input.branches.iter().map(|branch| Some((&branch.stream, branch.columns[key]?))).collect()
    }
    match &rule.body {
        Body::Pattern(pattern) => {
            pattern.variables.iter().map(|step| Some((&step.stream, *step.keys.first()?))).collect()
        }
        Body::Alarm(alarm) => {
            of_input(&alarm.input, &alarm.keys).filter(|_| alarm.expect.is_none())
        }
        Body::Query(query) => {
            let joins_streams = query.joins.iter().any(|join| join.kind != JoinKind::Table);
            // One key's undecided window holds back the results of all.
            let waits = query.fill.is_some_and(|fill| fill.with == FillWith::Linear);
            of_input(&query.input, &query.keys).filter(|_| !joins_streams && !waits)
        }
    }
}
