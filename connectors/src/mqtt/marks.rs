//! Gives a node's own results their mark again, where MQTT 3.1.1 has lost it.
//!
//! A sink and an inlet of one broker share this memory. It holds only results that the inlet is
//! subscribed to, and only until they are back.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};

use fogcep_formats::{Header, RULE_HEADER, topic_matches};

use super::Publication;
use super::packets::Version;
use crate::Message;

/// Beyond this many different results that have not come back, all are forgotten.
const MAX_AWAITED: usize = 65_536;

#[derive(Clone, Default)]
pub(super) struct Marks(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The inlet's filters, and whether its connection drops headers.
    filters: Vec<String>,
    is_dropping: bool,
    /// For each topic and payload, its mark and how many such messages are on their way.
    awaited: BTreeMap<u64, (Header, usize)>,
}

impl Marks {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }

    /// The inlet subscribes to these filters.
    pub(super) fn listen(&self, filters: &[String], version: Version) {
        let mut state = self.state();
        (state.filters, state.is_dropping) = (filters.into(), version == Version::V311);
    }

    /// Whether the inlet subscribes to that topic.
    pub(super) fn hears(&self, topic: &str) -> bool {
        self.state().filters.iter().any(|filter| topic_matches(filter, topic))
    }

    /// Remembers the mark of a message that is about to be sent, if it will come back without it.
    pub(super) fn remember(&self, sent: &Publication, version: Version) {
        let State { filters, is_dropping, awaited } = &mut *self.state();
        if (*is_dropping || version == Version::V311)
            && let Some(mark) = sent.headers.iter().find(|header| header.0 == RULE_HEADER)
            && filters.iter().any(|filter| topic_matches(filter, &sent.topic))
        {
            if awaited.len() == MAX_AWAITED {
                awaited.clear();
            }
            let entry = awaited.entry(digest(&sent.topic, &sent.payload));
            entry.or_insert_with(|| (mark.clone(), 0)).1 += 1;
        }
    }

    /// Marks a message that this node has sent.
    pub(super) fn restore(&self, message: &mut Message) {
        let awaited = &mut self.state().awaited;
        let key = (!awaited.is_empty()).then(|| digest(&message.topic, &message.payload));
        let Some((key, (mark, count))) = key.and_then(|key| awaited.remove_entry(&key)) else {
            return;
        };
        message.headers.get_or_insert_default().push(mark.clone());
        awaited.extend((count > 1).then_some((key, (mark, count - 1))));
    }
}

fn digest(topic: &str, payload: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (topic, payload).hash(&mut hasher);
    hasher.finish()
}
