//! Which results must reach a sink in order.

use std::hash::Hash;

use fogcep_formats::Parcel;
use fogcep_model::Time;
use fogcep_model::rules::{Body, Rule};
use fogcep_proto::{message, results as pb};
use xxhash_rust::xxh3::Xxh3;

/// How the results of a rule belong together. Those of a rule without one each stand alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keying {
    /// So many of the first columns are the key.
    pub(crate) key_count: usize,
    /// Whether a result tells its key's state, and so outdates the earlier ones.
    pub(crate) is_state: bool,
    /// For an alarm, the column that says `raised` or `cleared`.
    pub(crate) alarm: Option<usize>,
    /// Whether the results say that the node in `missing` is away or back. That node is their key.
    pub(crate) is_about_node: bool,
}

message! { Keying as pb::Keying { key_count, is_state, alarm, is_about_node } }

impl Keying {
    /// Only sinks need this, so the results of a rule that sends nothing go without.
    pub(crate) fn of(rule: &Rule) -> Option<Self> {
        let own = Self::new(rule, false);
        (!rule.sends.is_empty() && (own.key_count > 0 || own.is_state)).then_some(own)
    }

    pub(crate) fn new(rule: &Rule, is_about_node: bool) -> Self {
        let is_state = matches!(rule.body, Body::Alarm(_)) || rule.on_change.is_some();
        let alarm = rule.alarm_column().filter(|_| is_about_node || rule.tells_incidents());
        Self { key_count: rule.key_count(), is_state, alarm, is_about_node }
    }
}

/// A hash that is equal for the parcels that must stay in order. It is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u128);

/// A parcel, and what ties it to others.
pub(super) struct Letter {
    pub(super) parcel: Parcel,
    pub(super) keying: Option<Keying>,
    /// Whether it corrects or retracts an old result, and leaves its key's present state as it was.
    pub(super) is_past: bool,
}

impl Letter {
    pub(super) fn key(&self) -> Key {
        let (events, mut hasher) = (self.parcel.row().events, Xxh3::new());
        (&events.stream, self.parcel.earlier).hash(&mut hasher);
        match self.keying {
            Some(Keying { is_about_node: true, .. }) => self.parcel.row().missing.hash(&mut hasher),
            Some(Keying { key_count, .. }) => {
                events.values(0).iter().take(key_count).for_each(|value| value.hash(&mut hasher));
            }
            None => self.parcel.id.hash(&mut hasher),
        }
        Key(hasher.digest128())
    }

    /// Whether the results of its key each tell a state.
    pub(super) fn is_of_state(&self) -> bool {
        self.keying.is_some_and(|keying| keying.is_state)
    }

    /// Whether it outdates all earlier results of its key, and not only those of its own id.
    pub(super) fn tells_state(&self) -> bool {
        self.is_of_state() && !self.is_past
    }

    /// Whether it is too old to be sent at that time of day.
    pub(super) fn has_expired(&self, time: Time) -> bool {
        self.parcel.expires.is_some_and(|expires| expires <= time)
    }
}
