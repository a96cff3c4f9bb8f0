//! A scenario's changes: those that it lists, and those that it generates.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use fogcep_model::{Duration, Name, Time};
use fogcep_plan::CLOUD;
use toml::Spanned;

use super::file::{self, FaultKind, Faults, ScenarioError, Text, When};
use super::nodes;
use crate::{Change, NodeSpec, Rules};

/// The most faults that `[faults]` may be expected to make.
const MAX_FAULTS: i64 = 100_000;

/// A change, and when it happens to whom.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "as `Fleet::change`")]
pub struct Step {
    pub at: Time,
    pub node: Name,
    pub change: Change,
}

/// A listed change, before the time of the first event is known.
pub(super) struct Listed {
    pub(super) at: When,
    pub(super) node: Name,
    pub(super) change: Change,
    /// Where it stands in the file.
    pub(super) offset: usize,
}

pub(super) fn read(
    table: &Spanned<file::Change>,
    nodes: &[NodeSpec],
    text: &Text,
) -> Result<Listed, ScenarioError> {
    let written = table.get_ref();
    let destination = match (&written.r#move, &written.to) {
        (Some(node), Some(to)) if node == to => Err(text.error(to, "a node is not its own parent")),
        (Some(_), Some(to)) => nodes::find(nodes, to, text).map(|_| to.get_ref().clone()),
        (Some(node), None) => Err(text.error(node, "`move` needs `to`, the new parent")),
        (None, Some(to)) => Err(text.error(to, "`to` goes only with `move`")),
        (None, None) => Ok(Name::default()),
    };
    let choices = [
        (&written.crash, Change::Crash),
        (&written.restart, Change::Restart),
        (&written.cut, Change::Cut),
        (&written.heal, Change::Heal),
        (&written.leave, Change::Leave),
        (&written.join, Change::Join),
        (&written.r#move, Change::Move(destination?)),
    ];
    let mut named = choices.into_iter().filter_map(|(node, change)| Some((node.as_ref()?, change)));
    let (node, change) = match (named.next(), named.next(), &written.apply) {
        (None, None, Some(path)) => (CLOUD.into(), Change::Apply(text.read_rules(path)?)),
        (Some((node, change)), None, None) => {
            let is_cloud = nodes[nodes::find(nodes, node, text)?].is_cloud();
            if is_cloud && !matches!(change, Change::Crash | Change::Restart) {
                return Err(text.error(node, "the cloud can only crash and restart"));
            }
            (node.get_ref().clone(), change)
        }
        _ => {
            let kinds = "crash, restart, cut, heal, leave, join, move and apply";
            return Err(text.error(table, format!("a change has exactly one of {kinds}")));
        }
    };
    Ok(Listed { at: written.at, node, change, offset: table.span().start })
}

impl Listed {
    pub(super) fn rules(&self) -> Option<&Rules> {
        if let Change::Apply(rules) = &self.change { Some(rules) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Absent,
    Running,
    Down,
    Gone,
}

/// Marks the nodes that join as absent, and refuses a change that would do nothing, since that is
/// a slip of a name or a time. The changes are in order.
pub(super) fn check(
    changes: &[Listed],
    nodes: &mut [NodeSpec],
    text: &Text,
) -> Result<(), ScenarioError> {
    let mut states = BTreeMap::new();
    for node in nodes {
        node.is_absent =
            changes.iter().any(|c| c.node == node.name && matches!(c.change, Change::Join));
        let state = if node.is_absent { State::Absent } else { State::Running };
        states.insert(node.name.clone(), (state, false));
    }
    for Listed { node, change, offset, .. } in changes {
        let (state, is_cut) = states.get_mut(node).expect("changes name known nodes");
        let refuse =
            |why| Err(text.error_at(*offset, format!("cannot {} `{node}`: {why}", change.kind())));
        match (change, *state) {
            (Change::Join, State::Absent) | (Change::Restart, State::Down) => {
                *state = State::Running;
            }
            (_, State::Absent) => return refuse("it has not joined by then"),
            (_, State::Gone) => return refuse("it has left by then"),
            (Change::Join, _) => return refuse("it has joined already"),
            (Change::Restart, _) => return refuse("it has not crashed by then"),
            (Change::Crash, State::Down) => return refuse("it is down already"),
            (Change::Cut, _) if *is_cut => return refuse("it is cut already"),
            (Change::Heal, _) if !*is_cut => return refuse("it is not cut by then"),
            (Change::Cut | Change::Heal, _) => *is_cut = !*is_cut,
            (Change::Crash, _) => *state = State::Down,
            (Change::Leave, _) => *state = State::Gone,
            _ => {}
        }
    }
    Ok(())
}

/// Faults at random times, each on a node that has none just then, and each mended.
pub(super) fn generate(
    table: &Spanned<Faults>,
    nodes: &[&NodeSpec],
    span: &RangeInclusive<Time>,
    text: &Text,
    rng: &mut Rng,
) -> Result<Vec<Step>, ScenarioError> {
    let Faults { every, lasting, kinds } = table.get_ref();
    let kinds = kinds.as_deref().unwrap_or(&[FaultKind::Crash, FaultKind::Cut, FaultKind::Move]);
    let expected = (*span.end() - *span.start()).micros().checked_div(every.0.micros());
    if kinds.is_empty() || expected.is_none_or(|faults| faults > MAX_FAULTS) {
        let problem = format!("this takes one kind or more, and makes at most {MAX_FAULTS} faults");
        return Err(text.error(table, problem));
    }
    let up_to_twice = |mean: Duration, rng: &mut Rng| {
        Duration::from_millis(rng.i64(1..=(mean.micros() / 500).max(1)))
    };
    let (mut steps, mut mended) = (Vec::new(), vec![Time::MIN; nodes.len()]);
    let mut at = *span.start() + up_to_twice(every.0, rng);
    while at < *span.end() && !nodes.is_empty() {
        let (number, until) = (rng.usize(..nodes.len()), at + up_to_twice(lasting.0, rng));
        let node = nodes[number];
        let pair = match (kinds[rng.usize(..kinds.len())], &node.uplinks[..]) {
            (FaultKind::Crash, _) if rng.bool() => Some((Change::Crash, Change::Restart)),
            (FaultKind::Crash, _) => {
                Some((Change::CrashAfterWrites(rng.u64(..4)), Change::Restart))
            }
            (FaultKind::Cut, [_, ..]) => Some((Change::Cut, Change::Heal)),
            (FaultKind::Move, [home, backup, ..]) => {
                Some((Change::Move(backup.clone()), Change::Move(home.clone())))
            }
            _ => None,
        };
        if let Some((fault, mend)) = pair.filter(|_| mended[number] < at) {
            mended[number] = until;
            steps.push(Step { at, node: node.name.clone(), change: fault });
            steps.push(Step { at: until, node: node.name.clone(), change: mend });
        }
        at = at + up_to_twice(every.0, rng);
    }
    Ok(steps)
}
