//! The clauses of patterns.

use super::ast::{Pattern, Quantifier, Skip, Step};
use super::expr::{expr, operand};
use super::lexer::Kind;
use super::parser::Parser;
use crate::errors::Result;
use fogcep_model::rules::{Contiguity, Keep};

const POLICIES: [&str; 3] = ["ANY", "NEXT", "STRICT"];

pub(super) fn pattern(parser: &mut Parser) -> Result<Pattern> {
    if parser.peek(1).kind != Kind::LeftParen {
        return step(parser).map(|step| Pattern::Step(Box::new(step)));
    }
    let group = parser.one_of(&["SEQ", "AND", "OR"], "a group, or a stream and a variable")?;
    parser.advance();
    let parts = parser.nested(|parser| parser.list(pattern))?;
    parser.expect(Kind::RightParen, "`,` or `)`")?;
    let start = parser.here();
    match (group, quantifier(parser)?) {
        ("SEQ", quantifier) => Ok(Pattern::Seq(parts, quantifier.map(Box::new))),
        ("AND", None) => Ok(Pattern::And(parts)),
        ("OR", None) => Ok(Pattern::Or(parts)),
        _ => Err(start
            .to(parser.previous())
            .error(format!("{group} takes no quantifier"))
            .help(format!("repeat a sequence of it: `SEQ({group}(…))+`"))),
    }
}

fn step(parser: &mut Parser) -> Result<Step> {
    let start = parser.here();
    // In `next n` the first word is a stream, and in `NEXT a n` a policy.
    let has_policy = parser.at_any(&POLICIES)
        && parser.peek(2).is_name()
        && (!parser.clause_begins(2) || matches!(parser.peek(3).text, "," | ")"))
        && !["CONSECUTIVE", "COMBINATIONS", "UNTIL"].iter().any(|word| parser.peek(2).is(word));
    let policy = if has_policy { Some(policy(parser)?) } else { None };
    let negated = parser.eat_keywords("NOT");
    let stream = parser.name("a stream")?;
    let ends_step = matches!(parser.peek(1).text, "," | ")" | "?" | "*" | "+" | "{");
    if !parser.peek(0).is_name()
        || parser.clause_begins(0) && !ends_step && !parser.clause_begins(1)
    {
        let help = format!("a step is a stream and a name for its event: `{stream} e`");
        return Err(parser.expected("a variable").help(help));
    }
    let variable = parser.name("a variable")?;
    let quantifier = quantifier(parser)?;
    let between = [("CONSECUTIVE", Contiguity::Strict), ("COMBINATIONS", Contiguity::Any)]
        .into_iter()
        .find_map(|(keyword, gap)| parser.eat_keywords(keyword).then_some(gap));
    let until = parser.after("UNTIL", expr)?;

    let span = start.to(parser.previous());
    if negated
        && (quantifier.is_some() || matches!(policy, Some(Contiguity::Any | Contiguity::Next)))
    {
        let help = "write `NOT stream x` or `STRICT NOT stream x`";
        return Err(span.error("NOT takes no quantifier, ANY or NEXT").help(help));
    }
    let repeats = !matches!(quantifier, None | Some(Quantifier::Optional));
    if !repeats && (between.is_some() || until.is_some()) {
        let message = "CONSECUTIVE, COMBINATIONS and UNTIL need a step that repeats";
        return Err(span.error(message).help(format!("add a quantifier: `{variable}+`")));
    }
    Ok(Step { stream, variable, negated, policy, quantifier, between, until })
}

fn quantifier(parser: &mut Parser) -> Result<Option<Quantifier>> {
    Ok(Some(if parser.eat(Kind::Question) {
        Quantifier::Optional
    } else if parser.eat(Kind::Star) {
        Quantifier::AtLeast(0)
    } else if parser.eat(Kind::Plus) {
        Quantifier::AtLeast(1)
    } else if parser.eat(Kind::LeftBrace) {
        let least = operand(parser)?;
        let quantifier = if !parser.eat(Kind::Comma) {
            Quantifier::Exactly(least)
        } else if parser.at(Kind::RightBrace) {
            Quantifier::Range(least, None)
        } else {
            Quantifier::Range(least, Some(operand(parser)?))
        };
        parser.expect(Kind::RightBrace, "`}`")?;
        quantifier
    } else {
        return Ok(None);
    }))
}

pub(super) fn policy(parser: &mut Parser) -> Result<Contiguity> {
    Ok(match parser.one_of(&POLICIES, "a contiguity")? {
        "ANY" => Contiguity::Any,
        "NEXT" => Contiguity::Next,
        _ => Contiguity::Strict,
    })
}

pub(super) fn keep(parser: &mut Parser) -> Result<Keep> {
    let keep = parser.one_of(&["LONGEST", "ALL"], "what to keep")?;
    Ok(if keep == "ALL" { Keep::All } else { Keep::Longest })
}

pub(super) fn skip(parser: &mut Parser) -> Result<Skip> {
    Ok(
        match parser.one_of(&["PAST LAST", "TO NEXT", "TO FIRST", "TO LAST"], "how far to skip")? {
            "PAST LAST" => Skip::PastLast,
            "TO NEXT" => Skip::ToNext,
            "TO FIRST" => Skip::ToFirst(parser.name("a variable")?),
            _ => Skip::ToLast(parser.name("a variable")?),
        },
    )
}
