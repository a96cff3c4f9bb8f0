//! Turns the records of one message into events, and limits the memory that those may take.

use fogcep_model::columns::{EventId, Events};
use fogcep_model::rules::{PathStep, Raw};
use fogcep_model::{Time, Type, Value};

use super::decoded::{self, NodeFields};
use super::fields::{Fields, FlatRecord};
use crate::json::{Json, Kind};
use crate::mapping::{Mapping, OwnTime};
use crate::record::{Delivery, Record, TIME_NAMES, message_text, utf8_lines};
use crate::refusal::{Cause, Refusal};
use crate::spelling::NumberStyle;

/// Every event may copy its message's outer fields, so a small message can expand greatly.
pub const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// A reject counts as this many bytes, because formatting and keeping its reason is costly.
pub(super) const REJECT_BYTES: usize = 1 << 10;

/// Receives a message's events and refusals, and decides each event's time.
pub trait Collector {
    /// How much memory the events of one message may take.
    #[inline]
    fn limit_bytes(&self) -> usize {
        MAX_EXPANDED_BYTES
    }
    /// Whether an event from 1970 would be put down to a device's clock, and take its arrival time.
    fn mends_clocks(&self) -> bool {
        false
    }
    /// The columns to which an event's fields are appended before [`Collector::admit`] is called.
    fn events(&mut self) -> &mut Events;
    /// Completes the appended event with its own time or its arrival, or refuses both.
    fn admit(
        &mut self,
        mapping: &Mapping,
        own: OwnTime,
        arrival: Option<Time>,
    ) -> Result<(), Refusal>;
    /// Notes a record that gave no event.
    fn refuse(&mut self, refusal: Refusal);
    /// Takes back the events that were admitted last, because their message is refused whole.
    fn withdraw(&mut self, count: usize) {
        let events = self.events();
        events.truncate(events.len() - count);
    }
    /// Learns which bytes caused the refusals since the last call, and how many events they also gave.
    fn blame(&mut self, _part: &[u8], _accepted: usize) {}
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
    pub(super) mapping: &'a Mapping,
    arrival: Option<Time>,
    collector: &'a mut S,
    used_bytes: usize,
    admitted: usize,
    refused: usize,
    /// The records that were only counted, because the message was over its limit by then.
    unread: usize,
}

impl<'a, S: Collector> Emitter<'a, S> {
    /// Lets `unpack` emit the records of one message, and returns how many bytes they took.
    pub(super) fn run(
        mapping: &'a mut Mapping,
        arrival: Option<Time>,
        collector: &'a mut S,
        unpack: impl FnOnce(&mut Self) -> Step,
    ) -> usize {
        if let Some(arrival) = arrival {
            mapping.zone.set_near(arrival);
        }
        let mut emitter =
            Self { mapping, arrival, collector, used_bytes: 0, admitted: 0, refused: 0, unread: 0 };
        let step = unpack(&mut emitter);
        if emitter.is_over_limit() {
            emitter.refuse_whole();
        } else if let Err(Stop(mut refusal)) = step {
            if let Cause::OverLimit { records } = &mut refusal.cause {
                emitter.collector.withdraw(emitter.admitted);
                *records += emitter.admitted;
            }
            emitter.collector.refuse(refusal);
            emitter.used_bytes += REJECT_BYTES;
        }
        emitter.used_bytes
    }

    /// A part of a message must not pass for all of it, so none of its events stays.
    #[cold]
    fn refuse_whole(&mut self) {
        self.collector.withdraw(self.admitted);
        let records = self.admitted + self.unread;
        let all = records + self.refused;
        let limit = self.collector.limit_bytes() >> 20;
        let reason = format!("the message's {all} events are over the limit, {limit} MiB");
        self.collector.refuse(Refusal { reason, cause: Cause::OverLimit { records } });
    }

    /// Lets `unpack` emit the records of a part that could be a message by itself.
    #[inline]
    pub(super) fn part(&mut self, part: &[u8], unpack: impl FnOnce(&mut Self) -> Step) -> Step {
        let (admitted, refused) = (self.admitted, self.refused);
        unpack(self)?;
        if self.refused > refused {
            self.collector.blame(part, self.admitted - admitted);
        }
        Ok(())
    }

    /// Does the same for an element of a batch. Only an object reads the same by itself.
    #[inline]
    pub(super) fn element(&mut self, json: Json, unpack: impl FnOnce(&mut Self) -> Step) -> Step {
        match json.kind() {
            Kind::Object => self.part(json.source().as_bytes(), unpack),
            _ => unpack(self),
        }
    }

    pub(super) fn event(&mut self, record: &impl Record) -> Step {
        self.checked_event(record, || Ok(()))
    }

    /// Emits an element of `EACH`. `alone` is the same without the values around it.
    pub(super) fn each_event(&mut self, element: &impl Record, alone: &impl Record) -> Step {
        let paths = &self.mapping.paths;
        self.checked_event(element, || paths.require_own_field(element, alone))
    }

    /// Emits a record that passes `WHERE` and then the check.
    #[inline(always)]
    fn checked_event(
        &mut self,
        record: &impl Record,
        check: impl FnOnce() -> Result<(), Refusal>,
    ) -> Step {
        if !self.has_room_for(0) {
            return Ok(());
        }
        let mapping = self.mapping;
        mapping.paths.sight_for_filter(record);
        match mapping.accepts(record) {
            Ok(true) => mapping.paths.sight_for_event(record),
            Ok(false) => return self.spend(size_of::<EventId>()),
            Err(refusal) => return self.refuse(refusal),
        }
        let append = || mapping.append(record, self.collector.events());
        let fields = check().and_then(|()| mapping.zone.ignoring_folds(append));
        let event = fields.map(|bytes| match (mapping.time(record), self.arrival) {
            (Ok(None), None) if mapping.intake.time.is_none() => (self.named_time(record), bytes),
            // A clock that was never set counts from the device's start, through the day numbers.
            (Err(Refusal { cause: Cause::Ambiguous, .. }), _) if self.collector.mends_clocks() => {
                (mapping.time_in(record, &mapping.zone.counting_seconds()), bytes)
            }
            (own, _) => (own, bytes),
        });
        self.deliver(event)
    }

    /// Emits a row that [`write_event`](crate::write_event) wrote, without applying `FROM` clauses.
    pub(super) fn decoded(&mut self, row: Json, own: &NodeFields) -> Step {
        match own.accept(self.mapping, row) {
            Ok(true) => {}
            Ok(false) => return self.spend(size_of::<EventId>()),
            Err(refusal) => return self.refuse(refusal),
        }
        let event = decoded::append(self.mapping, row, own, self.collector.events());
        self.deliver(event.map(|(time, bytes)| (Ok(Some(time)), bytes)))
    }

    /// Completes the event whose fields were just appended, or removes those fields again.
    #[inline(always)]
    fn deliver(&mut self, event: Result<(OwnTime, usize), Refusal>) -> Step {
        let admit =
            |(own, bytes)| self.collector.admit(self.mapping, own, self.arrival).map(|()| bytes);
        match event.and_then(admit) {
            Ok(bytes) => {
                self.admitted += 1;
                self.spend(size_of::<EventId>() + bytes)
            }
            Err(refusal) => {
                let events = self.collector.events();
                events.truncate(events.len());
                self.refuse(refusal)
            }
        }
    }

    /// Finds a field such as `ts`, which stands in for the arrival of a message read from a file.
    fn named_time(&self, record: &impl Record) -> OwnTime {
        for name in TIME_NAMES {
            let path = Raw::Path(vec![PathStep::Member(name.into())]);
            let value = record.read(&path, &Type::Time, &self.mapping.zone);
            if let Value::Time(time) = value.map_err(|misfit| Refusal::misfit("time", &misfit))? {
                return Ok(Some(time));
            }
        }
        Ok(None)
    }

    /// Refuses one event, and goes on with the message.
    pub(super) fn refuse(&mut self, refusal: impl Into<Refusal>) -> Step {
        if !self.has_room_for(0) {
            return Ok(());
        }
        self.collector.refuse(refusal.into());
        self.refused += 1;
        self.spend(REJECT_BYTES)
    }

    /// Refuses a record, unless `WHERE` shows that it is not of this stream.
    pub(super) fn refuse_own(&mut self, record: &impl Record, refusal: impl Into<Refusal>) -> Step {
        if !self.has_room_for(0) {
            return Ok(());
        }
        match self.mapping.accepts(record) {
            Ok(false) => self.spend(size_of::<EventId>()),
            _ => self.refuse(refusal),
        }
    }

    /// Emits an event for each line in which `parse` finds fields.
    pub(super) fn lines(
        &mut self,
        delivery: &Delivery,
        fields: &mut Fields,
        style: Option<NumberStyle>,
        mut parse: impl FnMut(&str, &mut Fields) -> Result<(), Refusal>,
    ) -> Step {
        let all = utf8_lines(delivery.payload)?;
        let lines = all.split(|&byte| byte == b'\n');
        let is_one = !all.trim_ascii_end().contains(&b'\n');
        for (number, payload) in (1..).zip(lines) {
            fields.clear();
            let text = message_text(payload).map_err(Refusal::from);
            let parsed = text.and_then(|text| parse(&text, fields));
            let delivery = &Delivery { payload, ..*delivery };
            self.part(payload, |out| match parsed {
                Ok(()) if fields.is_empty() => Ok(()),
                Ok(()) => out.event(&FlatRecord { delivery, fields, style }),
                Err(refusal) if is_one => out.refuse(refusal),
                Err(refusal) => out.refuse(refusal.on_line(number)),
            })?;
        }
        Ok(())
    }

    /// Counts the work that one record takes. Without room the record is counted, and the caller
    /// must pass over it.
    #[inline]
    pub(super) fn has_room_for(&mut self, bytes: usize) -> bool {
        self.used_bytes = self.used_bytes.saturating_add(bytes);
        self.unread += usize::from(self.is_over_limit());
        !self.is_over_limit()
    }

    /// Counts work that is no record's, and ends the message once it is over its limit.
    #[inline]
    pub(super) fn charge(&mut self, bytes: usize) -> Step {
        self.used_bytes += bytes;
        if self.is_over_limit() { Err("the message is over its limit".into()) } else { Ok(()) }
    }

    /// Counts a record's memory. A message goes on beyond its limit, so that its records are counted.
    #[inline]
    fn spend(&mut self, bytes: usize) -> Step {
        self.used_bytes += bytes;
        Ok(())
    }

    #[inline]
    fn is_over_limit(&self) -> bool {
        self.used_bytes > self.collector.limit_bytes()
    }
}
