//! The records of one message to events, within the room that a message has.

use fogcep_model::columns::{EventId, Events};
use fogcep_model::rules::{PathStep, Raw};
use fogcep_model::{Time, Type, Value};

use super::decoded;
use super::fields::{Fields, FlatRecord};
use crate::json::Json;
use crate::record::{Delivery, Record, TIME_NAMES, message_text};
use crate::refusal::Refusal;
use crate::shape::{OwnTime, Shape};
use crate::spelling::Marks;

/// Every event may copy its message's own fields, so a small message can grow.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// What a reject counts for. Its reason is written and kept, which costs more than most events.
pub(super) const REJECT_BYTES: usize = 1 << 10;

/// Where a message's events go, and who decides their time.
pub(crate) trait Sink {
    /// An event's fields are appended to these columns before it is judged.
    fn events(&mut self) -> &mut Events;
    /// Gives that event its own time or its arrival, unless neither serves.
    fn admit(&mut self, shape: &Shape, own: OwnTime, arrival: Option<Time>) -> Result<(), Refusal>;
    fn refuse(&mut self, refusal: Refusal);
}

/// Why the rest of a message is refused.
pub(super) struct Stop(Refusal);

impl<T: Into<Refusal>> From<T> for Stop {
    fn from(refusal: T) -> Self {
        Self(refusal.into())
    }
}

pub(super) type Step = Result<(), Stop>;

pub(super) struct Emitter<'a, S> {
    pub(super) shape: &'a Shape,
    arrival: Option<Time>,
    sink: &'a mut S,
    used_bytes: usize,
}

impl<'a, S: Sink> Emitter<'a, S> {
    /// Lets `unpack` give the records of one message, and tells how many bytes they took.
    pub(super) fn run(
        shape: &'a mut Shape,
        arrival: Option<Time>,
        sink: &'a mut S,
        unpack: impl FnOnce(&mut Self) -> Step,
    ) -> usize {
        if let Some(arrival) = arrival {
            shape.zone.set_near(arrival);
        }
        let mut emitter = Self { shape, arrival, sink, used_bytes: 0 };
        if let Err(Stop(refusal)) = unpack(&mut emitter) {
            emitter.sink.refuse(refusal);
            emitter.used_bytes += REJECT_BYTES;
        }
        emitter.used_bytes
    }

    pub(super) fn event(&mut self, record: &impl Record) -> Step {
        let shape = self.shape;
        match shape.accepts(record) {
            Ok(true) => {}
            Ok(false) => return self.charge(size_of::<EventId>()),
            Err(refusal) => return self.refuse(refusal),
        }
        let fields = shape.append(record, self.sink.events());
        let event = fields.map(|bytes| match (shape.time(record), self.arrival) {
            (Ok(None), None) if shape.intake.time.is_none() => (self.named_time(record), bytes),
            (own, _) => (own, bytes),
        });
        self.deliver(event)
    }

    /// Gives the event of a row that [`write_event`](crate::write_event) wrote, past all `FROM`
    /// clauses.
    pub(super) fn decoded(&mut self, row: Json) -> Step {
        let event = decoded::append(self.shape, row, self.sink.events());
        self.deliver(event.map(|(time, bytes)| (Ok(Some(time)), bytes)))
    }

    /// Completes the event whose fields took so many bytes, or takes them back.
    #[inline(always)]
    fn deliver(&mut self, event: Result<(OwnTime, usize), Refusal>) -> Step {
        let admit = |(own, bytes)| self.sink.admit(self.shape, own, self.arrival).map(|()| bytes);
        match event.and_then(admit) {
            Ok(bytes) => self.charge(size_of::<EventId>() + bytes),
            Err(refusal) => {
                let events = self.sink.events();
                events.truncate(events.len());
                self.refuse(refusal)
            }
        }
    }

    /// A message in a file of its format has no arrival, but may have a field that stands for one.
    fn named_time(&self, record: &impl Record) -> OwnTime {
        for name in TIME_NAMES {
            let path = Raw::Path(vec![PathStep::Member(name.into())]);
            let value = record.read(&path, &Type::Time, &self.shape.zone);
            if let Value::Time(time) = value.map_err(|misfit| Refusal::misfit("time", &misfit))? {
                return Ok(Some(time));
            }
        }
        Ok(None)
    }

    /// Refuses one event, and goes on with the message.
    pub(super) fn refuse(&mut self, refusal: impl Into<Refusal>) -> Step {
        self.sink.refuse(refusal.into());
        self.charge(REJECT_BYTES)
    }

    /// Refuses a record, unless `WHERE` shows that it is not of this stream.
    pub(super) fn refuse_own(&mut self, record: &impl Record, refusal: impl Into<Refusal>) -> Step {
        match self.shape.accepts(record) {
            Ok(false) => self.charge(size_of::<EventId>()),
            _ => self.refuse(refusal),
        }
    }

    /// Gives an event for each line in which `parse` finds fields.
    pub(super) fn lines(
        &mut self,
        delivery: &Delivery,
        fields: &mut Fields,
        marks: Option<Marks>,
        mut parse: impl FnMut(&str, &mut Fields) -> Result<(), Refusal>,
    ) -> Step {
        let lines = delivery.payload.split(|&byte| byte == b'\n');
        let is_one = !delivery.payload.trim_ascii_end().contains(&b'\n');
        for (number, payload) in (1..).zip(lines) {
            fields.clear();
            let text = message_text(payload).map_err(Refusal::from);
            match text.and_then(|text| parse(text, fields)) {
                Ok(()) if fields.is_empty() => {}
                Ok(()) => {
                    let delivery = &Delivery { payload, ..*delivery };
                    self.event(&FlatRecord { delivery, fields, marks })?;
                }
                Err(refusal) if is_one => self.refuse(refusal)?,
                Err(refusal) => self.refuse(refusal.on_line(number))?,
            }
        }
        Ok(())
    }

    /// Counts memory or work against the message's room.
    #[inline]
    pub(super) fn charge(&mut self, bytes: usize) -> Step {
        self.used_bytes += bytes;
        match self.used_bytes {
            ..=MAX_EXPANDED_BYTES => Ok(()),
            _ => Err("the rest of a message whose events are over the limit, 16 MiB".into()),
        }
    }
}
