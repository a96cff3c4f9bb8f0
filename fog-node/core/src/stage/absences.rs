//! Tracks which of a stage's inputs are absent, and which input it has lost for good.

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Assignment, Cover, Gap, Stage};
use fogcep_proto::{Wire, convert, node as pb};
use fogcep_store::{Error, Journal};

use super::presence::{Input, Presence};
use crate::clock::earliest;
use crate::streams::gap;

/// An input that goes again sooner than this, and has brought the stage no further, was never back.
const STEADY: Duration = Duration::from_seconds(30);

/// An input is *absent* while it cannot be reached, *skipped* by the provisional copy once the
/// stage's patience has run out, and *given up* by the stage itself after that.
pub(super) struct Absences {
    note: String,
    record: Record,
    /// The steady time since which each input is absent.
    absent: BTreeMap<Input, Time>,
    /// For each input that has just returned: since when it was absent, when it returned, and the stage's
    /// position then.
    returned: BTreeMap<Input, (Time, Time, Time)>,
    /// The steady time since which some input is reachable. Patience counts from here, so that
    /// inputs which return together after a restart or an outage are not skipped for coming second.
    sighted: Option<Time>,
    pub(super) deadline: Option<Time>,
}

#[derive(Clone, Default, PartialEq)]
struct Record {
    gaps: Vec<Gap>,
    /// The time since which each skipped input is absent. It is stored, or a node that restarts
    /// daily would never give up.
    skipped: BTreeMap<Input, Time>,
    /// The position from which each input was given up.
    given_up: BTreeMap<Input, Time>,
}

convert!(Record as pb::MissingInput:
    |Self { gaps, skipped, given_up }| {
        let input = |((node, stream), since): (&Input, &Time)| {
            let (node, stream, since) = (node.to_wire(), stream.to_wire(), since.micros());
            pb::AbsentInput { node, stream, since }
        };
        let [skipped, given_up] = [skipped, given_up].map(|all| all.iter().map(input).collect());
        pb::MissingInput { gaps: gaps.to_wire(), skipped, given_up }
    },
    |pb::MissingInput { gaps, skipped, given_up }| {
        let input = |pb::AbsentInput { node, stream, since }| {
            ((node.into(), stream.into()), Time::from_micros(since))
        };
        let map = |all: Vec<_>| all.into_iter().map(input).collect();
        Self { gaps: Wire::from_wire(gaps)?, skipped: map(skipped), given_up: map(given_up) }
    },
);

pub(super) fn note(stage: &str) -> String {
    format!("watch/{stage}")
}

impl Absences {
    pub(super) fn open(
        stage: &str,
        is_new: bool,
        now: Time,
        journal: &mut Journal,
    ) -> Result<Self, Error> {
        let note = note(stage);
        let mut record: Record = journal.read_note(&note)?.pop().unwrap_or_default();
        if is_new {
            record = Record::default();
            journal.forget_note(&note);
        }
        let absent = record.skipped.iter().map(|(input, &since)| (input.clone(), since.min(now)));
        Ok(Self {
            note,
            absent: absent.collect(),
            record,
            returned: BTreeMap::new(),
            sighted: None,
            deadline: None,
        })
    }

    /// Updates the absences. The stage is at `position`, and may be owed events from `owed_from`
    /// on.
    pub(super) fn review(
        &mut self,
        assignment: &Assignment,
        (owed_from, position): (Time, Time),
        Presence { absent, is_any_present, expiring }: Presence,
        now: Time,
        journal: &mut Journal,
    ) {
        let before = self.record.clone();
        self.returned.retain(|_, &mut (_, returned, at)| now < returned + STEADY && at == position);
        let mut former = std::mem::take(&mut self.absent);
        for input in absent {
            let flapped = self.returned.remove(&input).map(|(since, ..)| since);
            let since = former.remove(&input).or(flapped).unwrap_or(now);
            self.absent.insert(input, since);
        }
        self.returned
            .extend(former.into_iter().map(|(input, since)| (input, (since, now, position))));
        self.sighted =
            (is_any_present || self.absent.is_empty()).then(|| self.sighted.unwrap_or(now));

        let Record { gaps, skipped, given_up } = &mut self.record;
        skipped.retain(|input, _| self.absent.contains_key(input));
        let back = given_up.extract_if(.., |input, _| !self.absent.contains_key(input));
        let closed = back.map(|((node, stream), from)| gap(&node, &stream, from..position));
        let unread = assignment.departed.iter().filter_map(|gap| gap.clipped(owed_from, Time::MAX));
        closed.filter(|gap| gap.from < gap.until).chain(unread).for_each(|gap| gap.add_to(gaps));

        let rules = &assignment.stage.program.rules;
        let patience = rules.iter().map(|rule| rule.patience).min().unwrap_or_default();
        let give_up = rules.iter().map(|rule| rule.give_up).min().unwrap_or_default();
        let is_urgent = expiring.is_some_and(|before| position < before);
        let limit = if is_urgent { Duration::ZERO } else { give_up };
        self.escalate(patience.min(give_up), limit, owed_from, now);
        if self.record != before {
            journal.put_note(&self.note, &self.record);
        }
    }

    fn escalate(&mut self, patience: Duration, give_up: Duration, position: Time, now: Time) {
        self.deadline = None;
        for (input, &since) in &self.absent {
            let mut has_come = |time: Time| {
                self.deadline = earliest([self.deadline, (time > now).then_some(time)]);
                time <= now
            };
            // A stage that reaches no input skips them only to report that it is stalled. It gives
            // up none.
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

    /// Records spans of input that an origin no longer has, or never had.
    pub(super) fn add_gaps(&mut self, gaps: Vec<Gap>, journal: &mut Journal) {
        gaps.into_iter().for_each(|gap| gap.add_to(&mut self.record.gaps));
        journal.put_note(&self.note, &self.record);
    }

    /// Whether the stage has always known that it lacks that input.
    pub(super) fn includes(&self, gap: &Gap) -> bool {
        self.gaps().iter().any(|own| {
            (&own.node, &own.stream) == (&gap.node, &gap.stream)
                && own.from <= gap.from
                && gap.until <= own.until
        })
    }

    /// The whole of each input that is given up, since no replay can read it.
    pub(super) fn given_up(&self) -> impl Iterator<Item = Gap> {
        self.record.given_up.keys().map(|(node, stream)| gap(node, stream, Time::MIN..Time::MAX))
    }

    /// Every span that the stage will never evaluate, including those that are still growing.
    pub(super) fn gaps(&self) -> Vec<Gap> {
        let given_up = self.record.given_up.iter();
        let growing = given_up.map(|((node, stream), &from)| gap(node, stream, from..Time::MAX));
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
        let inputs = self.record.skipped.keys().chain(self.record.given_up.keys());
        inputs.map(|(node, _)| node.clone()).collect()
    }

    /// The steady time since which each node is absent. The stage's own node is so only without its broker.
    pub(super) fn away(&self, stage: &Stage) -> BTreeMap<Name, Time> {
        let is_taken_in =
            |name| stage.program.stream(name).is_some_and(|own| own.intake().is_some());
        let mut away = BTreeMap::<Name, Time>::new();
        for ((node, stream), &since) in &self.absent {
            if *node == stage.home && !is_taken_in(stream) {
                continue;
            }
            away.entry(node.clone()).and_modify(|own| *own = since.min(*own)).or_insert(since);
        }
        away
    }

    /// The nodes that hold the stage up.
    pub(super) fn awaited_nodes(&self) -> BTreeSet<Name> {
        let awaited = self.absent.keys().filter(|input| !self.record.given_up.contains_key(input));
        awaited.map(|(node, _)| node.clone()).collect()
    }

    /// Whether the stage still waits for an input although its patience has run out.
    pub(super) fn is_stalled(&self) -> bool {
        self.record.skipped.keys().any(|input| !self.record.given_up.contains_key(input))
    }

    pub(super) fn reaches_no_input(&self) -> bool {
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
