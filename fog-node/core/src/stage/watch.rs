//! Which of a stage's inputs are absent, for how long, and what it has lost for good.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Assignment, Cover, Gap};
use fogcep_store::Error;
use serde::{Deserialize, Serialize};

use super::presence::{Input, Presence};
use crate::context::{Context, earliest};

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

    /// Looks at who can be reached now. The stage is at `position`, and may be owed events from
    /// `owed_from` on. Tells before when a journal will soon drop its events.
    pub(super) fn review(
        &mut self,
        assignment: &Assignment,
        (owed_from, position): (Time, Time),
        cx: &mut Context,
    ) -> Option<Time> {
        let (now, before) = (cx.clock.steady(), self.record.clone());
        let Presence { absent, is_any_present, expiring } =
            Presence::of(&assignment.stage.cover, cx);
        let since = |input: Input| {
            let since = self.absent.get(&input).copied().unwrap_or(now);
            (input, since)
        };
        self.absent = absent.into_iter().map(since).collect();
        self.sighted =
            (is_any_present || self.absent.is_empty()).then(|| self.sighted.unwrap_or(now));

        let Record { gaps, skipped, given_up } = &mut self.record;
        skipped.retain(|input, _| self.absent.contains_key(input));
        let back = given_up.extract_if(.., |input, _| !self.absent.contains_key(input));
        let closed = back.map(|((node, stream), from)| Gap {
            node,
            stream,
            from,
            until: position,
            lacks: None,
        });
        let unread = assignment.departed.iter().filter_map(|gap| gap.clipped(owed_from, Time::MAX));
        closed.filter(|gap| gap.from < gap.until).chain(unread).for_each(|gap| gap.add_to(gaps));

        let rules = &assignment.stage.program.rules;
        let patience = rules.iter().map(|rule| rule.patience).min().unwrap_or_default();
        let give_up = rules.iter().map(|rule| rule.give_up).min().unwrap_or_default();
        let is_urgent = expiring.is_some_and(|before| position < before);
        self.escalate(
            patience.min(give_up),
            if is_urgent { Duration::ZERO } else { give_up },
            owed_from,
            now,
        );
        if self.record != before {
            cx.journal.set_note(&self.note, &self.record);
        }
        expiring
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
            lacks: None,
        });
        self.record.gaps.iter().cloned().chain(growing).collect()
    }

    /// The suppliers that the stage reads.
    pub(super) fn read(&self, cover: &Cover) -> Cover {
        without(cover, &self.record.given_up)
    }

    /// The suppliers that the provisional copy reads.
    pub(super) fn read_provisionally(&self, cover: &Cover) -> Cover {
        without(&self.read(cover), &self.record.skipped)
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

fn without(cover: &Cover, inputs: &BTreeMap<Input, Time>) -> Cover {
    match inputs.is_empty() {
        true => cover.clone(),
        false => cover.without(|stream, own| {
            inputs.contains_key(&(own.node.clone(), own.stored_name(stream)))
        }),
    }
}
