//! How one partition's alarm is raised and cleared.
//!
//! Only the trigger that could change the alarm is tested. A *hold* is the wait that `FOR` asks
//! for. It runs from the event at which the condition became true until an event at which it is
//! false, and starts afresh whenever the alarm changes. A silence is a hold that every event
//! restarts. Within one instant, events come first, then holds, and then reminders.

use fogcep_model::{Time, key};

use super::plan::{Change, Plan, Trigger};
use super::states::AlarmStates;
use crate::Overload;
use crate::input::Arrival;
use crate::output::Output;
use crate::state::{Cell, Slot, entry};
use crate::step::Step;

pub(super) struct Machine<'a> {
    pub(super) plan: &'a Plan,
    pub(super) states: &'a mut AlarmStates,
    pub(super) key_count: usize,
    pub(super) step: &'a Step<'a>,
    pub(super) output: &'a mut Output,
}

impl Machine<'_> {
    /// Takes an event that has passed `WHERE`.
    #[inline]
    pub(super) fn take(&mut self, arrival: &Arrival<'_>, event: &[Cell]) -> Result<(), Overload> {
        let Plan { raise, clear, kept, .. } = self.plan;
        let (time, key, rows) = (arrival.time, &event[..self.key_count], [event]);
        let env = self.step.env(time, &rows);
        let truth =
            |trigger: &Trigger| trigger.condition.as_ref()?.int(&env).map(|truth| truth == 1);
        if let Some(decided) = self.step.decided
            && (raise.is_silence() || truth(raise) == Some(false))
            && clear.as_ref().is_none_or(|own| own.hold.is_none() && truth(own) == Some(true))
        {
            decided.borrow_mut().push((key::encode(key), time));
        }
        let held = self.states.keys.find(key);
        let is_raised = held.is_some_and(|slot| self.states.raised[slot as usize]);
        let (trigger, is_true) = match clear {
            _ if !is_raised => (Some(raise), truth(raise)),
            Some(clear) => (Some(clear), truth(clear)),
            None if raise.is_silence() => (None, Some(true)),
            None => (None, truth(raise).map(|truth| !truth)),
        };
        let slot = match held {
            Some(slot) => slot,
            None if is_true == Some(true) || raise.is_silence() => self.states.open(key),
            None => return Ok(()),
        };
        self.states.latest.write(slot as usize, |latest| kept.copy(event, latest));
        if let Some(silence) = self.plan.lasting_silence() {
            *entry(&mut self.states.silences, slot) = Some((time, silence.hold_end(&env)));
        }
        if self.plan.awaits_silence(false) || self.plan.awaits_silence(true) {
            *entry(&mut self.states.heard, slot) = Some(arrival.events.id(arrival.row));
        }

        let is_holding = self.states.holds.deadline(slot) < Time::MAX;
        match (trigger.filter(|trigger| trigger.hold.is_some()), is_true) {
            (Some(trigger), _) if trigger.is_silence() => {
                self.hold(slot, time, trigger.hold_end(&env))
            }
            (Some(trigger), Some(true)) if !is_holding => {
                self.hold(slot, time, trigger.hold_end(&env))
            }
            (Some(_), Some(true)) | (_, None) => {}
            (_, Some(false)) => self.hold(slot, time, Time::MAX),
            (None, Some(true)) if is_raised => {
                self.give(Change::Cleared, slot, time, Some(arrival))?;
                self.states.lower(slot);
                self.hold(
                    slot,
                    time,
                    if raise.is_silence() { raise.hold_end(&env) } else { Time::MAX },
                );
            }
            (None, Some(true)) => {
                self.states.since[slot as usize] = time;
                self.raise(slot, time, Some(arrival))?;
            }
        }
        Ok(())
    }

    /// Takes backfill that has passed `WHERE`, if it is the latest of its key.
    pub(super) fn take_late(
        &mut self,
        arrival: &Arrival<'_>,
        event: &[Cell],
    ) -> Result<(), Overload> {
        if let Some(slot) = self.states.keys.find(&event[..self.key_count]) {
            let latest = self.states.heard.get(slot as usize).copied().flatten();
            if latest >= Some(arrival.events.id(arrival.row)) {
                return Ok(());
            }
            // The alarm was raised during a gap or by an earlier version of the rule. The key's
            // events may always come late, so a late one must be able to clear it.
            if self.states.raised[slot as usize] {
                self.states.latest.write(slot as usize, |own| self.plan.kept.copy(event, own));
                self.give(Change::Cleared, slot, self.step.from, None)?;
                self.states.lower(slot);
            }
        }
        self.take(arrival, event)
    }

    /// Restarts the partition's hold, or stops it if `end` is never. A partition that is then
    /// neither raised nor holding is forgotten, unless an `EXPECT` row may need its latest event.
    #[inline]
    fn hold(&mut self, slot: Slot, start: Time, end: Time) {
        if !self.states.raised[slot as usize] {
            if end == Time::MAX && !self.plan.expects {
                return self.states.close(slot);
            }
            self.states.since[slot as usize] = start;
        }
        self.states.holds.set(slot, end);
    }

    fn raise(
        &mut self,
        slot: Slot,
        time: Time,
        cause: Option<&Arrival<'_>>,
    ) -> Result<(), Overload> {
        self.states.raised[slot as usize] = true;
        if let Some(every) = self.plan.remind {
            self.states.reminders.set(slot, time + every);
        }
        if !self.plan.raise.is_silence() {
            self.await_silence(slot, time);
        }
        self.give(Change::Raised, slot, time, cause)
    }

    /// Starts the hold for the silence since the latest event, which may be long enough already.
    fn await_silence(&mut self, slot: Slot, now: Time) {
        if let Some(&Some((heard, end))) = self.states.silences.get(slot as usize) {
            self.hold(slot, heard, end.max(now));
        }
    }

    /// Runs the timers before `until`.
    #[inline]
    pub(super) fn advance(&mut self, until: Time) -> Result<(), Overload> {
        match self.states.next_deadline() {
            Some(deadline) if deadline < until => self.run_timers(until),
            _ => Ok(()),
        }
    }

    fn run_timers(&mut self, until: Time) -> Result<(), Overload> {
        while let Some(first) = self.states.next_deadline().filter(|&first| first < until) {
            if let Some((time, slot)) = self.states.holds.pop_before(first.next()) {
                let is_raised = self.states.raised[slot as usize];
                if self.plan.awaits_silence(is_raised)
                    && self.states.postpone(slot, time, self.step.outages)
                {
                    continue;
                }
                if is_raised {
                    self.give(Change::Cleared, slot, time, None)?;
                    self.states.lower(slot);
                    if self.plan.raise.is_silence() {
                        self.await_silence(slot, time);
                    } else {
                        self.states.close(slot);
                    }
                } else {
                    self.raise(slot, time, None)?;
                }
            } else if let Some((time, slot)) = self.states.reminders.pop_before(first.next()) {
                self.states.reminders.set(slot, self.plan.remind.map_or(Time::MAX, |d| time + d));
                self.give(Change::Reminder, slot, time, None)?;
            }
        }
        Ok(())
    }

    /// Counts a key of the `EXPECT` table as heard at `time`. `event` holds nothing but the key.
    /// The key's row in the table is visible from `seen_from` on.
    pub(super) fn expect(&mut self, time: Time, event: &[Cell], seen_from: Time) {
        let key = &event[..self.key_count];
        let slot = self.states.keys.find(key).unwrap_or_else(|| {
            let slot = self.states.open(key);
            self.states.latest.write(slot as usize, |latest| self.plan.kept.copy(event, latest));
            slot
        });
        if !self.states.raised[slot as usize] {
            let mut latest = event.to_vec();
            self.plan.kept.put_back(self.states.latest.get(slot as usize), &mut latest);
            let end = self.plan.raise.hold_end(&self.step.env(seen_from, &[&latest]));
            self.hold(slot, time, (end - (seen_from - time)).max(seen_from));
        }
    }

    /// Sets the timers of the raised alarms that an earlier version of the rule has left.
    pub(super) fn adopt(&mut self, time: Time, event: &mut [Cell]) {
        for slot in 0..self.states.raised.len() as Slot {
            let reminder = match (self.plan.remind, self.states.reminders.deadline(slot)) {
                (Some(every), planned) => planned.clamp(time, time + every),
                (None, _) => Time::MAX,
            };
            self.states.reminders.set(slot, reminder);
            if let Some(silence) = self.plan.clear.as_ref().filter(|clear| clear.is_silence()) {
                self.plan.kept.put_back(self.states.latest.get(slot as usize), event);
                event[..self.key_count].clone_from_slice(self.states.keys.key(slot));
                self.states.holds.set(slot, silence.hold_end(&self.step.env(time, &[event])));
            }
        }
    }

    fn give(
        &mut self,
        change: Change,
        slot: Slot,
        time: Time,
        cause: Option<&Arrival<'_>>,
    ) -> Result<(), Overload> {
        let identity = cause.map_or(change.identity(), |own| own.identify(change.identity()));
        let AlarmStates { keys, latest, since, .. } = &*self.states;
        let partition = (keys.key(slot), latest.get(slot as usize), since[slot as usize]);
        self.plan.give((change, time, identity), partition, self.step, self.output)
    }
}
