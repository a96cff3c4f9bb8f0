//! Estimates what a stage reads from a shared flow, after the origins' edge filters.

use fogcep_model::Duration;
use fogcep_model::rules::Slicing;
use fogcep_plan::Digest;

use super::estimate::{Estimate, Estimator, Rates};
use super::shared::{LocalKeys, SharedRead};
use super::{event_bytes, field_bytes, occupied};
use crate::group::accepted_delay;
use crate::ways::{Reduction, Take, changing_events, pattern_of};

/// This share of the windows is assumed to pass a `HAVING`, because no origin counts that.
const PASSING_SHARE: f64 = 0.1;
/// A key takes about this much memory.
const KEY_BYTES: f64 = 120.0;

impl Estimator<'_> {
    pub(super) fn read(&self, take: &Take, estimate: &mut Estimate) -> Rates {
        let Take { stream, demand, reduction } = take;
        let (name, total) = (&stream.name, self.rate(&stream.name, demand));
        let mut read = SharedRead {
            stream: stream.clone(),
            shares: self.shares(name, demand),
            columns: demand.columns.clone(),
            rate: total,
            foreign_rate: 0.0,
            pace_seconds: self.pace_seconds(),
            delay_seconds: accepted_delay(self.program).seconds(),
            local: None,
            slices: None,
            origin_bytes: 0.0,
        };
        let local = |columns: &[usize], ahead: Duration| {
            let keys = self.keys(name, columns);
            Some(LocalKeys { columns: columns.into(), keys, rate: total, ahead })
        };
        match reduction {
            None => {}
            Some(Reduction::Match { steps, keys }) => {
                (read.rate, read.local) =
                    (self.matched(steps)[name], local(keys, pattern_of(self.program).within));
                read.origin_bytes =
                    self.matcher_bytes(total) + self.keys(name, keys).held * KEY_BYTES;
            }
            Some(Reduction::NoChange { no_change, keys }) => {
                let [raising, unclear] =
                    changing_events(no_change).map(|demand| self.rate(name, &demand));
                let changing =
                    2.0 * raising + if no_change.shows_latest { unclear } else { unclear / 4.0 };
                (read.rate, read.local) =
                    (changing * self.doubt, local(keys, no_change.clear_hold.unwrap_or_default()));
                read.origin_bytes = 2.0 * self.keys(name, keys).held * KEY_BYTES;
            }
            Some(Reduction::Silence { keys, silence }) => {
                let (held, period) = (self.keys(name, keys).held, silence.seconds() / 2.0);
                let sent = held * occupied(total / held, period) * self.doubt;
                let links = self.model.links(name, &self.model.group.home);
                // Last events are sent together once a period. Only a key's first after a pause goes
                // alone.
                estimate.own +=
                    links.events(sent.min(total), event_bytes(stream, &demand.columns), period)
                        + links.watermarks(sent, period);
                read.rate = sent * (-total / held * period).exp();
                read.origin_bytes = held * KEY_BYTES;
            }
            Some(Reduction::Slices { slicing, keys }) => {
                read.slices = Some(self.slices(slicing, keys.is_some(), &read, estimate));
                read.origin_bytes = 2.0 * self.keys(name, &slicing.keys).held * KEY_BYTES;
                read.rate = 0.0;
            }
        }
        if reduction.is_some() {
            read.rate = read.rate.min(total);
            let own = Digest::of(&self.program.rules[0].name).short();
            read.shares = vec![(own, read.rate / self.model.profile(name).rate)];
        }
        let rates = Rates::from([(name.clone(), read.rate)]);
        estimate.reads.push(read);
        rates
    }

    /// Returns a hash that is equal for flows which can share their slices, and this flow's cost.
    fn slices(
        &self,
        slicing: &Slicing,
        is_local: bool,
        read: &SharedRead,
        estimate: &mut Estimate,
    ) -> (u64, f64) {
        let (rule, rate) = (&self.program.rules[0].name, read.rate);
        let (keys, length) = (self.keys(&slicing.stream, &slicing.keys), slicing.length.seconds());
        let links = self.model.links(&slicing.stream, &self.model.group.home);
        let (fields, rows) = (slicing.row_fields(), keys.held * occupied(rate / keys.held, length));
        let bytes =
            3.0 + slicing.sent_columns().iter().map(|&own| field_bytes(&fields[own])).sum::<f64>();
        let (name, sent, ownership) = if is_local {
            let local = LocalKeys {
                columns: slicing.keys.clone(),
                keys,
                rate: rows,
                ahead: Duration::ZERO,
            };
            let in_use = self.model.group.periods_in_use.get(rule).copied();
            let (flow, delay) = ((bytes, 1.0 / length), read.delay_seconds);
            let (ownership, period) =
                self.model.ownership(&slicing.stream, &local, flow, delay, in_use);
            estimate.window_period = Some((rule.clone(), period));
            // Even if all windows pass, their rows must cost no more than their events. Assumed rates
            // cannot tell whether that holds.
            let is_safe = !self.model.profile(&slicing.stream).is_measured
                || rows * bytes <= rate * event_bytes(&read.stream, &read.columns);
            (
                Digest::of(rule),
                rows * PASSING_SHARE,
                if is_safe { ownership } else { f64::INFINITY },
            )
        } else {
            (Digest::of(&(&slicing.filter, &slicing.keys)), rows, 0.0)
        };
        let cost = links.events(sent, bytes, length) + links.watermarks(sent, length) + ownership;
        (name.short(), cost * self.doubt)
    }
}
