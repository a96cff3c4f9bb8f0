//! The no-change filter, which finds the events that cannot change a condition alarm.

use fogcep_model::columns::Events;
use fogcep_model::key::{Key, key_of};
use fogcep_model::rules::{Expr, ExprKind, Function};
use fogcep_model::{Duration, Field, Time, Type};
use fogcep_plan as plan;
use foldhash::HashMap;

use crate::flow::select::Condition;

/// An alarm's state depends on its whole history, but recent events can determine it. After an
/// event that clears the alarm, no event matters until one could raise it.
pub(super) struct NoChange {
    plan: plan::NoChange,
    filter: Condition,
    raises: Condition,
    /// Holds where the raising condition is false, as opposed to null.
    cancels: Condition,
    clears: Condition,
    /// The stage may not have seen the events before this time, so they prove nothing.
    since: Time,
    evidence: HashMap<Key, Evidence>,
    swept: Time,
}

/// What a key's recent events prove about its alarm.
struct Evidence {
    last: Time,
    /// Whether the last event left no raise pending.
    is_steady: bool,
    /// The start of the current run of events that clear the alarm.
    clearing: Option<Time>,
    /// When the alarm was last known to be clear, if nothing could have raised it since.
    clear: Option<Time>,
}

impl Evidence {
    const NONE: Self = Self { last: Time::MIN, is_steady: false, clearing: None, clear: None };
}

impl NoChange {
    pub(super) fn new(plan: &plan::NoChange, fields: &[Field], since: Time) -> Self {
        let not = ExprKind::Call(Function::Not, vec![plan.raise.clone()]);
        Self {
            filter: Condition::new(plan.filter.as_ref(), fields),
            raises: Condition::new(Some(&plan.raise), fields),
            cancels: Condition::new(Some(&Expr { ty: Type::Bool, kind: not }), fields),
            clears: Condition::new(Some(&plan.clear), fields),
            plan: plan.clone(),
            since,
            evidence: HashMap::default(),
            swept: Time::MIN,
        }
    }

    /// Marks in `passes` the rows that may change the alarm.
    pub(super) fn mark(&mut self, events: &Events, passes: &mut [bool]) {
        let (raises, cancels) = (self.raises.mask(events), self.cancels.mask(events));
        let clears = self.clears.mask(events);
        let plan::NoChange { ref keys, clear_hold, shows_latest, memory, .. } = self.plan;
        for row in self.filter.rows(events) {
            let time = events.times[row];
            if time < self.since {
                passes[row] = true;
                continue;
            }
            let known = self.evidence.entry(key_of(events, keys, row)).or_insert(Evidence::NONE);
            if known.last + memory < time {
                *known = Evidence::NONE;
            }
            let stays_clear =
                !raises[row] && known.clear.is_some_and(|clear| time <= clear + memory);
            let stays_as_it_is = known.is_steady && cancels[row] && !clears[row] && !shows_latest;
            passes[row] |= !(stays_clear || stays_as_it_is);

            (known.last, known.is_steady) = (time, cancels[row]);
            known.clearing = (cancels[row] && clears[row]).then(|| known.clearing.unwrap_or(time));
            let has_held =
                |start: Time| clear_hold.is_none_or(|hold: Duration| start + hold < time);
            if known.clearing.is_some_and(has_held) {
                known.clear = Some(time);
            } else if raises[row] {
                known.clear = None;
            }
        }
        if let Some(&now) = events.times.last().filter(|&&now| self.swept + memory < now) {
            self.evidence.retain(|_, known| now <= known.last + memory);
            self.swept = now;
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.evidence.capacity() * size_of::<(Key, Evidence)>()
    }
}
