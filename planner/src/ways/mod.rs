//! The ways in which a stage can get its events. Each gives the same results.

mod pattern;
mod single;

use std::collections::BTreeSet;
use std::sync::Arc;

use fogcep_model::rules::{Body, Pattern, Program, Rule, Slicing, Source, Stream};
use fogcep_model::{Duration, Name, Type};
use fogcep_plan::NoChange;

pub(crate) use self::single::{changing_events, no_change};
use crate::demand::{Demand, has_keyed_ticks, is_strict};

/// The flows that a stage merges, before they are shared with other stages.
pub(crate) type Way = Vec<Part>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    /// Events that the origins push.
    Take(Take),
    /// Only the events that take part in a match of those steps.
    Match(Vec<usize>, Vec<Part>),
    /// A part, and the events that are pulled around those of its rare step.
    Pull(StepPull, Box<Part>),
    /// A part that runs on that node, and so is not shared with other stages.
    At(Name, Box<Part>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Take {
    pub(crate) stream: Arc<Stream>,
    pub(crate) demand: Demand,
    pub(crate) reduction: Option<Reduction>,
}

/// What the origins do beyond filtering.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reduction {
    /// Origins match those steps for their local keys, which lie in those columns.
    Match { steps: Vec<usize>, keys: Vec<usize> },
    /// Origins drop the events of their local keys that cannot change the alarm.
    NoChange { no_change: NoChange, keys: Vec<usize> },
    /// Origins send each key's last event of each half of the silence.
    Silence { keys: Vec<usize>, silence: Duration },
    /// Origins aggregate by slices. With `keys`, they also apply `HAVING` for their local keys.
    Slices { slicing: Slicing, keys: Option<Vec<usize>> },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepPull {
    /// The rare step, its conditions, and its key's columns.
    pub(crate) cause: (usize, Demand, Vec<usize>),
    pub(crate) stream: Arc<Stream>,
    pub(crate) demand: Demand,
    pub(crate) keys: Vec<usize>,
    pub(crate) before: bool,
    pub(crate) after: bool,
    pub(crate) beside: bool,
}

impl Take {
    fn plain(stream: &Arc<Stream>, demand: Demand) -> Self {
        Self { stream: stream.clone(), demand, reduction: None }
    }

    /// The columns of the local keys, if the reduction relies on each key having one origin.
    pub(crate) fn local_keys(&self) -> Option<&[usize]> {
        match self.reduction.as_ref()? {
            Reduction::Match { keys, .. } | Reduction::NoChange { keys, .. } => Some(keys),
            Reduction::Silence { .. } | Reduction::Slices { .. } => None,
        }
    }
}

/// Those parts and all within them, outermost first, each with whether it runs on the stage's home.
pub(crate) fn walk<'a>(
    parts: impl IntoIterator<Item = &'a Part>,
) -> impl Iterator<Item = (&'a Part, bool)> {
    let mut stack = Vec::from_iter(parts.into_iter().map(|part| (part, true)));
    stack.reverse();
    std::iter::from_fn(move || {
        let (part, is_at_home) = stack.pop()?;
        match part {
            Part::Take(_) => {}
            Part::Match(_, inputs) => stack.extend(inputs.iter().rev().map(|it| (it, is_at_home))),
            Part::Pull(_, input) => stack.push((input, is_at_home)),
            Part::At(_, input) => stack.push((input, false)),
        }
        Some((part, is_at_home))
    })
}

impl Part {
    /// Takes the events and fields of the stream that the program reads.
    fn filtered(program: &Program, stream: &Arc<Stream>) -> Self {
        Self::Take(Take::plain(stream, Demand::of(program, stream)))
    }

    /// Whether it is a take whose origins do more than filter.
    pub(crate) fn is_reduced(&self) -> bool {
        matches!(self, Self::Take(Take { reduction: Some(_), .. }))
    }
}

/// What a way takes of the flows that the stages of its home share.
pub(crate) fn shared_takes(way: &Way) -> impl Iterator<Item = &Take> {
    walk(way).filter_map(|own| if let (Part::Take(take), true) = own { Some(take) } else { None })
}

/// Where work can be done below a stage's home.
pub(crate) trait Sites {
    /// The nodes below the home that lie above all suppliers of the stream, lowest first.
    fn above(&self, stream: &Name) -> Vec<Name>;

    /// Whether the node has the memory for that part.
    fn fits(&self, node: &Name, part: &Part) -> bool;
}

/// For a stage with no other sites than its home.
pub(crate) struct Nowhere;

impl Sites for Nowhere {
    fn above(&self, _: &Name) -> Vec<Name> {
        Vec::new()
    }

    fn fits(&self, _: &Name, _: &Part) -> bool {
        false
    }
}

/// The streams whose events a stage is fed.
pub(crate) fn inputs(program: &Program) -> impl Iterator<Item = &Arc<Stream>> {
    program.streams.iter().filter(|stream| !matches!(stream.source, Source::Schedule { .. }))
}

/// The way that ships every field of every event.
pub(crate) fn unfiltered(program: &Program) -> Way {
    let whole = |stream| Part::Take(Take::plain(stream, Demand::everything(stream)));
    inputs(program).map(whole).collect()
}

/// The way that filters and projects each stream, which is correct for any stage.
pub(crate) fn filtered(program: &Program) -> Way {
    inputs(program).map(|stream| Part::filtered(program, stream)).collect()
}

/// The stage's rule, or why it must see every event that passes its filters.
pub(crate) fn divisible(program: &Program) -> Result<&Rule, &'static str> {
    let [rule] = &program.rules[..] else {
        return Err("Its rules feed each other through a table, so they run together.");
    };
    match &rule.body {
        _ if !rule.estimates.is_empty() => {
            Err("ESTIMATE needs every sensor's last reading, so no event is dropped below.")
        }
        _ if has_keyed_ticks(rule, program) => {
            Err("A tick reaches every key that has had an event, so none is dropped below.")
        }
        Body::Pattern(pattern) if is_strict(pattern) => {
            Err("STRICT and CONSECUTIVE depend on every event, so none is dropped below.")
        }
        _ => Ok(rule),
    }
}

/// The pattern of a stage whose way matches or pulls.
pub(crate) fn pattern_of(program: &Program) -> &Pattern {
    match &program.rules[0].body {
        Body::Pattern(pattern) => pattern,
        _ => unreachable!("only patterns are matched and pulled for"),
    }
}

/// The ways other than [`filtered`].
pub(crate) fn others(program: &Program, sites: &impl Sites) -> Vec<Way> {
    match divisible(program).map(|rule| (rule, &rule.body)) {
        Ok((_, Body::Pattern(pattern))) => pattern::ways(program, pattern, sites),
        Ok((rule, _)) => single::ways(program, rule),
        Err(_) => Vec::new(),
    }
}

/// How far behind the watermark any of a stage's ways can deliver an event.
pub(crate) fn look_back(program: &Program) -> Duration {
    match divisible(program).map(|rule| (rule, &rule.body)) {
        Ok((_, Body::Pattern(pattern))) if pattern.variables.len() > 1 => pattern.within,
        Ok((rule, _)) => rule.plain_silence(program).unwrap_or_default(),
        Err(_) => Duration::ZERO,
    }
}

/// Whether events can be pulled by that column. Pulling by only a part of a key brings more events.
fn is_key(stream: &Stream, column: usize) -> bool {
    matches!(stream.fields[column].ty, Type::Int | Type::Text | Type::Bool | Type::Time)
}

/// Whether work on a stream may move to its origins. Results stay where their stage puts them.
fn is_live(program: &Program, stream: &Stream) -> bool {
    stream.intake().is_some() && !program.is_writer(&stream.name)
}

/// The streams that a part gives.
pub(crate) fn streams(part: &Part) -> BTreeSet<Name> {
    let stream = |(part, _): (&Part, _)| match part {
        Part::Take(Take { stream, .. }) | Part::Pull(StepPull { stream, .. }, _) => {
            Some(stream.name.clone())
        }
        Part::Match(..) | Part::At(..) => None,
    };
    walk([part]).filter_map(stream).collect()
}
