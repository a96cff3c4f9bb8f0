//! The clauses of queries.

use super::ast::{Expr, Join, Source, Window};
use super::expr::{expr, operand};
use super::literal::duration;
use super::parser::Parser;
use crate::errors::Result;
use fogcep_model::rules::FillWith;

const WINDOWS: [&str; 7] =
    ["TUMBLING", "HOPPING", "SESSION", "SLIDING", "LAST", "BATCH", "LATEST BY"];

pub(super) fn union(parser: &mut Parser) -> Result<Vec<Source>> {
    let mut sources = vec![source(parser)?];
    while parser.eat_keywords("UNION ALL") || parser.eat_keywords("UNION") {
        sources.push(source(parser)?);
    }
    Ok(sources)
}

fn source(parser: &mut Parser) -> Result<Source> {
    let stream = parser.name("a stream")?;
    let has_alias =
        parser.eat_keywords("AS") || parser.peek(0).is_name() && !parser.clause_begins(0);
    let alias = if has_alias { Some(parser.name("an alias")?) } else { None };
    Ok(Source { stream, alias })
}

/// What follows `JOIN`, or the `LEFT` of an outer one.
pub(super) fn join(parser: &mut Parser, outer: bool) -> Result<Join> {
    if outer {
        parser.eat_keywords("OUTER");
        parser.expect_keywords("JOIN")?;
    }
    let names_stream = parser.at_any(&["LATEST ON", "LATEST WITHIN", "LATEST AS"]);
    let latest = !names_stream && parser.eat_keywords("LATEST");
    let right = source(parser)?;
    let mut within = parser.after("WITHIN", duration)?;
    parser.expect_keywords("ON")?;
    let condition = expr(parser)?;
    if within.is_none() {
        within = parser.after("WITHIN", duration)?;
    }
    Ok(Join { right, outer, latest, within, condition })
}

pub(super) fn window(parser: &mut Parser) -> Result<Window> {
    Ok(match parser.one_of(&WINDOWS, "a kind of window")? {
        "TUMBLING" => {
            Window::Tumbling { size: duration(parser)?, zone: parser.after("ZONE", operand)? }
        }
        "HOPPING" => {
            let size = duration(parser)?;
            parser.expect_keywords("EVERY")?;
            Window::Hopping { size, every: duration(parser)? }
        }
        "SESSION" => Window::Session(duration(parser)?),
        "SLIDING" => Window::Sliding(duration(parser)?),
        "LAST" => Window::Last(operand(parser)?),
        "BATCH" => Window::Batch(operand(parser)?),
        _ => Window::Latest { by: operand(parser)?, fresh: parser.after("FOR", duration)? },
    })
}

pub(super) fn fill(parser: &mut Parser) -> Result<(FillWith, Expr)> {
    let with = match parser.one_of(&["NULL", "PREVIOUS", "LINEAR"], "what to fill with")? {
        "NULL" => FillWith::Null,
        "PREVIOUS" => FillWith::Previous,
        _ => FillWith::Linear,
    };
    parser.expect_keywords("FOR")?;
    Ok((with, duration(parser)?))
}
