//! The intake's part of a node's status, and the rejects that it keeps.

use fogcep_formats::Sightings;
use fogcep_model::Time;
use fogcep_proto::{JournalPage, JournalQuery, Report, StreamReport};
use fogcep_store::{Error, Journal};

use super::broker::Subscription;
use super::rejects::times;
use super::state::Intake;
use crate::clock::Clock;
use crate::streams::Streams;

impl Intake {
    /// How many events the node has taken in since it started.
    pub(crate) fn accepted(&self) -> u64 {
        self.counters.accepted
    }

    pub(crate) fn report(&self, report: &mut Report, streams: &Streams, clock: &Clock) {
        report.stands_still = clock.reckoned().is_none();
        for number in 0..self.brokers.len() {
            self.report_broker(number, report, clock);
        }
        if self.post_traffic.messages > 0 {
            report.inlets.push(self.post_traffic.report("http", true));
        }
        if self.watermarks.is_full(&streams.journal) {
            report.problems.push(
                "events that wait for their LATE fill its memory; raise --memory or lower LATE"
                    .into(),
            );
        }
        if streams.backlog.is_too_long() {
            report.problems.push(
                "over half of its journal is unread; send less, or raise --disk if that will pass"
                    .into(),
            );
        }
        let mut sightings = Sightings::default();
        let decodings = self.brokers.iter().map(|broker| &broker.decoding);
        for decoding in decodings.chain([&self.post_decoding]) {
            decoding.decoder.add_sightings(&mut sightings);
        }
        for stream in self.watermarks.taken.iter() {
            let counts = self
                .counters
                .report(&stream.name, self.watermarks.current(stream, &streams.journal, clock));
            let problems = self.bad_clocks.problems(stream, clock.steady());
            report.problems.extend_from_slice(&problems);
            let unseen = sightings.remark(&stream.name);
            report.streams.push(StreamReport { problems, unseen, ..counts });
        }
        report.problems.extend(self.rejects.problem(clock.steady()));
        report.rejects = self.counters.rejects.iter().cloned().collect();
    }

    /// Writes the rejects of this turn. That must come before their messages are acknowledged.
    pub(crate) fn write_rejects(
        &mut self,
        journal: &mut Journal,
        clock: &Clock,
    ) -> Result<(), Error> {
        self.rejects.flush(journal.disk(), times(clock))
    }

    /// Answers a query for rejected messages.
    pub(crate) fn read_rejects(
        &self,
        journal: &mut Journal,
        query: JournalQuery,
        now: Option<Time>,
    ) -> JournalPage {
        let failed =
            |error: Error| JournalPage { failure: Some(error.to_string()), ..Default::default() };
        let page = self.rejects.read(journal.disk(), &query, now).unwrap_or_else(failed);
        JournalPage { request: query.request, node: query.node, ..page }
    }

    fn report_broker(&self, number: usize, report: &mut Report, clock: &Clock) {
        let (broker, state) = (&self.watermarks.inlet.brokers[number], &self.brokers[number]);
        let is_used = self.watermarks.carried_by(number).next().is_some();
        let is_heard = state.subscription == Subscription::Current
            && state.trouble.is_none()
            && !self.watermarks.misses_markers_from(number, clock);
        report.inlets.push(state.traffic.report(&broker.name, is_used && is_heard));
        if is_used && !is_heard {
            report.stands_still = true;
            let cause =
                state.trouble.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            report.problems.push(format!(
                "it does not hear its broker {}, so the streams from there stand still{cause}",
                broker.name
            ));
        }
        for route in broker.routes().iter().filter(|_| !self.watermarks.taken.is_empty()) {
            if self.watermarks.taken.iter().all(|stream| stream.name != route.stream) {
                report.problems.push(format!(
                    "it does not read the topic `{}`, because it takes in no stream `{}`",
                    route.topic, route.stream
                ));
            }
        }
    }
}
