//! Random alarms.

use crate::dice::{Dice, clause};

impl Dice {
    pub(crate) fn alarm(&self) -> String {
        let keys = self.keys();
        let (raises_on_silence, silence) = (self.percent(30), format!("SILENT{}", self.hold()));
        let (raise, clear) = match self.int(0..=9) {
            0..=2 if raises_on_silence => (silence, self.trigger()),
            _ if raises_on_silence => (silence, String::new()),
            0..=3 => (self.trigger(), self.trigger()),
            4 | 5 => (self.trigger(), silence),
            _ => (self.trigger(), String::new()),
        };
        let expects = raises_on_silence && keys == "k";
        let columns = format!("n, k, {} AS v, x, s", self.pick(&["v", "last(v)", "prev(v)"]));
        [
            format!("ALARM ON {}", self.input()),
            clause("WHERE", &self.maybe(20, self.condition(""))),
            clause("PARTITION BY", keys),
            clause("RAISE WHEN", &raise),
            clause("CLEAR WHEN", &clear),
            clause("REMIND EVERY", &self.maybe(30, self.duration(1..=5))),
            clause("EXPECT", &self.maybe(if expects { 70 } else { 0 }, self.table())),
            clause("RETURN", &self.maybe(40, columns)),
        ]
        .concat()
    }

    fn trigger(&self) -> String {
        let condition = match self.int(0..=7) {
            0 => format!("v {} prev(v)", self.comparison()),
            1 => format!("last(v) {} last(x)", self.comparison()),
            _ => self.condition(""),
        };
        condition + &self.maybe(55, self.hold())
    }

    fn hold(&self) -> String {
        match self.int(0..=9) {
            0 => format!(" FOR {}[k].v * {}", self.table(), self.unit_seconds),
            1 => format!(" FOR (v - 2) * {}", self.unit_seconds),
            _ => format!(" FOR {}", self.duration(0..=4)),
        }
    }
}
