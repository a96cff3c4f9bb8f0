//! Random alarms.

use crate::dice::{Dice, clause};

pub(crate) fn alarm(dice: &Dice) -> String {
    let keys = dice.keys();
    let (raises_on_silence, silence) = (dice.percent(30), format!("SILENT{}", hold(dice)));
    let (raise, clear) = match dice.int(0..=9) {
        0..=2 if raises_on_silence => (silence, trigger(dice)),
        _ if raises_on_silence => (silence, String::new()),
        0..=3 => (trigger(dice), trigger(dice)),
        4 | 5 => (trigger(dice), silence),
        _ => (trigger(dice), String::new()),
    };
    let expects = raises_on_silence && keys == "k";
    let columns = format!("n, k, {} AS v, x, s", dice.pick(&["v", "last(v)", "prev(v)"]));
    [
        format!("ALARM ON {}", dice.input()),
        clause("WHERE", &dice.maybe(20, dice.condition(""))),
        clause("PARTITION BY", keys),
        clause("RAISE WHEN", &raise),
        clause("CLEAR WHEN", &clear),
        clause("REMIND EVERY", &dice.maybe(30, dice.duration(1..=5))),
        clause("EXPECT", &dice.maybe(if expects { 70 } else { 0 }, dice.table())),
        clause("RETURN", &dice.maybe(40, columns)),
    ]
    .concat()
}

fn trigger(dice: &Dice) -> String {
    let condition = match dice.int(0..=7) {
        0 => format!("v {} prev(v)", dice.comparison()),
        1 => format!("last(v) {} last(x)", dice.comparison()),
        _ => dice.condition(""),
    };
    condition + &dice.maybe(55, hold(dice))
}

fn hold(dice: &Dice) -> String {
    match dice.int(0..=9) {
        0 => format!(" FOR {}[k].v * {}", dice.table(), dice.unit_seconds),
        1 => format!(" FOR (v - 2) * {}", dice.unit_seconds),
        _ => format!(" FOR {}", dice.duration(0..=4)),
    }
}
