//! Estimates what a stage draws from a shared flow, after what the origins do for it.

use fogcep_model::Duration;
use fogcep_model::rules::Slicing;
use fogcep_plan::Digest;

use super::load::{Estimator, Load, Rates};
use super::shared::{Draw, Judged};
use super::{event_bytes, field_bytes, occupied};
use crate::group::accepted_delay;
use crate::ways::{Reduction, Take, pattern_of, unrest};

/// So many windows are taken to pass a `HAVING`, which no origin counts.
const PASSING_SHARE: f64 = 0.1;
/// What a key takes in memory.
const KEY_BYTES: f64 = 120.0;

impl Estimator<'_> {
    pub(super) fn draw(&self, take: &Take, load: &mut Load) -> Rates {
        let Take { stream, demand, reduction } = take;
        let (name, total) = (&stream.name, self.rate(&stream.name, demand));
        let mut draw = Draw {
            stream: stream.clone(),
            shares: self.shares(name, demand),
            columns: demand.columns.clone(),
            rate: total,
            foreign_rate: 0.0,
            pace_seconds: self.pace_seconds(),
            delay_seconds: accepted_delay(self.program).seconds(),
            judged: None,
            slices: None,
            origin_bytes: 0.0,
        };
        let judged = |columns: &[usize], ahead: Duration| {
            Some(Judged {
                columns: columns.into(),
                keys: self.keys(name, columns),
                rate: total,
                ahead,
            })
        };
        match reduction {
            None => {}
            Some(Reduction::Match { steps, keys }) => {
                (draw.rate, draw.judged) =
                    (self.matched(steps)[name], judged(keys, pattern_of(self.program).within));
                draw.origin_bytes =
                    self.matcher_bytes(total) + self.keys(name, keys).held * KEY_BYTES;
            }
            Some(Reduction::NoChange { calm, keys }) => {
                let [raising, unclear] = unrest(calm).map(|demand| self.rate(name, &demand));
                let changing =
                    2.0 * raising + if calm.shows_latest { unclear } else { unclear / 4.0 };
                (draw.rate, draw.judged) =
                    (changing * self.doubt, judged(keys, calm.clear_hold.unwrap_or_default()));
                draw.origin_bytes = 2.0 * self.keys(name, keys).held * KEY_BYTES;
            }
            Some(Reduction::Silence { keys, silence }) => {
                let (held, period) = (self.keys(name, keys).held, silence.seconds() / 2.0);
                let sent = held * occupied(total / held, period) * self.doubt;
                let reach = self.model.reach(name, &self.model.group.home);
                // They go together, but for the keys that have paused.
                load.own +=
                    reach.events(sent.min(total), event_bytes(stream, &demand.columns), period)
                        + reach.progress(sent, period);
                draw.rate = sent * (-total / held * period).exp();
                draw.origin_bytes = held * KEY_BYTES;
            }
            Some(Reduction::Slices { slicing, keys }) => {
                draw.slices = Some(self.slices(slicing, keys.is_some(), &draw, load));
                draw.origin_bytes = 2.0 * self.keys(name, &slicing.keys).held * KEY_BYTES;
                draw.rate = 0.0;
            }
        }
        if reduction.is_some() {
            draw.rate = draw.rate.min(total);
            let own = Digest::of(&self.program.rules[0].name).short();
            draw.shares = vec![(own, draw.rate / self.model.profile(name).rate)];
        }
        let rates = Rates::from([(name.clone(), draw.rate)]);
        load.draws.push(draw);
        rates
    }

    /// A name for the flows that can share their slices, and the cost of this one.
    fn slices(
        &self,
        slicing: &Slicing,
        is_judged: bool,
        draw: &Draw,
        load: &mut Load,
    ) -> (u64, f64) {
        let (rule, rate) = (&self.program.rules[0].name, draw.rate);
        let (keys, length) = (self.keys(&slicing.stream, &slicing.keys), slicing.length.seconds());
        let reach = self.model.reach(&slicing.stream, &self.model.group.home);
        let (fields, rows) = (slicing.row_fields(), keys.held * occupied(rate / keys.held, length));
        let bytes =
            3.0 + slicing.sent_columns().iter().map(|&own| field_bytes(&fields[own])).sum::<f64>();
        let (name, sent, lease) = if is_judged {
            let judged =
                Judged { columns: slicing.keys.clone(), keys, rate: rows, ahead: Duration::ZERO };
            let in_use = self.model.group.periods_in_use.get(rule).copied();
            let (lease, period) = self.model.lease(
                &slicing.stream,
                &judged,
                (bytes, 1.0 / length),
                draw.delay_seconds,
                in_use,
            );
            load.window_period = Some((rule.clone(), period));
            // All windows may pass, and even then it must cost no more than their events.
            // Assumed rates cannot tell that.
            let is_safe = !self.model.profile(&slicing.stream).is_measured
                || rows * bytes <= rate * event_bytes(&draw.stream, &draw.columns);
            (Digest::of(rule), rows * PASSING_SHARE, if is_safe { lease } else { f64::INFINITY })
        } else {
            (Digest::of(&(&slicing.filter, &slicing.keys)), rows, 0.0)
        };
        let cost = reach.events(sent, bytes, length) + reach.progress(sent, length) + lease;
        (name.short(), cost * self.doubt)
    }
}
