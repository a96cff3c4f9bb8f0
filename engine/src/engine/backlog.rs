//! The input of a pipeline that does not take each batch as it comes.

use fogcep_model::Time;
use fogcep_model::columns::Events;
use fogcep_model::rules::{Program, Source};

/// Events that wait for a pipeline, by stream.
pub(super) struct Backlog {
    /// The streams are sorted by name.
    waiting: Vec<Events>,
    /// For each stream, how many of its first events have been taken.
    taken: Vec<usize>,
    due: Vec<Events>,
}

impl Backlog {
    pub(super) fn new(program: &Program) -> Self {
        let fed = program.streams.iter().filter(|s| !matches!(s.source, Source::Schedule { .. }));
        let waiting: Vec<_> = fed.map(|s| Events::new(s.name.clone(), s.fields.clone())).collect();
        Self { taken: vec![0; waiting.len()], due: waiting.clone(), waiting }
    }

    /// Keeps a copy of the events, if their stream is wanted.
    pub(super) fn add(&mut self, events: &Events) {
        let Ok(stream) = self.waiting.binary_search_by(|own| own.stream.cmp(&events.stream)) else {
            return;
        };
        let (waiting, taken) = (&mut self.waiting[stream], &mut self.taken[stream]);
        let follows = waiting.times.last().zip(events.times.first()).is_none_or(|(a, b)| a < b);
        if !follows {
            // These events are backfill, which may repeat events that wait already.
            *waiting = waiting.select(std::mem::take(taken)..waiting.len());
            waiting.append(events);
            waiting.sort();
            let is_first = |&row: &usize| row == 0 || waiting.id(row) != waiting.id(row - 1);
            *waiting = waiting.select((0..waiting.len()).filter(is_first));
        } else {
            waiting.append(events);
        }
    }

    pub(super) fn first_time(&self) -> Option<Time> {
        let firsts = self.waiting.iter().zip(&self.taken);
        firsts.filter_map(|(events, &taken)| events.times.get(taken).copied()).min()
    }

    /// Removes and returns the events before `until`.
    pub(super) fn take_before(&mut self, until: Time) -> &[Events] {
        let streams = self.waiting.iter_mut().zip(&mut self.taken).zip(&mut self.due);
        for ((waiting, taken), due) in streams {
            let count = waiting.times[*taken..].iter().take_while(|&&time| time < until).count();
            due.truncate(0);
            due.extend(waiting, *taken..*taken + count);
            *taken += count;
            if *taken == waiting.len() {
                waiting.truncate(0);
                *taken = 0;
            } else if *taken > 4096 && *taken > waiting.len() / 2 {
                *waiting = waiting.select(std::mem::take(taken)..waiting.len());
            }
        }
        &self.due
    }

    /// Copies the events that wait.
    pub(super) fn waiting(&self) -> impl Iterator<Item = Events> {
        let streams = self.waiting.iter().zip(&self.taken);
        streams
            .map(|(events, &taken)| events.select(taken..events.len()))
            .filter(|own| !own.is_empty())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.waiting.iter().map(Events::size_bytes).sum()
    }
}
