//! Matches the nodes' replies to the journal queries and sink requests that operators wait for.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Time};
use fogcep_node_core::Node;
use fogcep_proto::{JournalQuery, SinkRequest};

/// A node that owes this many replies is not asked again, so a slow link does not fill with them.
const MAX_OWED: usize = 8;
/// A reply that has not come, or has not been taken, is forgotten after this time.
const PATIENCE: Duration = Duration::from_seconds(30);

/// The open requests whose replies have the type `R`.
#[derive(Default)]
pub(crate) struct Requests<R> {
    /// For each ticket and node, the steady time of the request, and the reply if it has come.
    open: BTreeMap<(u64, String), (Time, Option<R>)>,
    last_ticket: u64,
}

impl<R> Requests<R> {
    /// Sends a query to its node and returns the ticket, unless that node owes too many replies.
    pub(crate) fn query(&mut self, query: JournalQuery, root: &mut Node) -> Option<u64> {
        let now = root.clock().steady();
        let request = self.next_ticket(now);
        self.expect(request, &query.node, now).then(|| {
            root.send(JournalQuery { request, ..query }.into());
            request
        })
    }

    /// Sends the same request to each of the nodes, and returns one ticket for all replies.
    pub(crate) fn ask_sinks(
        &mut self,
        nodes: Vec<String>,
        request: &SinkRequest,
        root: &mut Node,
    ) -> u64 {
        let now = root.clock().steady();
        let ticket = self.next_ticket(now);
        for node in nodes.into_iter().filter(|node| self.expect(ticket, node, now)) {
            root.send(SinkRequest { node, ticket, ..request.clone() }.into());
        }
        ticket
    }

    /// Drops a reply that nobody asked this node for.
    pub(super) fn handle_reply(&mut self, ticket: u64, node: String, reply: R) {
        self.open.entry((ticket, node)).and_modify(|(_, slot)| *slot = Some(reply));
    }

    /// Whether every node that was asked has replied.
    pub(crate) fn is_answered(&self, ticket: u64) -> bool {
        self.open.range(of(ticket)).all(|(_, (_, reply))| reply.is_some())
    }

    /// Takes the replies that have come so far.
    pub(crate) fn take(&mut self, ticket: u64) -> Vec<R> {
        let answered = self.open.extract_if(of(ticket), |_, (_, reply)| reply.is_some());
        answered.filter_map(|(_, (_, reply))| reply).collect()
    }

    /// Tickets follow the clock, so that a slow reply from before a restart matches no new request.
    fn next_ticket(&mut self, now: Time) -> u64 {
        self.open.retain(|_, (asked, _)| now < *asked + PATIENCE);
        self.last_ticket = (self.last_ticket + 1).max(now.micros() as u64);
        self.last_ticket
    }

    /// Returns whether the node may be asked.
    fn expect(&mut self, ticket: u64, node: &str, now: Time) -> bool {
        let owed = self.open.iter().filter(|((_, own), (_, reply))| own == node && reply.is_none());
        let has_room = owed.count() < MAX_OWED;
        self.open.extend(has_room.then(|| ((ticket, node.into()), (now, None))));
        has_room
    }
}

fn of(ticket: u64) -> std::ops::Range<(u64, String)> {
    (ticket, String::new())..(ticket + 1, String::new())
}
