//! One sink's deliveries: what waits, what is under way, and what it has refused.

use std::collections::VecDeque;

use fogcep_formats::Parcel;
use fogcep_model::{Duration, Name, Time};
use fogcep_proto::{SinkAnswer, SinkReport, SinkRequest, sink_request};
use fogcep_store::{Error, Journal, Limits};

use super::dead_letters::DeadLetters;
use super::queue::{Queue, SendCursor};
use crate::action::Action;

/// About how many results one delivery holds. After a crash, that many may be delivered again.
const DELIVERY_RESULTS: usize = 256;
/// A sink this many results behind is a problem worth telling.
const NOTABLE_BACKLOG: u64 = 1000;
/// A cursor that has only passed other sinks' results gets a sync of its own at most this often.
const SAVE_INTERVAL: Duration = Duration::from_seconds(10);
/// A reason may quote a server or a device, so it is cut to this.
const MAX_REASON_BYTES: usize = 500;

/// All that a node knows of one sink. It has one delivery under way at a time, and shares nothing
/// with other sinks, so none holds up another.
pub(crate) struct Sink {
    pub(super) name: Name,
    queue: Queue,
    next_save: Time,
    dead_letters: DeadLetters,
    underway: VecDeque<(Source, Parcel)>,
    pub(super) action: Option<Action>,
    delivered: u64,
    failures: u64,
    error: Option<String>,
}

/// Where a parcel was taken from.
enum Source {
    /// The queue's front moves here once the parcel is settled.
    Queue(SendCursor),
    /// The dead letter has this serial number.
    DeadLetter(u64),
}

impl Sink {
    pub(super) fn load(name: &Name, limits: Limits, journal: &mut Journal) -> Result<Self, Error> {
        Ok(Self {
            name: name.clone(),
            queue: Queue::load(name, journal)?,
            next_save: Time::MIN,
            dead_letters: DeadLetters::load(name, limits, journal)?,
            underway: VecDeque::new(),
            action: None,
            delivered: 0,
            failures: 0,
            error: None,
        })
    }

    /// A refused parcel is set aside in the commit that moves the cursor past it.
    pub(crate) fn handle_settled(
        &mut self,
        outcomes: Vec<Result<(), String>>,
        time: Option<Time>,
        journal: &mut Journal,
    ) {
        self.error = None;
        let settled = self.underway.drain(..outcomes.len());
        for ((source, parcel), outcome) in settled.zip(outcomes) {
            match source {
                Source::Queue(next) => self.queue.settle(next),
                Source::DeadLetter(serial) => self.dead_letters.remove(serial, journal),
            }
            match outcome {
                Ok(()) => self.delivered += 1,
                Err(reason) => {
                    self.dead_letters.add(parcel, cut(reason), time, journal);
                }
            }
        }
        self.queue.save(journal);
        self.dead_letters.save(journal);
    }

    pub(crate) fn handle_outage(&mut self, reason: String) {
        self.failures += 1;
        self.error = Some(cut(reason));
    }

    /// Returns whether there is more to do at once.
    pub(super) fn work(&mut self, now: Time, journal: &mut Journal) -> Result<bool, Error> {
        self.queue.count(DELIVERY_RESULTS, journal)?;
        if journal.has_staged() || now >= self.next_save {
            self.queue.save(journal);
            self.next_save = now + SAVE_INTERVAL;
        }
        if self.underway.is_empty() {
            self.begin_delivery(journal)?;
        }
        let has_more_to_find = self.underway.is_empty() && self.queue.len() > 0;
        Ok(has_more_to_find || !self.queue.is_counted(journal))
    }

    fn begin_delivery(&mut self, journal: &mut Journal) -> Result<(), Error> {
        // Dead letters that are retried are older than the queue, so they go first.
        let retries = self.dead_letters.next_retries(DELIVERY_RESULTS, journal)?;
        self.underway
            .extend(retries.into_iter().map(|(at, parcel)| (Source::DeadLetter(at), parcel)));
        if self.underway.is_empty() {
            let next = self.queue.next(DELIVERY_RESULTS, journal)?;
            self.underway.extend(next.into_iter().map(|(at, parcel)| (Source::Queue(at), parcel)));
        }
        if !self.underway.is_empty() {
            let parcels = self.underway.iter().map(|(_, parcel)| parcel.clone()).collect();
            self.action = Some(Action::Deliver { sink: self.name.clone(), parcels });
        }
        Ok(())
    }

    /// Lists, retries or discards dead letters, as an operator asks.
    pub(super) fn answer(
        &mut self,
        request: &SinkRequest,
        journal: &mut Journal,
    ) -> Result<SinkAnswer, Error> {
        let serials: Vec<_> = self.dead_letters.matching(request.id.as_deref()).collect();
        let mut answer = SinkAnswer { count: serials.len() as u64, ..SinkAnswer::default() };
        match sink_request::Action::try_from(request.action) {
            Ok(sink_request::Action::List) => {
                let older = serials.len().saturating_sub(request.limit as usize);
                answer.failed = self.dead_letters.list(&serials[older..], journal)?;
            }
            Ok(sink_request::Action::Retry) => self.dead_letters.retry(&serials, journal),
            Ok(sink_request::Action::Discard) => {
                serials.iter().for_each(|&serial| self.dead_letters.remove(serial, journal));
                if request.id.is_none() {
                    self.dead_letters.forget_pushed_out();
                    self.queue.forget_unseen();
                }
                self.dead_letters.save(journal);
                self.queue.save(journal);
            }
            Err(_) => answer.count = 0,
        }
        Ok(answer)
    }

    pub(super) fn report(&self) -> SinkReport {
        let backlog = self.queue.len() + self.dead_letters.retries();
        let (set_aside, unseen, pushed_out) =
            (self.dead_letters.len(), self.queue.unseen(), self.dead_letters.pushed_out());
        let name = &self.name;
        let problems = [
            match &self.error {
                Some(error) => Some(format!("fails, with {} waiting: {error}", results(backlog))),
                None => {
                    (backlog >= NOTABLE_BACKLOG).then(|| format!("is {backlog} results behind"))
                }
            },
            (set_aside > 0).then(|| {
                format!("has set aside {}; see `fogcep sinks failed {name}`", results(set_aside))
            }),
            (pushed_out > 0)
                .then(|| format!("had no room for {} that it had set aside", results(pushed_out))),
            (unseen > 0).then(|| {
                format!("missed up to {} that the journal no longer held", results(unseen))
            }),
        ];
        let sentence = |problem| format!("its sink `{name}` {problem}");
        SinkReport {
            name: name.to_string(),
            backlog,
            delivered: self.delivered,
            set_aside,
            dropped: unseen + pushed_out,
            failures: self.failures,
            error: self.error.clone(),
            missing: false,
            problems: problems.into_iter().flatten().map(sentence).collect(),
        }
    }
}

fn results(count: u64) -> String {
    format!("{count} result{}", if count == 1 { "" } else { "s" })
}

fn cut(mut reason: String) -> String {
    if reason.len() > MAX_REASON_BYTES {
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        reason.push('…');
    }
    reason
}
