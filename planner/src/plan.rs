//! Decides which stages there are, where each runs, and how it gets its events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::rules::{At, Program};
use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, Stage, Suppliers};

use crate::choose::{self, Search};
use crate::cost::{Model, Profile};
use crate::group::{Choice, Group};
use crate::hosts::{self, Hosts};
use crate::stages::Layout;
use crate::topology::Moved;
use crate::ways::{self, Way};
use crate::{Statistics, Strategy, Topology};

/// For a label and a value of it, the node that runs its `AT EACH label` stages. A stage cannot
/// take its state along, so its home is fixed once chosen.
pub type Homes = BTreeMap<(Name, Name), Name>;

/// A program placed on a tree.
#[derive(Debug)]
pub struct Plan {
    /// Each after those whose results it reads.
    pub stages: Vec<Placed>,
    /// The tree that it was made for.
    pub topology: Topology,
    /// How much it leaves to the cloud.
    pub strategy: Strategy,
    /// The homes that it was given and uses, and those that it chose.
    pub homes: Homes,
    pub(crate) groups: Vec<Group>,
    /// For each group.
    pub(crate) choices: Vec<Choice>,
    pub(crate) hosts: Hosts,
}

/// A stage, and what the planner knows about it.
#[derive(Debug)]
pub struct Placed {
    /// What its home runs.
    pub stage: Stage,
    /// The declared streams that its results come from, directly or through other rules.
    pub roots: BTreeSet<Name>,
    /// The nodes whose events of those streams count.
    pub origins: Arc<BTreeSet<Name>>,
    /// The number of its group, and its place in that.
    pub(crate) seat: (usize, usize),
}

impl Placed {
    /// Where its rules run: everywhere the same, or a copy for each node or label value.
    pub fn at(&self) -> Option<&At> {
        self.stage.program.rules[0].at.as_ref()
    }

    /// Whether anything can ever move it.
    pub fn has_input(&self) -> bool {
        self.stage.has_input()
    }
}

impl Plan {
    /// The plan of no rules.
    pub fn empty(topology: Topology, strategy: Strategy) -> Self {
        let (program, homes, statistics) = Default::default();
        Self::new(&program, topology, &homes, strategy, &statistics, None)
    }

    /// Places every rule by those statistics. It departs from the plan in use only for a clear gain.
    /// Without statistics it does only what cannot cost more than filtering.
    /// Labels that `homes` lacks get the lowest node above all that carry them.
    pub fn new(
        program: &Program,
        topology: Topology,
        homes: &Homes,
        strategy: Strategy,
        statistics: &Statistics,
        in_use: Option<&Self>,
    ) -> Self {
        let Layout { stages, mut groups, homes } = Layout::new(program, &topology, homes);
        let assumed = Statistics::assumed();
        let mut rng = match strategy {
            Strategy::Random(seed) => Some(fastrand::Rng::with_seed(seed)),
            _ => None,
        };
        let statistics = if rng.is_some() { &assumed } else { statistics };
        let in_use = in_use.map(InUse::of).unwrap_or_default();
        for group in &mut groups {
            group.periods_in_use = in_use.periods(group);
            let profile = |(stream, all): (&Name, &Suppliers)| {
                (stream.clone(), Profile::of(stream, all, statistics))
            };
            group.profiles = group.suppliers.iter().map(profile).collect();
        }
        let (choices, hosts) = (Vec::new(), Hosts::new());
        let mut plan = Self { stages, topology, strategy, homes, groups, choices, hosts };

        let tree = Moved::planned(&plan.topology);
        let choose = |group| {
            let model = Model::new(group, tree);
            let search = plan.search(&model, |placed| in_use.ways.get(&placed.stage.name).copied());
            match &mut rng {
                Some(rng) => search.random(rng),
                None => search.best(),
            }
        };
        let choices: Vec<_> = plan.groups.iter().map(choose).collect();
        plan.hosts = hosts::assign(&plan.groups, &choices, tree, rng.as_mut());
        plan.choices = choices;
        plan.wire();
        plan
    }

    /// Over all ways of the group's stages that the strategy allows.
    pub(crate) fn search<'a>(
        &self,
        model: &'a Model<'a>,
        in_use: impl Fn(&Placed) -> Option<&'a Way>,
    ) -> Search<'a> {
        let readers = self.readers(model.group);
        let options = |&number: &usize| {
            let placed = &self.stages[number];
            let program = &placed.stage.program;
            let only = |way: Way| vec![(way.clone(), model.estimator(program).load(&way, None))];
            match self.strategy {
                Strategy::Central => only(ways::unfiltered(program)),
                Strategy::Filter => only(ways::filtered(program)),
                Strategy::Auto | Strategy::Random(_) => {
                    let is_alone = ways::inputs(program).all(|stream| readers[&stream.name] == 1);
                    choose::options(model, program, is_alone, in_use(placed))
                }
            }
        };
        Search::new(model, model.group.stages.iter().map(options).collect())
    }

    /// For each stream, how many of the group's stages read it.
    fn readers(&self, group: &Group) -> BTreeMap<&Name, usize> {
        let mut readers = BTreeMap::new();
        for stream in self.programs(group).into_iter().flat_map(|program| ways::inputs(program)) {
            *readers.entry(&stream.name).or_default() += 1;
        }
        readers
    }

    pub(crate) fn programs(&self, group: &Group) -> Vec<&Arc<Program>> {
        group.stages.iter().map(|&number| &self.stages[number].stage.program).collect()
    }

    /// The number of the group of the rules without `AT`, if there are any.
    pub(crate) fn global_group(&self) -> Option<usize> {
        self.groups.iter().position(|group| group.scope.is_none())
    }

    /// The stages that the cloud runs.
    pub fn at_cloud(&self) -> impl Iterator<Item = &Placed> {
        self.stages.iter().filter(|placed| &*placed.stage.home == CLOUD)
    }
}

/// What an earlier plan chose.
#[derive(Default)]
struct InUse<'a> {
    ways: BTreeMap<&'a Name, &'a Way>,
    choices: BTreeMap<(&'a Name, &'a Option<Name>), &'a Choice>,
}

impl<'a> InUse<'a> {
    fn of(plan: &'a Plan) -> Self {
        let way = |placed: &'a Placed| {
            (&placed.stage.name, &plan.choices[placed.seat.0].ways[placed.seat.1])
        };
        let keys = plan.groups.iter().map(|group| (&group.home, &group.scope));
        Self {
            ways: plan.stages.iter().map(way).collect(),
            choices: keys.zip(&plan.choices).collect(),
        }
    }

    fn periods(&self, group: &Group) -> BTreeMap<Name, Duration> {
        let choice = self.choices.get(&(&group.home, &group.scope));
        choice.map(|choice| choice.periods.clone()).unwrap_or_default()
    }
}
