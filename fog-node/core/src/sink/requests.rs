//! What an operator asks of a node's sinks, through the coordinator.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fogcep_model::rules::Program;
use fogcep_model::{Name, Time};
use fogcep_proto::sink_request::Action;
use fogcep_proto::{SinkAnswer, SinkReport, SinkRequest};
use fogcep_store::{Error, Journal};

use super::Sink;
use crate::settings::Settings;

/// A node's sinks, and the requests about them that it has yet to answer.
pub(crate) struct Sinks {
    sinks: Vec<Sink>,
    requests: VecDeque<SinkRequest>,
}

impl Sinks {
    pub(crate) fn load(settings: &Settings, journal: &mut Journal) -> Result<Self, Error> {
        let sinks = settings.sinks.iter().map(|name| Sink::load(name, settings, journal));
        Ok(Self { sinks: sinks.collect::<Result<_, _>>()?, requests: VecDeque::new() })
    }

    fn find(&mut self, name: &str) -> Option<&mut Sink> {
        self.sinks.iter_mut().find(|sink| *sink.name == *name)
    }

    pub(crate) fn handle_settled(
        &mut self,
        sink: &str,
        outcomes: Vec<Result<(), String>>,
        time: Option<Time>,
        journal: &mut Journal,
    ) {
        if let Some(sink) = self.find(sink) {
            sink.handle_settled(outcomes, time, journal);
        }
    }

    pub(crate) fn handle_outage(&mut self, sink: &str, reason: String) {
        if let Some(sink) = self.find(sink) {
            sink.handle_outage(reason);
        }
    }

    pub(crate) fn handle_request(&mut self, request: SinkRequest) {
        self.requests.push_back(request);
    }

    pub(crate) fn poll_action(&mut self) -> Option<crate::action::Action> {
        self.sinks.iter_mut().find_map(|sink| sink.action.take())
    }

    /// Returns whether there is more to do at once. Replies leave the node after the turn, and so
    /// only once what they report is on disk.
    pub(crate) fn work(
        &mut self,
        now: Time,
        journal: &mut Journal,
        mut reply: impl FnMut(SinkAnswer),
    ) -> Result<bool, Error> {
        while let Some(request) = self.requests.pop_front() {
            let answer = self.find(&request.sink).map(|sink| sink.answer(&request, journal));
            let (node, ticket) = (request.node, request.ticket);
            reply(SinkAnswer { node, ticket, ..answer.transpose()?.unwrap_or_default() });
        }
        self.sinks
            .iter_mut()
            .try_fold(false, |is_busy, sink| Ok(is_busy | sink.work(now, journal)?))
    }

    /// Reports on each sink, and on those that the programs send to although the node lacks them.
    pub(crate) fn report<'a>(
        &self,
        settings: &Settings,
        programs: impl Iterator<Item = &'a Program>,
    ) -> Vec<SinkReport> {
        let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
        for rule in programs.flat_map(|program| &program.rules) {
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
