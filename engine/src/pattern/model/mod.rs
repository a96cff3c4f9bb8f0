//! A pattern, compiled against the buffers that hold its events.

mod formula;
mod goal;
pub(super) mod shape;

use std::sync::Arc;

use fogcep_model::rules::{
    self, Column, Comparison, Contiguity, Expr, ExprKind, Function, Pattern, Pick,
};
use fogcep_model::{Duration, Name};

pub(super) use self::formula::{Compiler, Formula, Inputs, Read, of_one_event};
pub(super) use self::goal::{Goal, Side};
use self::shape::Relations;
use super::set::Set;
pub(super) use super::store::Term;
use super::store::{Held, Lookup, Store, Wanted};
use crate::expr::contains;
use crate::setup::Setup;

/// What is known about a pattern's variables.
pub(crate) struct Model {
    pub(super) variables: Vec<Variable>,
    pub(super) window: Duration,
    pub(super) negated: Set,
    /// The positive variables without a quantifier. Mechanisms join these.
    pub(super) anchors: Set,
    /// If some step is strict, a buffer of all events for each of the pattern's streams, by name.
    pub(super) timelines: Vec<Source>,
}

pub(crate) struct Variable {
    /// The buffer of the events that meet the variable's local conditions.
    pub(super) buffer: usize,
    pub(super) stream: u32,
    /// The numbers of the key fields in that buffer.
    pub(super) keys: Vec<usize>,
    pub(super) is_repeated: bool,
    pub(super) contiguity: Contiguity,
    pub(super) between: Contiguity,
    /// The conditions that the buffer does not guarantee.
    pub(super) conditions: Vec<Condition>,
    pub(super) until: Option<Until>,
    pub(super) relations: Relations,
}

/// A buffer and its index by partition.
pub(crate) struct Source {
    pub(super) buffer: usize,
    pub(super) index: Lookup,
}

/// The events of `source` end a repetition, if `formula` is absent or true of them.
pub(crate) struct Until {
    pub(super) source: Source,
    pub(super) formula: Option<Formula>,
}

/// A conjunct of `WHERE`.
pub(crate) struct Condition {
    pub(super) expr: Expr,
    pub(super) formula: Formula,
    pub(super) sides: Option<Sides>,
}

/// A condition that compares a value of the event on trial with one that does not depend on it.
pub(crate) struct Sides {
    pub(super) own: Arc<Term>,
    /// The same side as a formula, for looking up the events of another variable.
    pub(super) own_formula: Arc<Formula>,
    /// The comparison, with `own` on its left.
    pub(super) comparison: Comparison,
    pub(super) other: Arc<Formula>,
    /// The other side as a term, if it reads one event.
    pub(super) other_term: Option<Arc<Term>>,
}

impl Condition {
    /// The condition's sides, if it is an equality.
    pub(super) fn equality(&self) -> Option<&Sides> {
        self.sides.as_ref().filter(|sides| sides.comparison == Comparison::Equal)
    }
}

impl Model {
    /// Also returns the pattern's buffers, in the order in which they must be filled.
    pub(super) fn new(
        pattern: &Pattern,
        setup: &mut Setup<'_>,
        store: &mut Store,
    ) -> (Self, Vec<Held>) {
        let mut builder = Builder { pattern, setup, store, held: Vec::new() };
        let relations_of = shape::relations_of(&pattern.shape, pattern.variables.len());
        let placed = pattern.variables.iter().zip(relations_of);
        let mut variables: Vec<_> =
            placed.map(|(own, relations)| builder.variable(own, relations)).collect();
        let buffer_of: Vec<_> = variables.iter().map(|variable| variable.buffer).collect();
        for (number, variable) in variables.iter_mut().enumerate() {
            variable.conditions = builder.conditions(number, &buffer_of);
            variable.until = builder.until(number, &buffer_of);
        }
        let all = || pattern.variables.iter().zip(&variables).enumerate();
        let negated = all().filter(|(_, (own, _))| own.negated).map(|(number, _)| number).collect();
        let plain = all().filter(|(_, (own, v))| !own.repeated && !v.relations.is_quantified);
        let anchors = plain.map(|(number, _)| number).collect::<Set>() - negated;
        let is_strict = |v: &rules::Variable| {
            v.contiguity == Contiguity::Strict || v.between == Contiguity::Strict
        };
        let timelines =
            if pattern.variables.iter().any(is_strict) { builder.timelines() } else { Vec::new() };
        let mut held = builder.held;
        held.sort_by_key(|buffer| buffer.number);
        held.dedup_by_key(|buffer| buffer.number);
        held.iter().for_each(|buffer| store.buffers[buffer.number].readers += 1);
        (Self { variables, window: pattern.within, negated, anchors, timelines }, held)
    }

    #[inline]
    pub(super) fn relations(&self, variable: usize) -> &Relations {
        &self.variables[variable].relations
    }

    /// The members of `variables` that no member of `among` follows.
    pub(super) fn latest(&self, variables: Set, among: Set) -> Set {
        variables.filter(|variable| !self.relations(variable).after.meets(variables & among))
    }

    /// The members of `variables` that no member of `among` precedes.
    pub(super) fn earliest(&self, variables: Set, among: Set) -> Set {
        variables.filter(|variable| !self.relations(variable).before.meets(variables & among))
    }

    /// The rivals of a variable that could take its events.
    pub(super) fn contenders(&self, variable: usize) -> Set {
        let stream = self.variables[variable].stream;
        let rivals = self.relations(variable).rivals - self.negated;
        rivals.filter(|rival| self.variables[rival].stream == stream)
    }
}

struct Builder<'a, 'w> {
    pattern: &'a Pattern,
    setup: &'a mut Setup<'w>,
    store: &'a mut Store,
    held: Vec<Held>,
}

impl Builder<'_, '_> {
    fn variable(&mut self, own: &rules::Variable, relations: Relations) -> Variable {
        let local =
            own.conditions.iter().filter(|condition| is_local(condition, own, self.pattern));
        let buffer = self.buffer(own, &local.map(of_one_event).collect::<Vec<_>>());
        Variable {
            buffer,
            stream: self.store.buffers[buffer].stream(),
            keys: if self.is_tick(own) {
                (0..self.key_count()).collect()
            } else {
                own.keys.clone()
            },
            is_repeated: own.repeated,
            contiguity: own.contiguity,
            between: own.between,
            conditions: Vec::new(),
            until: None,
            relations,
        }
    }

    fn key_count(&self) -> usize {
        self.pattern.variables.iter().map(|variable| variable.keys.len()).max().unwrap_or(0)
    }

    /// Whether the variable binds the ticks of a schedule in a partitioned rule.
    fn is_tick(&self, variable: &rules::Variable) -> bool {
        variable.keys.len() < self.key_count()
    }

    /// Finds or makes the buffer of the variable's stream and those conditions.
    fn buffer(&mut self, of: &rules::Variable, conditions: &[Expr]) -> usize {
        let (window, mut key_sources) = (self.pattern.within, Vec::new());
        if self.is_tick(of) {
            for keyed in self.streams().into_iter().filter(|other| !other.keys.is_empty()) {
                let buffer = self.buffer(&keyed, &[]);
                self.store.buffers[buffer].keep_keys_for(window);
                key_sources.push(buffer);
            }
        }
        let wanted = Wanted {
            stream: &of.stream,
            conditions,
            keys: &of.keys,
            window,
            key_sources: &key_sources,
        };
        self.held.push(self.store.hold_buffer(self.setup, &wanted));
        self.held[self.held.len() - 1].number
    }

    /// One variable for each stream, by name.
    fn streams(&self) -> Vec<rules::Variable> {
        let mut variables = self.pattern.variables.clone();
        variables.sort_by_key(|variable| Name::clone(&variable.stream));
        variables.dedup_by(|a, b| a.stream == b.stream);
        variables
    }

    fn source(&mut self, of: &rules::Variable, conditions: &[Expr]) -> Source {
        let number = self.buffer(of, conditions);
        let buffer = &mut self.store.buffers[number];
        buffer.keep_for(self.pattern.within);
        Source { buffer: number, index: buffer.hold_index(Vec::new()) }
    }

    fn timelines(&mut self) -> Vec<Source> {
        self.streams().iter().map(|variable| self.source(variable, &[])).collect()
    }

    fn compiler(
        &mut self,
        buffer_of: &[usize],
        current_from: Option<(usize, usize)>,
    ) -> Compiler<'_> {
        Compiler {
            program: self.setup.program,
            buffers: &mut self.store.buffers,
            buffer_of: buffer_of.into(),
            current_from,
            key_holders: Vec::new(),
        }
    }

    fn conditions(&mut self, owner: usize, buffer_of: &[usize]) -> Vec<Condition> {
        let (pattern, mut compiler) = (self.pattern, self.compiler(buffer_of, None));
        let own = &pattern.variables[owner];
        let others = own.conditions.iter().filter(|condition| !is_local(condition, own, pattern));
        let compile = |condition| {
            let expr = keys_as_fields(condition, owner);
            Condition {
                formula: compiler.formula(&expr),
                sides: sides(&expr, owner, &mut compiler),
                expr,
            }
        };
        others.map(compile).collect()
    }

    fn until(&mut self, owner: usize, buffer_of: &[usize]) -> Option<Until> {
        let own = &self.pattern.variables[owner];
        let until = own.until.as_ref()?;
        if is_local(until, own, self.pattern) {
            return Some(Until { source: self.source(own, &[of_one_event(until)]), formula: None });
        }
        let source = self.source(own, &[]);
        let mut compiler = self.compiler(buffer_of, Some((owner, source.buffer)));
        Some(Until { formula: Some(compiler.formula(&keys_as_fields(until, owner))), source })
    }
}

/// Whether the condition reads nothing but the current event of its owner.
fn is_local(condition: &Expr, owner: &rules::Variable, pattern: &Pattern) -> bool {
    condition.reads_only(|source| pattern.variables[source].name == owner.name)
}

/// Only the conditions of ticks still name keys, and those are the fields of a tick's row.
fn keys_as_fields(condition: &Expr, source: usize) -> Expr {
    let mut condition = condition.clone();
    condition.rewrite(&mut |part| {
        if let ExprKind::Key(key) = part.kind {
            part.kind = ExprKind::Field { source, pick: Pick::Current, column: Column::Field(key) };
        }
    });
    condition
}

fn sides(condition: &Expr, owner: usize, compiler: &mut Compiler<'_>) -> Option<Sides> {
    let ExprKind::Call(Function::Compare(comparison), parts) = &condition.kind else { return None };
    let current = (owner, Some(Pick::Current));
    let ways = [(&parts[0], *comparison, &parts[1]), (&parts[1], comparison.flipped(), &parts[0])];
    let (own, comparison, other) = ways.into_iter().find(|(own, _, other)| {
        // A table is read as of the event on trial, and an aggregate may read that event too.
        let depends = contains(other, |kind| {
            matches!(kind, ExprKind::Lookup { .. } | ExprKind::Aggregate { .. })
        });
        formula::reads(own) == [current] && !depends && !formula::reads(other).contains(&current)
    })?;
    let (term, other_term) = (compiler.term(own)?, compiler.term(other));
    let [own_formula, other] = [own, other].map(|side| Arc::new(compiler.formula(side)));
    Some(Sides { own: term, own_formula, comparison, other, other_term })
}
