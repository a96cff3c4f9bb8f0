//! Finding a name among others, with a message if it is missing or there twice.

use std::collections::BTreeSet;
use std::fmt::Display;

use fogcep_model::Field;

use crate::errors::Result;
use crate::syntax::ast::Word;

/// Refuses the second of two equal names.
pub(super) fn distinct<'a>(names: impl IntoIterator<Item = &'a Word>, what: &str) -> Result<()> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|name| name.span);
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => {
            let message = format!("there is already a {what} called `{name}`");
            Err(name.span.error(message).help("rename one of them"))
        }
        None => Ok(()),
    }
}

pub(super) fn position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| &*field.name == name)
}

pub(super) fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| &*field.name)
}

/// The number of the field that `owner` has by that name.
pub(super) fn field_of(owner: impl Display, fields: &[Field], name: &Word) -> Result<usize> {
    position(fields, &name.text).ok_or_else(|| {
        let problem = name.span.error(format!("{owner} has no field `{name}`"));
        problem.suggest(&name.text, names(fields))
    })
}
