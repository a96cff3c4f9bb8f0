//! A plan in words, or as a drawing.

mod dot;
mod reasons;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use fogcep_language::Name;
use fogcep_language::rules::{At, Body, Column, Pattern, Rule, Shape};
use fogcep_plan::{Flow, Source};

use crate::{Fallback, Placed, Plan};

/// Longer lists are cut short.
const MAX_LISTED: usize = 6;

/// What runs where, what each link carries, why, and what would happen after a change.
/// `Display` gives the text.
pub struct Explanation<'a> {
    plan: &'a Plan,
    fallbacks: &'a [Fallback],
}

impl<'a> Explanation<'a> {
    /// Of that plan and those of its fallbacks.
    pub fn new(plan: &'a Plan, fallbacks: &'a [Fallback]) -> Self {
        Self { plan, fallbacks }
    }

    /// The tree for Graphviz, with each node's work and each link's load.
    pub fn dot(&self) -> String {
        dot::draw(self.plan)
    }

    fn levels(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut levels = BTreeMap::<&Name, (usize, &Rule)>::new();
        for program in self.plan.stages.iter().map(|placed| &placed.stage.program) {
            for rule in &program.rules {
                let above = program
                    .dependencies(rule)
                    .iter()
                    .filter_map(|name| Some(levels.get(name)?.0))
                    .max();
                levels.entry(&rule.name).or_insert((above.unwrap_or(0) + 1, rule));
            }
        }
        let width = levels.keys().map(|name| name.chars().count()).max().unwrap_or(0);
        let mut rules: Vec<_> = levels.into_values().collect();
        rules.sort_by_key(|&(level, _)| level);
        writeln!(f, "Rules by level")?;
        for (level, rule) in rules {
            let kind = match rule.body {
                Body::Pattern(_) => "pattern",
                Body::Query(_) => "query",
                Body::Alarm(_) => "alarm",
            };
            let at = match &rule.at {
                None => String::new(),
                Some(At::EachNode) => ", at each node".into(),
                Some(At::EachLabel(label)) => format!(", at each {label}"),
            };
            writeln!(
                f,
                "  {level}  {:width$}  {kind} on {}{at}",
                rule.name,
                rule.streams().join(", ")
            )?;
        }
        Ok(())
    }

    fn stage(&self, placed: &Placed, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = &placed.stage;
        writeln!(f, "\nStage {} on {}, cost {}", stage.name, stage.home, placed.cost)?;
        let sources: BTreeMap<_, _> =
            stage.input.sources().into_iter().map(|s| (&s.stream, s)).collect();
        for source in sources.into_values() {
            writeln!(f, "  from {}: {}", source.stream, selection(source))?;
        }
        let mut rows = Vec::new();
        outline(&stage.home, &stage.input, "", "", &mut rows);
        rows[0][1] =
            [rows[0][1].as_str(), "run the stage"].join(", ").trim_start_matches(", ").into();
        rows[0][2].clear();
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let (names, work) = (width(0), width(1));
        for [name, does, sends] in &rows {
            writeln!(f, "{}", format!("  {name:names$}  {does:work$}  {sends}").trim_end())?;
        }
        reasons::of(placed, self.plan).iter().try_for_each(|reason| writeln!(f, "  * {reason}"))
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.levels(f)?;
        for copies in self
            .plan
            .stages
            .chunk_by(|a, b| a.stage.program.rules[0].name == b.stage.program.rules[0].name)
        {
            copies.iter().take(MAX_LISTED).try_for_each(|placed| self.stage(placed, f))?;
            if copies.len() > MAX_LISTED {
                writeln!(f, "\n… and {} more copies of that stage", copies.len() - MAX_LISTED)?;
            }
        }
        let cost: usize = self.plan.at_cloud().map(|placed| placed.cost).sum();
        match self.fallbacks {
            [] => writeln!(f, "\nNo fallbacks: no node has a backup.")?,
            _ => writeln!(f, "\nFallbacks for the cloud's stages, which cost {cost} as planned")?,
        }
        self.fallbacks
            .iter()
            .try_for_each(|fallback| writeln!(f, "  cost {:<4} {fallback}", fallback.cost))?;
        writeln!(
            f,
            "\nCost counts the links that each node's events of each stream cross unmatched."
        )
    }
}

/// Adds a row (name, work, load of its uplink) for the node that runs `flow`, and for all below.
fn outline(node: &str, flow: &Flow, own_prefix: &str, prefix: &str, rows: &mut Vec<[String; 3]>) {
    rows.push([format!("{own_prefix}{node}"), work(flow).join(", "), format!("↑ {}", load(flow))]);
    let children: Vec<_> = local(flow)
        .into_iter()
        .filter_map(|part| if let Flow::Remote(remote) = part { Some(remote) } else { None })
        .collect();
    for (number, child) in children.iter().enumerate() {
        let (own, rest) =
            if number + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        outline(
            &child.node,
            &child.flow,
            &format!("{prefix}{own}"),
            &format!("{prefix}{rest}"),
            rows,
        );
    }
}

/// The parts of a flow that its own node runs, inputs first.
fn local(flow: &Flow) -> Vec<&Flow> {
    let inputs = flow.inputs().iter().filter(|_| !matches!(flow, Flow::Remote(_)));
    inputs.flat_map(local).chain([flow]).collect()
}

fn work(flow: &Flow) -> Vec<String> {
    let step = |part: &Flow| match part {
        Flow::Source(source) if source.filter.is_some() => {
            Some(format!("filter {}", source.stored_name()))
        }
        Flow::Source(source) => Some(format!("read {}", source.stored_name())),
        Flow::Merge(inputs) if inputs.len() > 1 => Some("merge".into()),
        Flow::Match(partial) => {
            Some(format!("match {}", shape(&partial.pattern, &partial.pattern.shape)))
        }
        Flow::Clock => Some("follow the clock".into()),
        Flow::Merge(_) | Flow::Remote(_) => None,
    };
    local(flow).into_iter().filter_map(step).collect()
}

/// The streams that a flow gives.
fn load(flow: &Flow) -> String {
    let matched = matched(flow);
    let streams: BTreeSet<&Name> =
        flow.sources().into_iter().map(|source| &source.stream).collect();
    let describe = |stream: &Name| {
        format!("{stream}{}", if matched.contains(stream) { " (matched)" } else { "" })
    };
    streams.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// The streams that some partial match in a flow thins out.
fn matched(flow: &Flow) -> BTreeSet<Name> {
    match flow {
        Flow::Match(partial) => partial.streams.iter().map(|stream| stream.name.clone()).collect(),
        _ => flow.inputs().iter().flat_map(matched).collect(),
    }
}

fn shape(pattern: &Pattern, part: &Shape) -> String {
    let (name, parts) = match part {
        Shape::Step(variable, _) => return pattern.variables[*variable].name.to_string(),
        Shape::Seq(parts, _) => ("SEQ", parts),
        Shape::And(parts) => ("AND", parts),
        Shape::Or(parts) => ("OR", parts),
    };
    format!(
        "{name}({})",
        parts.iter().map(|part| shape(pattern, part)).collect::<Vec<_>>().join(", ")
    )
}

fn selection(source: &Source) -> String {
    let name = |_, column| match column {
        Column::Time => "ts".to_string(),
        Column::Field(field) => source.fields[field].name.to_string(),
    };
    let fields = source.columns.iter().map(|&field| name(0, Column::Field(field)));
    let mut text = std::iter::once("ts".into()).chain(fields).collect::<Vec<_>>().join(", ");
    if let Some(filter) = &source.filter {
        write!(text, " where {}", filter.display(&name)).expect("a string takes any text");
    }
    text
}

/// `a, b and 3 more`.
fn listed<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    let names: Vec<&str> = names.into_iter().map(|name| &**name).collect();
    match &names[..] {
        [] | [_] => names.concat(),
        _ if names.len() > MAX_LISTED => {
            format!("{} and {} more", names[..MAX_LISTED].join(", "), names.len() - MAX_LISTED)
        }
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}
