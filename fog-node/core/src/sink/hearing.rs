//! Which words of the result log a `SEND` clause passes on, and in what form.
//!
//! A receiver that gets each result's id and status keeps a *ledger*, and can take any word. Any other
//! takes each message for news, so it must not get one that repeats an alert or a command.

use fogcep_formats::{Audience, Medium, Parcel, ResultRow, Status};
use fogcep_model::rules::{Delivery, Send, TemplatePart};
use fogcep_model::{Duration, Time, Value};

use super::key::Letter;
use crate::result_log::{AlarmChange, Cue, ResultBatch};

/// A body that is sent to MQTT may work a valve, so a late or corrected one must be this recent.
const COMMANDS_WITHIN: Duration = Duration::from_seconds(5 * 60);

/// The form in which a word reaches a sink.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    AsItIs,
    /// With its key's present state: in an alarm's column `alarm`, and otherwise in all columns.
    AsState,
    /// Through `RETRACT BODY`.
    Retracting,
    /// As a retraction that cannot be put in words, but keeps its result from being retried.
    Mute,
}

/// One `SEND` clause, and a batch of its rule's results.
pub(super) struct Hearing<'a> {
    audience: &'a Audience,
    batch: &'a ResultBatch,
    clause: usize,
    send: &'a Send,
    /// What its templates show, unless it sends whole results.
    shown: Option<Vec<TemplatePart>>,
    cue: Option<Cue>,
    alarm_is_open: Option<bool>,
    uncovered: &'a [Value],
}

impl<'a> Hearing<'a> {
    pub(super) fn new(audience: &'a Audience, batch: &'a ResultBatch, clause: usize) -> Self {
        let (send, verdict) = (&batch.sends[clause], &batch.verdict);
        let is_alarm = batch.keying.is_some_and(|keying| keying.alarm.is_some());
        let (cue, alarm_is_open, uncovered) = match &verdict.overlay {
            Some(own) if send.delivery != Delivery::Final => {
                (own.cue, is_alarm.then_some(own.alarm_is_open), &own.uncovered[..])
            }
            _ => (verdict.cue, verdict.alarm_is_open, &[][..]),
        };
        let shown = audience.shown(send, &batch.events.fields);
        Self { audience, batch, clause, send, shown, cue, alarm_is_open, uncovered }
    }

    /// How the sink hears the word in that row, if it does.
    pub(super) fn form(&self, row: usize) -> Option<Form> {
        let verdict = &self.batch.verdict;
        let is_tentative = verdict.status == Status::Provisional
            || (self.is_retraction() && verdict.revision == 0);
        if is_tentative && self.send.delivery == Delivery::Final {
            return None;
        }
        match (self.cue.filter(|_| !self.keeps_ledger()), self.batch.alarm_change(row)) {
            (Some(Cue::Present), Some(_)) if !self.is_retraction() => Some(Form::AsState),
            (Some(Cue::Present), Some(_)) if self.shows_alarm_but_no_status() => {
                Some(Form::AsState)
            }
            (Some(Cue::Present), None)
                if !self.uncovered.is_empty() && !self.shows(TemplatePart::Status) =>
            {
                Some(Form::AsState)
            }
            (Some(Cue::Past), None) => None,
            // A false alarm is taken back once, and not while another is open.
            (Some(Cue::Past), Some(change)) if self.is_retraction() => {
                let is_due = change == AlarmChange::Raised && self.alarm_is_open == Some(false);
                self.retraction(row).filter(|_| is_due)
            }
            _ if self.is_retraction() => self.retraction(row),
            (Some(Cue::Past | Cue::Restated), _) => None,
            (Some(Cue::Present | Cue::Bygone(_)), _) => Some(Form::AsItIs),
            (None, _) => (!self.follows_a_word() || self.is_news(row)).then_some(Form::AsItIs),
        }
    }

    fn retraction(&self, row: usize) -> Option<Form> {
        match () {
            () if self.send.retract_body.is_some() && self.audience.takes_body() => {
                Some(Form::Retracting)
            }
            () if self.shows(TemplatePart::Status) => Some(Form::AsItIs),
            // An alarm's dead letter may still be its key's state, under another id.
            () => self.batch.alarm_change(row).is_none().then_some(Form::Mute),
        }
    }

    /// Whether a word differs from the last under its id, as far as the receiver can tell.
    fn is_news(&self, row: usize) -> bool {
        let ResultBatch { events, verdict, previous, .. } = self.batch;
        let previous = previous.as_ref().unwrap_or(events);
        let confirms = verdict.settles && previous.values(row) == events.values(row);
        match () {
            () if matches!(self.cue, Some(Cue::Present | Cue::Restated)) => true,
            () if confirms && self.send.delivery == Delivery::First => false,
            () if self.shown.is_none() || self.alarm_is_open.is_some() => true,
            () => {
                let now = self.batch.row(row);
                let status = if verdict.settles { Status::Provisional } else { Status::Final };
                let revision = now.revision.saturating_sub(1);
                let before = ResultRow { events: previous, status, revision, ..now };
                let [before, now] = [before, now].map(|it| self.audience.wording(&self.parcel(it)));
                now.is_none() || now != before
            }
        }
    }

    /// Packs a word in the form that it was found to have.
    pub(super) fn letter(&self, row: usize, form: Form) -> Letter {
        let ResultBatch { events, verdict, previous, keying, .. } = self.batch;
        let mut parcel = self.parcel(self.batch.row(row));
        let is_changed = previous.as_ref().is_some_and(|it| it.values(row) != events.values(row));
        parcel.corrects =
            self.is_retraction() || (self.follows_a_word() && (is_changed || !verdict.settles));
        let speaks_for_itself = !parcel.corrects && matches!(self.cue, None | Some(Cue::Present));
        parcel.alarm_is_open = self.alarm_is_open.filter(|_| !speaks_for_itself);
        parcel.expires = self.expiry(row, &parcel);
        match (form, keying.and_then(|keying| keying.alarm), self.alarm_is_open) {
            (Form::Retracting, ..) => parcel.set_body(self.send.retract_body.clone()),
            (Form::AsState, Some(column), Some(is_open)) => {
                parcel.set_value(column, if is_open { "raised" } else { "cleared" }.into());
            }
            (Form::AsState, ..) => {
                (0..).zip(self.uncovered).for_each(|(at, own)| parcel.set_value(at, own.clone()));
            }
            _ => {}
        }
        let is_past = self.cue.map_or(self.is_retraction(), |cue| cue == Cue::Past);
        Letter { parcel, keying: *keying, is_past }
    }

    /// When the word becomes too old to be sent.
    fn expiry(&self, row: usize, parcel: &Parcel) -> Option<Time> {
        let verdict = &self.batch.verdict;
        let is_command = self.audience.medium == Medium::Mqtt && self.shown.is_some();
        let is_delayed = verdict.late || verdict.revision > 0 || parcel.corrects;
        // A state that is left out would never come, since the rule gives it only once.
        let is_state = self.cue.is_none()
            && self.batch.keying.is_some_and(|own| own.alarm.is_none() && own.is_state);
        let by_default = (is_command && is_delayed && !is_state).then_some(COMMANDS_WITHIN);
        let within = self.send.within.or(by_default)?;
        match (self.cue, self.batch.alarm_change(row)) {
            (Some(Cue::Present), _) => None,
            (None, Some(AlarmChange::Raised | AlarmChange::Cleared)) if !parcel.corrects => None,
            // An incident is told whole or not at all, so the time of its delivery must not count.
            (Some(Cue::Bygone(age)), _) if !self.keeps_ledger() => {
                (age > within + verdict.lag).then_some(Time::MIN)
            }
            _ => Some(self.batch.events.times[row] + verdict.lag + within),
        }
    }

    fn parcel(&self, result: ResultRow) -> Parcel {
        Parcel::new(result, &self.batch.sends, self.clause)
    }

    fn is_retraction(&self) -> bool {
        self.batch.verdict.status == Status::Retracted
    }

    /// Whether the clause has passed on an earlier word under the same id, which still stands.
    fn follows_a_word(&self) -> bool {
        match self.batch.verdict.settles {
            true => self.send.delivery != Delivery::Final,
            false => self.batch.previous.is_some(),
        }
    }

    fn shows(&self, part: TemplatePart) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.contains(&part))
    }

    fn shows_alarm_but_no_status(&self) -> bool {
        let column = self.batch.keying.and_then(|keying| keying.alarm);
        column.is_some_and(|column| self.shows(TemplatePart::Column(column)))
            && !self.shows(TemplatePart::Status)
    }

    /// A mail pages its reader whatever it shows. `SEND ALL` asks for every status.
    fn keeps_ledger(&self) -> bool {
        let tells_words_apart = self.audience.medium != Medium::Mail
            && (self.shows(TemplatePart::Id) || self.shows(TemplatePart::Revision));
        self.shows(TemplatePart::Status)
            && (tells_words_apart || self.send.delivery == Delivery::All)
    }
}
