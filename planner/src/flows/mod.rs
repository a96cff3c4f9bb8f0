//! Turns the ways that were chosen into the flows that nodes run.

mod builder;

use std::collections::{BTreeMap, BTreeSet};

use fogcep_model::Name;
use fogcep_plan::{Cover, Flow, Gather, Op, Supplier, Suppliers};

pub(crate) use self::builder::Builder;
use crate::Plan;
use crate::choose::Choice;
use crate::demand::Demand;
use crate::ways::{self, shared_takes};

impl Plan {
    /// Gives each stage its flow, and its suppliers their hosts.
    pub(crate) fn wire(&mut self) {
        let supplies = self.supplies(self.choices.iter());
        for (group, choice) in self.groups.iter().zip(&self.choices) {
            let hosted = |(stream, all): (&Name, &Suppliers)| {
                let with_host = |own: &Supplier| {
                    let host = self.hosts.get(&(stream.clone(), own.node.clone()));
                    Supplier { host: host.map(|host| host.node.clone()), ..own.clone() }
                };
                match supplies.contains_key(stream) {
                    true => (stream.clone(), Vec::from_iter(all.iter().map(with_host)).into()),
                    false => (stream.clone(), all.clone()),
                }
            };
            let cover: Cover = group.suppliers.iter().map(hosted).collect();
            let inputs = Builder::inputs(group, &self.programs(group), choice, &supplies);
            for (&number, input) in group.stages.iter().zip(inputs) {
                let stage = &mut self.stages[number].stage;
                (stage.cover, stage.input) = (cover.only(input.streams()), input);
                if group.is_partial && !stage.has_input() {
                    stage.input = Flow::new(Op::Clock(stage.program.longest_late()));
                }
            }
        }
    }

    /// The inputs that the group's stages would have under that choice.
    pub(crate) fn inputs_under(&self, number: usize, choice: &Choice) -> Vec<Flow> {
        let choices = self.choices.iter().enumerate();
        let choices = choices.map(|(own, usual)| if own == number { choice } else { usual });
        let group = &self.groups[number];
        Builder::inputs(group, &self.programs(group), choice, &self.supplies(choices))
    }

    /// For each stream that has hosts, the one flow that brings them what all its readers need.
    fn supplies<'a>(&'a self, choices: impl Iterator<Item = &'a Choice>) -> BTreeMap<Name, Flow> {
        let hosted: BTreeSet<_> = self.hosts.keys().map(|(stream, _)| stream).collect();
        let mut takes = BTreeMap::<_, Vec<_>>::new();
        for (group, choice) in self.groups.iter().zip(choices).filter(|_| !hosted.is_empty()) {
            for take in choice.ways.iter().flat_map(shared_takes) {
                let stream = &take.stream.name;
                if hosted.contains(stream) && group.is_remote(stream) {
                    takes.entry(stream.clone()).or_default().push(take);
                }
            }
        }
        let supply = |takes: Vec<&ways::Take>| {
            let mut source =
                Demand::union(takes.iter().map(|take| &take.demand)).source(&takes[0].stream);
            // A host filters again, for each reader.
            let filters = takes.iter().filter_map(|take| take.demand.filter());
            filters.for_each(|filter| source.keep_columns_of(&filter));
            Gather::of(source).into()
        };
        takes.into_iter().map(|(stream, takes)| (stream, supply(takes))).collect()
    }
}
