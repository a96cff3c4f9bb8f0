//! Compares the results that a replay gives for one key with those that stand, and says what to correct.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fogcep_formats::Status;
use fogcep_model::columns::ResultId;
use fogcep_model::rules::{ExprKind, Rule};
use fogcep_model::{Name, Time, Value};

use super::cues::StateCorrection;
use crate::result_log::Verdict;

/// One result.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::stage) struct Row {
    pub(in crate::stage) id: ResultId,
    pub(in crate::stage) time: Time,
    pub(in crate::stage) values: Vec<Value>,
}

/// Something that the result log says, or is to say, under a result's id.
#[derive(Clone)]
pub(in crate::stage) struct Word {
    pub(in crate::stage) row: Row,
    pub(in crate::stage) verdict: Verdict,
    /// What stood under the id before.
    pub(in crate::stage) previous: Option<Row>,
}

impl Word {
    pub(super) fn stands(&self) -> bool {
        self.verdict.status == Status::Final
    }
}

/// The results of one key of one rule, before and after a replay.
#[derive(Default)]
pub(super) struct Ledger {
    /// The last word under each id, with its place in the log.
    given: BTreeMap<ResultId, (usize, Word)>,
    words: usize,
    pub(super) replayed: Vec<Row>,
}

/// What a replay changes about one key of one rule.
#[derive(Default)]
pub(in crate::stage) struct Correction {
    pub(in crate::stage) words: Vec<Word>,
    /// The rules that read these results get each changed instant anew.
    pub(in crate::stage) withdrawn: Vec<Row>,
    pub(in crate::stage) added: Vec<Row>,
}

/// What a comparison must know besides the results.
pub(super) struct Terms<'a> {
    pub(super) rule: &'a Rule,
    /// The results in this span were replayed.
    pub(super) span: Range<Time>,
    /// The replay lacked events that the stage once had, and so cannot refute the results here.
    pub(super) blind: &'a [Range<Time>],
    /// A new result before this time is late.
    pub(super) published: Time,
    /// The nodes whose input a result of that time may lack.
    pub(super) missing: &'a dyn Fn(Time) -> Vec<Name>,
}

impl Ledger {
    /// Takes the log's next word about this key.
    pub(super) fn read(&mut self, row: Row, verdict: &Verdict) {
        if verdict.status != Status::Provisional {
            self.words += 1;
            let word = Word { row, verdict: verdict.clone(), previous: None };
            self.given.insert(word.row.id, (self.words, word));
        }
    }

    /// The last words under all ids.
    pub(super) fn given(&self) -> impl Iterator<Item = &Word> {
        self.given.values().map(|(_, word)| word)
    }

    /// The latest result that stands before that time.
    fn last_before(&self, time: Time) -> Option<&Word> {
        let earlier = self.given.values().filter(|(_, word)| word.stands() && word.row.time < time);
        earlier.max_by_key(|(place, word)| (word.row.time, *place)).map(|(_, word)| word)
    }

    /// Whether a replay from that time on takes back every result that the ledger knows to stand.
    pub(super) fn is_emptied(&self, from: Time) -> bool {
        self.replayed.is_empty()
            && self.given().any(Word::stands)
            && self.last_before(from).is_none()
    }

    pub(super) fn compare(&self, terms: &Terms) -> Correction {
        let mut old = Vec::from_iter(self.given.values());
        old.retain(|(_, word)| word.stands() && terms.span.contains(&word.row.time));
        old.sort_by_key(|(place, word)| (word.row.time, *place));
        let old = Vec::from_iter(old.into_iter().map(|(_, word)| word));
        let new = Vec::from_iter(self.replayed.iter().filter(|row| terms.span.contains(&row.time)));
        let alarm = Alarm::of(terms.rule);
        let partners = pair(&old, &new, alarm);

        let is_blind = |row: &Row| terms.blind.iter().any(|span| span.contains(&row.time));
        let revised = |word: &Word, row: &Row, status| {
            let (revision, missing) = (word.verdict.revision + 1, (terms.missing)(row.time));
            let verdict =
                Verdict { status, revision, late: word.verdict.late, missing, ..Verdict::PLAIN };
            Word {
                row: Row { id: word.row.id, ..row.clone() },
                verdict,
                previous: Some(word.row.clone()),
            }
        };
        // A result that stays must still say so if the replay has found a gap that may affect it.
        let kept = |word: &Word| {
            let marked = revised(word, &word.row, Status::Final);
            let is_news = !terms.blind.is_empty()
                && marked.verdict.missing.len() > word.verdict.missing.len();
            if is_news { (marked, true) } else { (word.clone(), false) }
        };

        let (mut retractions, mut standing) = (Vec::new(), Vec::new());
        let paired = BTreeSet::from_iter(partners.iter().flatten());
        for (_, word) in old.iter().enumerate().filter(|(number, _)| !paired.contains(number)) {
            match is_blind(&word.row) {
                true => standing.push(kept(word)),
                false => retractions.push(revised(word, &word.row, Status::Retracted)),
            }
        }
        for (row, partner) in new.iter().zip(&partners) {
            standing.push(match partner.map(|number| old[number]) {
                Some(word) if is_same(&word.row, row) || is_blind(&word.row) => kept(word),
                Some(word) => (revised(word, row, Status::Final), true),
                None => (self.first_word(row, terms), true),
            });
        }
        standing.sort_by_key(|(word, _)| word.row.time);

        let news = standing.iter().filter(|(_, is_news)| *is_news).map(|(word, _)| word.clone());
        let mut words = Vec::from_iter(retractions.into_iter().chain(news));
        let changed = words.iter().filter(|word| {
            word.verdict.status == Status::Retracted || word.previous.as_ref() != Some(&word.row)
        });
        let changed = changed.flat_map(|word| word.previous.iter().chain([&word.row]));
        let instants = BTreeSet::from_iter(changed.map(|row| row.time));
        let rows = |word: &Word| instants.contains(&word.row.time).then(|| word.row.clone());
        let withdrawn = old.iter().filter_map(|word| rows(word)).collect();
        let added = standing.iter().filter_map(|(word, _)| rows(word)).collect();

        // The key of an `ON CHANGE` rule may fall back on a result that was not replayed.
        let earlier = self.last_before(terms.span.start).filter(|_| alarm.is_none());
        let present = standing.last().map(|(word, _)| word).or(earlier);
        let present = present.map(|word| revised(word, &word.row, Status::Final));
        let state = StateCorrection { words: &mut words, former: old.last().copied(), present };
        match alarm {
            Some(Alarm(column)) => state.cue_alarm(column, terms.published),
            None if terms.rule.on_change.is_some() => state.cue_on_change(),
            None => {}
        }
        Correction { words, withdrawn, added }
    }

    /// The word that gives a result which does not stand yet.
    fn first_word(&self, row: &Row, terms: &Terms) -> Word {
        let mut row = row.clone();
        // An alarm that a correction moved has kept its id, which then belongs to another time.
        while self.given.get(&row.id).is_some_and(|(_, word)| word.stands()) {
            row.id.0 = row.id.0.wrapping_add(1);
        }
        let revision = self.given.get(&row.id).map_or(0, |(_, word)| word.verdict.revision + 1);
        let (late, missing) = (row.time < terms.published, (terms.missing)(row.time));
        Word { row, verdict: Verdict { revision, late, missing, ..Verdict::PLAIN }, previous: None }
    }
}

fn is_same(one: &Row, other: &Row) -> bool {
    one.time == other.time && one.values == other.values
}

/// For each new result, the old one that it takes the place of.
fn pair(old: &[&Word], new: &[&Row], alarm: Option<Alarm>) -> Vec<Option<usize>> {
    let mut free = BTreeMap::from_iter(old.iter().enumerate().map(|(n, word)| (word.row.id, n)));
    let mut partners = Vec::from_iter(new.iter().map(|row| free.remove(&row.id)));
    let Some(alarm) = alarm else { return partners };

    // An alarm's id depends on its time. It is the same incident if a late event moves its start or
    // its end, so it keeps its ids, and nobody is paged again.
    let old = Vec::from_iter(old.iter().map(|word| &word.row));
    let mut pair = |(earlier, later): (usize, usize)| {
        if partners[later].is_none() {
            partners[later] = free.remove(&old[earlier].id);
        }
    };
    for (later, row) in new.iter().enumerate() {
        let same_time = old.partition_point(|own| own.time < row.time)
            ..old.partition_point(|own| own.time <= row.time);
        same_time
            .filter(|&earlier| is_same(old[earlier], row))
            .for_each(|earlier| pair((earlier, later)));
    }
    let before = alarm.incidents(&old);
    for now in alarm.incidents(new) {
        let first = before.partition_point(|own| own.until < now.from);
        for own in before[first..].iter().take_while(|own| own.from <= now.until) {
            own.raised
                .zip(now.raised)
                .into_iter()
                .chain(own.cleared.zip(now.cleared))
                .for_each(&mut pair);
        }
    }
    partners
}

/// The column in which an alarm's results say what has happened.
#[derive(Clone, Copy)]
struct Alarm(usize);

/// The results that open and close an alarm. Either may lie outside the span that is compared.
struct Incident {
    raised: Option<usize>,
    cleared: Option<usize>,
    from: Time,
    until: Time,
}

impl Alarm {
    fn of(rule: &Rule) -> Option<Self> {
        rule.values.iter().position(|value| value.kind == ExprKind::AlarmChange).map(Self)
    }

    fn raises(self, row: &Row) -> bool {
        row.values[self.0] == "raised".into()
    }

    fn clears(self, row: &Row) -> bool {
        row.values[self.0] == "cleared".into()
    }

    fn incidents(self, rows: &[&Row]) -> Vec<Incident> {
        let mut incidents: Vec<Incident> = Vec::new();
        for (number, row) in rows.iter().enumerate() {
            let raised = self.raises(row).then_some(number);
            if raised.is_some() || incidents.is_empty() {
                let from = if raised.is_some() { row.time } else { Time::MIN };
                incidents.push(Incident { raised, cleared: None, from, until: Time::MAX });
            }
            if let Some(last) = incidents.last_mut().filter(|_| self.clears(row)) {
                (last.cleared, last.until) = (Some(number), row.time);
            }
        }
        incidents
    }
}
