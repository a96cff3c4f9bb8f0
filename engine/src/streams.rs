//! Where each stream's events lie in a step.

use fogcep_model::Name;
use fogcep_model::columns::{Events, Results};
use fogcep_model::rules::{Program, Source};
use foldhash::HashMap;

/// A pipeline's streams, its rules' own included, numbered in the order of their names.
pub(crate) struct Streams {
    numbers: HashMap<Name, usize>,
    /// For each stream, whether its events come from outside.
    is_fed: Vec<bool>,
    /// For each stream, its place in the step's input if it has one.
    places: Vec<Option<usize>>,
    /// For each stream, the ticks or results that the pipeline has made in this step.
    own: Vec<Results>,
    /// The streams that have events in this step.
    active: Vec<usize>,
}

impl Streams {
    pub(crate) fn new(program: &Program) -> Self {
        let declared = program.streams.iter().map(|stream| {
            (&stream.name, &stream.fields, !matches!(stream.source, Source::Schedule { .. }))
        });
        let of_rules = program.rules.iter().map(|rule| (&rule.name, &rule.fields, false));
        let mut all: Vec<_> = declared.chain(of_rules).collect();
        all.sort_by_key(|&(name, ..)| name);
        let empty = all.iter().map(|&(name, fields, _)| Events::new(name.clone(), fields.clone()));
        Self {
            numbers: all.iter().zip(0..).map(|(&(name, ..), n)| (name.clone(), n)).collect(),
            is_fed: all.iter().map(|&(.., is_fed)| is_fed).collect(),
            places: vec![None; all.len()],
            own: empty.map(|events| Results { events, ids: Vec::new() }).collect(),
            active: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.own.len()
    }

    pub(crate) fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    /// The stream's events in the step with that input.
    #[inline]
    pub(crate) fn events<'a>(&'a self, stream: usize, input: &'a [Events]) -> &'a Events {
        self.places[stream].map_or(&self.own[stream].events, |place| &input[place])
    }

    /// Notes that the events lie at that place in the input, if their stream is fed to this
    /// pipeline. Returns the stream's number.
    pub(crate) fn admit(&mut self, events: &Events, place: usize) -> Option<usize> {
        let stream = self.number(&events.stream).filter(|&stream| self.is_fed[stream])?;
        assert!(self.places[stream].is_none(), "a batch has one entry for a stream");
        self.places[stream] = Some(place);
        self.active.push(stream);
        Some(stream)
    }

    /// Lets `fill` give one of the pipeline's own streams its events. Returns how many events it
    /// got.
    #[inline]
    pub(crate) fn produce(&mut self, stream: usize, fill: impl FnOnce(&mut Results)) -> usize {
        fill(&mut self.own[stream]);
        let count = self.own[stream].events.len();
        if count > 0 {
            self.active.push(stream);
        }
        count
    }

    /// Ends a step. `deliver` is given each rule's results, and may keep them.
    pub(crate) fn clear(&mut self, deliver: &mut dyn FnMut(usize, &mut Results)) {
        for stream in self.active.drain(..) {
            self.places[stream] = None;
            let own = &mut self.own[stream];
            if !own.ids.is_empty() {
                deliver(stream, own);
            }
            own.clear();
        }
    }
}
