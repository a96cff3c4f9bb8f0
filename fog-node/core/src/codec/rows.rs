//! Encodes a few events bit by bit, which is how a quiet link sends them.
//!
//! Each stream has a set bit, its number and its count of events. Each event has its time, origin,
//! ordinal and fields. A clear bit and the watermark end the batch.

use fogcep_model::columns::{Batch, EventId, Events, Origin};
use fogcep_model::{Malformed, Time};

use super::Layout;
use super::bits::{BitReader, BitWriter, width};
use super::track::Track;

/// Beyond these sizes, columns are faster and compress as well.
const MAX_EVENTS: usize = 64;
pub(super) const MAX_BYTES: usize = 8 << 10;

/// What both ends remember of the rows so far. It holds nothing until there is one.
#[derive(Default)]
pub(super) struct Rows {
    /// Each stream of the layout gets an entry with its first event.
    streams: Vec<Option<Stream>>,
}

struct Stream {
    origin: Origin,
    skipped_width: u32,
    /// There is one track for each column that is sent.
    tracks: Vec<(usize, Track)>,
}

impl Rows {
    /// Whether the batch can be written this way.
    pub(super) fn take(batch: &Batch, layout: &Layout) -> bool {
        let is_plain = |events: &Events| {
            let expected = &layout.streams[layout.number(events)].columns;
            (events.columns.iter().zip(expected).zip(&*events.fields)).all(
                |((own, expected), f)| {
                    own.is_absent() == expected.is_absent()
                        && (own.is_absent() || Track::takes(&f.ty))
                },
            )
        };
        batch.len() <= MAX_EVENTS
            && batch.size_bytes() <= MAX_BYTES
            && batch.streams.iter().all(|events| events.is_empty() || is_plain(events))
    }

    /// Writes a batch whose watermark advances from `position` to `until`.
    pub(super) fn write(
        &mut self,
        batch: &Batch,
        (position, until): (Time, Time),
        layout: &Layout,
        out: &mut BitWriter,
    ) {
        for events in batch.streams.iter().filter(|events| !events.is_empty()) {
            let number = layout.number(events);
            out.flag(true);
            out.choice(number, layout.streams.len());
            out.count(events.len() - 1);
            self.stream(number, layout).write(events, position, &layout.origins, out);
        }
        out.flag(false);
        out.time(until, latest(batch, position));
    }

    pub(super) fn read(
        &mut self,
        position: Time,
        layout: &Layout,
        input: &mut BitReader,
    ) -> Result<Batch, Malformed> {
        let mut batch = Batch::empty(position);
        while input.flag()? {
            let (number, count) = (input.choice(layout.streams.len())?, input.count()? + 1);
            if count > MAX_EVENTS - batch.len() {
                return Err(Malformed);
            }
            let (stream, mut events) =
                (self.stream(number, layout), layout.streams[number].clone());
            for _ in 0..count {
                stream.read_event(&mut events, position, &layout.origins, input)?;
            }
            batch.streams.push(events);
        }
        batch.until = input.time(latest(&batch, position))?;
        Ok(batch)
    }

    fn stream(&mut self, number: usize, layout: &Layout) -> &mut Stream {
        self.streams.resize_with(layout.streams.len(), || None);
        self.streams[number].get_or_insert_with(|| {
            let columns = layout.streams[number].columns.iter().enumerate();
            let sent = columns.filter(|(_, column)| !column.is_absent());
            Stream {
                origin: layout.origins.first().copied().unwrap_or_default(),
                skipped_width: 0,
                tracks: sent.map(|(field, _)| (field, Track::new())).collect(),
            }
        })
    }
}

fn latest(batch: &Batch, position: Time) -> Time {
    batch.last_time().map_or(position, |last| last.max(position))
}

/// The ordinal of an event after `before`, if none between them was left out.
fn next_ordinal(before: Option<EventId>, time: Time, origin: Origin) -> u32 {
    let sibling = before.filter(|before| before.time == time && before.origin == origin);
    sibling.map_or(0, |before| before.ordinal.wrapping_add(1))
}

impl Stream {
    fn write(&mut self, events: &Events, position: Time, known: &[Origin], out: &mut BitWriter) {
        for row in 0..events.len() {
            let before = row.checked_sub(1).map(|before| events.id(before));
            let EventId { time, origin, ordinal } = events.id(row);
            out.time(time, before.map_or(position, |before| before.time));
            if out.flag(origin != self.origin) {
                let number = known.binary_search(&origin).unwrap_or(known.len());
                out.choice(number, known.len() + 1);
                if number == known.len() {
                    out.bytes(origin.name().as_bytes());
                }
                self.origin = origin;
            }
            let skipped = ordinal.wrapping_sub(next_ordinal(before, time, origin)).into();
            out.number(skipped, std::mem::replace(&mut self.skipped_width, width(skipped)));
            for (field, track) in &mut self.tracks {
                track.write(&events.value(row, *field), time, out);
            }
        }
    }

    fn read_event(
        &mut self,
        events: &mut Events,
        position: Time,
        known: &[Origin],
        input: &mut BitReader,
    ) -> Result<(), Malformed> {
        let before = events.len().checked_sub(1).map(|before| events.id(before));
        let time = input.time(before.map_or(position, |before| before.time))?;
        if input.flag()? {
            self.origin = match known.get(input.choice(known.len() + 1)?) {
                Some(&origin) => origin,
                None => Origin::new(str::from_utf8(&input.bytes()?).map_err(|_| Malformed)?),
            };
        }
        let skipped = input.number(self.skipped_width)?;
        self.skipped_width = width(skipped);
        let skipped = u32::try_from(skipped).map_err(|_| Malformed)?;
        let ordinal = next_ordinal(before, time, self.origin).wrapping_add(skipped);
        events.push_id(EventId { time, origin: self.origin, ordinal });
        for (field, track) in &mut self.tracks {
            events.columns[*field].push(&track.read(&events.fields[*field].ty, time, input)?);
        }
        Ok(())
    }
}
