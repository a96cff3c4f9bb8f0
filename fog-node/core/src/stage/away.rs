//! Tells the receivers of a silence alarm that a node is away.
//!
//! Nobody knows whether an absent node's devices are silent, so none of them alarms. A site without
//! power would thus go unnoticed. The alarm therefore raises once for the node, with null keys.

use std::collections::BTreeMap;

use fogcep_model::columns::{EventId, Origin, ResultId, Results};
use fogcep_model::rules::{Body, ExprKind, Rule};
use fogcep_model::{Canonical, Duration, Name, Time, Value};
use fogcep_proto::{message, node as pb};
use fogcep_store::{Error, Journal};
use xxhash_rust::xxh3::xxh3_128;

use super::output::Output;
use crate::clock::{Clock, earliest};
use crate::result_log::ResultLog;

/// A shorter absence is no more than a reboot or a bad connection.
const SHORTEST_ABSENCE: Duration = Duration::from_seconds(15 * 60);

/// After a start, the nodes get this long to come back before any counts as away.
const GRACE: Duration = Duration::from_seconds(5 * 60);

/// The open alarms of one stage about its nodes.
#[derive(Default)]
pub(super) struct AwayAlarms {
    note: String,
    /// By the name of the rule.
    rules: BTreeMap<Name, Raised>,
    opened: Time,
    /// The steady time at which the next one is due.
    pub(super) deadline: Option<Time>,
}

#[derive(Clone, Default, PartialEq)]
struct Raised {
    /// The time since which each node is away.
    nodes: BTreeMap<Name, Time>,
}

message! {
    AwayAlarms as pb::AwayAlarms { rules; note, opened, deadline }
    Raised as pb::AwayNodes { nodes }
}

pub(super) fn note(stage: &str) -> String {
    format!("away/{stage}")
}

impl AwayAlarms {
    pub(super) fn open(
        stage: &str,
        is_new: bool,
        opened: Time,
        journal: &mut Journal,
    ) -> Result<Self, Error> {
        let note = note(stage);
        let mut stored: Option<Self> = journal.read_note(&note)?.pop();
        if stored.take_if(|_| is_new).is_some() {
            journal.forget_note(&note);
        }
        Ok(Self { note, opened, ..stored.unwrap_or_default() })
    }

    /// `away` holds the steady time since which each node is absent.
    pub(super) fn review(
        &mut self,
        away: &BTreeMap<Name, Time>,
        (output, log): (&Output, &mut ResultLog),
        (clock, journal): (&Clock, &mut Journal),
    ) {
        let (steady, now, before) = (clock.steady(), clock.time_or_steady(), self.rules.clone());
        let mut former = std::mem::take(&mut self.rules);
        self.deadline = None;
        for (rule, limit) in output.streams().filter_map(|(rule, _)| Some((rule, limit(rule)?))) {
            let Raised { mut nodes } = former.remove(&rule.name).unwrap_or_default();
            let mut tell = |change, node: &Name, since| {
                let result = result(rule, (change, now), (node, since));
                log.emit(journal, &output.about_node(rule, result, node));
            };
            for (node, since) in nodes.extract_if(.., |node, _| !away.contains_key(node)) {
                tell("cleared", &node, since);
            }
            for (node, &since) in away {
                let due = (since + limit).max(self.opened + GRACE);
                if steady < due {
                    self.deadline = earliest([self.deadline, Some(due)]);
                } else if !nodes.contains_key(node) {
                    let since = now - (steady - since);
                    nodes.insert(node.clone(), since);
                    tell("raised", node, since);
                }
            }
            self.rules.extend((!nodes.is_empty()).then(|| (rule.name.clone(), Raised { nodes })));
        }
        if self.rules != before {
            journal.put_note(&self.note, self);
        }
    }
}

/// For how long a node may be away before the rule raises, if it is a silence alarm.
fn limit(rule: &Rule) -> Option<Duration> {
    let Body::Alarm(alarm) = &rule.body else { return None };
    let own = match alarm.raise.hold.as_ref().map(|hold| &hold.kind) {
        Some(&ExprKind::Literal(Value::Duration(own))) => own,
        _ => Duration::ZERO,
    };
    alarm.raise.condition.is_none().then_some(own.max(SHORTEST_ABSENCE))
}

fn result(rule: &Rule, (change, time): (&str, Time), (node, since): (&Name, Time)) -> Results {
    let value = |kind: &ExprKind| match kind {
        ExprKind::AlarmChange => change.into(),
        ExprKind::AlarmSince => Value::Time(since),
        _ => Value::Null,
    };
    let values = Vec::from_iter(rule.values.iter().map(|own| value(&own.kind)));
    let name = [
        Value::Text(rule.name.clone()),
        Value::Text(node.clone()),
        change.into(),
        Value::Time(since),
    ];
    let mut results = Results::new(rule);
    results.events.push(EventId { time, origin: Origin::default(), ordinal: 0 }, &values);
    results.ids.push(ResultId(xxh3_128(&Value::List(name.into()).canonical())));
    results
}
