//! How the fleet is doing, in numbers and in words, from the reports that a poll brings.

pub(super) mod nodes;
pub(super) mod overview;
pub(super) mod rejects;
pub(super) mod rules;
pub(super) mod sinks;

use std::borrow::Cow;
use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_plan::CLOUD;
use fogcep_proto::Report;

use super::Coordinator;

/// By node.
type Reports<'a> = BTreeMap<&'a str, Cow<'a, Report>>;

impl Coordinator {
    /// Asks every reachable node for a report. Wait for all of them, or for a
    /// second, before reading the status or applying rules under a clock of events.
    pub fn poll_fleet(&mut self) {
        // Rounds must differ across restarts, since nodes answer each only once.
        self.round = (self.round + 1).max(self.time().micros() as u64);
        self.node.poll_below(self.round);
    }

    /// Whether every reachable node has answered the last poll.
    pub(crate) fn is_polled(&self) -> bool {
        let has_answered =
            |name: &str| self.reports.get(name).is_some_and(|report| report.round == self.round);
        self.node.members().all(|member| member.name == CLOUD || has_answered(&member.name))
    }

    pub(super) fn take_reports(&mut self) {
        let reports = self.node.take_reports().into_iter();
        let known = reports.filter(|report| self.roster.nodes.contains_key(report.node.as_str()));
        self.reports.extend(known.map(|report| (report.node.clone(), report)));
    }

    /// What each reachable node last said of itself.
    pub(crate) fn reports(&self) -> Vec<Report> {
        let reports = self.node.members().filter_map(|member| self.report_of(&member.name));
        reports.map(|report| report.into_owned()).collect()
    }

    pub(super) fn report_of(&self, node: &str) -> Option<Cow<'_, Report>> {
        if node == CLOUD {
            Some(Cow::Owned(self.node.report()))
        } else {
            self.reports.get(node).map(Cow::Borrowed)
        }
    }

    fn all_reports(&self) -> Reports<'_> {
        self.roster.nodes.keys().filter_map(|name| Some((&**name, self.report_of(name)?))).collect()
    }
}

fn lag_seconds(position: Option<i64>, clock: Option<i64>) -> Option<f64> {
    let [position, clock] = [position?, clock?].map(Time::from_micros);
    (position.is_finite() && clock.is_finite()).then(|| (clock - position).seconds().max(0.0))
}
