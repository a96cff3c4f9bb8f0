//! Devices that report steadily, fall silent, and stay with a gateway or do not.

use fastrand::Rng;
use fogcep_model::{Duration, Time, Value};
use fogcep_testkit::Event;

use super::world::{percent, pick};

/// Each of them is an [`Event::origin`].
pub(super) const PLACES: usize = 4;

/// Where a device is heard.
#[derive(Clone, Copy)]
enum Habit {
    Stays,
    /// To another place, at each report with that chance in a hundred.
    Moves(u8),
    /// At either of two places.
    Shared,
    /// At two places at once.
    Doubled,
}

/// The reports of a few devices over some dozens of units of time. `k` names the device, and `s` a
/// group of them. A and B are frequent, and C is rare.
pub(super) fn reports(unit: Duration, rng: &mut Rng) -> Vec<Event> {
    use Habit::{Doubled, Moves, Shared, Stays};
    let habits: &[Habit] = pick(
        rng,
        &[&[Stays][..], &[Stays, Moves(4)], &[Stays, Stays, Moves(4), Moves(25), Shared, Doubled]],
    );
    let start = Time::from_seconds(pick(rng, &[0, 1_743_120_000, 1_761_264_007]));
    let end = start + Duration::from_micros(unit.micros() * rng.i64(20..=70));
    // Whole units fall on the edges of windows and periods, and on each other.
    let grain = unit.micros() / pick(rng, &[1, 1, 2, 1_000]);
    let (nulls, mut events) = (pick(rng, &[0, 0, 4]), Vec::new());
    for device in 0..rng.i64(1..=6) {
        let (habit, mut place) = (pick(rng, habits), rng.usize(..PLACES));
        let (mut time, mut is_high) = (start, false);
        let pace = unit.micros() * pick(rng, &[1, 1, 2, 4]);
        loop {
            let pause = if percent(rng, 6) { rng.i64(3..=15) * unit.micros() } else { 0 };
            time = time + Duration::from_micros((rng.i64(0..=2 * pace) + pause) / grain * grain);
            if time > end && !events.is_empty() {
                break;
            }
            is_high ^= percent(rng, if is_high { 35 } else { 10 });
            let places = match habit {
                Moves(chance) if percent(rng, chance) => {
                    place = rng.usize(..PLACES);
                    vec![place]
                }
                Stays | Moves(_) => vec![place],
                Shared => vec![(place + rng.usize(..2)) % PLACES],
                Doubled => vec![place, (place + 1) % PLACES],
            };
            let stream = pick(rng, &["A", "A", "A", "A", "A", "A", "B", "B", "B", "C"]);
            for origin in places {
                let values: [Value; 4] = [
                    device.into(),
                    (if is_high { rng.i64(5..=9) } else { rng.i64(0..=5) }).into(),
                    (rng.i64(-40..=360) as f64 / 10.0).into(),
                    ["p", "q", "r"][device as usize % 3].into(),
                ];
                let values = values.map(|own| if percent(rng, nulls) { Value::Null } else { own });
                let values = [(events.len() as i64).into()].into_iter().chain(values).collect();
                events.push(Event { stream, origin, time, values });
            }
        }
    }
    events.sort_by_key(|event| event.time);
    events
}
