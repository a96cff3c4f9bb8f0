//! Explains a plan in words, or as a drawing.

mod dot;
mod duties;
mod homes;
mod reasons;

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use fogcep_model::Name;
use fogcep_model::rules::{At, Column, Rule};
use fogcep_plan::{KeyHomes, Op, Source};
use serde::Serialize;

use self::duties::Duties;
pub use self::duties::Duty;
use crate::topology::Moved;
use crate::ways::{self, Part};
use crate::{Fallback, Placed, Plan};

/// Longer lists are cut short.
const MAX_LISTED: usize = 6;
const MAX_CHILDREN: usize = 12;

/// One rule in a plan, with all its copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outline {
    /// The nodes that have a part in it.
    pub nodes: BTreeMap<Name, Duty>,
    /// Why its work does not lie lower.
    pub reasons: Vec<String>,
}

impl Plan {
    /// Outlines that rule as planned, or under that fallback.
    pub fn outline(&self, rule: &str, fallback: Option<&Fallback>) -> Option<Outline> {
        let tree = self.tree_under(fallback);
        let inputs = fallback.map(|fallback| self.inputs_after(fallback)).unwrap_or_default();
        let mut copies =
            self.stages.iter().filter(|own| own.stage.program.rule(rule).is_some()).peekable();
        let mut outline = Outline {
            reasons: copies
                .peek()
                .map(|own| homes::of(own, self).into_iter().chain(reasons::of(own, self)))?
                .collect(),
            ..Outline::default()
        };
        for Placed { stage, .. } in copies {
            let input = inputs.get(&stage.name).unwrap_or(&stage.input);
            duties::add(stage, input, tree, &mut outline.nodes);
        }
        Some(outline)
    }
}

/// What runs where, what each link carries, why, and what would happen after a change.
/// `Display` gives the text.
pub struct Explanation<'a> {
    plan: &'a Plan,
    fallbacks: &'a [Fallback],
}

impl<'a> Explanation<'a> {
    /// Explains that plan and those fallbacks of it.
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
                let inputs = program.dependencies(rule);
                let above = inputs.iter().filter_map(|name| Some(levels.get(name)?.0)).max();
                levels.entry(&rule.name).or_insert((above.unwrap_or(0) + 1, rule));
            }
        }
        let width = levels.keys().map(|name| name.chars().count()).max().unwrap_or(0);
        let mut rules: Vec<_> = levels.into_values().collect();
        rules.sort_by_key(|&(level, _)| level);
        writeln!(f, "Rules by level")?;
        for (level, rule) in rules {
            let kind = rule.body.form();
            let at = match &rule.at {
                None => String::new(),
                Some(At::EachNode) => ", at each node".into(),
                Some(At::EachLabel(label)) => format!(", at each {label}"),
            };
            let streams = rule.streams().join(", ");
            writeln!(f, "  {level}  {:width$}  {kind} on {streams}{at}", rule.name)?;
        }
        Ok(())
    }

    fn stage(&self, placed: &Placed, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = &placed.stage;
        let is_housed =
            matches!(self.plan.homes.keys.get(&stage.name), Some(KeyHomes::Housed { .. }));
        let homes = if is_housed { "the gateways, and for what has no home on " } else { "" };
        writeln!(f, "\nStage {} on {homes}{}", stage.name, stage.home)?;

        let mut lines = Vec::new();
        for (part, _) in ways::walk(&self.plan.choices[placed.group].ways[placed.member]) {
            match part {
                Part::Take(own) => lines.push(("from", own.demand.source(&own.stream))),
                Part::Pull(own, _) => lines.push(("pull", own.demand.source(&own.stream))),
                Part::Match(..) | Part::At(..) => {}
            }
        }
        lines.sort_by(|a, b| (a.0, &a.1.stream).cmp(&(b.0, &b.1.stream)));
        for (verb, source) in lines.iter().filter(|(_, own)| stage.cover.of(&own.stream).is_some())
        {
            writeln!(f, "  {verb} {}: {}", source.stream, selection(source))?;
        }
        let (mut duties, mut rows) = (Duties::new(), Vec::new());
        duties::add(stage, &stage.input, Moved::planned(&self.plan.topology), &mut duties);
        self.add_rows(&stage.home, &duties, ("", ""), &mut rows);
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let (names, work) = (width(0), width(1));
        for [name, does, sends] in &rows {
            writeln!(f, "{}", format!("  {name:names$}  {does:work$}  {sends}").trim_end())?;
        }
        let reasons =
            homes::of(placed, self.plan).into_iter().chain(reasons::of(placed, self.plan));
        reasons.into_iter().try_for_each(|reason| writeln!(f, "  * {reason}"))
    }

    /// Adds a row (name, work, load of its uplink) for the node, and for those below that have duties.
    fn add_rows(
        &self,
        node: &Name,
        duties: &Duties,
        (own, prefix): (&str, &str),
        rows: &mut Vec<[String; 3]>,
    ) {
        let Duty { parts, sends } = &duties[node];
        let load =
            if sends.is_empty() { String::new() } else { format!("↑ {}", sends.join(", ")) };
        rows.push([format!("{own}{node}"), parts.join(", "), load]);
        let children = self.plan.topology.children(node).map(|child| &child.name);
        let children = Vec::from_iter(children.filter(|child| duties.contains_key(*child)));
        for (number, child) in children.iter().enumerate().take(MAX_CHILDREN) {
            let is_last = number + 1 == children.len();
            let indents = if is_last { ["└─ ", "   "] } else { ["├─ ", "│  "] };
            let [own, rest] = indents.map(|indent| format!("{prefix}{indent}"));
            self.add_rows(child, duties, (&own, &rest), rows);
        }
        if let Some(more @ 1..) = children.len().checked_sub(MAX_CHILDREN) {
            rows.push([format!("{prefix}└─ {more} more"), String::new(), String::new()]);
        }
    }

    /// Lists each stream that several stages of the cloud read, with those stages.
    fn sharing(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut readers = BTreeMap::<_, (&Name, Vec<&Name>)>::new();
        for placed in self.plan.at_cloud() {
            for part in placed.stage.input.parts() {
                if let Op::Shared(source, flow) = part.op() {
                    let (_, stages) = readers.entry(flow.id()).or_insert((&source.stream, vec![]));
                    stages.push(&placed.stage.name);
                }
            }
        }
        let mut shared =
            Vec::from_iter(readers.into_values().filter(|(_, stages)| stages.len() > 1));
        shared.sort();
        if !shared.is_empty() {
            writeln!(f, "\nShared flows, whose events cross each link once")?;
        }
        shared
            .into_iter()
            .try_for_each(|(stream, stages)| writeln!(f, "  {stream}: {}", listed(stages)))
    }

    fn fallback(&self, fallback: &Fallback, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.plan.global_group().map(|number| &self.plan.groups[number]);
        let name = |change: &(usize, _, _)| Some(&self.plan.member(group?, change.0).name);
        match &*listed(fallback.changes.iter().filter_map(name)) {
            "" => writeln!(f, "  {fallback}: the same flows"),
            stages => writeln!(f, "  {fallback}: another way for {stages}"),
        }
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.levels(f)?;
        let rule = |placed: &Placed| placed.stage.program.rules[0].name.clone();
        let stages = Vec::from_iter(self.plan.stages.iter().filter(|own| !own.stage.is_at_home()));
        for copies in stages.chunk_by(|a, b| rule(a) == rule(b)) {
            copies.iter().take(MAX_LISTED).try_for_each(|placed| self.stage(placed, f))?;
            if copies.len() > MAX_LISTED {
                writeln!(f, "\n… and {} more copies of that stage", copies.len() - MAX_LISTED)?;
            }
        }
        self.sharing(f)?;
        match self.fallbacks {
            [] => writeln!(f, "\nNo fallbacks: no node has a backup.")?,
            _ => writeln!(f, "\nFallbacks for the cloud's stages")?,
        }
        self.fallbacks.iter().try_for_each(|fallback| self.fallback(fallback, f))
    }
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

/// Joins names as in `a, b and 3 more`.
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
