//! Compares the results that a replay gives for one key with those that stand, and says what to correct.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fogcep_formats::Status;
use fogcep_model::columns::ResultId;
use fogcep_model::rules::Rule;
use fogcep_model::{Name, Time, Value};

use super::cues::StateCorrection;
use super::detached::UsedId;
use super::pairing::{Alarm, Upstream, pair};
use crate::result_log::Verdict;

/// One result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl Row {
    fn says_the_same(&self, other: &Self) -> bool {
        self.time == other.time && self.values == other.values
    }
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
    /// The latest time that each id has had.
    furthest: BTreeMap<ResultId, Time>,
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
    pub(super) upstream: &'a Upstream,
    /// The results in this span were replayed.
    pub(super) span: Range<Time>,
    /// The replay lacked events that the stage once had, and so cannot refute the results here.
    pub(super) blind: &'a [Range<Time>],
    /// The stage's results are complete until this time, so a new one before it is late.
    pub(super) published: Time,
    /// Whether the key has had no late event. Its new results are then late only if they are out of order.
    pub(super) has_only_moved: bool,
    /// The nodes whose input a result of that time may lack.
    pub(super) missing: &'a dyn Fn(Time) -> Vec<Name>,
}

impl Ledger {
    /// Takes the log's next word about this key.
    pub(super) fn read(&mut self, row: Row, verdict: &Verdict) {
        if verdict.status != Status::Provisional {
            self.words += 1;
            let furthest = self.furthest.entry(row.id).or_insert(row.time);
            *furthest = row.time.max(*furthest);
            let word = Word { row, verdict: verdict.clone(), previous: None };
            self.given.insert(word.row.id, (self.words, word));
        }
    }

    pub(super) fn has(&self, id: ResultId) -> bool {
        self.given.contains_key(&id)
    }

    /// The ids that a key may give again from that time on, as that correction leaves them.
    pub(super) fn used_ids(&self, correction: &Correction, from: Time) -> Vec<UsedId> {
        let last_words = self.given().chain(&correction.words).map(|word| (word.row.id, word));
        let used = |(id, word): (ResultId, &Word)| {
            let time = self.furthest.get(&id).map_or(word.row.time, |&own| own.max(word.row.time));
            let (revision, stands) = (word.verdict.revision, word.stands());
            (time >= from && (!stands || word.row.time < time)).then_some(UsedId {
                id,
                time,
                revision,
                stands,
            })
        };
        BTreeMap::from_iter(last_words).into_iter().filter_map(used).collect()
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

    /// Whether the ledger knows of a result either before or after a replay from that time, but not both.
    pub(super) fn lacks_earlier(&self, from: Time) -> bool {
        self.replayed.is_empty() == self.given().any(Word::stands)
            && self.last_before(from).is_none()
    }

    pub(super) fn compare(&self, terms: &Terms) -> Correction {
        let mut old = Vec::from_iter(self.given.values());
        old.retain(|(_, word)| word.stands() && terms.span.contains(&word.row.time));
        old.sort_by_key(|(place, word)| (word.row.time, *place));
        let old = Vec::from_iter(old.into_iter().map(|(_, word)| word));
        let new = Vec::from_iter(self.replayed.iter().filter(|row| terms.span.contains(&row.time)));
        let alarm = Alarm::of(terms.rule).filter(|_| terms.rule.tells_incidents());
        let former = Vec::from_iter(old.iter().map(|word| &word.row));
        let partners = pair((&former, &new), terms.rule, terms.upstream);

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
                Some(word) if word.row.says_the_same(row) || is_blind(&word.row) => kept(word),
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

        // The new results of a key that has only moved may simply follow those of its home.
        let is_next = |word: &Word| word.verdict.revision == 0 && !word.verdict.late;
        let goes_on = terms.has_only_moved && words.iter().all(is_next);

        // The key of an `ON CHANGE` rule may fall back on a result that was not replayed.
        let earlier = self.last_before(terms.span.start).filter(|_| alarm.is_none());
        let present = standing.last().map(|(word, _)| word).or(earlier);
        let present = present.map(|word| revised(word, &word.row, Status::Final));
        let state =
            StateCorrection { words: &mut words, former: old.last().copied().or(earlier), present };
        match alarm {
            _ if goes_on => {}
            Some(Alarm(column)) => state.cue_alarm(column, terms.published),
            None if terms.rule.on_change.is_some() => state.cue_on_change(),
            None => {}
        }
        Correction { words, withdrawn, added }
    }

    /// The word that gives a result which does not stand yet.
    fn first_word(&self, row: &Row, terms: &Terms) -> Word {
        let mut row = row.clone();
        // A corrected result has kept its id, which then belongs to another time or content.
        while self.given.get(&row.id).is_some_and(|(_, word)| word.stands()) {
            row.id.0 = row.id.0.wrapping_add(1);
        }
        let revision = self.given.get(&row.id).map_or(0, |(_, word)| word.verdict.revision + 1);
        let late = match terms.has_only_moved {
            true => self.last_before(Time::MAX).is_some_and(|last| row.time < last.row.time),
            false => row.time < terms.published,
        };
        let missing = (terms.missing)(row.time);
        Word { row, verdict: Verdict { revision, late, missing, ..Verdict::PLAIN }, previous: None }
    }
}
