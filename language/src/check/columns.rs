//! The columns of a rule's results, and their names.

use super::expr::{Scope, Typer};
use super::names::position;
use super::symbols::Symbols;
use super::typed::Typed;
use crate::errors::{Result, Span};
use crate::limits;
use crate::syntax::ast::{self, Form, Word};
use fogcep_model::rules::{Expr, ExprKind, Function};
use fogcep_model::{Field, Name, Type};

/// Named values, the partition keys first.
#[derive(Default)]
pub(super) struct Columns {
    pub(super) fields: Vec<Field>,
    pub(super) values: Vec<Expr>,
    /// The columns, and the fields of the events that they hold.
    width: usize,
}

impl Columns {
    /// Adds a column, unless this very one is there already, as a selected key is.
    pub(super) fn add(&mut self, name: Name, value: Expr, span: Span) -> Result<()> {
        if let Some(earlier) = position(&self.fields, &name) {
            if self.values[earlier] == value {
                return Ok(());
            }
            let problem = span.error(format!("the result already has a column `{name}`"));
            return Err(problem.help("give this one another name with AS"));
        }
        let (width, depth) = extent(&value.ty);
        self.width += width;
        if self.width > limits::COLUMNS || depth > limits::NESTING {
            let (columns, levels) = (limits::COLUMNS, limits::NESTING);
            let message = format!("a result is limited to {columns} values in {levels} levels");
            return Err(span.error(message).help("select or RETURN only what is needed"));
        }
        self.fields.push(Field { name, ty: value.ty.clone() });
        self.values.push(value);
        Ok(())
    }

    pub(super) fn add_key(&mut self, name: Name, ty: Type, span: Span) -> Result<()> {
        if self.has(&name) {
            return Err(span.error(format!("there is already a key called `{name}`")));
        }
        self.add(name, Expr { ty, kind: ExprKind::Key(self.fields.len()) }, span)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        position(&self.fields, name).is_some()
    }

    pub(super) fn value(&self, name: &str) -> Option<&Expr> {
        position(&self.fields, name).map(|column| &self.values[column])
    }

    /// Whether the column has this type, or has now been given it: an INT that is no key can
    /// become a FLOAT.
    pub(super) fn widen(&mut self, column: usize, ty: &Type) -> bool {
        let value = &mut self.values[column];
        let is_key = value.kind == ExprKind::Key(column);
        if (&value.ty, ty) == (&Type::Int, &Type::Float) && !is_key {
            let kind = ExprKind::Call(Function::Cast, vec![value.clone()]);
            *value = Expr { ty: Type::Float, kind };
            self.fields[column].ty = Type::Float;
        }
        value.ty == *ty
    }
}

/// How many values a type holds, and in how many levels.
fn extent(ty: &Type) -> (usize, usize) {
    let (width, depth) = match ty {
        Type::List(item) => extent(item),
        Type::Record(fields) => fields
            .iter()
            .map(|field| extent(&field.ty))
            .fold((1, 0), |all, one| (all.0 + one.0, all.1.max(one.1))),
        _ => (1, 0),
    };
    (width, depth + 1)
}

/// The value of the result's column of that name, for `HAVING`.
pub(super) fn selected_value(
    symbols: &Symbols,
    columns: Option<&Columns>,
    name: &Word,
) -> Result<Option<Typed>> {
    let value = columns.and_then(|columns| columns.value(&name.text));
    value.map(|value| symbols.copy(&Typed::of(value.clone(), name.span), name.span)).transpose()
}

/// Adds the items of `SELECT` or `RETURN`. `star` adds what a `*` among them stands for.
pub(super) fn add_items(
    symbols: &Symbols,
    items: &[ast::Item],
    scope: &dyn Scope,
    columns: &mut Columns,
    star: &dyn Fn(&ast::Expr, &mut Columns) -> Result<()>,
) -> Result<()> {
    for (index, item) in items.iter().enumerate() {
        if matches!(item.value.form, Form::Star) && item.name.is_none() {
            star(&item.value, columns)?;
            continue;
        }
        let value = Typer::new(symbols, scope).infer(&item.value, None)?.expr;
        if wished_name(item).is_some_and(|name| scope.is_key(&name, &value)) {
            continue;
        }
        if let Some(name) = &item.name {
            columns.add(name.text.clone(), value, name.span)?;
            continue;
        }
        let others = items[..index].iter().chain(&items[index + 1..]);
        let mut wished = others.filter_map(wished_name);
        let name: Name = match short_name(&item.value) {
            Some(name) if columns.value(&name) == Some(&value) => name,
            Some(name) if !columns.has(&name) && wished.all(|other| other != name) => name,
            Some(_) => long_name(&item.value).into(),
            None => format!("column{}", index + 1).into(),
        };
        columns.add(name, value, item.value.span)?;
    }
    Ok(())
}

fn wished_name(item: &ast::Item) -> Option<Name> {
    item.name.as_ref().map(|name| name.text.clone()).or_else(|| short_name(&item.value))
}

/// A column without `AS` is called after its field or its function: `speed`, `avg`.
fn short_name(expr: &ast::Expr) -> Option<Name> {
    match &expr.form {
        Form::Name(name) | Form::Member(name) => Some(name.text.clone()),
        Form::Call { name, .. } => Some(name.text.to_lowercase().into()),
        _ => None,
    }
}

/// Where short names clash, all the names in the expression are joined: `a_speed`, `avg_speed`.
fn long_name(expr: &ast::Expr) -> String {
    let mut names: Vec<String> = expr.parts.iter().map(long_name).collect();
    let own_place = if matches!(expr.form, Form::Member(_)) { names.len() } else { 0 };
    names.insert(own_place, short_name(expr).as_deref().unwrap_or_default().into());
    names.retain(|name| !name.is_empty());
    names.join("_")
}
