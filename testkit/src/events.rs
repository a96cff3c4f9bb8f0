//! Random events.

use fogcep_model::{Time, Value};

use crate::dice::Dice;
use crate::{Event, Kind, ORIGINS, STREAMS};

/// Shortly before summer time began and ended in 2025, and before the epoch.
const STARTS: [i64; 4] = [0, 1_743_120_000, 1_761_264_000, -259_200];

impl Dice {
    pub(crate) fn events(&self) -> Vec<Event> {
        let most = if matches!(self.kind, Kind::Pattern | Kind::Patterns) { 28 } else { 48 };
        let (keys, nulls) = (self.int(0..=2), self.pick(&[0, 5, 15]));
        let gaps: &[i64] =
            self.pick(&[&[0, 0, 1, 1, 1, 2][..], &[0, 1, 1, 2, 3, 9], &[0, 1, 1, 1]]);
        let mut seconds = self.pick(&STARTS);
        let event = |number: i64| {
            seconds += self.pick(gaps) * self.unit_seconds;
            let values: [Value; 4] = [
                self.int(0..=keys).into(),
                self.int(0..=9).into(),
                (self.int(-4..=36) as f64 / 4.0).into(),
                self.pick(&["p", "p", "q", "a text that is too long to be kept inline"]).into(),
            ];
            let values = values.map(|value| if self.percent(nulls) { Value::Null } else { value });
            Event {
                stream: self.pick(&STREAMS),
                origin: self.int(0..=ORIGINS as i64 - 1) as usize,
                time: Time::from_seconds(seconds),
                values: [number.into()].into_iter().chain(values).collect(),
            }
        };
        (1..=self.int(most / 3..=most)).map(event).collect()
    }
}
