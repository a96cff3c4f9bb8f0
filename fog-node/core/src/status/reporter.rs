//! Decides when a node reports.
//!
//! A node answers each poll. While it is watched it also tells its news unasked: a change of health at
//! once, and its counts when that costs little, because the link is busy or a ping is due anyway.

use std::hash::{DefaultHasher, Hash, Hasher};

use fogcep_model::{Duration, Time};
use fogcep_proto::{Message, Poll, Report, ReportChange, Up};

use super::numbers::Parted;

/// A watched node looks at its own status this often.
const LOOK: Duration = Duration::from_seconds(2);
/// About what a packet and its acknowledgement cost beside their messages.
const PACKET_BYTES: u64 = 140;
/// On a busy link, so many bytes pass for each byte of a report.
const TRAFFIC_PER_BYTE: u64 = 10;
/// A report of this size may take the place of each ping. A larger one comes less often.
const BYTES_PER_PING: usize = 200;
/// Changes of health are told at once, so many in a row. Then one more is allowed in each interval.
const HEALTH_BURST: i64 = 10;
const HEALTH_INTERVAL: Duration = Duration::from_seconds(300);
/// After an eager poll, each report comes this many times as long after it as the one before.
const EAGER_GROWTH: i64 = 4;

/// What the reporter needs to know of the uplink.
pub(crate) struct Traffic {
    /// All that the node has sent, but for its status.
    pub(crate) payload_bytes: u64,
    /// When the uplink last took any message.
    pub(crate) last_sent: Time,
    /// Whether data is about to leave, with which a report could share a packet.
    pub(crate) has_data: bool,
    pub(crate) ping_interval: Duration,
}

/// All times are steady ones.
#[derive(Default)]
pub(crate) struct Reporter {
    /// The latest round in which the coordinator asked for reports.
    pub(crate) round: u64,
    owes_report: bool,
    /// Whether that report is to list the latest rejects, which may outweigh all the rest.
    owes_rejects: bool,
    serial: u32,
    last: Option<Sent>,

    watched_until: Option<Time>,
    eager_since: Option<Time>,
    next_look: Time,
    /// From this time on, data that leaves is a reason to look.
    next_ride: Time,
    /// The allowance for changes of health is whole again at this time.
    health_rested: Time,

    /// The payload that the uplink had taken by the last turn.
    payload_bytes: u64,
    /// About what the uplink has carried since the last report, status apart.
    wire_bytes: u64,
}

struct Sent {
    at: Time,
    report: Parted,
    health: u64,
    /// One more report follows news, to show that the counts have come to rest.
    had_news: bool,
}

impl Reporter {
    /// `can_answer` is false at a node without an uplink.
    pub(crate) fn handle_poll(&mut self, poll: &Poll, can_answer: bool, now: Time) {
        (self.round, self.owes_report) = (poll.round, can_answer);
        self.owes_rejects |= poll.lists_rejects;
        if poll.watch_seconds > 0 && can_answer {
            self.watched_until = Some(now + Duration::from_seconds(poll.watch_seconds.into()));
            self.eager_since = poll.is_eager.then_some(now);
        }
    }

    /// Follows the uplink, and tells whether [`Self::consider`] wants a report in this turn.
    pub(crate) fn wants_look(&mut self, traffic: &Traffic, now: Time) -> bool {
        let sent = traffic.payload_bytes - self.payload_bytes;
        self.payload_bytes = traffic.payload_bytes;
        self.wire_bytes += if sent > 0 { sent + PACKET_BYTES } else { 0 };

        self.watched_until.take_if(|until| *until <= now);
        let is_time = now >= self.next_look || traffic.has_data && now >= self.next_ride;
        self.owes_report || self.watched_until.is_some() && is_time
    }

    /// Returns what is to be sent of the node's present status, if anything.
    pub(crate) fn consider(
        &mut self,
        mut report: Report,
        traffic: &Traffic,
        now: Time,
    ) -> Option<Up> {
        self.next_look = now + LOOK;
        if traffic.has_data {
            self.next_ride = now + LOOK;
        }
        let is_asked = std::mem::take(&mut self.owes_report);
        report.lists_rejects = is_asked && std::mem::take(&mut self.owes_rejects);
        report.rejects.retain(|_| report.lists_rejects);
        report.serial = self.serial.wrapping_add(1);

        let (serial, health, parted) = (report.serial, health(&report), Parted::new(&report));
        let last = self.last.as_ref();
        let had_news = last.is_some_and(|last| parted.has_news(&last.report));
        let message: Up = match last.filter(|_| !is_asked).and_then(|it| parted.gains(&it.report)) {
            Some(gains) => ReportChange { node: report.node, serial, gains }.into(),
            None => report.into(),
        };
        if let Some(last) = last.filter(|_| !is_asked) {
            let is_cheap = self.is_cheap(message.encoded_len(), last.at, traffic, now);
            let is_due = (had_news || last.had_news) && is_cheap;
            if !(is_due || health != last.health && self.allows_health(now)) {
                return None;
            }
        }
        (self.serial, self.wire_bytes) = (serial, 0);
        self.last = Some(Sent { at: now, report: parted, health, had_news });
        Some(message)
    }

    fn is_cheap(&self, bytes: usize, last: Time, traffic: &Traffic, now: Time) -> bool {
        let (waited, interval) = ((now - last).micros(), traffic.ping_interval);
        let is_eager = self.eager_since.is_some_and(|since| {
            now < since + interval && waited >= (EAGER_GROWTH - 1) * (last - since).micros()
        });
        let is_busy = self.wire_bytes >= TRAFFIC_PER_BYTE * (bytes as u64 + 2 * PACKET_BYTES);
        let ping_is_near = now + LOOK + LOOK > traffic.last_sent + interval;
        let rest =
            interval.micros() * bytes.div_ceil(BYTES_PER_PING) as i64 - interval.micros() / 2;
        let rides = (traffic.has_data || ping_is_near) && waited >= rest;
        waited >= LOOK.micros() && (is_eager || is_busy || rides)
    }

    fn allows_health(&mut self, now: Time) -> bool {
        let rested = self.health_rested.max(now) + HEALTH_INTERVAL;
        let allows = (rested - now).micros() <= HEALTH_BURST * HEALTH_INTERVAL.micros();
        if allows {
            self.health_rested = rested;
        }
        allows
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.watched_until.map(|_| self.next_look)
    }
}

/// A hash of what is wrong with a node, and of what it runs. It leaves out the problems' words,
/// which may hold counts and times.
fn health(report: &Report) -> u64 {
    let hasher = &mut DefaultHasher::new();
    (report.problems.len(), report.stands_still).hash(hasher);
    report.inlets.iter().for_each(|it| it.connected.hash(hasher));
    for it in &report.streams {
        (&it.stream, it.problems.len(), it.unseen.is_some()).hash(hasher);
    }
    for it in &report.rules {
        let states = [it.provisional, it.blind, it.overloaded.is_some()];
        (&it.rule, &it.absent, states, it.gaps.len()).hash(hasher);
    }
    for it in &report.sinks {
        [it.error.is_some(), it.missing, it.set_aside > 0, it.dropped > 0].hash(hasher);
    }
    hasher.finish()
}
