//! What a node says about itself.

use fogcep_model::Time;
use fogcep_proto::{self as proto, AskTime, Member, Poll, Report};

use super::context::Context;
use super::links::Traffic;
use super::node::Issued;
use super::stage::Stage;
use super::yardstick::Yardstick;
use super::{LinkId, Node, Settings};

pub(crate) struct Status {
    pub(crate) member: Member,
    /// The digest of its orders, which it claims only once it follows them in full.
    orders: u64,
    /// The revision of the members that the parent has heard of.
    told: u64,
    asked_time_on: Option<LinkId>,
    round: u64,
    owes_report: bool,
    pub(crate) sent_bytes: u64,
    /// Of those, the reports and glimpses.
    pub(crate) status_bytes: u64,
    pub(crate) yardstick: Option<Yardstick>,
    pub(crate) traffic: Traffic,
}

impl Status {
    pub(crate) fn new(boot: u32, cx: &Context) -> Self {
        let Settings { name, labels, address, inlet, .. } = &cx.settings;
        let member = Member {
            name: name.to_string(),
            disk: cx.journal.id().0,
            boot,
            labels: labels.clone(),
            inlet: inlet.as_ref().map(|inlet| proto::Inlet {
                events_clock: inlet.events_clock,
                streams: inlet.streams.iter().map(ToString::to_string).collect(),
            }),
            address: address.as_deref().unwrap_or_default().into(),
            bits_per_second: cx.settings.bits_per_second,
            memory_bytes: cx.settings.memory_bytes as u64,
            ..Member::default()
        };
        Self {
            member,
            orders: 0,
            told: 0,
            asked_time_on: None,
            round: 0,
            owes_report: false,
            sent_bytes: 0,
            status_bytes: 0,
            yardstick: None,
            traffic: Traffic::default(),
        }
    }

    pub(crate) fn follow(&mut self, issued: &Issued) {
        self.orders = issued.orders.digest();
        self.member.position = issued.position.map(Time::micros);
    }
}

impl Node {
    /// Ends a turn, after the commit: nothing is said that a crash could take back.
    pub(crate) fn tell_parent(&mut self) {
        let (cx, status) = (&mut self.cx, &mut self.status);
        let own = &mut status.member;
        self.uplink.describe(own);
        if self.intake.as_ref().is_none_or(|intake| intake.is_subscribed()) {
            own.orders = status.orders;
        }
        own.stalled = cx.stalled.iter().map(ToString::to_string).collect();
        own.expiring = cx.expiring.map(Time::micros);
        if self.served.is_some()
            && (status.told != cx.children.revision() || !self.uplink.has_told(own))
        {
            self.uplink.tell(cx.children.members().chain([&*own]));
            status.told = cx.children.revision();
        }

        match cx.clock.time() {
            Some(time) => {
                status.asked_time_on = None;
                cx.children.tell_time(time);
            }
            None if std::mem::replace(&mut status.asked_time_on, self.served) != self.served => {
                self.uplink.send(AskTime {}.into());
            }
            None => {}
        }
        if std::mem::take(&mut status.owes_report) {
            self.uplink.send(self.report().into());
        }
    }

    /// Asks every node below for a report, and its own stages to move as far as they can.
    pub fn poll_below(&mut self, round: u64) {
        if std::mem::replace(&mut self.status.round, round) != round {
            self.status.owes_report = self.served.is_some();
            self.renew_yardstick();
            self.stages.iter_mut().for_each(|stage| stage.freshen(&self.cx));
            self.cx.children.broadcast(Poll { round }.into());
        }
    }

    /// At the root: the reports that have come since the last call.
    pub fn take_reports(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.reports)
    }

    /// How it is doing.
    pub fn report(&self) -> Report {
        let cx = &self.cx;
        let mut report = Report {
            round: self.status.round,
            node: cx.settings.name.to_string(),
            clock: cx.clock.time().map(Time::micros),
            memory_bytes: self.memory_bytes() as u64,
            journal_bytes: cx.journal.size_bytes(),
            sent_bytes: self.status.sent_bytes,
            status_bytes: self.status.status_bytes,
            event_bytes: self.status.yardstick.map(|yardstick| yardstick.event_bytes),
            links: self.status.traffic.report(&cx.children, cx.clock.steady()),
            problems: cx.clock.problem().into_iter().chain(self.mirrors.problems()).collect(),
            rules: self.stages.iter().flat_map(|stage| stage.report(cx)).collect(),
            ..Report::default()
        };
        if let Some(intake) = &self.intake {
            intake.report(&mut report, cx);
        }
        report.sinks = self.sink_reports();
        report.problems.extend(report.sinks.iter().flat_map(|sink| sink.problems.clone()));
        report
    }

    /// About how much memory its events, buffers and rules take.
    pub fn memory_bytes(&self) -> usize {
        let stages: usize = self.stages.iter().map(Stage::memory_bytes).sum();
        stages
            + self.cx.journal.memory_bytes()
            + self.cx.children.memory_bytes()
            + self.cx.shares.memory_bytes()
            + self.serving.memory_bytes()
    }
}
