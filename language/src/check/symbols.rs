//! The symbol table.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use fogcep_model::rules::{At, ExprKind, Source, Stream, Table};
use fogcep_model::{Duration, Field, Name, Value};

use super::typed::Typed;
use crate::errors::{Result, Span};
use crate::limits;
use crate::syntax::ast::Word;

/// What the statements that have been checked so far declare.
#[derive(Default)]
pub(super) struct Symbols {
    pub(super) constants: BTreeMap<Name, Constant>,
    pub(super) streams: BTreeMap<Name, Arc<Stream>>,
    pub(super) tables: BTreeMap<Name, Table>,
    /// The fields of each stream, and the columns of each rule.
    pub(super) fields: BTreeMap<Name, Arc<[Field]>>,
    /// The `AT` of each rule.
    pub(super) scopes: BTreeMap<Name, Option<At>>,
    copied_terms: Cell<usize>,
}

pub(super) struct Constant {
    pub(super) value: Typed,
    /// The unit that a duration was written in.
    pub(super) unit: Option<Duration>,
}

impl Symbols {
    /// Every copy of an expression is made here and counted, so that no text can multiply itself.
    pub(super) fn copy(&self, original: &Typed, span: Span) -> Result<Typed> {
        const BYTES_PER_TERM: usize = 32;
        let mut terms = self.copied_terms.get();
        original.expr.walk(&mut |part| {
            terms += 1 + match &part.kind {
                ExprKind::Literal(Value::Text(text)) => text.len() / BYTES_PER_TERM,
                ExprKind::Literal(Value::Bytes(bytes)) => bytes.len() / BYTES_PER_TERM,
                _ => 0,
            };
        });
        self.copied_terms.set(terms);
        if terms > limits::COPIED_TERMS {
            let limit = limits::COPIED_TERMS;
            let message =
                format!("written out, the rules exceed the limit of {limit} copied terms");
            return Err(span.error(message).help("keep long lists in a TABLE"));
        }
        Ok(Typed { span, ..original.clone() })
    }

    /// The fields of a rule's input, which is known to be a stream, a rule or a table.
    pub(super) fn stream_fields(&self, name: &Word) -> Result<&Arc<[Field]>> {
        self.fields.get(&name.text).ok_or_else(|| {
            let help = format!("JOIN it to a stream, or look a row up: `{name}[key].column`");
            name.span.error(format!("`{name}` is a table, and has no events")).help(help)
        })
    }

    pub(super) fn table(&self, name: &Word) -> Result<&Table> {
        self.tables.get(&name.text).ok_or_else(|| {
            let problem = name.span.error(format!("no table `{name}`"));
            problem.suggest(&name.text, self.tables.keys().map(|name| &**name))
        })
    }

    pub(super) fn is_schedule(&self, name: &str) -> bool {
        self.streams.get(name).is_some_and(|s| matches!(s.source, Source::Schedule { .. }))
    }
}
