//! Which suppliers can be reached.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::{Name, Time};
use fogcep_plan::{Cover, Digest, Suppliers};

use crate::context::Context;

/// A node, and a stream in its journal.
pub(super) type Input = (Name, Name);

/// How the suppliers of a cover stand.
#[derive(Clone, Default)]
pub(super) struct Presence {
    pub(super) absent: Vec<Input>,
    pub(super) is_any_present: bool,
    /// A journal of those present will soon drop the events before this.
    pub(super) expiring: Option<Time>,
}

/// What was found of other nodes since the members last changed. Many stages ask the same.
#[derive(Default)]
pub(crate) struct Roll {
    revision: u64,
    streams: BTreeMap<(Name, Digest), Arc<Presence>>,
}

impl Presence {
    pub(super) fn of(cover: &Cover, cx: &mut Context) -> Self {
        if std::mem::replace(&mut cx.roll.revision, cx.children.revision()) != cx.roll.revision {
            cx.roll.streams.clear();
        }
        let mut all = Self::default();
        for (stream, suppliers) in cover.streams() {
            let key = (stream.clone(), suppliers.digest());
            let below = cx
                .roll
                .streams
                .get(&key)
                .cloned()
                .unwrap_or_else(|| Self::below(stream, suppliers, cx).into());
            all.absent.extend(below.absent.iter().cloned());
            all.is_any_present |= below.is_any_present;
            all.expiring = all.expiring.max(below.expiring);
            cx.roll.streams.insert(key, below);
            for own in suppliers.on(&cx.settings.name) {
                let stream = own.stored_name(stream);
                let is_present = !cx.stalled.contains(&stream) || cx.previews.contains_key(&stream);
                all.add((own.node.clone(), stream), is_present.then_some(cx.expiring));
            }
        }
        all
    }

    fn below(stream: &Name, suppliers: &Suppliers, cx: &Context) -> Self {
        let mut all = Self::default();
        for supplier in suppliers.iter().filter(|own| own.node != cx.settings.name) {
            let stream = supplier.stored_name(stream);
            let member =
                cx.children.member(&supplier.node).filter(|own| own.disk == supplier.disk.0);
            let member =
                member.filter(|own| !own.stalled.iter().any(|stalled| **stalled == *stream));
            all.add(
                (supplier.node.clone(), stream),
                member.map(|own| own.expiring.map(Time::from_micros)),
            );
        }
        all
    }

    /// `present` holds what the input's journal says of its expiry.
    fn add(&mut self, input: Input, present: Option<Option<Time>>) {
        match present {
            Some(expiring) => {
                (self.is_any_present, self.expiring) = (true, self.expiring.max(expiring))
            }
            None => self.absent.push(input),
        }
    }
}
