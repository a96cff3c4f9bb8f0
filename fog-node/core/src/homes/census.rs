//! Has each node tell of the keys that are new there, and knows how far each has told.
//!
//! The nodes need nothing special for that. A flow that keeps only heartbeats gives the first event of
//! each key at once, and then one more a week. Each node is read on its own, so none waits for another.

use std::collections::BTreeMap;

use fogcep_model::{Duration, Name, Time};
use fogcep_plan::{
    CLOUD, Cover, Digest, EdgeFilter, Flow, Gap, Gather, Grid, Heartbeat, Source, Supplier,
};
use fogcep_store::Error;

use super::Origin;
use super::directory::{Directory, PlaceId};
use crate::clock::earliest;
use crate::codec::Terms;
use crate::flow::{FlowContext, RunningFlow};
use crate::late::{LateLog, changes, log_name};
use crate::streams::gap;

/// A node forgets a key that it has not had for this long, and then tells of it again.
const PERIOD: Grid = Grid(Duration::from_seconds(7 * 86_400));

/// A directory, and the flows that fill it.
pub(super) struct Census {
    pub(super) directory: Directory,
    /// Each stream, with only the fields of the key.
    keyspace: Vec<Source>,
    start: Time,
    /// By the name of the stream in the node's journal.
    feeds: BTreeMap<(PlaceId, Name), Feed>,
    /// The steady time since which each gateway cannot be reached, or does not hear its broker.
    pub(super) away: BTreeMap<Name, Time>,
    /// The nearest time up to which some rule must know all keys.
    pub(super) wanted: Option<Time>,
}

struct Feed {
    flow: RunningFlow,
    /// The number of the stream in the keyspace, if the feed reads its late events.
    late: Option<usize>,
}

impl Census {
    pub(super) fn open(
        id: Digest,
        keyspace: &[Source],
        start: Time,
        cx: &mut FlowContext,
    ) -> Result<Self, Error> {
        let directory = Directory::open(id, &mut cx.streams.journal)?;
        let (feeds, away) = Default::default();
        Ok(Self { directory, keyspace: keyspace.into(), start, feeds, away, wanted: None })
    }

    pub(super) fn remove(self, cx: &mut FlowContext) {
        self.feeds.into_values().for_each(|feed| feed.flow.close(cx));
        self.directory.remove(&mut cx.streams.journal);
    }

    /// Reads those origins, of which some are `absent` since a steady time. Returns the places that have
    /// gone, each with how far it had told.
    pub(super) fn follow(
        &mut self,
        origins: &[Origin],
        absent: &BTreeMap<Name, Time>,
        cx: &mut FlowContext,
    ) -> Vec<(PlaceId, Time)> {
        let origins = Vec::from_iter(origins.iter().filter(|origin| origin.feeds(&self.keyspace)));
        let nodes = origins.iter().map(|origin| (&origin.node, origin.disk)).collect();
        let gone = self.directory.follow(&nodes, &mut cx.streams.journal);
        let gone = gone.into_iter().map(|id| (id, self.told(id).unwrap_or(self.start))).collect();

        let (mut old, was_away) = (std::mem::take(&mut self.feeds), std::mem::take(&mut self.away));
        for origin @ Origin { node, takes, .. } in origins {
            let id = self.directory.find(node).expect("the directory has followed");
            self.away.extend(absent.get(node).map(|&since| (node.clone(), since)));
            for (number, Source { stream, .. }) in self.keyspace.iter().enumerate() {
                if !takes.contains(stream) {
                    continue;
                }
                let member = cx.children.tree.member(node);
                let lists = |streams: &[String]| streams.iter().any(|own| **own == **stream);
                if member.is_some_and(|member| lists(&member.stalled)) {
                    let since = was_away.get(node).copied().unwrap_or(cx.clock.steady());
                    self.away.insert(node.clone(), since);
                }
                let has_late = old.contains_key(&(id, log_name(stream)))
                    || match member {
                        Some(member) => lists(&member.late),
                        None => {
                            &**node == CLOUD
                                && LateLog::streams(&cx.streams.journal).any(|own| *own == **stream)
                        }
                    };
                let late = has_late.then(|| (log_name(stream), true));
                for (name, is_late) in [(stream.clone(), false)].into_iter().chain(late) {
                    let known = old.remove(&(id, name.clone()));
                    let feed = known.unwrap_or_else(|| {
                        self.subscribe(origin, (id, &name), (number, is_late), cx)
                    });
                    self.feeds.insert((id, name), feed);
                }
            }
        }
        old.into_values().for_each(|feed| feed.flow.close(cx));
        gone
    }

    fn subscribe(
        &self,
        origin: &Origin,
        (id, name): (PlaceId, &Name),
        (number, is_late): (usize, bool),
        cx: &mut FlowContext,
    ) -> Feed {
        let Source { fields, columns, .. } = &self.keyspace[number];
        let source = Source::whole(
            name.clone(),
            if is_late { changes::fields(fields) } else { fields.clone() },
        );
        let heartbeat =
            Heartbeat { keys: columns.clone(), filter: None, period: PERIOD, is_read: false };
        let edge_filter = Some(EdgeFilter { heartbeats: vec![heartbeat], ..EdgeFilter::default() });
        let flow = Flow::from(Gather { edge_filter, ..Gather::of(source) });
        let cover = Cover::single(name, vec![Supplier::new(origin.node.clone(), origin.disk)]);
        let position = self.directory.place(id).told.get(name).copied().unwrap_or(self.start);
        let mut running = RunningFlow::idle(position);
        running.read((&flow, &cover), position, &Terms::at(position).into(), cx);
        Feed { flow: running, late: is_late.then_some(number) }
    }

    /// Hands the next keys of each node to the directory. Returns whether any node has told more.
    pub(super) fn work(&mut self, cx: &mut FlowContext) -> Result<bool, Error> {
        let mut has_moved = false;
        for ((id, name), Feed { flow, late }) in &mut self.feeds {
            let (before, next) = (flow.watermark(), flow.poll(cx)?);
            if next.is_none() && flow.watermark() == before {
                continue;
            }
            let mut keys = Vec::new();
            for mut events in next.into_iter().flat_map(|next| next.batch.streams) {
                if let Some(number) = *late {
                    let fields = &self.keyspace[number].fields;
                    events = changes::by_event_time(events, fields).conform(fields);
                }
                keys.extend((0..events.len()).map(|row| (events.values(row), events.times[row])));
            }
            self.directory.take(*id, keys, Some((name, flow.watermark())), &mut cx.streams.journal);
            has_moved = true;
        }
        Ok(has_moved)
    }

    /// Asks the gateways for the time that is `wanted`.
    pub(super) fn want(&mut self, cx: &mut FlowContext) {
        let wanted = self.wanted.take();
        for ((id, _), Feed { flow, late }) in &mut self.feeds {
            let is_asked = late.is_none() && self.directory.place(*id).is_gateway();
            flow.set_wanted(wanted.filter(|&wanted| is_asked && flow.watermark() < wanted));
            flow.want(cx);
        }
    }

    /// Whether the cloud's own journal has events that were not read yet.
    pub(super) fn lacks_own_events(&self, cx: &FlowContext) -> bool {
        let mut own = self.directory.find(CLOUD).into_iter().flat_map(|id| self.feeds_of(id));
        own.any(|(name, feed)| feed.flow.watermark() < cx.streams.journal.watermark(name))
    }

    fn feeds_of(&self, id: PlaceId) -> impl Iterator<Item = (&Name, &Feed)> {
        let all = self.feeds.range((id, Name::from(""))..(id + 1, Name::from("")));
        all.map(|((_, name), feed)| (name, feed))
    }

    /// The time before which a place has told of all keys that came in time.
    pub(super) fn told(&self, id: PlaceId) -> Option<Time> {
        let timely = self.feeds_of(id).filter(|(_, feed)| feed.late.is_none());
        timely.map(|(_, feed)| feed.flow.watermark()).min()
    }

    /// What is unknown of the gateways that have been away for `limit` by the steady time `now`. Also
    /// returns when the next will have been.
    pub(super) fn overdue(&self, limit: Duration, now: Time) -> (Vec<Gap>, Option<Time>) {
        let (mut gaps, mut deadline) = (Vec::new(), None);
        for (node, &since) in &self.away {
            if now < since + limit {
                deadline = earliest([deadline, Some(since + limit)]);
            } else if let Some(id) = self.directory.find(node) {
                let timely = self.feeds_of(id).filter(|(_, feed)| feed.late.is_none());
                gaps.extend(
                    timely
                        .map(|(stream, feed)| gap(node, stream, feed.flow.watermark()..Time::MAX)),
                );
            }
        }
        (gaps, deadline)
    }

    /// The time before which all gateways have told, except those that have been away for `patience` by
    /// the steady time `now`. Also returns when the next of them will have been.
    pub(super) fn told_by_all(&self, patience: Duration, now: Time) -> (Time, Option<Time>) {
        let (mut told, mut deadline) = (Time::MAX, None);
        for (id, place) in self.directory.places().filter(|(_, place)| place.is_gateway()) {
            let limit = self.away.get(&place.node).map(|&since| since + patience);
            if limit.is_none_or(|limit| now < limit) {
                told = told.min(self.told(id).unwrap_or(self.start));
                deadline = earliest([deadline, limit]);
            }
        }
        (told, deadline)
    }
}
