//! Collects the statistics that the planner asks for, and reports them when they have changed.
//!
//! Statistics are worth only the traffic that they may save. A node therefore reports nothing until
//! its uplink has been busy, and then spends a small share of its traffic on them.

mod tally;

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{Sample, Survey};
use fogcep_proto::Stored;
use fogcep_store::{Error, Journal};

pub use self::tally::Tally;

/// Between two reports, the uplink carries at least this much, and this many times the last report.
const LEAST_TRAFFIC_BYTES: u64 = 2 << 10;
const TRAFFIC_PER_BYTE: u64 = 25;
/// One read of the journal is counted in each interval. The rest of a fast stream is skipped.
const INTERVAL: Duration = Duration::from_seconds(10);
/// A first count looks this far back.
const LOOK_BACK: Duration = Duration::from_seconds(86_400);

pub(crate) struct Surveyor {
    streams: BTreeMap<Name, Counting>,
    /// Whether the coordinator has said what to count, if anything.
    is_asked: bool,
    /// The node does not report again until its uplink has carried this many bytes in total.
    quiet_until_bytes: u64,
    next_count: Time,
    reached_cloud: bool,
}

struct Counting {
    /// The survey stays encoded, because it is seldom needed and may be large.
    survey: Vec<u8>,
    tally: Tally,
    position: Option<Time>,
    /// Whether the coordinator lacks these counts, so that they are sent whatever the traffic.
    is_owed: bool,
}

impl Surveyor {
    pub(crate) fn new() -> Self {
        Self {
            streams: BTreeMap::new(),
            is_asked: false,
            quiet_until_bytes: LEAST_TRAFFIC_BYTES,
            next_count: Time::MIN,
            reached_cloud: false,
        }
    }

    /// Replaces the surveys. Counts that the new surveys still ask for are kept.
    pub(crate) fn ask(&mut self, surveys: Vec<Survey>) {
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

    /// Returns the samples to send now. An empty list asks the coordinator what to count. No timer
    /// is set, so an idle node stays idle.
    pub(crate) fn work(
        &mut self,
        sent_bytes: u64,
        reaches_cloud: bool,
        now: Time,
        journal: &mut Journal,
    ) -> Result<Option<Vec<Sample>>, Error> {
        if reaches_cloud && !std::mem::replace(&mut self.reached_cloud, true) {
            // The coordinator keeps statistics in memory, and may have started again.
            self.streams.values_mut().for_each(|counting| counting.is_owed = true);
            self.is_asked &= !self.streams.is_empty();
        }
        self.reached_cloud = reaches_cloud;
        if now < self.next_count {
            return Ok(None);
        }
        self.next_count = now + INTERVAL;
        self.streams
            .iter_mut()
            .try_for_each(|(stream, counting)| counting.count(stream, journal))?;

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
    fn count(&mut self, stream: &str, journal: &mut Journal) -> Result<(), Error> {
        let watermark = journal.watermark(stream);
        let from = self.position.unwrap_or(watermark - LOOK_BACK);
        let Some(read) = journal.read(stream, from)?.filter(|_| watermark.is_finite()) else {
            return Ok(());
        };
        // Before its first event the stream may not have existed.
        let first = read.events.as_ref().and_then(|events| events.times.first().copied());
        let start = if self.tally.is_empty() { first } else { Some(from) };
        if let Some(start) = start.filter(|_| !read.lost) {
            let survey = Survey::from_bytes(&self.survey).map_err(Error::unreadable("a survey"))?;
            self.tally.count(&survey, read.events, read.until - start);
        }
        self.position = Some(if first.is_some() { watermark } else { read.until });
        Ok(())
    }
}
