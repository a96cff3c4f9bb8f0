//! What a node does with the messages on its links.

use fogcep_model::Time;
use fogcep_proto::Wire;
use fogcep_proto::{self as proto, Down, Message, Up, down, up};

use super::node::Issued;
use super::{LinkId, Node};

/// At the root, reports beyond this many are dropped until it has taken the others.
pub(crate) const MAX_REPORTS: usize = 100_000;

impl Node {
    /// A message from a child. One that breaks the protocol ends the link, with a `Refusal`.
    pub fn handle_up(&mut self, link: LinkId, message: Up) {
        let _span =
            tracing::info_span!("link", node = %self.cx.settings.name, id = link.0).entered();
        self.status.traffic.count_received(link, message.encoded_len());
        // A message that this release does not know has no body here, and is passed over.
        if let Some(body) = message.body.filter(|_| self.cx.children.is_open(link))
            && let Err(reason) = self.handle_child(link, body)
        {
            self.cx.children.refuse(link, reason);
        }
    }

    fn handle_child(&mut self, link: LinkId, body: up::Body) -> Result<(), String> {
        let children = &mut self.cx.children;
        match body {
            up::Body::Hello(hello) => children.handle_hello(link, hello)?,
            up::Body::Members(members) => children.handle_members(link, members)?,
            up::Body::Data(data) => children.handle_data(link, &data)?,
            up::Body::Expiry(expiry) => children.handle_expiry(link, expiry),
            up::Body::Fetch(fetch) => children.handle_fetch(link, fetch),
            up::Body::AskTime(_) => children.handle_ask_time(link),
            up::Body::SinkAnswer(answer) => self.handle_sink_answer(answer),
            up::Body::JournalPage(glimpse) => self.handle_glimpse(glimpse),
            up::Body::Samples(samples) => self.pass_up(samples),
            up::Body::Report(report) if self.cx.settings.uplinks.is_empty() => {
                self.reports.extend((self.reports.len() < MAX_REPORTS).then_some(report));
            }
            up::Body::Report(report) => self.uplink.send(report.into()),
        }
        Ok(())
    }

    /// A message from a parent. One that breaks the protocol ends the link.
    pub fn handle_down(&mut self, link: LinkId, message: Down) {
        let _span =
            tracing::info_span!("link", node = %self.cx.settings.name, id = link.0).entered();
        if let Some(body) = message.body
            && let Err(reason) = self.handle_parent(link, body)
        {
            tracing::error!(reason, "hanging up on a parent");
            self.uplink.hang_up(link, self.cx.clock.steady());
        }
        self.follow_uplink();
    }

    fn handle_parent(&mut self, link: LinkId, body: down::Body) -> Result<(), String> {
        let cx = &mut self.cx;
        match body {
            down::Body::Path(path) => self.uplink.handle_path(link, path.names, cx.clock.steady()),
            down::Body::Refusal(refusal) => {
                return Err(format!("it refused this node: {}", refusal.reason));
            }
            _ if Some(link) != self.served => {}
            down::Body::Subscribe(subscribe) => {
                if let Some(fetch) = self.serving.handle_subscribe(subscribe, cx)? {
                    self.uplink.send(fetch.into());
                }
            }
            down::Body::Define(define) => self.serving.handle_define(define, cx)?,
            down::Body::Unsubscribe(end) => self.serving.handle_unsubscribe(end.subscription, cx),
            down::Body::Want(want) => {
                self.serving.handle_want(&want).map_err(|bad| bad.to_string())?
            }
            down::Body::Credit(credit) => self.serving.handle_credit(credit),
            down::Body::TellTime(told) => cx.clock.confirm(Time::from_micros(told.time)),
            down::Body::JournalQuery(peek) => self.handle_peek(peek),
            down::Body::Poll(poll) => self.poll_below(poll.round),
            down::Body::SinkRequest(request) => self.handle_sink_request(request),
            down::Body::Orders(orders) if *orders.node == *cx.settings.name => {
                self.handle_orders(orders)?
            }
            down::Body::Fallbacks(fallbacks) if *fallbacks.node == *cx.settings.name => {
                let flows = Wire::from_wire(fallbacks.flows);
                self.serving.set_fallbacks(
                    flows.map_err(|error| format!("cannot read its fallbacks: {error}"))?,
                );
            }
            down::Body::Surveys(surveys) if *surveys.node == *cx.settings.name => {
                self.handle_surveys(surveys.surveys)?;
            }
            down::Body::Surveys(surveys) => self.send_below(&surveys.node.clone(), surveys.into()),
            down::Body::Orders(orders) => self.send_below(&orders.node.clone(), orders.into()),
            down::Body::Fallbacks(fallbacks) => {
                self.send_below(&fallbacks.node.clone(), fallbacks.into())
            }
        }
        Ok(())
    }

    fn handle_orders(&mut self, message: proto::Orders) -> Result<(), String> {
        let issue = (message.fleet, message.serial);
        let is_newer = issue.0 != self.issue.0 || issue.1 > self.issue.1;
        if is_newer && message.disk == self.cx.journal.id().0 {
            let orders = Wire::from_wire(message.orders)
                .map_err(|error| format!("cannot read its orders: {error}"))?;
            self.new_orders = Some(Issued { issue, orders, position: None, taken: None });
            self.issue = issue;
        }
        Ok(())
    }

    /// Sends a message on its way to a node below this one, if that is reachable.
    pub fn send_below(&mut self, node: &str, message: Down) {
        self.cx.children.route(node, message);
    }

    /// A link has ended, or a dial has failed.
    pub fn handle_closed(&mut self, link: LinkId) {
        self.cx.children.close(link);
        self.status.traffic.close(link);
        self.uplink.handle_closed(link, self.cx.clock.steady());
        self.follow_uplink();
    }

    /// Subscriptions end with the link that brought them, and children learn of the path above.
    pub(crate) fn follow_uplink(&mut self) {
        if std::mem::replace(&mut self.served, self.uplink.link()) != self.served {
            self.serving.clear(&mut self.cx);
        }
        self.cx.children.set_path(self.uplink.path());
    }

    /// The next message for a link that this node dialled. Control goes before data.
    pub fn poll_up(&mut self, link: LinkId) -> Option<Up> {
        let is_parent = Some(link) == self.served;
        let message = self
            .uplink
            .poll(link)
            .or_else(|| is_parent.then(|| self.serving.poll())?.map(Up::from))?;
        let bytes = message.encoded_len() as u64;
        self.status.sent_bytes += bytes;
        if let Some(up::Body::Report(_) | up::Body::JournalPage(_)) = message.body {
            self.status.status_bytes += bytes;
        }
        Some(message)
    }

    /// The next message for a child's link. After a `Refusal` the driver closes the link.
    pub fn poll_down(&mut self, link: LinkId) -> Option<Down> {
        let message = self.cx.children.poll(link)?;
        self.status.traffic.count_sent(link, message.encoded_len());
        Some(message)
    }
}
