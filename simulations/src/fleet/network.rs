//! Connections between hosts, with delay and bandwidth.

use std::collections::{BTreeMap, VecDeque};

use fogcep_model::{Duration, Time};
use fogcep_node_core::codec::Terms;
use fogcep_node_core::{LinkId, Node};
use fogcep_proto::{Down, Message, Up, down, up};
use serde::Serialize;

use super::agenda::Agenda;
use super::bill::{Acknowledgements, HANDSHAKE_BYTES, ping_bytes};
use super::liveness::{Liveness, PING_BYTES};
use crate::spec::NodeSpec;

/// A link takes messages until this much waits to be sent.
const SEND_BUFFER_BYTES: u64 = 16 << 10;

pub(super) const CHILD: usize = 0;
pub(super) const PARENT: usize = 1;
/// The cloud is the first host.
pub(super) const CLOUD_HOST: usize = 0;

/// The sizes of the encoded messages, and what a carrier would bill, summed over all links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Bytes {
    /// Events and results.
    pub data: u64,
    /// Plans, watermarks, requests and acknowledgements.
    pub control: u64,
    /// Pings on idle links.
    pub keepalive: u64,
    /// Data and control on the cloud's own links.
    pub into_cloud: u64,
    /// About what a carrier would bill: all of these, with framing, acknowledgements and handshakes.
    pub billed: u64,
}

/// A message on its way.
#[derive(Debug)]
pub enum Transit {
    /// From a child.
    Up(Up),
    /// From a parent.
    Down(Down),
}

/// Sees, and may change, each message as it is sent.
pub(super) type Interceptor = Box<dyn FnMut(&mut Transit)>;

#[allow(clippy::large_enum_variant, reason = "nearly every frame is a message")]
enum Frame {
    Dial,
    Answer,
    Message(Transit),
    Close,
}

struct Connection {
    ends: [End; 2],
    latency: Duration,
    bits_per_second: u64,
    liveness: Liveness,
}

struct End {
    host: usize,
    /// The parent has no link id until the dial arrives.
    link: Option<LinkId>,
    state: State,
    /// The frames that this end has sent, with their times of arrival.
    sent: VecDeque<(Time, Frame)>,
    /// The time at which the last of those frames has left.
    busy_until: Time,
    acknowledgements: Acknowledgements,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Connecting,
    Open,
    Closed,
    /// The host vanished without telling its peer.
    Dead,
}

impl End {
    fn new(host: usize, now: Time) -> Self {
        let (state, sent) = (State::Connecting, VecDeque::new());
        Self {
            host,
            link: None,
            state,
            sent,
            busy_until: now,
            acknowledgements: Acknowledgements::default(),
        }
    }
}

impl Connection {
    fn time_to_send(&self, bytes: u64) -> Duration {
        Duration::from_micros((bytes * 8_000_000).div_ceil(self.bits_per_second) as i64)
    }

    fn send(&mut self, side: usize, frame: Frame, bytes: u64, now: Time, agenda: &mut Agenda) {
        let left = self.ends[side].busy_until.max(now) + self.time_to_send(bytes);
        self.ends[side].busy_until = left;
        self.ends[side].sent.push_back((left + self.latency, frame));
        agenda.wake(self.ends[1 - side].host, left + self.latency);
    }
}

pub(super) struct Network {
    connections: BTreeMap<u64, Connection>,
    dials: u64,
    /// For each host, its live ends: a connection and a side.
    ends: Vec<Vec<(u64, usize)>>,
    is_cut: Vec<bool>,
    bytes: Bytes,
    /// For each host, the data and control on its links to its parents, both ways.
    pub(super) uplink_bytes: Vec<u64>,
    pub(super) interceptor: Option<Interceptor>,
    pub(super) last_data: Time,
    /// How many subscriptions and definitions of flows have arrived, not counting pulls.
    pub(super) subscriptions: u64,
    /// When a dial was last answered.
    pub(super) last_answer: Time,
}

impl Network {
    pub(super) fn new(hosts: usize) -> Self {
        Self {
            connections: BTreeMap::new(),
            dials: 0,
            ends: vec![Vec::new(); hosts],
            is_cut: vec![false; hosts],
            bytes: Bytes::default(),
            uplink_bytes: vec![0; hosts],
            interceptor: None,
            last_data: Time::MIN,
            subscriptions: 0,
            last_answer: Time::MIN,
        }
    }

    /// `parent` is none if nobody listens at the address.
    pub(super) fn dial(
        &mut self,
        (child, spec, link): (usize, &NodeSpec, LinkId),
        parent: Option<usize>,
        now: Time,
        agenda: &mut Agenda,
    ) {
        self.dials += 1;
        let mut ends = [End::new(child, now), End::new(parent.unwrap_or(child), now)];
        ends[CHILD].link = Some(link);
        self.ends[child].push((self.dials, CHILD));
        let (latency, bits_per_second) = (spec.latency, spec.bits_per_second);
        let liveness = Liveness::new(latency, now);
        let mut connection = Connection { ends, latency, bits_per_second, liveness };
        if let Some(parent) = parent.filter(|_| !self.is_cut[child]) {
            self.ends[parent].push((self.dials, PARENT));
            connection.send(CHILD, Frame::Dial, 0, now, agenda);
        } else {
            connection.ends[PARENT].state = State::Dead;
            connection.liveness.fail_dial(now);
        }
        self.connections.insert(self.dials, connection);
    }

    /// Hands the node all that has arrived, and tells it of the links that have ended.
    pub(super) fn receive(&mut self, host: usize, node: &mut Node, now: Time, agenda: &mut Agenda) {
        let mut ended = Vec::new();
        for &(id, side) in &self.ends[host] {
            let connection = self.connections.get_mut(&id).expect("a live end is connected");
            let is_passable = !self.is_cut[connection.ends[CHILD].host];
            let mut has_ended =
                connection.liveness.timeout(side).is_some_and(|timeout| timeout <= now);
            while let Some((_, frame)) =
                connection.ends[1 - side].sent.pop_front_if(|next| is_passable && next.0 <= now)
            {
                let end = &mut connection.ends[side];
                self.bytes.count_pings(connection.liveness.hear(side, now));
                if let Frame::Message(_) = frame {
                    self.bytes.billed += end.acknowledgements.hear(now);
                }
                match (frame, end.link) {
                    (Frame::Dial, _) => {
                        self.bytes.billed += HANDSHAKE_BYTES;
                        (end.link, end.state) = (Some(node.handle_accepted()), State::Open);
                        connection.send(side, Frame::Answer, 0, now, agenda);
                    }
                    (Frame::Answer, _) => (end.state, self.last_answer) = (State::Open, now),
                    (Frame::Message(Transit::Up(up)), Some(link)) => node.handle_up(link, up),
                    (Frame::Message(Transit::Down(down)), Some(link)) => {
                        self.subscriptions += u64::from(starts_flow(&down));
                        node.handle_down(link, down);
                    }
                    (Frame::Message(_) | Frame::Close, _) => has_ended = true,
                }
            }
            if has_ended {
                connection.ends[side].link.into_iter().for_each(|link| node.handle_closed(link));
                ended.push((id, side));
            }
        }
        ended.into_iter().for_each(|end| self.end(end, State::Closed, now, agenda));
    }

    /// Takes the node's messages while its links have room, and asks for its next turn.
    pub(super) fn send(&mut self, host: usize, node: &mut Node, now: Time, agenda: &mut Agenda) {
        let mut refused = Vec::new();
        for &(id, side) in &self.ends[host] {
            let connection = self.connections.get_mut(&id).expect("a live end is connected");
            let is_cut = self.is_cut[connection.ends[CHILD].host];
            if let Some(&(arrival, _)) = connection.ends[1 - side].sent.front().filter(|_| !is_cut)
            {
                agenda.wake(host, arrival);
            }
            let End { link: Some(link), state: State::Open, .. } = connection.ends[side] else {
                agenda.wake(host, connection.liveness.timeout(side).unwrap_or(Time::MAX));
                continue;
            };
            let buffer = connection.time_to_send(SEND_BUFFER_BYTES);
            let (mut count, mut sent_bytes) = (0, 0);
            // A link that is cut takes one message, for whose acknowledgement its end then waits.
            while !is_cut || connection.ends[side].sent.is_empty() {
                if connection.ends[side].busy_until > now + buffer {
                    agenda.wake(host, connection.ends[side].busy_until - buffer);
                    break;
                }
                let message = match side {
                    CHILD => node.poll_up(link).map(Transit::Up),
                    _ => node.poll_down(link).map(Transit::Down),
                };
                let Some(mut message) = message else { break };
                self.interceptor.iter_mut().for_each(|intercept| intercept(&mut message));
                let bytes = self.bytes.count(&message, connection.ends[PARENT].host == CLOUD_HOST);
                self.uplink_bytes[connection.ends[CHILD].host] += bytes;
                match &message {
                    Transit::Up(Up { body: Some(up::Body::Data(_)) }) => self.last_data = now,
                    Transit::Down(Down { body: Some(down::Body::Refusal(_)) }) => {
                        refused.push(link);
                    }
                    _ => {}
                }
                connection.send(side, Frame::Message(message), bytes, now, agenda);
                connection.liveness.send(side, connection.ends[side].busy_until);
                (count, sent_bytes) = (count + 1, sent_bytes + bytes);
            }
            if count > 0 {
                let (cost, saved) =
                    connection.ends[side].acknowledgements.send(count, sent_bytes, now);
                self.bytes.billed = self.bytes.billed + cost - saved;
            }
            let liveness = &mut connection.liveness;
            if side == CHILD {
                let pings = liveness.set_interval(node.links().ping_interval(), now);
                self.bytes.count_pings(pings);
            } else {
                let steady = node.clock().steady();
                liveness
                    .set_awaited(node.awaited_from(link).map(|from| now + (from - steady)), now);
            }
            agenda.wake(host, liveness.timeout(side).unwrap_or(Time::MAX));
        }
        for link in refused {
            self.close(host, link, now, agenda);
            node.handle_closed(link);
            agenda.wake(host, now);
        }
    }

    pub(super) fn close(&mut self, host: usize, link: LinkId, now: Time, agenda: &mut Agenda) {
        let is_it =
            |&(id, side): &(u64, usize)| self.connections[&id].ends[side].link == Some(link);
        if let Some(end) = self.ends[host].iter().copied().find(is_it) {
            self.end(end, State::Closed, now, agenda);
        }
    }

    /// Ends all of a host's links. Its peers are told only if its operating system lives on.
    pub(super) fn stop(&mut self, host: usize, tells: bool, now: Time, agenda: &mut Agenda) {
        for end in self.ends[host].clone() {
            self.end(end, if tells { State::Closed } else { State::Dead }, now, agenda);
        }
    }

    fn end(&mut self, (id, side): (u64, usize), state: State, now: Time, agenda: &mut Agenda) {
        let connection = self.connections.get_mut(&id).expect("a live end is connected");
        let end = &mut connection.ends[side];
        end.state = state;
        self.ends[end.host].retain(|&own| own != (id, side));
        self.bytes.count_pings(connection.liveness.lose_contact(now));
        match (connection.ends[1 - side].state, state) {
            (State::Closed | State::Dead, _) => drop(self.connections.remove(&id)),
            (_, State::Dead) => agenda.wake(connection.ends[1 - side].host, now),
            _ => connection.send(side, Frame::Close, 0, now, agenda),
        }
    }

    /// A cut holds messages up and loses none, so links survive one that is short enough.
    pub(super) fn set_cut(&mut self, host: usize, is_cut: bool, now: Time, agenda: &mut Agenda) {
        if std::mem::replace(&mut self.is_cut[host], is_cut) == is_cut {
            return;
        }
        let own = self.connections.values_mut().filter(|own| own.ends[CHILD].host == host);
        for Connection { ends, latency, liveness, .. } in own {
            if is_cut {
                self.bytes.count_pings(liveness.lose_contact(now));
            } else if ends.iter().all(|end| end.state != State::Dead) {
                liveness.regain_contact(now);
            }
            for end in ends {
                end.sent.iter_mut().for_each(|sent| sent.0 = sent.0.max(now + *latency));
                agenda.wake(end.host, now);
            }
        }
    }

    pub(super) fn bytes(&self, now: Time) -> Bytes {
        let pings: u64 = self.connections.values().map(|own| own.liveness.pings(now)).sum();
        let mut bytes = self.bytes;
        bytes.count_pings(pings);
        bytes
    }
}

fn starts_flow(message: &Down) -> bool {
    match &message.body {
        // The times are relative to a base that only the two ends know, and do not matter here.
        Some(down::Body::Subscribe(subscribe)) => {
            Terms::read(&subscribe.terms, Time::default()).map_or(true, |terms| terms.ask.is_none())
        }
        Some(down::Body::Define(_)) => true,
        _ => false,
    }
}

impl Bytes {
    fn count_pings(&mut self, pings: u64) {
        self.keepalive += pings * PING_BYTES;
        self.billed += pings * ping_bytes();
    }

    /// Adds a message, and gives its size.
    fn count(&mut self, message: &Transit, is_at_cloud: bool) -> u64 {
        let (bytes, has_events) = match message {
            Transit::Up(up) => (up.encoded_len() as u64, fogcep_node_core::codec::has_events(up)),
            Transit::Down(down) => (down.encoded_len() as u64, false),
        };
        *(if has_events { &mut self.data } else { &mut self.control }) += bytes;
        self.into_cloud += if is_at_cloud { bytes } else { 0 };
        bytes
    }
}
