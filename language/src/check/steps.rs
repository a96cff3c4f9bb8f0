//! Names in patterns, whose expressions see the events of their variables.

use std::sync::Arc;

use super::aggregate::{self, sole_argument};
use super::columns::Columns;
use super::columns::selected_value;
use super::expr::{Scope, Typer};
use super::names::{field_of, names, position};
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Problem, Result, Span};
use crate::syntax::ast::{self, Form, Word};
use fogcep_model::rules::{Aggregate, Column, Expr, ExprKind, Pick, Variable};
use fogcep_model::{Field, Type};

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clause {
    /// `WHERE`.
    Condition,
    /// The `UNTIL` of that variable, whose fields need not be led by its name.
    Until(usize),
    /// `RETURN` and `HAVING`.
    Result,
}

#[derive(Clone, Copy)]
pub(super) struct Steps<'a> {
    pub(super) variables: &'a [Variable],
    /// For each variable, the fields of its stream.
    pub(super) fields: &'a [Arc<[Field]>],
    pub(super) keys: &'a [Field],
    pub(super) clause: Clause,
    pub(super) in_aggregate: bool,
    /// In `HAVING`, the returned columns.
    pub(super) selected: Option<&'a Columns>,
}

impl Steps<'_> {
    fn find(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| &*variable.name == name)
    }

    pub(super) fn variable(&self, name: &Word) -> Result<usize> {
        let source = self.find(&name.text).ok_or_else(|| {
            let known = self.variables.iter().map(|variable| &*variable.name);
            name.span.error(format!("no variable `{name}`")).suggest(&name.text, known)
        })?;
        if self.clause == Clause::Result && self.variables[source].negated {
            let problem = name.span.error(format!("`{name}` stands after NOT, so it has no event"));
            return Err(problem.help("only WHERE can name it"));
        }
        Ok(source)
    }

    /// A variable's event as a record of `ts` and its fields, or a list of them.
    pub(super) fn event(&self, source: usize) -> Expr {
        let fields = &self.fields[source];
        let time = Field { name: "ts".into(), ty: Type::Time };
        let time = position(fields, "ts").is_none().then_some(time);
        let record = Type::Record(fields.iter().cloned().chain(time).collect());
        let repeated = self.variables[source].repeated;
        let ty = if repeated { Type::List(Arc::new(record)) } else { record };
        Expr { ty, kind: ExprKind::Event(source) }
    }

    fn field(&self, source: usize, pick: Pick, name: &Word, span: Span) -> Result<Typed> {
        let Variable { name: t, stream, repeated, .. } = &self.variables[source];
        let fields = &self.fields[source];
        let (ty, column) = match field_of(format_args!("`{stream}`"), fields, name) {
            Ok(field) => (fields[field].ty.clone(), Column::Field(field)),
            Err(_) if &*name.text == "ts" => (Type::Time, Column::Time),
            Err(problem) => return Err(problem),
        };
        let one_by_one = matches!(pick, Pick::Current | Pick::Previous);
        if *repeated && one_by_one && self.clause == Clause::Result && !self.in_aggregate {
            let help =
                format!("write `first({t}).{name}`, `last({t}).{name}` or `list({t}.{name})`");
            return Err(span.error(format!("`{t}` is repeated, so it has many events")).help(help));
        }
        if pick == Pick::Previous && (!repeated || self.variables[source].negated) {
            let help = "name the earlier step's variable";
            return Err(span
                .error(format!("`{t}` is not repeated, so it has no `prev`"))
                .help(help));
        }
        let pick = if *repeated && !self.variables[source].negated { pick } else { Pick::Current };
        Ok(Typed::new(ty, ExprKind::Field { source, pick, column }, span))
    }

    /// `t.x`, `prev(t).x`, `first(t).x` or `last(t).x`.
    fn member(&self, owner: &ast::Expr, name: &Word, span: Span) -> Result<Option<Typed>> {
        let (pick, variable) = match (&owner.form, &owner.parts[..]) {
            (Form::Name(variable), _) => (Pick::Current, Some(variable)),
            (Form::Call { name, .. }, [of]) if name.is("prev") => (Pick::Previous, of.name()),
            (Form::Call { name, .. }, [of]) if name.is("first") => (Pick::First, of.name()),
            (Form::Call { name, .. }, [of]) if name.is("last") => (Pick::Last, of.name()),
            _ => return Ok(None),
        };
        variable.map(|variable| self.field(self.variable(variable)?, pick, name, span)).transpose()
    }

    /// `prev(t.x)`, which is how a query would say `prev(t).x`.
    fn previous(&self, call: &ast::Expr, name: &Word) -> Result<Typed> {
        let argument = sole_argument(call, name)?;
        match (&argument.form, argument.parts.first().and_then(ast::Expr::name)) {
            (Form::Member(field), Some(variable)) => {
                self.field(self.variable(variable)?, Pick::Previous, field, call.span)
            }
            _ => Err(call.span.error("in a pattern, `prev` reads a field: `prev(t).x`")),
        }
    }

    fn aggregate(&self, symbols: &Symbols, call: &ast::Expr, name: &Word) -> Result<Option<Typed>> {
        let Some(function) = aggregate::named(name).filter(|_| !self.in_aggregate) else {
            return Ok(None);
        };
        if aggregate::looks_back(&function) {
            let help = "a repetition lasts `last(t).ts - first(t).ts`";
            return Err(name.span.error(format!("`{name}` needs a query's window")).help(help));
        }
        let sole = call.parts.first().filter(|_| call.parts.len() == 1).and_then(ast::Expr::name);
        if let Some(variable) = sole.filter(|sole| self.find(&sole.text).is_some()) {
            if function != Aggregate::Count {
                let help = format!("write `{name}({variable}.x)`");
                return Err(call.span.error(format!("`{name}` needs a field")).help(help));
            }
            let source = self.variable(variable)?;
            let kind = ExprKind::Aggregate { function, source, argument: None };
            return Ok(Some(Typed::new(Type::Int, kind, call.span)));
        }
        let inner = Steps { in_aggregate: true, selected: None, ..*self };
        let mut typed = Typer::new(symbols, &inner).aggregate(call, name, function)?;
        if let ExprKind::Aggregate { source, argument, .. } = &mut typed.expr.kind {
            *source = self.aggregated(argument.as_deref()).ok_or_else(|| {
                let problem = call.span.error("an aggregate runs over the events of one variable");
                problem.help("write `count(t)` or `avg(t.x)`")
            })?;
        }
        Ok(Some(typed))
    }

    /// The one repeated variable whose elements an argument reads; or else its only variable.
    fn aggregated(&self, argument: Option<&Expr>) -> Option<usize> {
        let mut sources = Vec::new();
        argument?.walk(&mut |part| {
            if let ExprKind::Field { source, pick: Pick::Current | Pick::Previous, .. } = part.kind
            {
                sources.push(source);
            }
        });
        if sources.iter().any(|source| self.variables[*source].repeated) {
            sources.retain(|source| self.variables[*source].repeated);
        }
        sources.first().copied().filter(|first| sources.iter().all(|source| source == first))
    }
}

impl Scope for Steps<'_> {
    fn is_variable(&self, name: &Word) -> bool {
        self.find(&name.text).is_some()
    }

    fn name(&self, name: &Word) -> Result<Option<Typed>> {
        if let Some(key) = position(self.keys, &name.text) {
            return Ok(Some(Typed::new(self.keys[key].ty.clone(), ExprKind::Key(key), name.span)));
        }
        let has = |source: &usize| {
            &*name.text == "ts" || position(&self.fields[*source], &name.text).is_some()
        };
        let own = match self.clause {
            Clause::Until(source) => Some(source),
            _ => (self.variables.len() == 1).then_some(0),
        };
        if let Some(source) = own.filter(has) {
            return self.field(source, Pick::Current, name, name.span).map(Some);
        }
        if self.find(&name.text).is_some() && self.clause == Clause::Result && !self.in_aggregate {
            return Ok(Some(Typed::of(self.event(self.variable(name)?), name.span)));
        }
        match ((0..self.variables.len()).find(has), self.find(&name.text)) {
            (Some(source), _) => Err(name
                .span
                .error(format!("whose `{name}` is meant?"))
                .help(format!("write `{}.{name}`", self.variables[source].name))),
            (_, Some(_)) => Err(name
                .span
                .error(format!("`{name}` is a whole event"))
                .help(format!("name one of its fields: `{name}.ts`"))),
            _ => Ok(None),
        }
    }

    fn is_key(&self, name: &str, value: &Expr) -> bool {
        let ExprKind::Field { source, column: Column::Field(field), .. } = value.kind else {
            return false;
        };
        position(self.keys, name)
            .is_some_and(|k| self.variables[source].keys.get(k) == Some(&field))
    }

    fn unknown(&self, name: &Word, constants: Vec<&str>) -> Problem {
        let fields = self.fields.iter().flat_map(|fields| names(fields));
        let selected = self.selected.iter().flat_map(|columns| names(&columns.fields));
        let mut known: Vec<_> = constants.into_iter().chain(selected).chain(fields).collect();
        known.sort_unstable();
        known.dedup();
        name.span.error(format!("no field or constant `{name}`")).suggest(&name.text, known)
    }

    fn special(&self, symbols: &Symbols, expr: &ast::Expr) -> Result<Option<Typed>> {
        match &expr.form {
            Form::Name(name) => selected_value(symbols, self.selected, name),
            Form::Member(name) => self.member(&expr.parts[0], name, expr.span),
            Form::Call { name, .. } if name.is("prev") => self.previous(expr, name).map(Some),
            Form::Call { name, .. } => self.aggregate(symbols, expr, name),
            _ => Ok(None),
        }
    }
}
