//! The ticks of a `SCHEDULE`.
//!
//! A local time that the clocks skip ticks at the jump, and one that they repeat ticks the first
//! time. Ticks that fall on one instant are one.

use fogcep_model::columns::{EventId, Events, Origin};
use fogcep_model::rules::Cron;
use fogcep_model::{Duration, Name, Time};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use crate::calendar::{first_instant, local, zone_named};

/// The most ticks that one batch may span.
pub(super) const MAX_TICKS_PER_BATCH: usize = 1_000_000;

/// The calendar repeats within this many years, so a schedule with no tick in them has none.
const SEARCHED_YEARS: i16 = 40;

pub(super) struct Schedule {
    pub(super) stream: usize,
    cron: Cron,
    zone: TimeZone,
    /// This is [`Time::MAX`] if there is no next tick, and before [`Schedule::start_at`].
    pub(super) next_tick: Time,
    pub(super) ticks_in_batch: usize,
}

impl Schedule {
    pub(super) fn new(stream: usize, cron: Cron, zone: Option<&Name>) -> Self {
        Self { stream, cron, zone: zone_named(zone), next_tick: Time::MAX, ticks_in_batch: 0 }
    }

    pub(super) fn start_at(&mut self, time: Time) {
        self.next_tick = self.first_from(time).unwrap_or(Time::MAX);
    }

    /// Appends the ticks before `until`, but no more than the batch may span.
    pub(super) fn tick(&mut self, until: Time, ticks: &mut Events) {
        while self.next_tick < until && self.ticks_in_batch < MAX_TICKS_PER_BATCH {
            ticks.push_id(EventId { time: self.next_tick, origin: Origin::default(), ordinal: 0 });
            self.ticks_in_batch += 1;
            self.start_at(self.next_tick.next());
        }
    }

    /// The first tick that is not before `time`.
    fn first_from(&self, time: Time) -> Option<Time> {
        // If the clocks jump at `time` itself, the local times that they skip are still to come.
        let after = local(&self.zone, time - Duration::from_micros(1))?;
        let dates = std::iter::successors(Some(after.date()), |date| date.tomorrow().ok());
        dates
            .take_while(|date| date.year() - after.year() <= SEARCHED_YEARS)
            .filter(|&date| self.ticks_on(date))
            .flat_map(|date| self.local_ticks(date, after))
            .filter_map(|tick| first_instant(&self.zone, tick))
            .find(|&tick| tick >= time)
    }

    fn ticks_on(&self, date: Date) -> bool {
        let Cron { days, months, weekdays, either_day, .. } = self.cron;
        let day = days >> date.day() & 1 == 1;
        let weekday = weekdays >> date.weekday().to_sunday_zero_offset() & 1 == 1;
        months >> date.month() & 1 == 1 && if either_day { day || weekday } else { day && weekday }
    }

    fn local_ticks(&self, date: Date, after: DateTime) -> impl Iterator<Item = DateTime> {
        let Cron { hours, minutes, .. } = self.cron;
        let (first_hour, first_minute) =
            if date == after.date() { (after.hour(), after.minute() + 1) } else { (0, 0) };
        (first_hour..24).filter(move |hour| hours >> hour & 1 == 1).flat_map(move |hour| {
            let candidates = if hour == first_hour { first_minute..60 } else { 0..60 };
            let listed = candidates.filter(move |minute| minutes >> minute & 1 == 1);
            listed.map(move |minute| date.at(hour, minute, 0, 0))
        })
    }
}
