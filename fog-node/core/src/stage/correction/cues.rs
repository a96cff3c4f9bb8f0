//! Makes a correction safe for a receiver that goes by the last message about a key.

use fogcep_model::Time;

use super::compare::Word;
use crate::result_log::{AlarmChange, Cue};

/// A correction of one key whose results each tell its state.
pub(super) struct StateCorrection<'a> {
    pub(super) words: &'a mut Vec<Word>,
    /// The latest of the replayed results that stood before.
    pub(super) former: Option<&'a Word>,
    /// The latest that stands now, as a word that repeats it.
    pub(super) present: Option<Word>,
}

impl StateCorrection<'_> {
    pub(super) fn cue_on_change(self) {
        let Self { words, former, present } = self;
        words.iter_mut().for_each(|word| word.verdict.cue = Some(Cue::Past));
        let Some(last) = words.last() else { return };
        let is_same =
            former.map(|own| &own.row.values) == present.as_ref().map(|own| &own.row.values);
        words.extend(present.filter(|present| present.row.id != last.row.id));
        let last = words.last_mut().expect("there was one");
        last.verdict.cue = Some(if is_same { Cue::Restated } else { Cue::Present });
    }

    /// `column` says what has happened to the alarm, whose results are complete until `now`.
    pub(super) fn cue_alarm(self, column: usize, now: Time) {
        let Self { words, former, present } = self;
        let change = |word: &Word| AlarmChange::of(&word.row.values[column]);
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return };
        // Without a result in the span, the alarm is as it was before the first word.
        let is_open_after = |latest: Option<&Word>| {
            latest.map_or(change(first) != AlarmChange::Raised, |own| change(own).leaves_open())
        };
        let (was_open, is_open) = (is_open_after(former), is_open_after(present.as_ref()));
        let is_misleading = last.stands() && change(last).leaves_open() != is_open;
        let present_id = present.as_ref().map(|present| present.row.id);
        words.extend(present.filter(|_| is_misleading));

        // An alarm that stays open pages nobody again. Otherwise new incidents are told in order.
        let (mut told_open, mut began, mut told) = (was_open, now, Vec::new());
        for (number, word) in words.iter_mut().enumerate() {
            let is_turn = match change(word) {
                AlarmChange::Raised => !told_open && word.previous.is_none(),
                AlarmChange::Reminder => false,
                AlarmChange::Cleared => told_open,
            };
            let cue = if is_turn && word.stands() && !(was_open && is_open) {
                told_open = !told_open;
                began = if told_open { word.row.time } else { began };
                told.push(number);
                Cue::Bygone(now - began)
            } else if Some(word.row.id) == present_id {
                Cue::Restated
            } else {
                Cue::Past
            };
            (word.verdict.cue, word.verdict.alarm_is_open) = (Some(cue), Some(is_open));
        }
        let turning = if told_open != is_open {
            let is_false_alarm =
                |word: &Word| !word.stands() && change(word) == AlarmChange::Raised;
            let false_alarm = words.iter().rposition(is_false_alarm);
            false_alarm.filter(|_| !is_open && told.is_empty()).or(Some(words.len() - 1))
        } else if is_open {
            told.last().copied()
        } else {
            told.first().copied().filter(|_| was_open)
        };
        turning.into_iter().for_each(|number| words[number].verdict.cue = Some(Cue::Present));
    }
}
