//! The ways of a query or an alarm on one stream.

use fogcep_model::rules::{
    Alarm, Body, Column, Expr, ExprKind, Function, Program, Rule, Slicing, Trigger,
};
use fogcep_model::{Duration, Type, Value};
use fogcep_plan::NoChange;

use super::{Part, Reduction, Take, Way, inputs, is_key, is_live};
use crate::demand::{Demand, joined};

/// A shorter silence is not worth cutting in halves.
const LEAST_SILENCE: Duration = Duration::from_millis(2);

pub(super) fn ways(program: &Program, rule: &Rule) -> Vec<Way> {
    let name = rule.streams();
    let Some(stream) =
        inputs(program).find(|own| name == [own.name.clone()] && is_live(program, own))
    else {
        return Vec::new();
    };
    let are_keys = |columns: &[usize]| columns.iter().all(|&column| is_key(stream, column));
    let mut demand = Demand::of(program, stream);
    let mut reductions = Vec::new();
    match &rule.body {
        Body::Alarm(alarm) => match (key_columns(alarm), rule.plain_silence(program)) {
            (Some(keys), Some(silence)) if are_keys(&keys) && silence >= LEAST_SILENCE => {
                reductions.push(Reduction::Silence { keys, silence });
            }
            (Some(keys), None) if are_keys(&keys) => {
                reductions.extend(
                    no_change(rule, alarm)
                        .ok()
                        .map(|no_change| Reduction::NoChange { no_change, keys }),
                );
            }
            _ => {}
        },
        _ => {
            if let Some(slicing) = Slicing::of(rule, program).ok().filter(|own| are_keys(&own.keys))
            {
                demand = Demand::filtered(slicing.columns(), slicing.filter.as_ref());
                let local = slicing.is_window_of(rule).then(|| Some(slicing.keys.clone()));
                let slices = |keys| Reduction::Slices { slicing: slicing.clone(), keys };
                reductions.extend(std::iter::once(None).chain(local).map(slices));
            }
        }
    }
    let take =
        |reduction| Take { reduction: Some(reduction), ..Take::plain(stream, demand.clone()) };
    // The writers of the rule's tables are inputs too, and are only filtered.
    let others = inputs(program).filter(|other| other.name != stream.name);
    let others = Vec::from_iter(others.map(|other| Part::filtered(program, other)));
    reductions.retain(|own| others.is_empty() || !matches!(own, Reduction::Slices { .. }));
    let way = |reduction| [vec![Part::Take(take(reduction))], others.clone()].concat();
    reductions.into_iter().map(way).collect()
}

fn key_columns(alarm: &Alarm) -> Option<Vec<usize>> {
    let column = |key: &Expr| match key.kind {
        ExprKind::Field { column: Column::Field(field), .. } => Some(field),
        _ => None,
    };
    alarm.keys.iter().map(column).collect()
}

/// The no-change filter for an alarm, or the reason why it can have none.
pub(crate) fn no_change(rule: &Rule, alarm: &Alarm) -> Result<NoChange, &'static str> {
    let is_own = |condition: &&Expr| condition.reads_only(|_| true);
    let own = |condition: Option<&Expr>| {
        let silent = "it mixes SILENT with other clauses, so every event may restart a timer";
        let condition = Some(condition.ok_or(silent)?).filter(is_own);
        condition.cloned().ok_or("its conditions read more than the event")
    };
    if rule.remembers_values() || alarm.expect.is_some() {
        return Err("it remembers values or keys of events that change nothing");
    }
    if let Trigger { condition: None, hold: Some(hold) } = &alarm.raise
        && !matches!(hold.kind, ExprKind::Literal(_))
    {
        return Err("the length of its silence is no constant");
    }
    let raise = own(alarm.raise.condition.as_ref())?;
    let opposite = negated(&raise);
    let clear = alarm.clear.as_ref().map_or(Ok(opposite), |clear| own(clear.condition.as_ref()))?;
    let clear_hold =
        match alarm.clear.as_ref().and_then(|clear| clear.hold.as_ref()).map(|hold| &hold.kind) {
            None => None,
            Some(ExprKind::Literal(Value::Duration(hold))) => Some(*hold.max(&Duration::ZERO)),
            Some(_) => return Err("the FOR of its CLEAR is no constant"),
        };
    Ok(NoChange {
        keys: key_columns(alarm).ok_or("it is partitioned by time")?,
        filter: alarm.filter.as_ref().map(|filter| own(Some(filter))).transpose()?,
        shows_latest: clear_hold.is_some() || alarm.remind.is_some(),
        memory: Duration::ZERO,
        raise,
        clear,
        clear_hold,
    })
}

/// The events that could raise an alarm, and those that do not clear it.
pub(crate) fn changing_events(no_change: &NoChange) -> [Demand; 2] {
    [no_change.raise.clone(), negated(&no_change.clear)].map(|condition| {
        let all = no_change.filter.iter().cloned().chain([condition]).collect();
        Demand::filtered(Vec::new(), joined(Function::And, all).as_ref())
    })
}

fn negated(condition: &Expr) -> Expr {
    Expr { ty: Type::Bool, kind: ExprKind::Call(Function::Not, vec![condition.clone()]) }
}
