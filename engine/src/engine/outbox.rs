//! Results that wait to be drained.

use fogcep_model::columns::Results;
use fogcep_model::rules::Program;

pub(super) struct Outbox {
    /// Each rule's results, by its place in the program.
    results: Vec<Results>,
    /// The rules that have results.
    filled: Vec<usize>,
}

impl Outbox {
    pub(super) fn new(program: &Program) -> Self {
        let results = program.rules.iter().map(|rule| Results::new(rule)).collect();
        Self { results, filled: Vec::new() }
    }

    /// Takes a rule's next results. If none wait, they are swapped in and not copied.
    pub(super) fn add(&mut self, rule: usize, results: &mut Results) {
        let own = &mut self.results[rule];
        if own.ids.is_empty() {
            std::mem::swap(own, results);
            self.filled.push(rule);
        } else {
            own.extend(results, 0..results.ids.len());
        }
    }

    /// Hands over each rule's results, in the program's order, and then clears what is left.
    pub(super) fn drain(&mut self, mut take: impl FnMut(&mut Results)) {
        self.filled.sort_unstable();
        for rule in self.filled.drain(..) {
            take(&mut self.results[rule]);
            self.results[rule].clear();
        }
    }
}
