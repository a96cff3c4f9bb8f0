//! Builds a pipeline from a program.

use fogcep_model::rules::{Body, Program, Rule, Slicing, Source};
use fogcep_model::{Duration, Name, Time};

use super::agenda::Agenda;
use super::runner::{RuleRunner, State};
use super::schedule::Schedule;
use super::writes::Writes;
use super::{Node, Pipeline};
use crate::filter::Filters;
use crate::operator::Operator;
use crate::output::Output;
use crate::pattern::Patterns;
use crate::setup::Setup;
use crate::state::{Slot, Timers};
use crate::streams::Streams;
use crate::table::Table;
use crate::{Mechanism, Options};

enum Planned {
    Rule(usize),
    Table(usize),
}

impl Pipeline {
    /// Runs the program's rules in the order in which they stand.
    pub(crate) fn new(program: &Program, options: &Options) -> Self {
        let streams = Streams::new(program);
        let stream = |name: &Name| streams.number(name).expect("a program is closed");
        let mut filters = Filters::new(streams.len());
        let reads: Vec<Vec<Name>> = program.rules.iter().map(|rule| rule.tables()).collect();
        let plan = order_nodes(program, &reads);
        let begins = options.start.unwrap_or(Time::MIN);
        let mut patterns = Patterns::default();
        let mut timers = Timers::default();
        let mut nodes = Vec::with_capacity(plan.len());
        for (node, planned) in plan.iter().enumerate() {
            nodes.push(match *planned {
                Planned::Rule(rule) => {
                    let rule = &program.rules[rule];
                    let filters = &mut filters;
                    let mut setup = Setup { program, options, streams: &streams, filters, node };
                    timers.set(node as Slot, begins);
                    Node::Rule(Box::new(RuleRunner {
                        rule: rule.clone(),
                        stream: stream(&rule.name),
                        begins,
                        state: State::Running(operator(rule, &mut setup, &mut patterns)),
                        output: Output::in_program(rule, program, options.rule_memory_bytes),
                        batch: 0,
                        faults: Default::default(),
                        results: 0,
                    }))
                }
                Planned::Table(table) => {
                    let mut writes = plan_writes(program, table, &plan, &reads);
                    for writer in &program.tables[table].writers {
                        writes.writers.push(stream(&writer.rule));
                        filters.subscribe(node, stream(&writer.rule), &[]);
                    }
                    Node::Table(Box::new(writes))
                }
            });
        }
        filters.seal();
        let schedules = program.streams.iter().filter_map(|declared| match &declared.source {
            Source::Schedule { cron, zone } => {
                Some(Schedule::new(stream(&declared.name), *cron, zone.as_ref()))
            }
            _ => None,
        });
        Self {
            schedules: schedules.collect(),
            tables: program.tables.iter().map(|table| Table::new(table)).collect(),
            written: (0..plan.len()).filter(|&n| matches!(plan[n], Planned::Table(_))).collect(),
            agenda: Agenda::new(nodes.len()),
            memory_limit_bytes: options.rule_memory_bytes,
            watermark: Time::MIN,
            batch: 0,
            next_to_tidy: 0,
            stops: 0,
            outages: Default::default(),
            decided: None,
            nodes,
            streams,
            filters,
            patterns,
            timers,
        }
    }
}

fn operator(rule: &Rule, setup: &mut Setup<'_>, patterns: &mut Patterns) -> Box<dyn Operator> {
    if let (true, Body::Query(query)) = (setup.options.takes_slices, &rule.body)
        && let Ok(slicing) = Slicing::of(rule, setup.program)
    {
        return crate::query::sliced::build((rule, query), &slicing, setup);
    }
    match &rule.body {
        _ if setup.options.mechanism == Mechanism::Reference => {
            crate::reference::build(rule, setup)
        }
        Body::Pattern(pattern) => crate::pattern::build(rule, pattern, setup, patterns),
        Body::Query(query) => crate::query::build(rule, query, setup),
        Body::Alarm(alarm) => crate::alarm::build(rule, alarm, setup),
    }
}

/// Orders the rules, and puts each written table that they read right after its last writer.
fn order_nodes(program: &Program, reads: &[Vec<Name>]) -> Vec<Planned> {
    let rules = (0..program.rules.len()).map(|rule| ((rule + 1, false), Planned::Rule(rule)));
    let tables = program.tables.iter().enumerate().filter_map(|(number, table)| {
        let writes = |name: &Name| table.writers.iter().any(|writer| writer.rule == *name);
        let last_writer = program.rules.iter().rposition(|rule| writes(&rule.name));
        let is_used = !table.writers.is_empty() && reads.iter().any(|r| r.contains(&table.name));
        is_used.then(|| ((last_writer.map_or(0, |rule| rule + 1), true), Planned::Table(number)))
    });
    let mut nodes: Vec<_> = rules.chain(tables).collect();
    nodes.sort_by_key(|&(place, _)| place);
    nodes.into_iter().map(|(_, node)| node).collect()
}

fn plan_writes(program: &Program, table: usize, plan: &[Planned], reads: &[Vec<Name>]) -> Writes {
    let definition = program.tables[table].clone();
    let (mut watchers, mut history) = (Vec::new(), Duration::ZERO);
    for (node, planned) in plan.iter().enumerate() {
        let Planned::Rule(rule) = *planned else { continue };
        if reads[rule].contains(&definition.name) {
            match &program.rules[rule].body {
                Body::Pattern(pattern) => history = history.max(pattern.within + pattern.within),
                Body::Alarm(alarm) if alarm.expect.as_ref() == Some(&definition.name) => {
                    watchers.push(node);
                }
                Body::Query(query) => history = history.max(crate::query::longest_delay(query)),
                Body::Alarm(_) => {}
            }
        }
    }
    let (writers, order) = (Vec::new(), Vec::new());
    Writes {
        definition,
        table,
        writers,
        is_dropped: false,
        catches_up: false,
        watchers,
        history,
        order,
    }
}
