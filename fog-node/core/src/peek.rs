//! Lets the root look at a stream in any node's journal.
//!
//! A peek says where to read and a glimpse where to read on, so the node that answers keeps
//! nothing, and holds up no flow.

use std::collections::BTreeMap;

use fogcep_model::columns::Events;
use fogcep_model::{Duration, Time};
use fogcep_proto::Wire;
use fogcep_proto::{JournalPage, JournalQuery};
use fogcep_store::{Error, Journal, Read};

use super::Node;

/// A glimpse goes before data on its links, so its events take at most this much memory, unless
/// they are just one.
const MAX_GLIMPSE_BYTES: usize = 128 << 10;
/// How often one glimpse reads the journal on its way forward.
const MAX_READS: usize = 64;
/// A node that owes this many answers is not asked again, so a slow link does not fill with them.
const MAX_OWED: usize = 8;
/// An answer that has not come or not been taken in this time is forgotten.
const PATIENCE: Duration = Duration::from_seconds(30);

/// At the root: the peeks that are under way, by request.
#[derive(Default)]
pub(crate) struct Peeks {
    open: BTreeMap<u64, Open>,
    last_request: u64,
}

struct Open {
    node: String,
    asked: Time,
    answer: Option<JournalPage>,
}

impl Node {
    /// At the root: sends a peek to its node, and tells its number, unless that node owes too many
    /// answers.
    pub fn peek(&mut self, mut peek: JournalQuery) -> Option<u64> {
        let (now, Peeks { open, last_request }) = (self.cx.clock.steady(), &mut self.peeks);
        open.retain(|_, open| now < open.asked + PATIENCE);
        let owed = open.values().filter(|open| open.node == peek.node && open.answer.is_none());
        if owed.count() >= MAX_OWED {
            return None;
        }
        // An answer to the root's former self must not pass for a new one.
        *last_request = (*last_request + 1).max(now.micros() as u64);
        peek.request = *last_request;
        open.insert(peek.request, Open { node: peek.node.clone(), asked: now, answer: None });
        self.handle_peek(peek);
        Some(self.peeks.last_request)
    }

    /// Whether that peek has been answered.
    pub fn has_glimpse(&self, request: u64) -> bool {
        self.peeks.open.get(&request).is_some_and(|open| open.answer.is_some())
    }

    /// The answer to that peek, if it has come.
    pub fn take_glimpse(&mut self, request: u64) -> Option<JournalPage> {
        self.has_glimpse(request).then(|| self.peeks.open.remove(&request)?.answer)?
    }

    pub(crate) fn handle_peek(&mut self, peek: JournalQuery) {
        if *peek.node != *self.cx.settings.name {
            return self.send_below(&peek.node.clone(), peek.into());
        }
        let has_events_clock = self.settings().inlet.as_ref().is_some_and(|it| it.events_clock);
        let now = self.cx.clock.time().filter(|_| !has_events_clock);
        let glimpse = glimpse(&mut self.cx.journal, &peek, now).unwrap_or_else(|error| {
            JournalPage { failure: Some(error.to_string()), ..JournalPage::default() }
        });
        self.handle_glimpse(JournalPage { request: peek.request, node: peek.node, ..glimpse });
    }

    pub(crate) fn handle_glimpse(&mut self, glimpse: JournalPage) {
        if !self.cx.settings.uplinks.is_empty() {
            self.uplink.send(glimpse.into());
        } else if let Some(open) = self.peeks.open.get_mut(&glimpse.request)
            && open.node == glimpse.node
        {
            open.answer = Some(glimpse);
        }
    }
}

/// An instant, and how many of its events lie behind.
type Place = (Time, usize);

fn place_of(events: &Events, row: usize) -> Place {
    (events.times[row], row - events.count_before(events.times[row]))
}

pub(crate) fn glimpse(
    journal: &mut Journal,
    peek: &JournalQuery,
    now: Option<Time>,
) -> Result<JournalPage, Error> {
    let (mut time, mut skip) = match peek.from {
        Some(from) => (Time::from_micros(from), peek.skip as usize),
        None => start(journal, peek, now)?,
    };
    let (mut rows_left, mut bytes_left) = (peek.limit as usize, MAX_GLIMPSE_BYTES);
    let (mut parts, mut lost) = (Vec::new(), false);
    for _ in 0..MAX_READS {
        let Some(read) = journal.read(&peek.stream, time)? else { break };
        lost |= read.lost;
        if let Some(events) = read.events {
            let first = skip.min(events.count_before(time.next()));
            let mut part = events.select(first..events.len().min(first.saturating_add(rows_left)));
            while part.size_bytes() > bytes_left && part.len() > usize::from(parts.is_empty()) {
                part = part.select(0..part.len() / 2);
            }
            let end = first + part.len();
            rows_left -= part.len();
            bytes_left = bytes_left.saturating_sub(part.size_bytes());
            parts.extend((!part.is_empty()).then_some(part));
            if end < events.len() {
                (time, skip) = place_of(&events, end);
                break;
            }
        }
        (time, skip) = (read.until, 0);
    }
    Ok(JournalPage {
        events: parts.to_wire(),
        from: time.micros(),
        skip: skip as u64,
        more: time < journal.watermark(&peek.stream),
        lost,
        ..JournalPage::default()
    })
}

/// Where a first peek begins. Under a clock of events there is no `now`.
fn start(journal: &mut Journal, peek: &JournalQuery, now: Option<Time>) -> Result<Place, Error> {
    let now = now.unwrap_or_else(|| journal.end(&peek.stream));
    let floor = (peek.since.map_or(Time::MIN, |since| now - Duration::from_micros(since)), 0);
    let Some(mut wanted) = peek.last.map(|last| last as usize) else { return Ok(floor) };
    let mut start = (journal.watermark(&peek.stream), 0);
    while wanted > 0
        && start > floor
        && let Some(earlier) = journal.run_before(&peek.stream, start.0)
    {
        start = (earlier, 0);
        if let Some(Read { events: Some(events), .. }) = journal.read(&peek.stream, earlier)? {
            if wanted < events.len() {
                start = place_of(&events, events.len() - wanted);
            }
            wanted = wanted.saturating_sub(events.len());
        }
    }
    Ok(start.max(floor))
}

#[cfg(test)]
mod tests {
    use fogcep_model::columns::{EventId, Origin};
    use fogcep_model::{Field, Type, Value};
    use fogcep_plan::DiskId;
    use fogcep_store::{Limits, MemoryDisk};

    use super::*;

    const EVENTS: i64 = 30_000;

    /// Numbered events, 700 in each second, in several segments and the tail.
    fn journal() -> Journal {
        let limits = Limits { tail_bytes: 200 << 10, age: None, ..Limits::default() };
        let mut journal =
            Journal::open(Box::new(MemoryDisk::default()), limits, DiskId(1)).unwrap();
        for second in 0..=EVENTS / 700 {
            let field = Field { name: "n".into(), ty: Type::Int };
            let (mut events, time) =
                (Events::new("s".into(), [field].into()), Time::from_seconds(second));
            for n in second * 700..EVENTS.min(second * 700 + 700) {
                events.push(
                    EventId { time, origin: Origin::new("gate"), ordinal: 0 },
                    &[Value::Int(n)],
                );
            }
            journal.append(events);
            journal.advance(&"s".into(), time.next(), false);
            journal.commit(time).unwrap();
        }
        journal
    }

    fn read_all(journal: &mut Journal, mut peek: JournalQuery) -> Vec<Value> {
        let mut numbers = Vec::new();
        loop {
            let glimpse = glimpse(journal, &peek, None).unwrap();
            let parts: Vec<Events> = Wire::from_wire(glimpse.events.clone()).unwrap();
            assert!(parts.iter().map(Events::len).sum::<usize>() <= peek.limit as usize);
            assert!(parts.iter().map(Events::size_bytes).sum::<usize>() <= MAX_GLIMPSE_BYTES);
            numbers.extend(
                parts.iter().flat_map(|part| (0..part.len()).map(|row| part.value(row, 0))),
            );
            if !glimpse.more {
                return numbers;
            }
            (peek.from, peek.skip) = (Some(glimpse.from), glimpse.skip);
        }
    }

    #[test]
    fn glimpses_give_each_event_once_from_wherever_they_begin() {
        let mut journal = journal();
        for (since_seconds, last, limit, first) in [
            (None, None, 333, 0),
            (None, None, u32::MAX, 0),
            (None, Some(0), 1, EVENTS),
            (None, Some(10), 3, EVENTS - 10),
            (None, Some(20_001), 5000, EVENTS - 20_001),
            (None, Some(u32::MAX), 5000, 0),
            (Some(3), None, 1000, 40 * 700),
            (Some(3), Some(9000), 1000, 40 * 700),
        ] {
            let since = since_seconds.map(|seconds| Duration::from_seconds(seconds).micros());
            let peek =
                JournalQuery { stream: "s".into(), since, last, limit, ..JournalQuery::default() };
            let expected = Vec::from_iter((first..EVENTS).map(Value::Int));
            assert!(read_all(&mut journal, peek.clone()) == expected, "{peek:?}");
        }
    }
}
