//! Estimates what one way of one stage costs by itself, and what it reads from the shared flows.

use std::cell::Cell;
use std::collections::BTreeMap;

use fogcep_model::rules::{Expr, Program};
use fogcep_model::{Duration, Name};

use super::pattern::MATCHER_BYTES;
use super::profile::Keys;
use super::shared::SharedRead;
use super::{CostModel, MESSAGE_BYTES, event_bytes};
use crate::demand::{Demand, family};
use crate::group::pace;
use crate::ways::{Part, Sites, Take, Way, look_back, walk};

/// The traffic of a way is multiplied by this factor, unless the way is in use already. So a plan
/// changes only for a clear gain, and does not change back.
const DOUBT: f64 = 1.3;
/// A change of flows costs about this much on each link, for definitions, subscriptions and fallbacks.
const CHANGE_BYTES: f64 = 500.0;

/// The estimates for one way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Estimate {
    /// The cost of the stage's private flows. It is infinite if the way is ruled out.
    pub(crate) own: f64,
    pub(crate) reads: Vec<SharedRead>,
    /// The memory that it needs on the nodes where parts of it run.
    pub(crate) site_bytes: Vec<(Name, f64)>,
    /// If origins apply its `HAVING`: the rule, and how often they renew their local keys.
    pub(crate) window_period: Option<(Name, Duration)>,
    /// Whether origins have counted everything that the estimate rests on.
    pub(crate) is_known: bool,
}

/// The events a second of each stream.
pub(super) type Rates = BTreeMap<Name, f64>;

/// Estimates the ways of one stage.
pub(crate) struct Estimator<'a> {
    pub(super) model: &'a CostModel<'a>,
    pub(super) program: &'a Program,
    pub(super) doubt: f64,
    is_known: Cell<bool>,
}

impl<'a> CostModel<'a> {
    pub(crate) fn estimator(&'a self, program: &'a Program) -> Estimator<'a> {
        Estimator { model: self, program, doubt: 1.0, is_known: Cell::new(true) }
    }
}

impl Estimator<'_> {
    /// `is_in_use` is none for a stage that does not run yet.
    pub(crate) fn estimate(&mut self, way: &Way, is_in_use: Option<bool>) -> Estimate {
        (self.doubt, self.is_known) =
            (if is_in_use == Some(true) { 1.0 } else { DOUBT }, true.into());
        let (mut estimate, home) = (Estimate::default(), &self.model.group.home);
        let mut rates = Rates::new();
        for part in way {
            add(&mut rates, self.part(part, None, &mut estimate));
        }
        // To put an event in order, the stage needs the watermarks of all its other inputs.
        let all: f64 = rates.values().sum();
        for read in &mut estimate.reads {
            read.foreign_rate = (all - read.rate).max(0.0);
        }
        estimate.own += self.watermarks_of_private(way, all);
        if is_in_use == Some(false) {
            let change = |stream: &Name| {
                let (profile, links) = (self.model.profile(stream), self.model.links(stream, home));
                let replay = rates[stream] * look_back(self.program).seconds();
                (CHANGE_BYTES * links.per_round + replay * MESSAGE_BYTES * links.per_event)
                    / profile.seconds
            };
            estimate.own += rates.keys().map(change).sum::<f64>();
        }
        estimate.is_known = self.is_known.get();
        estimate
    }

    pub(super) fn pace_seconds(&self) -> f64 {
        pace(self.program).map_or(0.0, |pace| pace.0.seconds())
    }

    /// The share of events that passes each of the demand's conditions, with the condition's family.
    pub(super) fn shares(&self, stream: &Name, demand: &Demand) -> Vec<(u64, f64)> {
        let profile = self.model.profile(stream);
        let share = |condition: &Expr| {
            let known = profile.share(condition);
            self.is_known.set(self.is_known.get() && profile.is_known && known.is_some());
            (family(condition), known.unwrap_or_else(|| profile.usual_share()))
        };
        self.is_known.set(self.is_known.get() && profile.is_known);
        demand.conditions().map_or(vec![(0, 1.0)], |all| all.iter().map(share).collect())
    }

    pub(super) fn rate(&self, stream: &Name, demand: &Demand) -> f64 {
        let missed: f64 =
            self.shares(stream, demand).iter().map(|(_, share)| 1.0 - share).product();
        self.model.profile(stream).rate * (1.0 - missed)
    }

    pub(super) fn keys(&self, stream: &Name, columns: &[usize]) -> Keys {
        let known = self.model.profile(stream).keys(columns);
        self.is_known.set(self.is_known.get() && known.is_some());
        known.unwrap_or(Keys { count: 1.0, held: 1.0, shared: 1.0 })
    }

    /// Adds the part's cost and returns its output rates. `site` is where it runs, if not at the home.
    fn part(&self, part: &Part, site: Option<&Name>, estimate: &mut Estimate) -> Rates {
        match (part, site) {
            (Part::Take(take), None) => self.read(take, estimate),
            (Part::Take(Take { stream, demand, .. }), Some(site)) => {
                let rate = self.rate(&stream.name, demand);
                let links = self.model.links(&stream.name, site);
                estimate.own +=
                    links.events(rate, event_bytes(stream, &demand.columns), self.pace_seconds());
                Rates::from([(stream.name.clone(), rate)])
            }
            (Part::Match(steps, inputs), _) => {
                let mut rates = Rates::new();
                inputs.iter().for_each(|input| add(&mut rates, self.part(input, site, estimate)));
                let all = rates.values().sum();
                if let Some(site) = site {
                    for stream in rates.keys() {
                        let links = self.model.links(stream, site);
                        estimate.own += links.watermarks(all, self.pace_seconds());
                    }
                    estimate.site_bytes.push((site.clone(), self.matcher_bytes(all)));
                }
                self.matched(steps)
            }
            (Part::Pull(request, input), _) => {
                let mut rates = self.part(input, site, estimate);
                let pulled = self.pull(request, input, site, rates.values().sum(), estimate);
                add(&mut rates, Rates::from([(request.stream.name.clone(), pulled)]));
                rates
            }
            (Part::At(node, input), _) => {
                let rates = self.part(input, Some(node), estimate);
                let top = site.unwrap_or(&self.model.group.home);
                let links = self.model.links_of([(node, 1.0)].into_iter(), top);
                for (stream, &rate) in &rates {
                    let stream = self.program.stream(stream).expect("a step has a stream");
                    let bytes = event_bytes(stream, &Demand::of(self.program, stream).columns);
                    estimate.own += links.events(rate, bytes, self.pace_seconds());
                }
                rates
            }
        }
    }

    /// The cost of watermarks on the stage's private flows, if it gets `rate` events a second in all.
    fn watermarks_of_private(&self, way: &Way, rate: f64) -> f64 {
        let rounds = |(part, is_at_home): (&Part, bool)| match part {
            Part::Take(take) if !is_at_home => {
                let links = self.model.links(&take.stream.name, &self.model.group.home);
                links.watermarks(rate, self.pace_seconds())
            }
            _ => 0.0,
        };
        walk(way).map(rounds).sum()
    }
}

impl Sites for Estimator<'_> {
    fn above(&self, stream: &Name) -> Vec<Name> {
        self.model.above(stream)
    }

    fn fits(&self, node: &Name, part: &Part) -> bool {
        let mut estimate = Estimate::default();
        self.part(part, Some(node), &mut estimate);
        let here = estimate.site_bytes.iter().filter(|(site, _)| site == node);
        // Without statistics, only the matcher's fixed size is known.
        let is_known = self.is_known.replace(true);
        let needs = if is_known { here.map(|(_, bytes)| bytes).sum() } else { MATCHER_BYTES };
        needs <= self.model.room_bytes(node)
    }
}

fn add(rates: &mut Rates, more: Rates) {
    more.into_iter().for_each(|(stream, rate)| *rates.entry(stream).or_default() += rate);
}
