//! Runs a flow once for all its readers on this node, so that an event crosses each link once.
//!
//! Readers that are at about the same position share a *run*. One that falls behind is left out,
//! and gets a run of its own when it goes on. Runs that have come close are joined again, by the
//! same act as every other change: subscribing anew.

mod feed;
mod member;

use std::collections::BTreeMap;

use crate::codec::{FlowBatch, Terms};
use fogcep_model::Time;
use fogcep_plan::{Cover, Digest, Flow, Source};
use fogcep_store::Error;

use self::feed::Feed;
use self::member::Member;
use super::Reader;
use crate::context::Context;

/// A flow may read a smaller shared one, so these sort by size first.
type FeedKey = (usize, [Digest; 2]);

/// The flows that a node shares.
#[derive(Default)]
pub(crate) struct Shares {
    feeds: BTreeMap<FeedKey, Feed>,
    members: BTreeMap<u64, Member>,
    joined: u64,
    /// Whether a reader has come or gone since the feeds last worked.
    has_changed: bool,
}

impl Shares {
    /// A reader that gets `source` of that flow.
    pub(super) fn join(
        &mut self,
        flow: &Flow,
        cover: &Cover,
        source: &Source,
        terms: &Terms,
    ) -> Share {
        let cover = cover.only(flow.streams());
        let supplied = flow.gathers().any(|gather| gather.supply.is_some());
        let key = (usize::from(supplied), [flow.id(), cover.digest()]);
        self.joined += 1;
        self.members.insert(self.joined, Member::new(source, terms));
        self.feeds.entry(key).or_insert_with(|| Feed::new(flow, cover)).admit(self.joined);
        self.has_changed = true;
        Share(self.joined)
    }

    /// Moves each run a step on, and hands its readers their parts.
    pub(crate) fn work(cx: &mut Context) -> Result<(), Error> {
        cx.shares.has_changed = false;
        let keys = Vec::from_iter(cx.shares.feeds.keys().copied());
        keys.into_iter().try_for_each(|key| Self::with_feed(key, cx, Feed::work))
    }

    /// Passes on what the readers have wanted.
    pub(crate) fn want(cx: &mut Context) {
        for key in Vec::from_iter(cx.shares.feeds.keys().rev().copied()) {
            Self::with_feed(key, cx, Feed::want);
        }
        cx.moved |= cx.shares.has_changed;
    }

    /// A feed is taken out meanwhile, as its runs need the context that holds it.
    fn with_feed<T>(key: FeedKey, cx: &mut Context, act: fn(&mut Feed, &mut Context) -> T) -> T {
        let mut feed = cx.shares.feeds.remove(&key).expect("only this takes feeds out");
        let outcome = act(&mut feed, cx);
        if !feed.is_unused() {
            cx.shares.feeds.insert(key, feed);
        }
        outcome
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let members = self.members.values().map(Member::memory_bytes);
        members.chain(self.feeds.values().map(Feed::memory_bytes)).sum()
    }
}

/// One reader's end.
pub(super) struct Share(u64);

impl Reader for Share {
    fn poll(&mut self, cx: &mut Context) -> Result<Option<FlowBatch>, Error> {
        Ok(cx.shares.members.get_mut(&self.0).and_then(Member::take))
    }

    fn want(&mut self, position: Option<Time>, cx: &mut Context) {
        cx.shares.members.entry(self.0).and_modify(|member| member.wanted = position);
    }

    fn close(&mut self, cx: &mut Context) {
        cx.shares.members.remove(&self.0);
        cx.shares.has_changed = true;
    }
}
