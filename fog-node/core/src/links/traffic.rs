//! Counts what crosses each child's link.

use std::collections::BTreeMap;

use fogcep_model::Time;
use fogcep_proto::LinkReport;

use super::Children;
use crate::LinkId;

#[derive(Default)]
pub(crate) struct Traffic(BTreeMap<LinkId, Counts>);

struct Counts {
    opened: Time,
    received_bytes: u64,
    sent_bytes: u64,
}

impl Traffic {
    pub(crate) fn open(&mut self, link: LinkId, now: Time) {
        self.0.insert(link, Counts { opened: now, received_bytes: 0, sent_bytes: 0 });
    }

    pub(crate) fn close(&mut self, link: LinkId) {
        self.0.remove(&link);
    }

    pub(crate) fn count_received(&mut self, link: LinkId, bytes: usize) {
        self.0.entry(link).and_modify(|counts| counts.received_bytes += bytes as u64);
    }

    pub(crate) fn count_sent(&mut self, link: LinkId, bytes: usize) {
        self.0.entry(link).and_modify(|counts| counts.sent_bytes += bytes as u64);
    }

    pub(crate) fn report(&self, children: &Children, now: Time) -> Vec<LinkReport> {
        let report = |(child, link): (&str, LinkId)| {
            let &Counts { opened, received_bytes, sent_bytes } = self.0.get(&link)?;
            let age_seconds = (now - opened).seconds() as u64;
            Some(LinkReport { child: child.into(), received_bytes, sent_bytes, age_seconds })
        };
        children.attached().filter_map(report).collect()
    }
}
