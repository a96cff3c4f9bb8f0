//! Picks a way for each stage of a group.
//!
//! The choices depend on each other: one rule's events cost nothing if another needs them anyway,
//! and edge_filter a stream pays only if all its readers do. So the search starts twice, from the ways
//! in use and from each stage's best way alone, and changes one stage at a time while that gains.

use std::collections::BTreeMap;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};

use crate::cost::{Load, Model};
use crate::group::Choice;
use crate::ways::{self, Part, Way};

/// The search stops after so many passes over the stages. Two or three are the rule.
const MAX_PASSES: usize = 8;

/// One stage's ways, with their estimates. The first is the one to start from.
pub(crate) type Options = Vec<(Way, Load)>;

pub(crate) struct Search<'a> {
    model: &'a Model<'a>,
    options: Vec<Options>,
    /// For each stream, the stages that may draw on it.
    readers: BTreeMap<Name, Vec<usize>>,
}

/// The sound ways of a stage that there is reason to believe in.
pub(crate) fn options(
    model: &Model,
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
        let load = estimator.load(&way, in_use.map(|in_use| in_use == number));
        // A match that is the only reader of its streams can only take events away.
        let is_safe = number == 0 || is_alone && only_matches(&way);
        match in_use == Some(number) {
            true => options.insert(0, (way, load)),
            false if load.is_known || is_safe => options.push((way, load)),
            false => {}
        }
    }
    options
}

fn only_matches(way: &Way) -> bool {
    !ways::walk(way).any(|(part, _)| part.is_reduced() || matches!(part, Part::Pull(..)))
}

impl<'a> Search<'a> {
    pub(crate) fn new(model: &'a Model<'a>, options: Vec<Options>) -> Self {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (stage, options) in options.iter().enumerate() {
            for draw in options.iter().flat_map(|(_, load)| &load.draws) {
                let readers = readers.entry(draw.stream.name.clone()).or_default();
                readers.extend((readers.last() != Some(&stage)).then_some(stage));
            }
        }
        Self { model, options, readers }
    }

    /// The cheapest choice that it finds.
    pub(crate) fn best(self) -> Choice {
        let starts = [vec![0; self.options.len()], self.each_for_itself()];
        let ends = starts.map(|start| self.improved(start)).map(|picks| (self.cost(&picks), picks));
        let [first, second] = ends;
        self.choice(if second.0 < first.0 { &second.1 } else { &first.1 })
    }

    /// Any choice that is allowed.
    pub(crate) fn random(self, rng: &mut fastrand::Rng) -> Choice {
        let mut picks = vec![0; self.options.len()];
        for stage in 0..picks.len() {
            picks[stage] = rng.usize(..self.options[stage].len());
            if self.cost_around(stage, &picks).is_infinite() {
                picks[stage] = 0;
            }
        }
        let mut choice = self.choice(&picks);
        choice
            .periods
            .values_mut()
            .for_each(|own| *own = Duration::from_millis(250 << rng.u32(..9)));
        choice
    }

    /// The cost of those ways, which are among its options; and that of the cheapest of all choices,
    /// of which there may be a great many.
    #[cfg(test)]
    pub(crate) fn against_all(&self, ways: &[Way]) -> (f64, f64) {
        let (mut own, mut all) = (Vec::new(), vec![Vec::new()]);
        for (options, way) in self.options.iter().zip(ways) {
            own.push(
                options.iter().position(|(option, _)| option == way).expect("it is an option"),
            );
            let longer = |picks: Vec<usize>| {
                (0..options.len()).map(move |pick| [&picks[..], &[pick]].concat())
            };
            all = all.into_iter().flat_map(longer).collect();
        }
        (self.cost(&own), all.iter().map(|picks| self.cost(picks)).fold(f64::INFINITY, f64::min))
    }

    fn load(&self, stage: usize, picks: &[usize]) -> &Load {
        &self.options[stage][picks[stage]].1
    }

    fn serving(&self, stream: &Name, picks: &[usize]) -> (f64, Option<Duration>) {
        let loads = self.readers[stream].iter().map(|&stage| self.load(stage, picks));
        let draws = loads.flat_map(|load| &load.draws).filter(|draw| draw.stream.name == *stream);
        self.model.serving(draws, self.model.group.periods_in_use.get(stream).copied())
    }

    /// The stage's own cost, which is infinite if a node lacks the memory for all that it is given.
    fn own_cost(&self, stage: usize, picks: &[usize]) -> f64 {
        let overflows = |(node, _): &(Name, f64)| {
            let loads = (0..picks.len()).map(|stage| self.load(stage, picks));
            let here = loads.filter(|load| load.is_known).flat_map(|load| &load.site_bytes);
            let bytes = here.filter(|(site, _)| site == node).map(|(_, bytes)| bytes);
            bytes.sum::<f64>() > self.model.room_bytes(node)
        };
        let load = self.load(stage, picks);
        if load.site_bytes.iter().any(overflows) { f64::INFINITY } else { load.own }
    }

    fn cost(&self, picks: &[usize]) -> f64 {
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

    /// Each stage's best way if it had its streams to itself, as far as they go together.
    fn each_for_itself(&self) -> Vec<usize> {
        // From filtering alone, which is always allowed. The ways in use may no longer be.
        let is_plain = |part: &Part| matches!(part, Part::Take(ways::Take { reduction: None, .. }));
        let plain =
            |options: &Options| options.iter().position(|(way, _)| way.iter().all(is_plain));
        let mut picks = Vec::from_iter(self.options.iter().map(|own| plain(own).unwrap_or(0)));
        for (stage, options) in self.options.iter().enumerate().filter(|(_, own)| own.len() > 1) {
            let before = picks[stage];
            let alone = |(_, load): &(Way, Load)| {
                let serving =
                    load.draws.iter().map(|draw| self.model.serving([draw].into_iter(), None).0);
                load.own + serving.sum::<f64>()
            };
            let mut ranked = Vec::from_iter(options.iter().map(alone).zip(0..));
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let allowed = ranked.into_iter().map(|(_, pick)| pick).find(|&pick| {
                picks[stage] = pick;
                self.cost_around(stage, &picks).is_finite()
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
                    // It cannot gain more than all that is spent around it.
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

    fn choice(&self, picks: &[usize]) -> Choice {
        let chosen = self.options.iter().zip(picks).map(|(options, &pick)| options[pick].clone());
        let (ways, loads): (_, Vec<_>) = chosen.unzip();
        let period = |stream: &Name| Some((stream.clone(), self.serving(stream, picks).1?));
        let of_windows = loads.iter().filter_map(|load| load.window_period.clone());
        let periods = self.readers.keys().filter_map(period).chain(of_windows).collect();
        Choice { ways, loads, periods }
    }
}
