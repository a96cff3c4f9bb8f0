//! Posts decoded events to a node, so that it gets just what `run` would have read.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Instant;

use fogcep_formats::write_event;
use fogcep_model::rules::Program;
use fogcep_model::{Duration, Name, Time};
use fogcep_recordings::{Input, Recording};

use super::Tally;
use super::pace::Pace;
use crate::client::{Client, Unreachable, segment};
use crate::progress::Progress;

/// Events that are due go out together, up to about this size.
const BODY_BYTES: usize = 256 << 10;
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
const RETRY_EVERY: std::time::Duration = std::time::Duration::from_millis(250);

pub(super) fn play(
    inputs: &[Input],
    program: &Program,
    client: &Client,
    mut pace: Pace,
) -> anyhow::Result<Tally> {
    let options = fogcep_recordings::Options::default();
    let read = options.progress.clone();
    let _bar = Progress::watch("playing", move || (read.done_bytes(), read.total_bytes()));
    let mut recording = Recording::open(program, inputs, &options)?;
    let mut outlet = Outlet::new(client, program);
    while let Some(mut batch) = recording.next_batch()? {
        let rows = batch.streams.iter().enumerate().flat_map(|(stream, events)| {
            events.times.iter().enumerate().map(move |(row, &time)| (time, stream, row))
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_unstable();
        for (time, stream, row) in rows {
            if pace.wait(time).is_some() {
                outlet.flush()?;
                sleep(pace.wait(time).unwrap_or_default());
            }
            let events = &mut batch.streams[stream];
            events.times[row] = pace.stamp(time);
            let body = outlet.body(&events.stream, events.times[row], time)?;
            write_event(body, events, row);
            body.push(b'\n');
        }
    }
    outlet.flush()?;
    let mut tally = Tally { report: recording.report().clone(), ..outlet.tally };
    if outlet.has_late && !pace.restamps {
        let hint = "hint: shift the times with --now, or start the node with --clock events";
        tally.remarks.push(hint.into());
    }
    Ok(tally)
}

#[derive(serde::Deserialize)]
struct Answer {
    accepted: u64,
    rejected: u64,
    late: u64,
    #[serde(default)]
    reasons: Vec<String>,
}

/// The events for one request, one to a line.
#[derive(Default)]
struct Body {
    lines: Vec<u8>,
    /// The time that each event has in the recording.
    recorded: Vec<Time>,
}

impl Body {
    /// Rewrites a refusal to name the event's time, since the user never sees the lines of this
    /// body.
    fn explain(&self, stream: &str, reason: &str) -> String {
        let numbered = reason.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
        let (line, why) = numbered.unwrap_or(("1", reason));
        let index = line.parse::<usize>().ok().and_then(|line| line.checked_sub(1));
        match index.and_then(|index| self.recorded.get(index)) {
            Some(time) if numbered.is_some() || self.recorded.len() == 1 => {
                format!("`{stream}` recorded at {time}: {why}")
            }
            _ => format!("`{stream}`: {reason}"),
        }
    }
}

struct Outlet<'a> {
    client: &'a Client,
    /// The least `LATE` of any stream.
    slack: Duration,
    /// The request that is being collected for each stream.
    bodies: BTreeMap<Name, Body>,
    /// The time of the earliest event in those requests.
    oldest: Time,
    has_answered: bool,
    has_late: bool,
    tally: Tally,
}

impl<'a> Outlet<'a> {
    fn new(client: &'a Client, program: &Program) -> Self {
        let lates = program.streams.iter().filter_map(|stream| Some(stream.intake()?.late));
        Self {
            client,
            slack: lates.min().unwrap_or_default(),
            bodies: BTreeMap::new(),
            oldest: Time::MAX,
            has_answered: false,
            has_late: false,
            tally: Tally::default(),
        }
    }

    /// The buffer for the next event. Under `--clock events` one stream's request moves the node's
    /// clock, so it must not run so far ahead that another stream's waiting events become late.
    fn body(&mut self, stream: &Name, time: Time, recorded: Time) -> anyhow::Result<&mut Vec<u8>> {
        let is_mixed = self.bodies.keys().any(|other| other != stream);
        let is_full = self.bodies.get(stream).is_some_and(|body| body.lines.len() >= BODY_BYTES);
        if is_full || is_mixed && time - self.slack > self.oldest {
            self.flush()?;
        }
        self.oldest = self.oldest.min(time);
        let body = self.bodies.entry(stream.clone()).or_default();
        body.recorded.push(recorded);
        Ok(&mut body.lines)
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        self.oldest = Time::MAX;
        for (stream, body) in std::mem::take(&mut self.bodies) {
            let Answer { accepted, rejected, late, reasons } = self.post(&stream, &body.lines)?;
            self.tally.taken += accepted;
            self.tally
                .refuse(rejected + late, reasons.iter().map(|why| body.explain(&stream, why)));
            self.has_late |= late > 0;
            self.has_answered = true;
        }
        Ok(())
    }

    /// Retries across a restart of the node. The idempotency key makes the node store a repeat only
    /// once.
    fn post(&self, stream: &str, body: &[u8]) -> anyhow::Result<Answer> {
        let path = format!("/v1/streams/{}", segment(stream));
        let (key, started) = (format!("{:032x}", fastrand::u128(..)), Instant::now());
        loop {
            match self.client.post_once(&path, &key, body) {
                Err(error)
                    if error.is::<Unreachable>()
                        && self.has_answered
                        && started.elapsed() < PATIENCE =>
                {
                    sleep(RETRY_EVERY);
                }
                answer => return answer,
            }
        }
    }
}
