//! Asks the origins for statistics, and takes in their samples.

use std::collections::BTreeSet;

use fogcep_model::Name;
use fogcep_plan::{CLOUD, Sample};
use fogcep_planner::{Statistics, Strategy};
use fogcep_proto::Samples;
use fogcep_proto::{Stored, Wire};

use super::Coordinator;

/// Origins are asked before they speak up only if the cloud's links have carried so many times the
/// bytes of those questions.
const TRAFFIC_PER_BYTE: u64 = 25;

/// None of this is stored. Origins report again whenever they get through to the cloud again.
#[derive(Default)]
pub(super) struct Surveys {
    pub(super) statistics: Statistics,
    /// The origins that have been told what to count. The others are too quiet to be worth it.
    asked: BTreeSet<Name>,
    /// The version of the rules that the surveys are for.
    version: Option<u64>,
}

impl Coordinator {
    /// Tells those that it has asked what to count, if the rules have changed that.
    pub(super) fn ask_for_statistics(&mut self) {
        let version = Some(self.rulebook.version());
        if self.strategy == Strategy::Auto
            && std::mem::replace(&mut self.surveys.version, version) != version
            && self.surveys.statistics.ask_about(&self.rulebook.program)
        {
            self.surveys.asked.clone().iter().for_each(|origin| self.send_surveys(origin));
        }
    }

    /// A plan needs samples from most origins of all its streams, so it would wait for the quietest.
    fn ask_the_others_if_it_pays(&mut self) {
        let Surveys { statistics, asked, .. } = &self.surveys;
        let sizes = statistics.surveys().map(|own| (&own.stream, own.to_bytes().len()));
        let sizes = Vec::from_iter(sizes);
        let (mut others, mut price_bytes) = (Vec::new(), 0);
        for (name, entry) in self.roster.active().filter(|(name, _)| !asked.contains(*name)) {
            let own = sizes.iter().filter(|(stream, _)| entry.takes.contains(stream));
            let bytes = own.map(|&(_, bytes)| bytes as u64).sum::<u64>();
            others.extend((bytes > 0).then(|| name.clone()));
            price_bytes += bytes;
        }
        let links = || self.node.report().links.into_iter();
        let traffic_bytes = || links().map(|own| own.received_bytes + own.sent_bytes).sum::<u64>();
        if !others.is_empty() && price_bytes * TRAFFIC_PER_BYTE <= traffic_bytes() {
            others.iter().for_each(|origin| self.send_surveys(origin));
            self.surveys.asked.extend(others);
        }
    }

    fn send_surveys(&mut self, origin: &Name) {
        let Some(entry) = self.roster.nodes.get(origin) else { return };
        let own = self.surveys.statistics.surveys().filter(|own| entry.takes.contains(&own.stream));
        let surveys = own.map(Wire::to_wire).collect();
        if &**origin == CLOUD {
            self.node.handle_surveys(surveys).expect("they were just encoded");
        } else {
            let message = fogcep_proto::Surveys { node: origin.to_string(), surveys };
            self.node.send_below(origin, message.into());
        }
    }

    pub(super) fn take_samples(&mut self) {
        let all = self.node.take_samples();
        if all.is_empty() {
            return;
        }
        for Samples { node, samples } in all {
            let Some((origin, _)) = self.roster.nodes.get_key_value(node.as_str()) else {
                continue;
            };
            let (origin, samples) = (origin.clone(), Vec::<Sample>::from_wire(samples));
            let mut is_current = false;
            for sample in samples.into_iter().flatten() {
                is_current |= self.surveys.statistics.record(&origin, sample);
            }
            if is_current {
                self.agenda.call_for_review(self.steady());
            } else {
                self.send_surveys(&origin);
            }
            self.surveys.asked.insert(origin);
        }
        self.ask_the_others_if_it_pays();
    }
}
