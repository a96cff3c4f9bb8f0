//! What one way of one stage costs by itself, and what it draws from the shared flows.

use std::cell::Cell;
use std::collections::BTreeMap;

use fogcep_model::rules::{Expr, Program};
use fogcep_model::{Duration, Name};

use super::pattern::MATCHER_BYTES;
use super::profile::Keys;
use super::shared::Draw;
use super::{MESSAGE_BYTES, Model, event_bytes};
use crate::demand::{Demand, family};
use crate::group::pace;
use crate::ways::{Part, Sites, Take, Way, look_back, walk};

/// Estimates of savings are doubted by this factor, unless the way is in use already. So a plan
/// changes only for a clear gain, and does not change back.
const DOUBT: f64 = 1.3;
/// About what a change of flows costs on each link: definitions, subscriptions and fallbacks.
const CHANGE_BYTES: f64 = 500.0;

/// The estimates for one way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Load {
    /// The cost of the flows that are the stage's alone. It is infinite if the way is ruled out.
    pub(crate) own: f64,
    pub(crate) draws: Vec<Draw>,
    /// The memory that it needs on the nodes where parts of it run.
    pub(crate) site_bytes: Vec<(Name, f64)>,
    /// If origins judge its windows: the rule, and how often they renew their keys.
    pub(crate) window_period: Option<(Name, Duration)>,
    /// Whether all that it rests on has been counted.
    pub(crate) is_known: bool,
}

/// For each stream, events a second.
pub(super) type Rates = BTreeMap<Name, f64>;

/// Estimates the ways of one stage.
pub(crate) struct Estimator<'a> {
    pub(super) model: &'a Model<'a>,
    pub(super) program: &'a Program,
    pub(super) doubt: f64,
    is_known: Cell<bool>,
}

impl<'a> Model<'a> {
    pub(crate) fn estimator(&'a self, program: &'a Program) -> Estimator<'a> {
        Estimator { model: self, program, doubt: 1.0, is_known: Cell::new(true) }
    }
}

impl Estimator<'_> {
    /// `is_in_use` is none for a stage that does not run yet.
    pub(crate) fn load(&mut self, way: &Way, is_in_use: Option<bool>) -> Load {
        (self.doubt, self.is_known) =
            (if is_in_use == Some(true) { 1.0 } else { DOUBT }, true.into());
        let (mut load, home) = (Load::default(), &self.model.group.home);
        let mut rates = Rates::new();
        for part in way {
            add(&mut rates, self.part(part, None, &mut load));
        }
        // To put an event in order, the stage needs the progress of all its other inputs.
        let all: f64 = rates.values().sum();
        for draw in &mut load.draws {
            draw.foreign_rate = (all - draw.rate).max(0.0);
        }
        load.own += self.progress_of_private(way, all);
        if is_in_use == Some(false) {
            let change = |stream: &Name| {
                let (profile, reach) = (self.model.profile(stream), self.model.reach(stream, home));
                let replay = rates[stream] * look_back(self.program).seconds();
                (CHANGE_BYTES * reach.per_round + replay * MESSAGE_BYTES * reach.per_event)
                    / profile.seconds
            };
            load.own += rates.keys().map(change).sum::<f64>();
        }
        load.is_known = self.is_known.get();
        load
    }

    pub(super) fn pace_seconds(&self) -> f64 {
        pace(self.program).map_or(0.0, |pace| pace.0.seconds())
    }

    /// The share of each of the demand's conditions, by family.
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

    /// What the part gives. `site` is where it runs, unless that is the home.
    fn part(&self, part: &Part, site: Option<&Name>, load: &mut Load) -> Rates {
        match (part, site) {
            (Part::Take(take), None) => self.draw(take, load),
            (Part::Take(Take { stream, demand, .. }), Some(site)) => {
                let rate = self.rate(&stream.name, demand);
                let reach = self.model.reach(&stream.name, site);
                load.own +=
                    reach.events(rate, event_bytes(stream, &demand.columns), self.pace_seconds());
                Rates::from([(stream.name.clone(), rate)])
            }
            (Part::Match(steps, inputs), _) => {
                let mut rates = Rates::new();
                inputs.iter().for_each(|input| add(&mut rates, self.part(input, site, load)));
                let all = rates.values().sum();
                if let Some(site) = site {
                    let reaches = rates.keys().map(|stream| self.model.reach(stream, site));
                    load.own +=
                        reaches.map(|reach| reach.progress(all, self.pace_seconds())).sum::<f64>();
                    load.site_bytes.push((site.clone(), self.matcher_bytes(all)));
                }
                self.matched(steps)
            }
            (Part::Pull(asking, input), _) => {
                let mut rates = self.part(input, site, load);
                let pulled = self.pull(asking, input, site, rates.values().sum(), load);
                add(&mut rates, Rates::from([(asking.stream.name.clone(), pulled)]));
                rates
            }
            (Part::At(node, input), _) => {
                let rates = self.part(input, Some(node), load);
                let top = site.unwrap_or(&self.model.group.home);
                let reach = self.model.links([(node, 1.0)].into_iter(), top);
                for (stream, &rate) in &rates {
                    let stream = self.program.stream(stream).expect("a step has a stream");
                    let bytes = event_bytes(stream, &Demand::of(self.program, stream).columns);
                    load.own += reach.events(rate, bytes, self.pace_seconds());
                }
                rates
            }
        }
    }

    /// The rounds on the links that only this stage uses, for that many events a second in all.
    fn progress_of_private(&self, way: &Way, rate: f64) -> f64 {
        let rounds = |(part, is_at_home): (&Part, bool)| match part {
            Part::Take(take) if !is_at_home => {
                let reach = self.model.reach(&take.stream.name, &self.model.group.home);
                reach.progress(rate, self.pace_seconds())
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
        let mut load = Load::default();
        self.part(part, Some(node), &mut load);
        let here = load.site_bytes.iter().filter(|(site, _)| site == node);
        // Placeholders say nothing about how much it would hold.
        let needs = if self.is_known.replace(true) {
            here.map(|(_, bytes)| bytes).sum()
        } else {
            MATCHER_BYTES
        };
        needs <= self.model.room_bytes(node)
    }
}

fn add(rates: &mut Rates, more: Rates) {
    more.into_iter().for_each(|(stream, rate)| *rates.entry(stream).or_default() += rate);
}
