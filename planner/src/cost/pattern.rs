//! Estimates for a pattern's partial matches and pulls.

use fogcep_model::Name;

use super::estimate::{Estimate, Estimator, Rates};
use super::{ROUND_BYTES, SPAN_BYTES, event_bytes};
use crate::demand::Demand;
use crate::group::accepted_delay;
use crate::ways::{Part, StepPull, pattern_of, walk};

/// Without statistics, this share of the events is assumed to take part in a match.
const PASSING_SHARE: f64 = 0.1;
/// The memory of an empty matcher, and of each event that it holds.
pub(super) const MATCHER_BYTES: f64 = 16e3;
const HELD_EVENT_BYTES: f64 = 150.0;
/// The bytes that a pull and its last answer take on a link.
const PULL_BYTES: f64 = 28.0;
/// At most this many pulls are open at once.
const LIVE_PULLS: f64 = 4.0;

impl Estimator<'_> {
    pub(super) fn matcher_bytes(&self, rate: f64) -> f64 {
        MATCHER_BYTES + 2.0 * rate * pattern_of(self.program).within.seconds() * HELD_EVENT_BYTES
    }

    /// For each of those steps, how many of its events a second take part in a match of them.
    fn taking_part(&self, steps: &[usize]) -> Vec<f64> {
        let pattern = pattern_of(self.program);
        let rate = |&step: &usize| {
            let stream = &pattern.variables[step].stream;
            self.rate(stream, &Demand::default().for_steps(pattern, &[step]))
        };
        let rates = Vec::from_iter(steps.iter().map(rate));
        let keys = |&step: &usize| {
            let variable = &pattern.variables[step];
            let profile = self.model.profile(&variable.stream);
            profile.keys(&variable.keys).filter(|_| profile.is_known).map(|keys| keys.count)
        };
        let Some(keys) = steps.iter().filter_map(keys).reduce(f64::max) else {
            return rates.iter().map(|rate| rate * PASSING_SHARE).collect();
        };
        let is_near = |other: usize| -(-rates[other] / keys * pattern.within.seconds()).exp_m1();
        let share =
            |own| (0..steps.len()).filter(|&other| other != own).map(is_near).product::<f64>();
        (0..steps.len()).map(|own| rates[own] * (share(own) * self.doubt).min(1.0)).collect()
    }

    pub(super) fn matched(&self, steps: &[usize]) -> Rates {
        let mut rates = Rates::new();
        for (&step, rate) in steps.iter().zip(self.taking_part(steps)) {
            let stream = &pattern_of(self.program).variables[step].stream;
            let sum = rates.entry(stream.clone()).or_default();
            *sum = (*sum + rate).min(self.model.profile(stream).rate);
        }
        rates
    }

    /// Adds the cost of the pulls, and tells how many events a second they bring.
    pub(super) fn pull(
        &self,
        request: &StepPull,
        input: &Part,
        site: Option<&Name>,
        unasked: f64,
        estimate: &mut Estimate,
    ) -> f64 {
        let StepPull { cause: (cause, filter, _), stream, demand, keys, before, after, .. } =
            request;
        let mut causes = self.rate(&pattern_of(self.program).variables[*cause].stream, filter);
        for (part, _) in walk([input]) {
            if let Part::Match(steps, _) = part
                && let Some(number) = steps.iter().position(|step| step == cause)
            {
                causes = causes.min(self.taking_part(steps)[number]);
            }
        }
        let links = self.model.links(&stream.name, site.unwrap_or(&self.model.group.home));
        let window = pattern_of(self.program).within.seconds();
        let span = window * f64::from(u8::from(*before) + u8::from(*after));
        let covered = -(-causes / self.keys(&stream.name, keys).count * span).exp_m1();
        let rate = self.rate(&stream.name, demand) * (covered * self.doubt).min(1.0);

        let pulls = links.rounds(causes, self.pace_seconds());
        let live = if *after { (pulls * window).min(LIVE_PULLS) } else { 0.0 };
        let rounds = links.rounds(rate, 0.0) * live.max(1.0)
            + links.rounds(unasked, self.pace_seconds()) * live;
        let pulling =
            (pulls * PULL_BYTES + causes * SPAN_BYTES + rounds * ROUND_BYTES) * links.per_round;
        estimate.own +=
            links.events(rate, event_bytes(stream, &demand.columns), 0.0) + pulling * self.doubt;
        if 2.0 * links.round_trip_seconds > accepted_delay(self.program).seconds() {
            estimate.own = f64::INFINITY;
        }
        rate
    }
}
