//! The clauses of patterns.

use super::ast::{Pattern, Quantifier, Skip, Step};
use super::lexer::Kind;
use super::parser::Parser;
use crate::errors::Result;
use fogcep_model::rules::{Contiguity, Keep};

const POLICIES: [&str; 3] = ["ANY", "NEXT", "STRICT"];

impl Parser<'_> {
    pub(super) fn pattern(&mut self) -> Result<Pattern> {
        if self.peek(1).kind != Kind::LeftParen {
            return self.step().map(|step| Pattern::Step(Box::new(step)));
        }
        let group = self.one_of(&["SEQ", "AND", "OR"], "a group, or a stream and a variable")?;
        self.advance();
        let parts = self.nested(|parser| parser.list(Self::pattern))?;
        self.expect(Kind::RightParen, "`,` or `)`")?;
        let start = self.here();
        match (group, self.quantifier()?) {
            ("SEQ", quantifier) => Ok(Pattern::Seq(parts, quantifier.map(Box::new))),
            ("AND", None) => Ok(Pattern::And(parts)),
            ("OR", None) => Ok(Pattern::Or(parts)),
            _ => Err(start
                .to(self.previous())
                .error(format!("{group} takes no quantifier"))
                .help(format!("repeat a sequence of it: `SEQ({group}(…))+`"))),
        }
    }

    fn step(&mut self) -> Result<Step> {
        let start = self.here();
        // In `next n` the first word is a stream, and in `NEXT a n` a policy.
        let has_policy = self.at_any(&POLICIES)
            && self.peek(2).is_name()
            && (!self.clause_begins(2) || matches!(self.peek(3).text, "," | ")"))
            && !["CONSECUTIVE", "COMBINATIONS", "UNTIL"].iter().any(|word| self.peek(2).is(word));
        let policy = if has_policy { Some(self.policy()?) } else { None };
        let negated = self.eat_keywords("NOT");
        let stream = self.name("a stream")?;
        let ends_step = matches!(self.peek(1).text, "," | ")" | "?" | "*" | "+" | "{");
        if !self.peek(0).is_name() || self.clause_begins(0) && !ends_step && !self.clause_begins(1)
        {
            let help = format!("a step is a stream and a name for its event: `{stream} e`");
            return Err(self.expected("a variable").help(help));
        }
        let variable = self.name("a variable")?;
        let quantifier = self.quantifier()?;
        let between = [("CONSECUTIVE", Contiguity::Strict), ("COMBINATIONS", Contiguity::Any)]
            .into_iter()
            .find_map(|(keyword, gap)| self.eat_keywords(keyword).then_some(gap));
        let until = self.after("UNTIL", Self::expr)?;

        let span = start.to(self.previous());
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

    fn quantifier(&mut self) -> Result<Option<Quantifier>> {
        Ok(Some(if self.eat(Kind::Question) {
            Quantifier::Optional
        } else if self.eat(Kind::Star) {
            Quantifier::AtLeast(0)
        } else if self.eat(Kind::Plus) {
            Quantifier::AtLeast(1)
        } else if self.eat(Kind::LeftBrace) {
            let least = self.operand()?;
            let quantifier = if !self.eat(Kind::Comma) {
                Quantifier::Exactly(least)
            } else if self.at(Kind::RightBrace) {
                Quantifier::Range(least, None)
            } else {
                Quantifier::Range(least, Some(self.operand()?))
            };
            self.expect(Kind::RightBrace, "`}`")?;
            quantifier
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn policy(&mut self) -> Result<Contiguity> {
        Ok(match self.one_of(&POLICIES, "a gap policy")? {
            "ANY" => Contiguity::Any,
            "NEXT" => Contiguity::Next,
            _ => Contiguity::Strict,
        })
    }

    pub(super) fn keep(&mut self) -> Result<Keep> {
        let keep = self.one_of(&["LONGEST", "ALL"], "what to keep")?;
        Ok(if keep == "ALL" { Keep::All } else { Keep::Longest })
    }

    pub(super) fn skip(&mut self) -> Result<Skip> {
        Ok(
            match self
                .one_of(&["PAST LAST", "TO NEXT", "TO FIRST", "TO LAST"], "how far to skip")?
            {
                "PAST LAST" => Skip::PastLast,
                "TO NEXT" => Skip::ToNext,
                "TO FIRST" => Skip::ToFirst(self.name("a variable")?),
                _ => Skip::ToLast(self.name("a variable")?),
            },
        )
    }
}
