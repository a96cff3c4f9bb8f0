//! A pattern, compiled against the buffers that hold its events.

mod formula;
mod goal;
pub(super) mod shape;

use std::sync::Arc;

use fogcep_model::rules::{
    self, Column, Comparison, Contiguity, Expr, ExprKind, Function, Pattern, Pick,
};
use fogcep_model::{Duration, Name};

pub(super) use self::formula::{Compiler, Formula, Inputs, Read, Term, of_one_event};
pub(super) use self::goal::{Goal, Side};
use self::shape::Standing;
use super::set::Set;
use super::store::{Held, Lookup, Store, Wanted};
use crate::operator::Wiring;

/// All that is known about a pattern's variables.
pub(super) struct Model {
    pub(super) variables: Vec<Variable>,
    pub(super) window: Duration,
    pub(super) negated: Set,
    /// The positive variables without a quantifier. Mechanisms join these.
    pub(super) anchors: Set,
    /// If some gap is strict: every event of each of the pattern's streams, by name.
    pub(super) timelines: Vec<Source>,
}

pub(super) struct Variable {
    /// The events that meet those of its conditions that read nothing else.
    pub(super) buffer: usize,
    pub(super) stream: u32,
    /// The numbers of the key fields in its buffer.
    pub(super) keys: Vec<usize>,
    pub(super) is_repeated: bool,
    pub(super) gap: Contiguity,
    pub(super) between: Contiguity,
    /// Those that its buffer does not guarantee.
    pub(super) conditions: Vec<Condition>,
    pub(super) until: Option<Until>,
    pub(super) standing: Standing,
}

/// A buffer and its index by partition.
pub(super) struct Source {
    pub(super) buffer: usize,
    pub(super) index: Lookup,
}

/// The events that end a repetition: those of the source of which the formula, if any, is true.
pub(super) struct Until {
    pub(super) source: Source,
    pub(super) formula: Option<Formula>,
}

/// A conjunct of `WHERE`.
pub(super) struct Condition {
    pub(super) expr: Expr,
    pub(super) formula: Formula,
    pub(super) sides: Option<Sides>,
}

/// A condition that compares a value of the event on trial with one that does not depend on it.
pub(super) struct Sides {
    pub(super) own: Arc<Term>,
    /// With `own` on the left.
    pub(super) comparison: Comparison,
    pub(super) other: Arc<Formula>,
    /// The same, if it reads one event.
    pub(super) other_term: Option<Arc<Term>>,
}

impl Condition {
    /// Its sides, if it is an equality.
    pub(super) fn equality(&self) -> Option<&Sides> {
        self.sides.as_ref().filter(|sides| sides.comparison == Comparison::Equal)
    }
}

impl Model {
    /// Also gives each buffer that the pattern reads, in the order in which they must be filled.
    pub(super) fn new(pattern: &Pattern, wiring: &mut Wiring<'_>) -> (Self, Vec<Held>) {
        let mut builder = Builder { pattern, wiring, held: Vec::new() };
        let standings = shape::standings(&pattern.shape, pattern.variables.len());
        let placed = pattern.variables.iter().zip(standings);
        let mut variables: Vec<_> =
            placed.map(|(own, standing)| builder.variable(own, standing)).collect();
        let buffer_of: Vec<_> = variables.iter().map(|variable| variable.buffer).collect();
        for (number, variable) in variables.iter_mut().enumerate() {
            variable.conditions = builder.conditions(number, &buffer_of);
            variable.until = builder.until(number, &buffer_of);
        }
        let all = || pattern.variables.iter().zip(&variables).enumerate();
        let negated = all().filter(|(_, (own, _))| own.negated).map(|(number, _)| number).collect();
        let plain = all().filter(|(_, (own, v))| !own.repeated && !v.standing.is_quantified);
        let anchors = plain.map(|(number, _)| number).collect::<Set>() - negated;
        let is_strict =
            |v: &rules::Variable| v.gap == Contiguity::Strict || v.between == Contiguity::Strict;
        let timelines =
            if pattern.variables.iter().any(is_strict) { builder.timelines() } else { Vec::new() };
        let mut held = builder.held;
        held.sort_by_key(|buffer| buffer.number);
        held.dedup_by_key(|buffer| buffer.number);
        held.iter().for_each(|buffer| wiring.patterns.buffers[buffer.number].add_reader());
        (Self { variables, window: pattern.within, negated, anchors, timelines }, held)
    }

    #[inline]
    pub(super) fn standing(&self, variable: usize) -> &Standing {
        &self.variables[variable].standing
    }

    /// Those of the variables that none of `among` follows.
    pub(super) fn latest(&self, variables: Set, among: Set) -> Set {
        variables.filter(|variable| !self.standing(variable).after.meets(variables & among))
    }

    /// Those of the variables that none of `among` precedes.
    pub(super) fn earliest(&self, variables: Set, among: Set) -> Set {
        variables.filter(|variable| !self.standing(variable).before.meets(variables & among))
    }

    /// The rivals of a variable that could take its events.
    pub(super) fn contenders(&self, variable: usize) -> Set {
        let stream = self.variables[variable].stream;
        let rivals = self.standing(variable).rivals - self.negated;
        rivals.filter(|rival| self.variables[rival].stream == stream)
    }
}

struct Builder<'a, 'w> {
    pattern: &'a Pattern,
    wiring: &'a mut Wiring<'w>,
    held: Vec<Held>,
}

impl Builder<'_, '_> {
    fn variable(&mut self, own: &rules::Variable, standing: Standing) -> Variable {
        let local =
            own.conditions.iter().filter(|condition| is_local(condition, own, self.pattern));
        let buffer = self.buffer(own, &local.map(of_one_event).collect::<Vec<_>>());
        Variable {
            buffer,
            stream: self.wiring.patterns.buffers[buffer].stream(),
            keys: if self.is_tick(own) {
                (0..self.key_count()).collect()
            } else {
                own.keys.clone()
            },
            is_repeated: own.repeated,
            gap: own.gap,
            between: own.between,
            conditions: Vec::new(),
            until: None,
            standing,
        }
    }

    fn key_count(&self) -> usize {
        self.pattern.variables.iter().map(|variable| variable.keys.len()).max().unwrap_or(0)
    }

    /// Whether it binds the ticks of a schedule in a partitioned rule.
    fn is_tick(&self, variable: &rules::Variable) -> bool {
        variable.keys.len() < self.key_count()
    }

    /// The events of the variable's stream that meet the conditions.
    fn buffer(&mut self, of: &rules::Variable, conditions: &[Expr]) -> usize {
        let (window, mut audience) = (self.pattern.within, Vec::new());
        if self.is_tick(of) {
            for keyed in self.streams().into_iter().filter(|other| !other.keys.is_empty()) {
                let buffer = self.buffer(&keyed, &[]);
                self.wiring.patterns.buffers[buffer].keep_keys_for(window);
                audience.push(buffer);
            }
        }
        let wanted =
            Wanted { stream: &of.stream, conditions, keys: &of.keys, window, audience: &audience };
        self.held.push(Store::hold_buffer(self.wiring, &wanted));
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
        let buffer = &mut self.wiring.patterns.buffers[number];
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
            program: self.wiring.program,
            buffers: &mut self.wiring.patterns.buffers,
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
    let mirrored = match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => *symmetric,
    };
    let ways = [(&parts[0], *comparison, &parts[1]), (&parts[1], mirrored, &parts[0])];
    let (own, comparison, other) = ways.into_iter().find(|(own, _, other)| {
        // A table is read as of the event on trial, and an aggregate may read that event too.
        let mut depends = false;
        other.walk(&mut |part| {
            depends |= matches!(part.kind, ExprKind::Lookup { .. } | ExprKind::Aggregate { .. });
        });
        formula::reads(own) == [current] && !depends && !formula::reads(other).contains(&current)
    })?;
    let (own, other_term) = (compiler.term(own)?, compiler.term(other));
    Some(Sides { own, comparison, other: Arc::new(compiler.formula(other)), other_term })
}
