//! How the fleet is doing, in numbers and in words, by the nodes' last reports.

pub(super) mod nodes;
pub(crate) mod overview;
pub(super) mod rejects;
pub(super) mod rules;
pub(crate) mod sinks;

use fogcep_model::Time;

fn lag_seconds(position: Option<i64>, clock: Option<i64>) -> Option<f64> {
    let [position, clock] = [position?, clock?].map(Time::from_micros);
    (position.is_finite() && clock.is_finite()).then(|| (clock - position).seconds().max(0.0))
}
