//! Which of a stage's inputs are absent, for how long, and what it has lost for good.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_language::{Duration, Name, Time};
use fogcep_plan::{Assignment, Gap, Source};
use fogcep_store::Error;
use serde::{Deserialize, Serialize};

use crate::core::context::{Context, earliest};

/// A node, and a stream in its journal.
type Input = (Name, Name);

fn input(source: &Source) -> Input {
    (source.node.clone(), source.stored_name())
}

/// An input is *absent* while it cannot be reached, *skipped* by the provisional copy once the
/// stage's patience has run out, and *given up* by the stage itself after that.
pub(super) struct Watch {
    note: String,
    record: Record,
    /// Since when, on the steady clock.
    absent: BTreeMap<Input, Time>,
    /// Since when any input at all could be reached. Those that return together, after a restart or
    /// after this node's own link was cut, must not be missed for being second.
    sighted: Option<Time>,
    pub(super) deadline: Option<Time>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    gaps: Vec<Gap>,
    /// Absent since when. Stored, or a node that restarts daily would never give up.
    skipped: BTreeMap<Input, Time>,
    /// From which position.
    given_up: BTreeMap<Input, Time>,
}

pub(super) fn note(stage: &str) -> String {
    format!("watch/{stage}")
}

impl Watch {
    pub(super) fn open(stage: &str, is_new: bool, cx: &mut Context) -> Result<Self, Error> {
        let note = note(stage);
        let mut record: Record = cx.journal.note(&note)?.pop().unwrap_or_default();
        if is_new {
            record = Record::default();
            cx.journal.forget_note(&note);
        }
        let absent = record
            .skipped
            .iter()
            .map(|(input, &since)| (input.clone(), since.min(cx.clock.steady())));
        Ok(Self { note, absent: absent.collect(), record, sighted: None, deadline: None })
    }

    /// Looks at who can be reached now, with the stage at `position`.
    pub(super) fn review(&mut self, assignment: &Assignment, position: Time, cx: &mut Context) {
        let (now, before) = (cx.clock.steady(), self.record.clone());
        let sources = assignment.stage.input.sources();
        let (present, absent): (Vec<_>, Vec<_>) =
            sources.into_iter().partition(|source| is_present(source, cx));
        let since =
            |source| (input(source), self.absent.get(&input(source)).copied().unwrap_or(now));
        self.absent = absent.into_iter().map(since).collect();
        self.sighted =
            (!present.is_empty() || self.absent.is_empty()).then(|| self.sighted.unwrap_or(now));

        let Record { gaps, skipped, given_up } = &mut self.record;
        skipped.retain(|input, _| self.absent.contains_key(input));
        let back = given_up.extract_if(.., |input, _| !self.absent.contains_key(input));
        let closed = back.map(|((node, stream), from)| Gap { node, stream, from, until: position });
        let unread = assignment.departed.iter().filter_map(|gap| gap.clipped(position, Time::MAX));
        closed.filter(|gap| gap.from < gap.until).chain(unread).for_each(|gap| gap.add_to(gaps));

        let rules = &assignment.stage.program.rules;
        let patience = rules.iter().map(|rule| rule.patience).min().unwrap_or_default();
        let give_up = rules.iter().map(|rule| rule.give_up).min().unwrap_or_default();
        let is_urgent = present
            .iter()
            .any(|source| expiring(source, cx).is_some_and(|before| position < before));
        self.escalate(
            patience.min(give_up),
            if is_urgent { Duration::ZERO } else { give_up },
            position,
            now,
        );
        if self.record != before {
            cx.journal.set_note(&self.note, &self.record);
        }
    }

    fn escalate(&mut self, patience: Duration, give_up: Duration, position: Time, now: Time) {
        self.deadline = None;
        for (input, &since) in &self.absent {
            let mut has_come = |time: Time| {
                self.deadline = earliest([self.deadline, (time > now).then_some(time)]);
                time <= now
            };
            // A blind stage skips its inputs only to say that it is stalled, and gives up nothing.
            if has_come(since.max(self.sighted.unwrap_or(Time::MIN)) + patience) {
                self.record.skipped.entry(input.clone()).or_insert(since);
                if self.sighted.is_some()
                    && !self.record.given_up.contains_key(input)
                    && has_come(since + give_up)
                {
                    tracing::warn!(node = %input.0, stream = %input.1, %position, "gave up on an input");
                    self.record.given_up.insert(input.clone(), position);
                }
            }
        }
    }

    /// Records spans that an origin no longer has, or never had.
    pub(super) fn add_gaps(&mut self, gaps: Vec<Gap>, cx: &mut Context) {
        gaps.into_iter().for_each(|gap| gap.add_to(&mut self.record.gaps));
        cx.journal.set_note(&self.note, &self.record);
    }

    /// Every span that the stage will never evaluate, those that are still growing included.
    pub(super) fn gaps(&self) -> Vec<Gap> {
        let growing = self.record.given_up.iter().map(|((node, stream), &from)| Gap {
            node: node.clone(),
            stream: stream.clone(),
            from,
            until: Time::MAX,
        });
        self.record.gaps.iter().cloned().chain(growing).collect()
    }

    pub(super) fn is_given_up(&self, source: &Source) -> bool {
        self.record.given_up.contains_key(&input(source))
    }

    pub(super) fn is_skipped(&self, source: &Source) -> bool {
        self.record.skipped.contains_key(&input(source)) || self.is_given_up(source)
    }

    /// The nodes that the provisional copy goes without.
    pub(super) fn skipped_nodes(&self) -> BTreeSet<Name> {
        self.record
            .skipped
            .keys()
            .chain(self.record.given_up.keys())
            .map(|(node, _)| node.clone())
            .collect()
    }

    /// The nodes that hold the stage up.
    pub(super) fn awaited_nodes(&self) -> BTreeSet<Name> {
        let awaited = self.absent.keys().filter(|input| !self.record.given_up.contains_key(input));
        awaited.map(|(node, _)| node.clone()).collect()
    }

    /// Whether it has waited for some input beyond its patience, and still does.
    pub(super) fn is_stalled(&self) -> bool {
        self.record.skipped.keys().any(|input| !self.record.given_up.contains_key(input))
    }

    pub(super) fn is_blind(&self) -> bool {
        self.sighted.is_none()
    }
}

fn is_present(source: &Source, cx: &Context) -> bool {
    let stream = source.stored_name();
    if source.node == cx.settings.name {
        return !cx.stalled.contains(&stream) || cx.previews.contains_key(&stream);
    }
    let member = cx.children.member(&source.node).filter(|member| member.disk == source.disk.0);
    member.is_some_and(|member| !member.stalled.iter().any(|stalled| **stalled == *stream))
}

fn expiring(source: &Source, cx: &Context) -> Option<Time> {
    match cx.children.member(&source.node) {
        Some(member) => member.expiring.map(Time::from_micros),
        None => cx.expiring,
    }
}
