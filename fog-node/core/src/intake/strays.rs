//! Names the devices whose clocks cost them their events.

use std::collections::BTreeMap;

use fogcep_formats::Untimely;
use fogcep_model::rules::Stream;
use fogcep_model::{Duration, Name, Time};

use super::progress::clauses;
use super::tally::shortened;

/// How many devices are remembered. The one that was heard of least lately makes room.
const MAX_STRAYS: usize = 64;
/// How many of a stream's are named.
const MAX_NAMED: usize = 5;
/// A device is named for this long after its last untimely event.
const MEMORY: Duration = Duration::from_seconds(600);

/// By stream and device.
#[derive(Default)]
pub(super) struct Strays(BTreeMap<(Name, String), Stray>);

struct Stray {
    events: u64,
    /// How far its last event lay before its arrival. Negative if it lay after it.
    behind: Duration,
    /// By the steady clock.
    last_heard: Time,
}

impl Strays {
    pub(super) fn add(
        &mut self,
        stream: &Name,
        event: &Untimely,
        place: &str,
        arrival: Time,
        now: Time,
    ) {
        let who = match &event.device {
            Some(device) => {
                format!("the device with {} (from {})", shortened(device), shortened(place))
            }
            None => format!("a device (from {})", shortened(place)),
        };
        let key = (stream.clone(), who);
        let earlier = self.0.remove(&key).filter(|stray| now < stray.last_heard + MEMORY);
        if self.0.len() == MAX_STRAYS
            && let Some((stalest, _)) = self.0.iter().min_by_key(|(_, stray)| stray.last_heard)
        {
            self.0.remove(&stalest.clone());
        }
        let events = earlier.map_or(0, |stray| stray.events) + 1;
        self.0.insert(key, Stray { events, behind: arrival - event.time, last_heard: now });
    }

    /// In words, with the remedy. Those that lost the most come first.
    pub(super) fn problems(&self, stream: &Stream, now: Time) -> Vec<String> {
        let name = &stream.name;
        let mut strays: Vec<_> = self.0.iter().collect();
        strays.retain(|((own, _), stray)| own == name && now < stray.last_heard + MEMORY);
        strays.sort_by_key(|(_, stray)| std::cmp::Reverse(stray.events));
        let describe = |((_, who), stray): &(&(Name, String), &Stray)| {
            let (how, remedy) = if stray.behind > Duration::ZERO {
                ("trails", format!("raise the stream's LATE from {}, ", clauses(stream).late))
            } else {
                ("is ahead", String::new())
            };
            format!(
                "the clock of {who} {how} by {}, so `{name}` has refused {} of its events; set that \
                 clock, {remedy}check the stream's ZONE, or write TIME FROM … OR ARRIVAL",
                roughly(stray.behind),
                stray.events
            )
        };
        let mut problems: Vec<_> = strays.iter().take(MAX_NAMED).map(describe).collect();
        if strays.len() > MAX_NAMED {
            let more = strays.len() - MAX_NAMED;
            problems.push(format!("so it is with at least {more} more of the devices of `{name}`"));
        }
        problems
    }
}

fn roughly(duration: Duration) -> String {
    let seconds = duration.seconds().abs();
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    match units.iter().find(|(size, _)| seconds >= 2.0 * size) {
        Some((size, unit)) => format!("{:.0} {unit}", seconds / size),
        None => format!("{seconds:.1} s"),
    }
}
