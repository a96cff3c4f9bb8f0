//! Expressions, as their terms in postfix order.

use fogcep_model::Malformed;
use fogcep_model::rules::{Column, Expr, ExprKind, Function};

use super::{from_postfix, only};
use crate::rules::term::{Aggregation, Call, Field, Kind, Lookup};
use crate::rules::{self as pb, Term};
use crate::{Wire, convert};

convert!(Expr as pb::Expr:
    |expr| {
        let mut terms = Vec::new();
        push_terms(expr, &mut terms);
        pb::Expr { terms }
    },
    |wire| from_postfix(wire.terms.into_iter().map(|term| (term.operands, term)), build)?,
);

fn push_terms(expr: &Expr, terms: &mut Vec<Term>) {
    let mut operands = 0;
    expr.for_each_operand(&mut |operand| {
        push_terms(operand, terms);
        operands += 1;
    });
    let kind = match &expr.kind {
        ExprKind::Literal(value) => Kind::Literal(value.to_wire()),
        ExprKind::Call(function, _) => {
            let (function, member) = function.number();
            Kind::Call(Call { function, member: member.unwrap_or(0) })
        }
        ExprKind::Case(..) => Kind::Case(()),
        ExprKind::Field { source, pick, column } => {
            let column =
                if let Column::Field(field) = column { Some(field.to_wire()) } else { None };
            Kind::Field(Field { source: source.to_wire(), pick: pick.to_wire(), column })
        }
        ExprKind::Event(variable) => Kind::Event(variable.to_wire()),
        ExprKind::Key(key) => Kind::Key(key.to_wire()),
        ExprKind::Aggregate { function, source, .. } => {
            Kind::Aggregate(Aggregation { function: function.to_wire(), source: source.to_wire() })
        }
        ExprKind::Previous(_) => Kind::Previous(()),
        ExprKind::Newest(_) => Kind::Newest(()),
        ExprKind::Lookup { table, column, .. } => {
            Kind::Lookup(Lookup { table: table.to_wire(), column: column.to_wire() })
        }
        ExprKind::WindowStart => Kind::WindowStart(()),
        ExprKind::WindowEnd => Kind::WindowEnd(()),
        ExprKind::AlarmChange => Kind::AlarmChange(()),
        ExprKind::AlarmSince => Kind::AlarmSince(()),
        ExprKind::Raw(piece) => Kind::Raw(piece.to_wire()),
    };
    terms.push(Term { r#type: expr.ty.to_wire(), operands, kind: Some(kind) });
}

fn build(term: Term, mut operands: Vec<Expr>) -> Result<Expr, Malformed> {
    let kind = match term.kind.ok_or(Malformed)? {
        Kind::Literal(value) => ExprKind::Literal(Wire::from_wire(value)?),
        Kind::Call(Call { function, member }) => {
            ExprKind::Call(Function::from_number(function, member).ok_or(Malformed)?, operands)
        }
        Kind::Case(()) => {
            let otherwise = operands.pop().filter(|_| operands.len().is_multiple_of(2));
            let mut rest = operands.into_iter();
            let arms = std::iter::from_fn(|| rest.next().zip(rest.next()));
            ExprKind::Case(arms.collect(), otherwise.ok_or(Malformed)?.into())
        }
        Kind::Field(Field { source, pick, column }) => ExprKind::Field {
            source: Wire::from_wire(source)?,
            pick: Wire::from_wire(pick)?,
            column: Option::from_wire(column)?.map_or(Column::Time, Column::Field),
        },
        Kind::Event(variable) => ExprKind::Event(Wire::from_wire(variable)?),
        Kind::Key(key) => ExprKind::Key(Wire::from_wire(key)?),
        Kind::Aggregate(Aggregation { function, source }) => ExprKind::Aggregate {
            function: Wire::from_wire(function)?,
            source: Wire::from_wire(source)?,
            argument: operands.pop().map(Box::new),
        },
        Kind::Previous(()) => ExprKind::Previous(only(operands)?.into()),
        Kind::Newest(()) => ExprKind::Newest(only(operands)?.into()),
        Kind::Lookup(Lookup { table, column }) => ExprKind::Lookup {
            table: table.into(),
            key: operands,
            column: Wire::from_wire(column)?,
        },
        Kind::WindowStart(()) => ExprKind::WindowStart,
        Kind::WindowEnd(()) => ExprKind::WindowEnd,
        Kind::AlarmChange(()) => ExprKind::AlarmChange,
        Kind::AlarmSince(()) => ExprKind::AlarmSince,
        Kind::Raw(piece) => ExprKind::Raw(Wire::from_wire(piece)?),
    };
    Ok(Expr { ty: Wire::from_wire(term.r#type)?, kind })
}
