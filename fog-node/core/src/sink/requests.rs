//! What an operator asks of a node's sinks, through the coordinator.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fogcep_model::Name;
use fogcep_proto::sink_request::Action;
use fogcep_proto::{SinkAnswer, SinkReport, SinkRequest};
use fogcep_store::{Error, Journal};

use super::Sink;
use crate::Node;

/// The root keeps the answers to this many requests, in case those who asked have gone away.
const MAX_TICKETS: usize = 16;

#[derive(Default)]
pub(crate) struct Requests {
    unanswered: VecDeque<SinkRequest>,
    /// At the root, by ticket and node. A node that was not asked has no entry.
    answers: BTreeMap<u64, BTreeMap<String, Option<SinkAnswer>>>,
}

impl Node {
    /// That sink has settled the first parcels of its delivery: each was taken, or never can be.
    pub fn handle_settled(&mut self, sink: &str, outcomes: Vec<Result<(), String>>) {
        if let Some(sink) = self.sinks.iter_mut().find(|own| *own.name == *sink) {
            sink.handle_settled(outcomes, &mut self.cx);
        }
    }

    /// An attempt of that sink has failed, and it will try again.
    pub fn handle_outage(&mut self, sink: &str, reason: String) {
        if let Some(sink) = self.sinks.iter_mut().find(|own| *own.name == *sink) {
            sink.handle_outage(reason);
        }
    }

    /// At the root: makes one request of each of those nodes, and gives the ticket for their answers.
    pub fn ask_sinks(&mut self, nodes: Vec<String>, request: &SinkRequest) -> u64 {
        let answers = &mut self.sink_requests.answers;
        // Tickets must differ across restarts, since an answer may be slow.
        let after_last = answers.keys().next_back().map_or(0, |last| last + 1);
        let ticket = after_last.max(self.cx.clock.steady().micros() as u64);
        answers.insert(ticket, nodes.iter().map(|node| (node.clone(), None)).collect());
        if answers.len() > MAX_TICKETS {
            answers.pop_first();
        }
        for node in nodes {
            self.handle_sink_request(SinkRequest { node, ticket, ..request.clone() });
        }
        ticket
    }

    /// At the root: whether all who were asked have answered.
    pub fn has_sink_answers(&self, ticket: u64) -> bool {
        let answers = self.sink_requests.answers.get(&ticket);
        answers.is_none_or(|answers| answers.values().all(Option::is_some))
    }

    /// At the root: the answers so far. Later ones are dropped.
    pub fn take_sink_answers(&mut self, ticket: u64) -> Vec<SinkAnswer> {
        let answers = self.sink_requests.answers.get_mut(&ticket).map(std::mem::take);
        answers.unwrap_or_default().into_values().flatten().collect()
    }

    pub(crate) fn handle_sink_request(&mut self, request: SinkRequest) {
        if *request.node == *self.cx.settings.name {
            self.sink_requests.unanswered.push_back(request);
        } else {
            self.send_below(&request.node.clone(), request.into());
        }
    }

    pub(crate) fn handle_sink_answer(&mut self, answer: SinkAnswer) {
        let asked = self.sink_requests.answers.get_mut(&answer.ticket);
        match asked.and_then(|asked| asked.get_mut(&answer.node)) {
            Some(slot) => *slot = Some(answer),
            None if self.cx.settings.uplinks.is_empty() => {}
            None => self.uplink.send(answer.into()),
        }
    }

    /// Answers leave after the turn, and so only once what they tell of is on disk.
    pub(crate) fn work_sinks(&mut self) -> Result<(), Error> {
        while let Some(request) = self.sink_requests.unanswered.pop_front() {
            let (node, ticket) = (request.node.clone(), request.ticket);
            let sink = self.sinks.iter_mut().find(|sink| *sink.name == *request.sink);
            let answer =
                sink.map(|sink| sink.answer(&request, &mut self.cx.journal)).transpose()?;
            self.handle_sink_answer(SinkAnswer { node, ticket, ..answer.unwrap_or_default() });
        }
        self.sinks.iter_mut().try_for_each(|sink| sink.work(&mut self.cx))
    }

    /// Its sinks, and those that its rules send to although it lacks them.
    pub(crate) fn sink_reports(&self) -> Vec<SinkReport> {
        let settings = &self.cx.settings;
        let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
        // A recording delivers nothing.
        let stages = self.stages.iter().filter(|_| settings.recording.is_none());
        for rule in stages.flat_map(|stage| &stage.program().rules) {
            for send in rule.sends.iter().filter(|send| !settings.sinks.contains(&send.sink)) {
                lacking.entry(&*send.sink).or_default().insert(&rule.name);
            }
        }
        let missing = lacking.into_iter().map(|(sink, rules)| {
            let way_out = how_to_add_sink(sink, &settings.sinks);
            let problem =
                |rule| format!("`{rule}` sends to `{sink}`, and it has no such sink: {way_out}");
            let problems = rules.into_iter().map(problem).collect();
            SinkReport { name: sink.into(), missing: true, problems, ..SinkReport::default() }
        });
        self.sinks.iter().map(Sink::report).chain(missing).collect()
    }
}

/// The sink that publishes on a node's own broker.
pub const OWN_BROKER: &str = "mqtt";

/// What to tell the operator of a node that lacks a sink, and has those `others`.
pub fn how_to_add_sink(sink: &str, others: &[Name]) -> String {
    let remedy = match sink {
        OWN_BROKER => format!(
            "add [sinks.{sink}] with `type = \"mqtt\"` and a `url` to its settings file (--mqtt \
             would also take in the broker's events)"
        ),
        _ => format!("add [sinks.{sink}] to its settings file and restart it"),
    };
    let edits = |other: &&Name| strsim::osa_distance(&sink.to_lowercase(), &other.to_lowercase());
    match others.iter().min_by_key(edits).filter(|best| edits(best) <= (sink.len() + 1) / 3) {
        Some(meant) => format!("did you mean `{meant}`? If not, {remedy}"),
        None => remedy,
    }
}

impl Sink {
    fn answer(
        &mut self,
        request: &SinkRequest,
        journal: &mut Journal,
    ) -> Result<SinkAnswer, Error> {
        let serials: Vec<_> = self.shelf.matching(request.id.as_deref()).collect();
        let mut answer = SinkAnswer { count: serials.len() as u64, ..SinkAnswer::default() };
        match Action::try_from(request.action) {
            Ok(Action::List) => {
                let older = serials.len().saturating_sub(request.limit as usize);
                answer.failed = self.shelf.list(&serials[older..], journal)?;
            }
            Ok(Action::Retry) => self.shelf.send_again(&serials, journal),
            Ok(Action::Discard) => {
                serials.iter().for_each(|&serial| self.shelf.remove(serial, journal));
                if request.id.is_none() {
                    self.shelf.forget_pushed_out();
                    self.queue.forget_unseen();
                }
                self.shelf.save(journal);
                self.queue.save(journal);
            }
            Err(_) => answer.count = 0,
        }
        Ok(answer)
    }
}
