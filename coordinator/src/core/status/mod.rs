//! How the fleet is doing, in numbers and in words, by the nodes' last reports.

pub(super) mod nodes;
pub(crate) mod overview;
pub(super) mod rejects;
pub(super) mod rules;
pub(crate) mod sinks;

use fogcep_model::Time;

fn time_text(micros: Option<i64>) -> Option<String> {
    micros.map(Time::from_micros).filter(|time| time.is_finite()).map(|time| time.to_string())
}

fn lag_seconds(position: Option<i64>, clock: Option<i64>) -> Option<f64> {
    let [position, clock] = [position?, clock?].map(Time::from_micros);
    (position.is_finite() && clock.is_finite()).then(|| (clock - position).seconds().max(0.0))
}
