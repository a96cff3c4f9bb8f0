//! Picks a way for each stage of a group.
//!
//! The choices depend on each other: one rule's events cost nothing if another needs them anyway, and
//! an edge filter pays only if all readers of its stream use it. So the search starts twice, from the
//! ways in use and from each stage's best way alone, and changes one stage at a time while that gains.

use std::collections::BTreeMap;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};

use crate::cost::{CostModel, Estimate};

use crate::ways::{self, Part, Way};

/// The search stops after this many passes over the stages. Two or three are usually enough.
const MAX_PASSES: usize = 8;

/// One stage's ways, with their estimates. The search starts from the first.
pub(crate) type Options = Vec<(Way, Estimate)>;

/// What was decided for a group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    /// The way of each stage, and below it the estimate of that way.
    pub(crate) ways: Vec<Way>,
    pub(crate) estimates: Vec<Estimate>,
    /// For each stream and each window rule with local keys, how often the origins renew them.
    pub(crate) periods: BTreeMap<Name, Duration>,
}

/// The ways that each stage of a group may take, and what their combinations cost.
///
/// A combination is given as *picks*: for each stage, the number of one of its ways.
pub struct Search<'a> {
    model: &'a CostModel<'a>,
    pub(crate) options: Vec<Options>,
    /// For each stream, the stages that may read its shared flow.
    readers: BTreeMap<Name, Vec<usize>>,
}

/// Lists the ways of a stage whose cost is known, or cannot exceed that of filtering.
pub(crate) fn options(
    model: &CostModel,
    program: &Program,
    is_alone: bool,
    in_use: Option<&Way>,
) -> Options {
    let mut estimator = model.estimator(program);
    let is_supplied =
        ways::inputs(program).all(|stream| !model.group.suppliers[&stream.name].is_empty());
    let is_remote = ways::inputs(program).any(|stream| model.group.is_remote(&stream.name));
    let mut all = vec![ways::filtered(program)];
    if is_supplied && is_remote {
        all.extend(ways::others(program, &estimator));
    }
    let in_use = in_use.and_then(|way| all.iter().position(|own| own == way));
    let mut options = Options::new();
    for (number, way) in all.into_iter().enumerate() {
        let estimate = estimator.estimate(&way, in_use.map(|in_use| in_use == number));
        // A match that is the only reader of its streams can only take events away.
        let is_safe = number == 0 || is_alone && only_matches(&way);
        match in_use == Some(number) {
            true => options.insert(0, (way, estimate)),
            false if estimate.is_known || is_safe => options.push((way, estimate)),
            false => {}
        }
    }
    options
}

fn only_matches(way: &Way) -> bool {
    !ways::walk(way).any(|(part, _)| part.is_reduced() || matches!(part, Part::Pull(..)))
}

impl<'a> Search<'a> {
    pub(crate) fn new(model: &'a CostModel<'a>, options: Vec<Options>) -> Self {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (stage, options) in options.iter().enumerate() {
            for read in options.iter().flat_map(|(_, estimate)| &estimate.reads) {
                let readers = readers.entry(read.stream.name.clone()).or_default();
                readers.extend((readers.last() != Some(&stage)).then_some(stage));
            }
        }
        Self { model, options, readers }
    }

    /// The number of ways of each stage.
    pub fn way_counts(&self) -> Vec<usize> {
        self.options.iter().map(Vec::len).collect()
    }

    /// Whether the stage's way is within the limits of memory and delay, beside the other picks.
    pub fn is_allowed(&self, stage: usize, picks: &[usize]) -> bool {
        self.cost_around(stage, picks).is_finite()
    }

    /// The cheapest picks that the search finds.
    pub fn cheapest(&self) -> Vec<usize> {
        let starts = [vec![0; self.options.len()], self.each_for_itself()];
        let [first, second] = starts.map(|start| self.improved(start));
        if self.cost(&second) < self.cost(&first) { second } else { first }
    }

    fn estimate(&self, stage: usize, picks: &[usize]) -> &Estimate {
        &self.options[stage][picks[stage]].1
    }

    fn serving(&self, stream: &Name, picks: &[usize]) -> (f64, Option<Duration>) {
        let estimates = self.readers[stream].iter().map(|&stage| self.estimate(stage, picks));
        let reads = estimates
            .flat_map(|estimate| &estimate.reads)
            .filter(|read| read.stream.name == *stream);
        self.model.serving(reads, self.model.group.periods_in_use.get(stream).copied())
    }

    /// The cost of the stage's private flows. It is infinite if they would overfill a node's memory.
    fn own_cost(&self, stage: usize, picks: &[usize]) -> f64 {
        let overflows = |(node, _): &(Name, f64)| {
            let estimates = (0..picks.len()).map(|stage| self.estimate(stage, picks));
            let here = estimates
                .filter(|estimate| estimate.is_known)
                .flat_map(|estimate| &estimate.site_bytes);
            let bytes = here.filter(|(site, _)| site == node).map(|(_, bytes)| bytes);
            bytes.sum::<f64>() > self.model.room_bytes(node)
        };
        let estimate = self.estimate(stage, picks);
        if estimate.site_bytes.iter().any(overflows) { f64::INFINITY } else { estimate.own }
    }

    pub(crate) fn cost(&self, picks: &[usize]) -> f64 {
        let own = (0..picks.len()).map(|stage| self.own_cost(stage, picks));
        own.chain(self.readers.keys().map(|stream| self.serving(stream, picks).0)).sum()
    }

    /// The part of the cost that depends on that stage's way.
    fn cost_around(&self, stage: usize, picks: &[usize]) -> f64 {
        let streams =
            self.readers.iter().filter(|(_, readers)| readers.binary_search(&stage).is_ok());
        self.own_cost(stage, picks)
            + streams.map(|(own, _)| self.serving(own, picks).0).sum::<f64>()
    }

    /// Gives each stage in turn the allowed way that would be cheapest if no stream were shared.
    fn each_for_itself(&self) -> Vec<usize> {
        // Filtering is the start, because it is always allowed and the ways in use may no longer be.
        let is_plain = |part: &Part| matches!(part, Part::Take(ways::Take { reduction: None, .. }));
        let plain =
            |options: &Options| options.iter().position(|(way, _)| way.iter().all(is_plain));
        let mut picks = Vec::from_iter(self.options.iter().map(|own| plain(own).unwrap_or(0)));
        for (stage, options) in self.options.iter().enumerate().filter(|(_, own)| own.len() > 1) {
            let before = picks[stage];
            let alone = |(_, estimate): &(Way, Estimate)| {
                let serving = estimate
                    .reads
                    .iter()
                    .map(|read| self.model.serving([read].into_iter(), None).0);
                estimate.own + serving.sum::<f64>()
            };
            let mut ranked = Vec::from_iter(options.iter().map(alone).zip(0..));
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let allowed = ranked.into_iter().map(|(_, pick)| pick).find(|&pick| {
                picks[stage] = pick;
                self.is_allowed(stage, &picks)
            });
            picks[stage] = allowed.unwrap_or(before);
        }
        picks
    }

    fn improved(&self, mut picks: Vec<usize>) -> Vec<usize> {
        for _ in 0..MAX_PASSES {
            let before = picks.clone();
            for (stage, options) in self.options.iter().enumerate().filter(|(_, own)| own.len() > 1)
            {
                let mut best = (self.cost_around(stage, &picks), picks[stage]);
                for pick in (0..options.len()).filter(|&pick| pick != before[stage]) {
                    // A way whose private flows alone cost more than the best total cannot win.
                    if options[pick].1.own < best.0 {
                        picks[stage] = pick;
                        let cost = self.cost_around(stage, &picks);
                        best = if cost < best.0 { (cost, pick) } else { best };
                    }
                }
                picks[stage] = best.1;
            }
            if picks == before {
                break;
            }
        }
        picks
    }

    pub(crate) fn choice(&self, picks: &[usize]) -> Choice {
        let chosen = self.options.iter().zip(picks).map(|(options, &pick)| options[pick].clone());
        let (ways, estimates): (_, Vec<_>) = chosen.unzip();
        let period = |stream: &Name| Some((stream.clone(), self.serving(stream, picks).1?));
        let of_windows = estimates.iter().filter_map(|estimate| estimate.window_period.clone());
        let periods = self.readers.keys().filter_map(period).chain(of_windows).collect();
        Choice { ways, estimates, periods }
    }
}
