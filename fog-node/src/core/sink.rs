//! Hands a node's results to one of its sinks.

use fogcep_formats::{ResultRow, Status};
use fogcep_language::Name;
use fogcep_language::rules::{Delivery, Send, TemplatePart};
use fogcep_store::{Error, Journal};

use super::context::Context;
use super::ledger::{self, Verdict};
use super::{Action, Outgoing};

/// About how many results one delivery holds. After a crash, that many may be delivered again.
const DELIVERY_RESULTS: usize = 256;

/// A cursor into the ledger that moves only when the sink has taken all before it.
pub(super) struct Sink {
    pub(super) name: Name,
    delivered: u64,
    /// Where the delivery that is under way ends.
    underway: Option<u64>,
    pub(super) action: Option<Action>,
}

impl Sink {
    pub(super) fn load(name: &Name, journal: &mut Journal) -> Result<Self, Error> {
        let delivered = journal.note(&note(name))?.pop().unwrap_or(0);
        Ok(Self { name: name.clone(), delivered, underway: None, action: None })
    }

    pub(super) fn handle_delivered(&mut self, journal: &mut Journal) {
        if let Some(end) = self.underway.take() {
            self.delivered = end;
            journal.set_note(&note(&self.name), &end);
        }
    }

    pub(super) fn work(&mut self, cx: &mut Context) -> Result<(), Error> {
        if self.underway.is_some() {
            return Ok(());
        }
        let emissions = ledger::read(&mut cx.journal, self.delivered, DELIVERY_RESULTS)?;
        let (Some(first), Some(last)) = (emissions.first(), emissions.last()) else {
            return Ok(());
        };
        if first.cursor > self.delivered + 1 {
            let results = first.cursor - self.delivered - 1;
            tracing::error!(sink = %self.name, results, "the journal dropped results before the sink had seen them");
        }
        let mut messages = Vec::new();
        for emission in &emissions {
            let is_due =
                |send: &&Send| send.sink == self.name && delivers(send.delivery, &emission.verdict);
            for send in emission.sends.iter().filter(is_due) {
                messages.extend(
                    emission.rows().map(|row| render(send, ResultRow { cursor: None, ..row })),
                );
            }
        }
        if messages.is_empty() {
            self.delivered = last.last_cursor();
            cx.moved = true;
        } else {
            self.underway = Some(last.last_cursor());
            self.action = Some(Action::Deliver { sink: self.name.clone(), messages });
        }
        Ok(())
    }

    /// How many results lie at or beyond a delivery that is under way.
    pub(super) fn backlog(&self, journal: &Journal) -> u64 {
        self.underway.map_or(0, |_| ledger::last_cursor(journal) - self.delivered)
    }
}

fn note(sink: &str) -> String {
    format!("sink/{sink}")
}

fn delivers(delivery: Delivery, verdict: &Verdict) -> bool {
    match delivery {
        Delivery::First => !verdict.settles,
        Delivery::Final => verdict.status == Status::Final,
        Delivery::All => true,
    }
}

fn render(send: &Send, row: ResultRow) -> Outgoing {
    let topic = match &send.topic {
        Some(template) => row.render_topic(template),
        None => {
            row.render_topic(&[TemplatePart::Text("fogcep/results/".into()), TemplatePart::Rule])
        }
    };
    let body = send.body.as_ref().map(|template| row.render_body(template)).unwrap_or_else(|| {
        let mut json = Vec::new();
        row.write_json(&mut json);
        json
    });
    Outgoing { id: row.id, topic, body }
}
