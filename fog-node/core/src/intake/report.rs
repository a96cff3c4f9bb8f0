//! What a node says about its input.

use fogcep_proto::{Report, StreamReport};

use super::Intake;
use super::feed::Subscription;
use super::progress::is_crowded;
use crate::context::Context;

impl Intake {
    pub(crate) fn report(&self, report: &mut Report, cx: &Context) {
        report.stands_still = cx.clock.time().is_none();
        for number in 0..self.feeds.len() {
            self.report_broker(number, report, cx);
        }
        if self.posts.messages > 0 {
            report.inlets.push(self.posts.report("http", true));
        }
        if is_crowded(cx) {
            report.problems.push(
                "events that wait for their LATE fill its memory; raise --memory or lower LATE"
                    .into(),
            );
        }
        if cx.backlog.is_too_long() {
            report.problems.push(
                "over half of its journal is unread; send less, or raise --disk if that will pass"
                    .into(),
            );
        }
        for stream in self.taken() {
            let counts = self.tally.report(&stream.name, self.progress.bound(stream, cx));
            let problems = self.strays.problems(stream, cx.clock.steady());
            report.problems.extend_from_slice(&problems);
            report.streams.push(StreamReport { problems, ..counts });
        }
        report.rejects = self.tally.rejects.iter().cloned().collect();
    }

    fn report_broker(&self, number: usize, report: &mut Report, cx: &Context) {
        let (broker, feed) = (&self.progress.inlet.brokers[number], &self.feeds[number]);
        let is_used = self.carried_by(number).next().is_some();
        let is_heard = feed.subscription == Subscription::Current
            && feed.trouble.is_none()
            && !self.progress.is_deaf_to(number, cx);
        report.inlets.push(feed.traffic.report(&broker.name, is_used && is_heard));
        if is_used && !is_heard {
            report.stands_still = true;
            let cause = feed.trouble.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            report.problems.push(format!(
                "it does not hear its broker {}, so the streams from there stand still{cause}",
                broker.name
            ));
        }
        for route in broker.routes().iter().filter(|_| self.taken().next().is_some()) {
            if self.taken().all(|stream| stream.name != route.stream) {
                report.problems.push(format!(
                    "it does not read the topic `{}`, because it takes in no stream `{}`",
                    route.topic, route.stream
                ));
            }
        }
    }
}
