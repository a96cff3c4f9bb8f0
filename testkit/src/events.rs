//! Random events.

use fogcep_model::{Time, Value};

use crate::dice::Dice;
use crate::{Event, Kind, ORIGINS, STREAMS};

/// Samples start shortly before summer time began or ended in 2025, or shortly before the epoch.
const STARTS: [i64; 4] = [0, 1_743_120_000, 1_761_264_000, -259_200];

pub(crate) fn events(dice: &Dice) -> Vec<Event> {
    let most = if matches!(dice.kind, Kind::Pattern | Kind::Patterns) { 28 } else { 48 };
    let (keys, nulls) = (dice.int(0..=2), dice.pick(&[0, 5, 15]));
    let gaps: &[i64] = dice.pick(&[&[0, 0, 1, 1, 1, 2][..], &[0, 1, 1, 2, 3, 9], &[0, 1, 1, 1]]);
    let mut seconds = dice.pick(&STARTS);
    let event = |number: i64| {
        seconds += dice.pick(gaps) * dice.unit_seconds;
        let values: [Value; 4] = [
            dice.int(0..=keys).into(),
            dice.int(0..=9).into(),
            (dice.int(-4..=36) as f64 / 4.0).into(),
            dice.pick(&["p", "p", "q", "a text that is too long to be kept inline"]).into(),
        ];
        let values = values.map(|value| if dice.percent(nulls) { Value::Null } else { value });
        Event {
            stream: dice.pick(&STREAMS),
            origin: dice.int(0..=ORIGINS as i64 - 1) as usize,
            time: Time::from_seconds(seconds),
            values: [number.into()].into_iter().chain(values).collect(),
        }
    };
    (1..=dice.int(most / 3..=most)).map(event).collect()
}
