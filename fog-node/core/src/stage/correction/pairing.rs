//! Decides which result of a replay takes the place, and so the id, of one that stands.
//!
//! Ids alone cannot tell. They are made from times, from bound events or from content, and a late event
//! may change any of those. A receiver would then take the corrected result for a second alert.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::columns::Batch;
use fogcep_model::rules::{Body, Column, ExprKind, Rule};
use fogcep_model::{Name, Time, Type};

use super::compare::Row;
use crate::late::changes::Mark;

/// What the corrections that a replay takes tell of the rules that gave them.
#[derive(Default)]
pub(super) struct Upstream {
    key_counts: BTreeMap<Name, usize>,
    /// Links the times that one result has had, each to an earlier one.
    moves: BTreeMap<Time, Time>,
}

impl Upstream {
    pub(super) fn of(changes: &Batch) -> Self {
        let mut this = Self::default();
        for own in changes.streams.iter().filter(|own| !own.is_empty()) {
            let Some(count) = Mark::of(own, 0).key_count else { continue };
            this.key_counts.insert(own.stream.clone(), count);
            for (row, &time) in own.times.iter().enumerate() {
                let former = Mark::of(own, row).moved_from.unwrap_or(time);
                let (one, other) = (this.earliest(time), this.earliest(former));
                this.moves.extend((one != other).then_some((one.max(other), one.min(other))));
            }
        }
        this
    }

    /// The earliest time of the results that have moved from or to that one.
    fn earliest(&self, mut time: Time) -> Time {
        while let Some(&earlier) = self.moves.get(&time) {
            time = earlier;
        }
        time
    }
}

/// For each new result of one key, the old one that it takes the place of. Both are sorted by time.
pub(super) fn pair(
    (old, new): (&[&Row], &[&Row]),
    rule: &Rule,
    upstream: &Upstream,
) -> Vec<Option<usize>> {
    let mut pairs =
        Pairs { old, new, partners: vec![None; new.len()], is_taken: vec![false; old.len()] };
    pairs.join_by(|row| row);
    pairs.join_by(|row| (row.time, &row.values));
    pairs.join_by(|row| row.id);
    if let Some(alarm) = Alarm::of(rule) {
        pairs.join_incidents(alarm);
        return pairs.partners;
    }
    let columns = subject_columns(rule, upstream);
    let subject = |row: &Row| Vec::from_iter(columns.iter().map(|&at| row.values[at].clone()));
    pairs.join_by(|row| (row.time, subject(row)));
    pairs.join_by(|row| (upstream.earliest(row.time), subject(row)));
    pairs.partners
}

struct Pairs<'a> {
    old: &'a [&'a Row],
    new: &'a [&'a Row],
    partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn join(&mut self, (earlier, later): (usize, usize)) {
        if self.partners[later].is_none() && !std::mem::replace(&mut self.is_taken[earlier], true) {
            self.partners[later] = Some(earlier);
        }
    }

    /// Joins the single results that agree in that, in the order of their times.
    fn join_by<K: Ord>(&mut self, key: impl Fn(&'a Row) -> K) {
        let mut free = BTreeMap::<_, VecDeque<_>>::new();
        for earlier in (0..self.old.len()).filter(|&earlier| !self.is_taken[earlier]) {
            free.entry(key(self.old[earlier])).or_default().push_back(earlier);
        }
        for later in 0..self.new.len() {
            if self.partners[later].is_none()
                && let Some(own) = free.get_mut(&key(self.new[later]))
                && let Some(earlier) = own.pop_front()
            {
                self.join((earlier, later));
            }
        }
    }

    /// It is the same incident if a late event moves its start or its end.
    fn join_incidents(&mut self, alarm: Alarm) {
        let before = alarm.incidents(self.old);
        for now in alarm.incidents(self.new) {
            let first = before.partition_point(|own| own.until < now.from);
            for own in before[first..].iter().take_while(|own| own.from <= now.until) {
                let ends = own.raised.zip(now.raised).into_iter();
                ends.chain(own.cleared.zip(now.cleared)).for_each(|pair| self.join(pair));
            }
        }
    }
}

/// The columns that say what a result is about, where the others measure it. Those are the texts, and
/// the keys that a query copies from the rule that it reads.
fn subject_columns(rule: &Rule, upstream: &Upstream) -> Vec<usize> {
    let is_key = |field: usize| {
        let Body::Query(query) = &rule.body else { return false };
        query.input.branches.iter().any(|branch| {
            branch.columns[field]
                .zip(upstream.key_counts.get(&branch.stream))
                .is_some_and(|(at, &n)| at < n)
        })
    };
    let is_subject = |&at: &usize| match rule.values[at].kind {
        _ if rule.fields[at].ty == Type::Text => true,
        ExprKind::Field { source: 0, column: Column::Field(field), .. } => is_key(field),
        _ => false,
    };
    (0..rule.values.len()).filter(is_subject).collect()
}

/// The column in which an alarm's results say what has happened.
#[derive(Clone, Copy)]
pub(super) struct Alarm(pub(super) usize);

/// The results that open and close an alarm. Either may lie outside the span that is compared.
struct Incident {
    raised: Option<usize>,
    cleared: Option<usize>,
    from: Time,
    until: Time,
}

impl Alarm {
    pub(super) fn of(rule: &Rule) -> Option<Self> {
        rule.alarm_column().map(Self)
    }

    fn raises(self, row: &Row) -> bool {
        row.values[self.0] == "raised".into()
    }

    fn clears(self, row: &Row) -> bool {
        row.values[self.0] == "cleared".into()
    }

    fn incidents(self, rows: &[&Row]) -> Vec<Incident> {
        let mut incidents: Vec<Incident> = Vec::new();
        for (number, row) in rows.iter().enumerate() {
            let raised = self.raises(row).then_some(number);
            if raised.is_some() || incidents.is_empty() {
                let from = if raised.is_some() { row.time } else { Time::MIN };
                incidents.push(Incident { raised, cleared: None, from, until: Time::MAX });
            }
            if let Some(last) = incidents.last_mut().filter(|_| self.clears(row)) {
                (last.cleared, last.until) = (Some(number), row.time);
            }
        }
        incidents
    }
}
