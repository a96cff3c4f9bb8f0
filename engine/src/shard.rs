//! Divides a program's work among several engines without changing a result.

use std::collections::BTreeMap;

use fogcep_model::Name;
use fogcep_model::columns::{Batch, Events, Results};
use fogcep_model::key::{KeyGroup, KeyHash, KeyPart};
use fogcep_model::rules::{Body, Column, Expr, ExprKind, FillWith, Input, JoinKind, Program, Rule};

/// One engine's work: some rules, for all keys or for some.
pub struct Shard {
    /// The rules that this shard runs.
    pub program: Program,
    keys: Option<KeyRange>,
}

struct KeyRange {
    /// For each stream, the field that every rule partitions it by.
    fields: BTreeMap<Name, usize>,
    number: usize,
    count: usize,
}

/// Makes at most `count` shards: by key group if all rules partition alike, and else by rule.
pub fn divide(program: &Program, count: usize) -> Vec<Shard> {
    if let Some(fields) = common_keys(program).filter(|_| count > 1) {
        let keys = |number| Some(KeyRange { fields: fields.clone(), number, count });
        return (0..count)
            .map(|number| Shard { program: program.clone(), keys: keys(number) })
            .collect();
    }
    let mut names = vec![Vec::new(); count];
    for (number, group) in independent_groups(program).into_iter().enumerate() {
        names[number % count].extend(group);
    }
    names.retain(|names| !names.is_empty());
    names.iter().map(|names| Shard { program: program.part(names), keys: None }).collect()
}

impl Shard {
    /// Selects this shard's events from the batch. Returns None if all of them are its own.
    pub fn select(&self, batch: &Batch) -> Option<Batch> {
        let KeyRange { fields, number, count } = self.keys.as_ref()?;
        let own = |events: &Events| {
            let field = *fields.get(&events.stream)?;
            let is_own = |&row: &usize| {
                let group = KeyHash::of([KeyPart::at(events, row, field)]).group();
                usize::from(group.0) * count / KeyGroup::COUNT == *number
            };
            let rows: Vec<_> = (0..events.len()).filter(is_own).collect();
            Some(events.select(rows.iter().copied()))
        };
        Some(Batch { streams: batch.streams.iter().filter_map(own).collect(), until: batch.until })
    }
}

/// Merges one rule's results from several shards, by time and then by key. Equal first keys are in
/// one part, which has them in order.
pub fn merge(mut parts: Vec<Results>) -> Results {
    let mut all = parts.remove(0);
    if parts.is_empty() {
        return all;
    }
    for part in &parts {
        all.events.append(&part.events);
        all.ids.extend(&part.ids);
    }
    let times = &all.events.times;
    let mut order: Vec<usize> = (0..times.len()).collect();
    order.sort_by_key(|&row| times[row]);
    for instant in order.chunk_by_mut(|&a, &b| times[a] == times[b]) {
        instant.sort_by_cached_key(|&row| all.events.value(row, 0));
    }
    let mut events = all.events.select(order.iter().copied());
    events.number();
    Results { events, ids: order.iter().map(|&row| all.ids[row]).collect() }
}

/// The named rules, and all that they depend on.
pub fn with_dependencies(program: &Program, names: &[Name]) -> Vec<Name> {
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

/// Splits the rules into sets that do not depend on each other.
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
            if *ty != rule.fields[0].ty || *fields.entry(stream.clone()).or_insert(field) != field {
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
