//! Decides which stages there are, where each runs, and how it gets its events.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name};
use fogcep_plan::{CLOUD, Stage, Suppliers};

use crate::choose::{self, Choice, Search};
use crate::cost::{CostModel, Profile};
use crate::group::Group;
use crate::hosts::{self, Hosts};
use crate::stages::{Homes, Placed, Placement};
use crate::topology::Moved;
use crate::ways::{self, Way};
use crate::{Chooser, Statistics, Strategy, Topology};

/// A program placed on a tree.
#[derive(Debug)]
pub struct Plan {
    /// The stages. Each stands after those whose results it reads.
    pub stages: Vec<Placed>,
    /// The tree for which the plan was made.
    pub topology: Topology,
    /// How much work the plan may do below the cloud.
    pub strategy: Strategy,
    /// The home of each label value that has stages, and where the keys of each rule are decided.
    pub homes: Homes,
    pub(crate) groups: Vec<Group>,
    /// What was chosen for each group.
    pub(crate) choices: Vec<Choice>,
    pub(crate) hosts: Hosts,
}

impl Plan {
    /// The plan of no rules.
    pub fn empty(topology: Topology, mut strategy: Strategy) -> Self {
        let (program, homes, statistics) = Default::default();
        Self::new(&program, topology, &homes, &mut strategy, &statistics, None)
    }

    /// Places every rule by those statistics, and departs from the plan in use only for a clear gain.
    /// Without statistics it takes only ways that cannot cost more than filtering. A label value that
    /// `homes` lacks gets the lowest node above all that carry it.
    pub fn new(
        program: &Program,
        topology: Topology,
        homes: &Homes,
        chooser: &mut dyn Chooser,
        statistics: &Statistics,
        in_use: Option<&Self>,
    ) -> Self {
        let Placement { stages, mut groups, homes } = Placement::new(program, &topology, homes);
        let (strategy, assumed) = (chooser.strategy(), Statistics::assumed());
        let statistics = if chooser.uses_samples() { statistics } else { &assumed };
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
            let model = CostModel::new(group, tree);
            let search = plan.search(&model, |placed| in_use.ways.get(&placed.stage.name).copied());
            let mut choice = search.choice(&chooser.ways(&search));
            choice.periods.values_mut().for_each(|period| *period = chooser.period(*period));
            choice
        };
        let choices: Vec<_> = plan.groups.iter().map(choose).collect();
        plan.hosts = hosts::assign(&plan.groups, &choices, tree, chooser);
        plan.choices = choices;
        plan.wire();
        plan
    }

    /// The search over all ways of a group's stages that the strategy allows.
    pub(crate) fn search<'a>(
        &self,
        model: &'a CostModel<'a>,
        in_use: impl Fn(&Placed) -> Option<&'a Way>,
    ) -> Search<'a> {
        let mut readers = BTreeMap::<&Name, usize>::new();
        for stream in self.programs(model.group).into_iter().flat_map(|own| ways::inputs(own)) {
            *readers.entry(&stream.name).or_default() += 1;
        }
        let options = |&number: &usize| {
            let placed = &self.stages[number];
            let program = &placed.stage.program;
            let only =
                |way: Way| vec![(way.clone(), model.estimator(program).estimate(&way, None))];
            match self.strategy {
                Strategy::Central => only(ways::unfiltered(program)),
                Strategy::Filter => only(ways::filtered(program)),
                Strategy::Auto => {
                    let is_alone = ways::inputs(program).all(|stream| readers[&stream.name] == 1);
                    choose::options(model, program, is_alone, in_use(placed))
                }
            }
        };
        Search::new(model, model.group.stages.iter().map(options).collect())
    }

    pub(crate) fn programs(&self, group: &Group) -> Vec<&Arc<Program>> {
        group.stages.iter().map(|&number| &self.stages[number].stage.program).collect()
    }

    /// The stage at that position in the group.
    pub(crate) fn member(&self, group: &Group, member: usize) -> &Stage {
        &self.stages[group.stages[member]].stage
    }

    /// The number of the group of the rules that read the whole fleet, if there are any.
    pub(crate) fn global_group(&self) -> Option<usize> {
        self.groups.iter().position(|group| group.scope.is_none() && !group.is_partial)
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
    choices: BTreeMap<(&'a Name, &'a Option<Name>, bool), &'a Choice>,
}

impl<'a> InUse<'a> {
    fn of(plan: &'a Plan) -> Self {
        let way = |placed: &'a Placed| {
            (&placed.stage.name, &plan.choices[placed.group].ways[placed.member])
        };
        let keys = plan.groups.iter().map(|group| (&group.home, &group.scope, group.is_partial));
        Self {
            ways: plan.stages.iter().map(way).collect(),
            choices: keys.zip(&plan.choices).collect(),
        }
    }

    fn periods(&self, group: &Group) -> BTreeMap<Name, Duration> {
        let choice = self.choices.get(&(&group.home, &group.scope, group.is_partial));
        choice.map(|choice| choice.periods.clone()).unwrap_or_default()
    }
}
