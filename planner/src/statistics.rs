//! What the origins have counted, and what they are asked to count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fogcep_model::Name;
use fogcep_model::rules::{Expr, Program, Stream};
use fogcep_plan::{Digest, Sample, Survey};

use crate::demand::Demand;
use crate::ways::{self, Nowhere, Part, Reduction};

/// An origin counts at most this many conditions on a stream. A rule beyond them is only filtered.
const MAX_CONDITIONS: usize = 256;
/// An origin counts the keys of at most this many sets of columns on a stream.
const MAX_KEY_SETS: usize = 8;

/// The latest sample of each stream from each origin.
#[derive(Debug, Default)]
pub struct Statistics {
    questions: BTreeMap<Name, Arc<Question>>,
    answers: BTreeMap<Name, BTreeMap<Name, (Arc<Question>, Sample)>>,
    pub(crate) is_assumed: bool,
}

#[derive(Debug)]
pub(crate) struct Question {
    id: u32,
    pub(crate) survey: Survey,
    /// The [`name`] of each of its conditions.
    pub(crate) conditions: Vec<u64>,
}

/// A hash that identifies a condition from one survey to the next.
pub(crate) fn name(condition: &Expr) -> u64 {
    Digest::of(condition).short()
}

impl Statistics {
    /// Assumes typical figures in place of samples, to explain rules that run nowhere yet.
    pub fn assumed() -> Self {
        Self { is_assumed: true, ..Self::default() }
    }

    /// Works out the surveys that planning the program needs, and tells whether they have changed.
    pub fn ask_about(&mut self, program: &Program) -> bool {
        let (mut needs, mut plain) = (BTreeMap::<Name, Needs>::new(), Vec::new());
        for rules in crate::cut::cut(program) {
            let part = program.part(&rules);
            let others = ways::others(&part, &Nowhere);
            let filtered = ways::filtered(&part);
            if others.is_empty() {
                plain.extend(ways::shared_takes(&filtered).cloned());
            } else {
                let parts = others.iter().chain([&filtered]).flatten();
                ways::walk(parts).for_each(|(part, _)| note(part, &mut needs));
            }
        }
        let question = |(stream, mut needs): (Name, Needs)| {
            let plain = plain.iter().filter(|take| take.stream.name == stream);
            needs.add(&Demand::union(plain.map(|take| &take.demand)));
            let fields =
                program.stream(&stream).filter(|own| own.intake().is_some())?.fields.clone();
            let (conditions, keys) =
                (needs.conditions, needs.keys.into_iter().take(MAX_KEY_SETS).collect());
            let survey = Survey { stream: stream.clone(), fields, conditions, keys };
            let conditions = survey.conditions.iter().map(name).collect();
            Some((stream, Arc::new(Question { id: survey.id(), survey, conditions })))
        };
        let ids = |own: &Self| Vec::from_iter(own.questions.values().map(|question| question.id));
        let before = ids(self);
        self.questions = needs.into_iter().filter_map(question).collect();
        self.answers.retain(|stream, _| self.questions.contains_key(stream));
        ids(self) != before
    }

    /// There is a survey for each stream on which some rule leaves the planner a choice.
    pub fn surveys(&self) -> impl Iterator<Item = &Survey> {
        self.questions.values().map(|question| &question.survey)
    }

    /// Takes an origin's sample, and tells whether it answers a current survey.
    pub fn record(&mut self, origin: &Name, sample: Sample) -> bool {
        let Some(question) = self.questions.values().find(|own| own.id == sample.survey) else {
            return false;
        };
        if sample.seconds.is_finite() && sample.seconds > 0.0 {
            let answers = self.answers.entry(question.survey.stream.clone()).or_default();
            answers.insert(origin.clone(), (question.clone(), sample));
        }
        true
    }

    pub(crate) fn answer(&self, stream: &str, origin: &str) -> Option<(&Question, &Sample)> {
        self.answers.get(stream)?.get(origin).map(|(question, sample)| (&**question, sample))
    }
}

/// What the planner wants to know of one stream.
#[derive(Default)]
struct Needs {
    conditions: Vec<Expr>,
    names: BTreeSet<u64>,
    keys: BTreeSet<Vec<usize>>,
}

impl Needs {
    fn add(&mut self, demand: &Demand) {
        for condition in demand.conditions().into_iter().flatten() {
            if self.conditions.len() < MAX_CONDITIONS && self.names.insert(name(&condition)) {
                self.conditions.push(condition);
            }
        }
    }
}

fn note(part: &Part, needs: &mut BTreeMap<Name, Needs>) {
    let mut add = |stream: &Stream, demands: &[Demand], keys: Option<&Vec<usize>>| {
        let needs = needs.entry(stream.name.clone()).or_default();
        demands.iter().for_each(|demand| needs.add(demand));
        needs.keys.extend(keys.cloned());
    };
    match part {
        Part::Take(take) => {
            let (more, keys) = match &take.reduction {
                None => (Vec::new(), None),
                Some(Reduction::NoChange { no_change, keys }) => {
                    (ways::changing_events(no_change).into(), Some(keys))
                }
                Some(Reduction::Match { keys, .. } | Reduction::Silence { keys, .. }) => {
                    (Vec::new(), Some(keys))
                }
                Some(Reduction::Slices { slicing, .. }) => (Vec::new(), Some(&slicing.keys)),
            };
            add(&take.stream, &[more, vec![take.demand.clone()]].concat(), keys);
        }
        Part::Pull(request, _) => {
            add(&request.stream, std::slice::from_ref(&request.demand), Some(&request.keys))
        }
        Part::Match(..) | Part::At(..) => {}
    }
}
