//! Counts what the planner wants to know of this node's streams, and tells it when that is news.
//!
//! Statistics are worth only the traffic that they may save. So a node says nothing until its uplink
//! has been busy, and then spends a small part of its traffic on them.

mod tally;

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{CLOUD, Sample, Survey};
use fogcep_proto::Samples;
use fogcep_proto::{Stored, Wire};
use fogcep_store::Error;

pub use self::tally::Tally;
use super::Node;
use super::context::Context;
use super::messages::MAX_REPORTS;

/// Between two reports the uplink has carried at least this much, and so many times the last one.
const LEAST_TRAFFIC_BYTES: u64 = 2 << 10;
const TRAFFIC_PER_BYTE: u64 = 25;
/// It counts one read of the journal in this time, and passes over what a fast stream has beyond that.
const INTERVAL: Duration = Duration::from_seconds(10);
/// A first count looks this far back.
const LOOK_BACK: Duration = Duration::from_seconds(86_400);

pub(super) struct Surveyor {
    streams: BTreeMap<Name, Counting>,
    /// Whether the coordinator has said what to count, if anything.
    is_asked: bool,
    /// The traffic from which on it may report again.
    quiet_until_bytes: u64,
    next_count: Time,
    reached_cloud: bool,
}

struct Counting {
    /// Encoded, as it is seldom needed and may be long.
    survey: Vec<u8>,
    tally: Tally,
    position: Option<Time>,
    /// Whether the coordinator lacks its counts, whatever the traffic.
    is_owed: bool,
}

impl Node {
    /// What the coordinator wants counted.
    pub fn handle_surveys(
        &mut self,
        surveys: Vec<fogcep_proto::plan::Survey>,
    ) -> Result<(), String> {
        let surveys = Wire::from_wire(surveys);
        self.surveyor.ask(surveys.map_err(|error| format!("cannot read its surveys: {error}"))?);
        Ok(())
    }

    /// At the root: the samples that have come since the last call, its own among them.
    pub fn take_samples(&mut self) -> Vec<Samples> {
        std::mem::take(&mut self.samples)
    }

    pub(super) fn survey(&mut self) -> Result<(), Error> {
        let is_root = self.cx.settings.uplinks.is_empty();
        let reaches_cloud = is_root || self.uplink.path().first().is_some_and(|top| top == CLOUD);
        // The root's own events cross no link, but they decide what it asks of others.
        let sent_bytes = if is_root { u64::MAX } else { self.status.sent_bytes };
        if self.intake.is_some()
            && let Some(samples) = self.surveyor.work(sent_bytes, reaches_cloud, &mut self.cx)?
        {
            let node = self.cx.settings.name.to_string();
            self.pass_up(Samples { node, samples: samples.to_wire() });
        }
        Ok(())
    }

    pub(super) fn pass_up(&mut self, samples: Samples) {
        match self.cx.settings.uplinks.is_empty() {
            true => self.samples.extend((self.samples.len() < MAX_REPORTS).then_some(samples)),
            false => self.uplink.send(samples.into()),
        }
    }
}

impl Surveyor {
    pub(super) fn new() -> Self {
        Self {
            streams: BTreeMap::new(),
            is_asked: false,
            quiet_until_bytes: LEAST_TRAFFIC_BYTES,
            next_count: Time::MIN,
            reached_cloud: false,
        }
    }

    /// From now on it counts these. Counts that they still ask for go on.
    fn ask(&mut self, surveys: Vec<Survey>) {
        let mut old = std::mem::take(&mut self.streams);
        for survey in surveys {
            let (tally, position) = match old.remove(&survey.stream) {
                Some(old) => (old.tally.carried_over(&survey), old.position),
                None => (Tally::new(&survey), None),
            };
            let counting = Counting { survey: survey.to_bytes(), tally, position, is_owed: true };
            self.streams.insert(survey.stream, counting);
        }
        (self.is_asked, self.next_count) = (true, Time::MIN);
    }

    /// The samples to send now; none at all in the list to ask what it should count. It sets no
    /// timer, so an idle node stays idle.
    fn work(
        &mut self,
        sent_bytes: u64,
        reaches_cloud: bool,
        cx: &mut Context,
    ) -> Result<Option<Vec<Sample>>, Error> {
        if reaches_cloud && !std::mem::replace(&mut self.reached_cloud, true) {
            // The coordinator keeps statistics in memory, and may have started again.
            self.streams.values_mut().for_each(|counting| counting.is_owed = true);
            self.is_asked &= !self.streams.is_empty();
        }
        self.reached_cloud = reaches_cloud;
        if cx.clock.steady() < self.next_count {
            return Ok(None);
        }
        self.next_count = cx.clock.steady() + INTERVAL;
        self.streams.iter_mut().try_for_each(|(stream, counting)| counting.count(stream, cx))?;

        let may_speak = sent_bytes >= self.quiet_until_bytes;
        let is_due = |own: &&mut Counting| {
            own.tally.is_telling() && (own.is_owed || may_speak && own.tally.has_news())
        };
        let report = |counting: &mut Counting| {
            counting.is_owed = false;
            counting.tally.report()
        };
        let due = self.streams.values_mut().filter(|_| reaches_cloud).filter(is_due);
        let samples = Vec::from_iter(due.map(report));
        if samples.is_empty() && (self.is_asked || !may_speak || !reaches_cloud) {
            return Ok(None);
        }
        let price = samples.iter().map(|sample| sample.to_bytes().len() as u64).sum::<u64>()
            * TRAFFIC_PER_BYTE;
        self.quiet_until_bytes = sent_bytes.saturating_add(price.max(LEAST_TRAFFIC_BYTES));
        Ok(Some(samples))
    }
}

impl Counting {
    fn count(&mut self, stream: &str, cx: &mut Context) -> Result<(), Error> {
        let progress = cx.journal.watermark(stream);
        let from = self.position.unwrap_or(progress - LOOK_BACK);
        let Some(read) = cx.journal.read(stream, from)?.filter(|_| progress.is_finite()) else {
            return Ok(());
        };
        // Before its first event the stream may not have existed.
        let first = read.events.as_ref().and_then(|events| events.times.first().copied());
        let start = if self.tally.is_empty() { first } else { Some(from) };
        if let Some(start) = start.filter(|_| !read.lost) {
            let survey = Survey::from_bytes(&self.survey).map_err(Error::unreadable("a survey"))?;
            self.tally.count(&survey, read.events, read.until - start);
        }
        self.position = Some(if first.is_some() { progress } else { read.until });
        Ok(())
    }
}
