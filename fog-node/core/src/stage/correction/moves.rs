//! Keys that a stage takes over after it has begun.

use std::sync::Arc;

use fogcep_model::columns::{Batch, EventId, Events, Origin};
use fogcep_model::rules::{Body, Expr, ExprKind, Program, Rule, Trigger, Version};
use fogcep_model::{Duration, Name, Time, Type, Value};
use fogcep_plan::Gap;
use fogcep_proto::{message, node as pb};
use fogcep_store::Error;

use super::evaluator::{Evaluator, KeyId};

/// A key that must be replayed because it was seen somewhere new, has lost its home, or has got its rows.
#[derive(Clone)]
pub(crate) struct Move {
    pub(crate) key: Vec<Value>,
    /// Its results from this time on may be wrong or lacking.
    pub(crate) from: Time,
    /// Those that stand lie before this time.
    pub(crate) given_until: Time,
    /// The replay waits for this position of the stage, or it would take results that lie ahead for false.
    pub(crate) due: Time,
    /// Its former home, if the stage has no state of the key. The name is empty if it never had one.
    pub(crate) home: Option<Name>,
    /// Since when its alarm is open, if it is.
    pub(crate) open_since: Option<Time>,
    /// It has had no event before this time.
    pub(crate) first_seen: Time,
}

message! { Move as pb::Move { key, from, given_until, due, home, open_since, first_seen } }

impl Move {
    /// The gap of its former home, if that is among the suppliers that have `gone` since the rule `began`.
    pub(super) fn lost_home<'a>(&self, gone: &'a [Gap], began: Time) -> Option<&'a Gap> {
        gone.iter().find(|gap| Some(&gap.node) == self.home.as_ref() && gap.until > began)
    }

    /// Joins it with a move of the same key that has not been replayed yet.
    pub(super) fn after(self, earlier: Option<Self>) -> Self {
        match earlier {
            Some(earlier) => Self {
                from: earlier.from.min(self.from),
                due: earlier.due.max(self.due),
                first_seen: earlier.first_seen.min(self.first_seen),
                ..earlier
            },
            None => self,
        }
    }
}

/// The state of an alarm's key at `position`, where the real one is out of reach. The alarm is open as
/// its results say. If it is clear, the key counts as just heard, so that its silence is still noticed.
pub(in crate::stage) fn presumed_state(
    (key, open_since): (&[Value], Option<Time>),
    position: Time,
    rules: &Evaluator,
) -> Result<Option<Vec<u8>>, Error> {
    let mut rule = Rule::clone(&rules.program.rules[0]);
    let Body::Alarm(alarm) = &mut rule.body else { return Ok(None) };
    if !position.is_finite() || open_since.is_none() && alarm.raise.condition.is_some() {
        return Ok(None);
    }
    let stream = alarm.input.branches[0].stream.clone();
    alarm.filter = None;
    // A rule inherits the open alarms of another version, so one that raises at once can open this one.
    if open_since.is_some() {
        let always = Expr { ty: Type::Bool, kind: ExprKind::Literal(true.into()) };
        alarm.raise = Trigger { condition: Some(always), hold: None };
        (alarm.clear, alarm.remind, alarm.expect) = (None, None, None);
        rule.version = Version(!rule.version.0);
    }
    let stand_in = Program { rules: vec![Arc::new(rule)], ..Program::clone(&rules.program) };

    let until = position - Duration::TICK;
    let time = open_since.unwrap_or(until).min(until - Duration::TICK);
    let fields = rules.program.fields(&stream).expect("the rule reads it");
    let mut values = vec![Value::Null; fields.len()];
    rules.key_columns(&stream).iter().zip(key).for_each(|(&at, part)| values[at] = part.clone());
    let mut event = Events::new(stream, fields.clone());
    event.push(EventId { time, origin: Origin::default(), ordinal: 0 }, &values);

    let mut engine = rules.setup.start(&stand_in, time);
    engine.feed(&Batch { streams: vec![event], until });
    let mut engine = rules.restore(&engine.checkpoint(), until)?;
    // An alarm sets the timers of what it has inherited in its first step.
    engine.feed(&Batch::empty(position));
    Ok(Some(rules.save(&engine, &KeyId::of(key))))
}
