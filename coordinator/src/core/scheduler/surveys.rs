//! Asks the origins for statistics, and takes in their samples.

use std::collections::BTreeSet;

use fogcep_model::Name;
use fogcep_node_core::{Core, Node};
use fogcep_plan::{Sample, Takes};
use fogcep_planner::Statistics;
use fogcep_proto::{Samples, Stored, Wire};

use crate::core::catalog::Catalog;
use crate::core::membership::Membership;

/// Quiet origins are surveyed only once the cloud's links have carried this many times the bytes
/// that the surveys would take.
const TRAFFIC_PER_BYTE: u64 = 25;

/// Nothing here is stored, since origins send their samples again whenever they reconnect.
#[derive(Default)]
pub(super) struct Surveys {
    statistics: Statistics,
    /// The origins that have been told what to count. The others are too quiet to be worth asking.
    asked: BTreeSet<Name>,
    /// The version of the rules that the surveys are for.
    version: Option<u64>,
}

impl Surveys {
    pub(super) fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    /// Sends the surveys again, if a change of the rules has changed what must be counted.
    pub(super) fn update(&mut self, catalog: &Catalog, membership: &Membership, root: &mut Node) {
        if self.version.replace(catalog.version()) != self.version
            && self.statistics.ask_about(catalog.program())
        {
            self.asked
                .iter()
                .for_each(|name| self.send(name, &membership.nodes()[name].takes, root));
        }
    }

    /// Takes in samples, and tells whether any of them answers the current surveys.
    pub(super) fn record(
        &mut self,
        all: Vec<Samples>,
        membership: &Membership,
        root: &mut Node,
    ) -> bool {
        let mut is_news = false;
        for Samples { node, samples } in all {
            let Some((origin, record)) = membership.nodes().get_key_value(&*node) else { continue };
            let mut is_current = false;
            for sample in Vec::<Sample>::from_wire(samples).into_iter().flatten() {
                is_current |= self.statistics.record(origin, sample);
            }
            if !is_current {
                self.send(origin, &record.takes, root);
            }
            is_news |= is_current;
            self.asked.insert(origin.clone());
        }
        self.ask_quiet_origins(membership, root);
        is_news
    }

    /// A plan needs samples from most origins of a stream, so it would otherwise wait for the quietest.
    fn ask_quiet_origins(&mut self, membership: &Membership, root: &mut Node) {
        let sizes = self.statistics.surveys().map(|it| (&it.stream, it.to_bytes().len()));
        let sizes = Vec::from_iter(sizes);
        let (mut quiet, mut price_bytes) = (Vec::new(), 0);
        for (name, record) in membership.active().filter(|(name, _)| !self.asked.contains(*name)) {
            let own = sizes.iter().filter(|(stream, _)| record.takes.contains(stream));
            let bytes = own.map(|&(_, bytes)| bytes as u64).sum::<u64>();
            quiet.extend((bytes > 0).then_some((name, &record.takes)));
            price_bytes += bytes;
        }
        let links = || root.report().links.into_iter();
        let traffic_bytes = || links().map(|own| own.received_bytes + own.sent_bytes).sum::<u64>();
        if !quiet.is_empty() && price_bytes * TRAFFIC_PER_BYTE <= traffic_bytes() {
            for (origin, takes) in quiet {
                self.send(origin, takes, root);
                self.asked.insert(origin.clone());
            }
        }
    }

    fn send(&self, origin: &str, takes: &Takes, root: &mut Node) {
        let own = self.statistics.surveys().filter(|own| takes.contains(&own.stream));
        let surveys = own.map(Wire::to_wire).collect();

        root.send(fogcep_proto::Surveys { node: origin.into(), surveys }.into());
    }
}
