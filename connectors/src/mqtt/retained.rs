//! Recognises the retained messages that MQTT 3.1.1 sends again whenever a subscription is renewed.
//!
//! These repeats look just like the retained messages of an earlier subscription that the session
//! still holds. So a *fence* message is published before the renewal. The broker queues the fence
//! behind the earlier messages, and ahead of the repeats.

use std::time::{SystemTime, UNIX_EPOCH};

use fogcep_formats::topic_matches;

use crate::Message;

#[derive(Default)]
pub(super) struct Repeats {
    /// The filters whose retained messages are repeats now.
    renewed: Vec<String>,
    /// Each fence that is on its way, and the filters that are renewed behind it.
    fences: Vec<(String, Vec<String>)>,
}

impl Repeats {
    /// The fence to publish before these filters are subscribed to again, if one is needed.
    pub(super) fn expect(&mut self, renewed: Vec<String>) -> Option<String> {
        if renewed.is_empty() && self.renewed.is_empty() && self.fences.is_empty() {
            return None;
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let fence = format!("fence {}", now.as_nanos());
        self.fences.push((fence.clone(), renewed));
        Some(fence)
    }

    pub(super) fn handle_marker(&mut self, payload: &[u8]) {
        if let Some(place) = self.fences.iter().position(|(fence, _)| fence.as_bytes() == payload) {
            self.renewed = std::mem::take(&mut self.fences[place].1);
            self.fences.drain(..=place);
        }
    }

    pub(super) fn includes(&self, message: &Message) -> bool {
        message.retained && self.renewed.iter().any(|filter| topic_matches(filter, &message.topic))
    }
}
