//! Names in queries and alarms, whose expressions see one row: an event and its join partners.

use std::sync::Arc;

use super::aggregate::{self, sole_argument};
use super::columns::Columns;
use super::columns::selected_value;
use super::expr::{Scope, Typer};
use super::names::{distinct, field_of, names, position};
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Problem, Result};
use crate::limits;
use crate::syntax::ast::{self, Form, Word};
use fogcep_model::rules::{Branch, Column, Expr, ExprKind, Input, Pick};
use fogcep_model::{Field, Name, Type};

/// One part of a row: the input, or the right side of a join.
pub(super) struct Side {
    /// What may stand before the dot. The first is the one that messages use.
    pub(super) names: Vec<Name>,
    pub(super) fields: Arc<[Field]>,
    /// A table's rows have no `ts`.
    pub(super) timed: bool,
}

impl Side {
    pub(super) fn column(&self, source: usize, name: &str) -> Option<Expr> {
        let (ty, column) = match position(&self.fields, name) {
            Some(field) => (self.fields[field].ty.clone(), Column::Field(field)),
            None if name == "ts" && self.timed => (Type::Time, Column::Time),
            None => return None,
        };
        Some(Expr { ty, kind: ExprKind::Field { source, pick: Pick::Current, column } })
    }
}

/// Where an expression stands, which decides what it may use besides fields.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clause {
    /// `ON`, and the keys.
    Plain,
    /// `WHERE`, and the argument of an aggregate: `prev`.
    Event,
    /// `SELECT` and `HAVING`: `prev`, aggregates, and the bounds of a window if there is one.
    Result { windowed: bool },
    /// An alarm's conditions: `prev` and `last`.
    Trigger,
    /// An alarm's `RETURN`: also `alarm` and `since`.
    AlarmResult,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) sides: &'a [Side],
    pub(super) clause: Clause,
    /// The fields to be read from the partition's key, which is known even where no event is.
    pub(super) keys: &'a [Expr],
    /// In `HAVING`, the selected columns.
    pub(super) selected: Option<&'a Columns>,
}

impl<'a> Row<'a> {
    pub(super) fn new(sides: &'a [Side], clause: Clause) -> Self {
        Self { sides, clause, keys: &[], selected: None }
    }

    fn keyed(&self, field: Expr) -> Expr {
        match self.keys.iter().position(|key| *key == field) {
            Some(key) => Expr { kind: ExprKind::Key(key), ..field },
            None => field,
        }
    }

    pub(super) fn column(&self, source: usize, name: &str) -> Option<Expr> {
        self.sides[source].column(source, name).map(|field| self.keyed(field))
    }

    pub(super) fn side(&self, name: &Word) -> Result<usize> {
        self.sides.iter().position(|side| side.names.contains(&name.text)).ok_or_else(|| {
            let known = self.sides.iter().flat_map(|side| &side.names).map(|name| &**name);
            name.span.error(format!("no stream or alias `{name}` here")).suggest(&name.text, known)
        })
    }

    fn field(&self, name: &Word) -> Result<Option<Expr>> {
        let having = |source| Some((source, self.column(source, &name.text)?));
        let mut found = (0..self.sides.len()).filter_map(having);
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, _))) => {
                let (first, second) = (&self.sides[first].names[0], &self.sides[second].names[0]);
                let help = format!("write `{first}.{name}` or `{second}.{name}`");
                Err(name.span.error(format!("`{name}` is ambiguous")).help(help))
            }
            (only, _) => Ok(only.map(|(_, field)| field)),
        }
    }

    fn built_in(&self, name: &Word) -> Result<Option<Expr>> {
        let (ty, kind) = match (self.clause, &*name.text.to_lowercase()) {
            (Clause::Result { windowed: true }, "window_start") => {
                (Type::Time, ExprKind::WindowStart)
            }
            (Clause::Result { windowed: true }, "window_end") => (Type::Time, ExprKind::WindowEnd),
            (_, "window_start" | "window_end") => {
                let message = format!("`{name}` stands in SELECT or HAVING, and needs a WINDOW");
                return Err(name.span.error(message));
            }
            (Clause::AlarmResult, "alarm") => (Type::Text, ExprKind::AlarmChange),
            (Clause::AlarmResult, "since") => (Type::Time, ExprKind::AlarmSince),
            _ => return Ok(None),
        };
        Ok(Some(Expr { ty, kind }))
    }

    fn qualified(&self, owner: &Word, name: &Word) -> Result<Option<Expr>> {
        let source = match self.side(owner) {
            Ok(source) => source,
            Err(_) if self.field(owner)?.is_some() => return Ok(None),
            Err(problem) => return Err(problem),
        };
        let found = self.column(source, &name.text);
        if found.is_none() {
            field_of(format_args!("`{owner}`"), &self.sides[source].fields, name)?;
        }
        Ok(found)
    }

    fn history(&self, symbols: &Symbols, call: &ast::Expr, name: &Word) -> Result<Option<Typed>> {
        let in_alarm = matches!(self.clause, Clause::Trigger | Clause::AlarmResult);
        let wrap = match aggregate::named(name) {
            None if name.is("prev") && self.clause != Clause::Plain => ExprKind::Previous,
            Some(_) if name.is("last") && in_alarm => ExprKind::Newest,
            Some(function) if matches!(self.clause, Clause::Result { .. }) => {
                let scope = Row::new(self.sides, Clause::Event);
                return Typer::new(symbols, &scope).aggregate(call, name, function).map(Some);
            }
            _ => return Ok(None),
        };
        let scope = Row::new(self.sides, if in_alarm { Clause::Trigger } else { Clause::Event });
        let argument = Typer::new(symbols, &scope).infer(sole_argument(call, name)?, None)?.expr;
        Ok(Some(Typed::new(argument.ty.clone(), wrap(Box::new(argument)), call.span)))
    }
}

impl Scope for Row<'_> {
    fn name(&self, name: &Word) -> Result<Option<Typed>> {
        let found = match self.field(name)? {
            Some(field) => Some(field),
            None => self.built_in(name)?,
        };
        Ok(found.map(|expr| Typed::of(expr, name.span)))
    }

    fn unknown(&self, name: &Word, constants: Vec<&str>) -> Problem {
        let fields = self.sides.iter().flat_map(|side| names(&side.fields));
        let selected = self.selected.iter().flat_map(|columns| names(&columns.fields));
        let mut problem = name.span.error(format!("no field `{name}`"));
        if name.is("SILENT") {
            problem = problem.help("write `SILENT FOR 10 MINUTES`");
        } else if name.is_quoted() {
            problem = problem.help("text stands in single quotes");
        }
        problem.suggest(&name.text, selected.chain(fields).chain(["ts"]).chain(constants))
    }

    fn special(&self, symbols: &Symbols, expr: &ast::Expr) -> Result<Option<Typed>> {
        match (&expr.form, expr.parts.first().and_then(ast::Expr::name)) {
            (Form::Name(name), _) => selected_value(symbols, self.selected, name),
            (Form::Member(name), Some(owner)) => {
                Ok(self.qualified(owner, name)?.map(|field| Typed::of(field, expr.span)))
            }
            (Form::Call { name, .. }, _) => self.history(symbols, expr, name),
            _ => Ok(None),
        }
    }
}

/// One stream or a `UNION`, which is the first side of a row.
pub(super) fn union(symbols: &Symbols, sources: &[ast::Source]) -> Result<(Input, Side)> {
    distinct(sources.iter().map(|source| &source.stream), "stream in this UNION")?;
    if let Some(source) = sources.get(limits::SOURCES) {
        let message = format!("a UNION is limited to {} streams", limits::SOURCES);
        return Err(source.stream.span.error(message));
    }
    let mut fields: Vec<Field> = Vec::new();
    for ast::Source { stream, .. } in sources {
        for field in symbols.stream_fields(stream)?.iter() {
            match position(&fields, &field.name).map(|earlier| &fields[earlier].ty) {
                None => fields.push(field.clone()),
                Some(ty) if *ty == field.ty => {}
                Some(other) => {
                    let Field { name, ty } = field;
                    let message = format!("`{name}` is {ty} in `{stream}`, but {other} before");
                    let help = "the streams of a UNION must agree on each field's type";
                    return Err(stream.span.error(message).help(help));
                }
            }
        }
    }
    let branch = |source: &ast::Source| {
        let own = &symbols.fields[&source.stream.text];
        let columns = fields.iter().map(|field| position(own, &field.name)).collect();
        Branch { stream: source.stream.text.clone(), columns }
    };
    let mut branches: Vec<_> = sources.iter().map(branch).collect();
    branches.sort_by(|a, b| a.stream.cmp(&b.stream));

    // In a UNION, `a.x` would seem to mean the x of one stream, so only an alias names it.
    let mut names: Vec<_> = sources.iter().filter_map(|s| Some(s.alias.clone()?.text)).collect();
    if names.len() > 1 {
        let problem = sources[1].stream.span.error("a UNION takes one alias, for all of it");
        return Err(problem.help("its streams are merged by field name"));
    }
    if names.is_empty() {
        let streams: Vec<_> = sources.iter().map(|source| &*source.stream.text).collect();
        names.push(streams.join(" UNION ").into());
    }
    let fields: Arc<[Field]> = fields.into();
    Ok((Input { fields: fields.clone(), branches }, Side { names, fields, timed: true }))
}

/// A plain field of the row, and its name.
pub(super) fn plain_field(
    symbols: &Symbols,
    expr: &ast::Expr,
    sides: &[Side],
) -> Result<(Name, Expr)> {
    let field = Typer::new(symbols, &Row::new(sides, Clause::Plain)).infer(expr, None)?.expr;
    match (&expr.form, &field.kind) {
        (
            Form::Name(name) | Form::Member(name),
            ExprKind::Field { column: Column::Field(_), .. },
        ) => Ok((name.text.clone(), field)),
        _ => Err(expr
            .span
            .error("a key is a declared field")
            .help("compute it in the stream, or in a rule that this one reads")),
    }
}

/// `PARTITION BY` or `GROUP BY`, which also gives the result its first columns.
pub(super) fn partition_keys(
    symbols: &Symbols,
    keys: &[ast::Expr],
    sides: &[Side],
    columns: &mut Columns,
) -> Result<Vec<Expr>> {
    let key = |key: &ast::Expr| {
        let (name, field) = plain_field(symbols, key, sides)?;
        columns.add_key(name, field.ty.clone(), key.span).map(|()| field)
    };
    keys.iter().map(key).collect()
}
