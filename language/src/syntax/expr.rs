//! Expressions, by precedence climbing.

use super::ast::{Expr, Form};
use super::lexer::{Kind, Token};
use super::parser::Parser;
use crate::errors::{Result, Span};
use crate::limits;
use fogcep_model::Value;
use fogcep_model::rules::{Comparison, Function};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Power {
    Nothing,
    Or,
    And,
    Not,
    Comparison,
    Concat,
    Sum,
    Product,
    Sign,
}

/// Words that are not taken for a name when an operand follows them.
const CLAUSE_WORDS: [&str; 9] =
    ["FROM", "WHERE", "WITHIN", "HAVING", "RETURN", "WINDOW", "THEN", "AND", "OR"];

/// Words that may follow an operand.
const CONTINUATIONS: [&str; 14] = [
    "AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "AS", "FOR", "WHEN", "THEN", "ELSE", "END",
    "BY",
];

fn binary(token: Token) -> Option<(Function, Power)> {
    let compare = |comparison| (Function::Compare(comparison), Power::Comparison);
    Some(match token.kind {
        Kind::Word if token.is("OR") => (Function::Or, Power::Or),
        Kind::Word if token.is("AND") => (Function::And, Power::And),
        Kind::Equal => compare(Comparison::Equal),
        Kind::NotEqual => compare(Comparison::NotEqual),
        Kind::Less => compare(Comparison::Less),
        Kind::LessOrEqual => compare(Comparison::LessOrEqual),
        Kind::Greater => compare(Comparison::Greater),
        Kind::GreaterOrEqual => compare(Comparison::GreaterOrEqual),
        Kind::Bars => (Function::Concat, Power::Concat),
        Kind::Plus => (Function::Add, Power::Sum),
        Kind::Minus => (Function::Subtract, Power::Sum),
        Kind::Star => (Function::Multiply, Power::Product),
        Kind::Slash => (Function::Divide, Power::Product),
        Kind::Percent => (Function::Remainder, Power::Product),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.tighter_than(Power::Nothing))
    }

    /// An expression that stops before any comparison, `AND` or `OR`.
    pub(super) fn operand(&mut self) -> Result<Expr> {
        self.tighter_than(Power::Comparison)
    }

    /// An expression that began at `start` and ends with the token last taken.
    pub(super) fn node(&self, form: Form, parts: Vec<Expr>, start: Span) -> Result<Expr> {
        let span = start.to(self.previous());
        let height = parts.iter().map(|part| part.height + 1).max().unwrap_or(0);
        if height > limits::EXPRESSION_HEIGHT {
            let limit = limits::EXPRESSION_HEIGHT;
            let message = format!("nesting is limited to {limit} operators on top of one another");
            return Err(self.previous().error(message).help("group them in parentheses"));
        }
        Ok(Expr { form, parts, span, height })
    }

    fn tighter_than(&mut self, floor: Power) -> Result<Expr> {
        let start = self.here();
        let mut left = self.prefixed()?;
        loop {
            if let Some((function, power)) = binary(self.peek(0)).filter(|(_, p)| *p > floor) {
                let chains = matches!(power, Power::Or | Power::And | Power::Concat);
                let mut parts = vec![left];
                while parts.len() == 1 || chains && binary(self.peek(0)) == Some((function, power))
                {
                    self.advance();
                    parts.push(self.tighter_than(power)?);
                }
                left = self.node(Form::Operator(function), parts, start)?;
            } else if floor < Power::Comparison && self.at_predicate() {
                left = self.predicate(left, start)?;
            } else {
                return Ok(left);
            }
        }
    }

    fn at_predicate(&self) -> bool {
        self.at_any(&["IS", "IN", "BETWEEN", "LIKE", "NOT IN", "NOT BETWEEN", "NOT LIKE"])
    }

    /// `IS NULL`, `IN`, `BETWEEN` or `LIKE`, perhaps with `NOT`.
    fn predicate(&mut self, subject: Expr, start: Span) -> Result<Expr> {
        let is = self.eat_keywords("IS");
        let negated = self.eat_keywords("NOT");
        let mut parts = vec![subject];
        let form = if is {
            if self.at_any(&["TRUE", "FALSE"]) {
                return Err(self
                    .expected("NULL")
                    .help("write `x`, `NOT x` or `coalesce(x, FALSE)`"));
            }
            self.expect_keywords("NULL")?;
            Form::Operator(Function::IsNull)
        } else if self.eat_keywords("IN") {
            self.expect(Kind::LeftParen, "`(`")?;
            parts.extend(self.list(Self::expr)?);
            self.expect(Kind::RightParen, "`,` or `)`")?;
            Form::In
        } else if self.eat_keywords("BETWEEN") {
            parts.push(self.operand()?);
            self.expect_keywords("AND")?;
            parts.push(self.operand()?);
            Form::Between
        } else {
            self.expect_keywords("LIKE")?;
            parts.push(self.operand()?);
            Form::Operator(Function::Like)
        };
        let test = self.node(form, parts, start)?;
        if negated { self.node(Form::Operator(Function::Not), vec![test], start) } else { Ok(test) }
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.here();
        let plain_number = self.peek(1).kind == Kind::Number && self.peek(2).unit().is_none();
        let (function, power) = if self.eat_keywords("NOT") {
            (Function::Not, Power::Not)
        } else if self.eat(Kind::Minus) {
            if plain_number {
                // The least INT has no positive twin to negate.
                let number = self.number("-")?;
                return self.node(Form::Literal(number), Vec::new(), start);
            }
            (Function::Negate, Power::Sign)
        } else {
            if self.peek(1).kind == Kind::Number {
                self.eat(Kind::Plus);
            }
            return self.path();
        };
        let operand = self.nested(|parser| parser.tighter_than(power))?;
        self.node(Form::Operator(function), vec![operand], start)
    }

    /// A primary expression, and any `.name` and `[key]` after it.
    pub(super) fn path(&mut self) -> Result<Expr> {
        let start = self.here();
        let mut path = self.primary()?;
        loop {
            path = if self.eat(Kind::Dot) {
                let star = self.eat(Kind::Star);
                let form = if star { Form::Star } else { Form::Member(self.name("a field")?) };
                self.node(form, vec![path], start)?
            } else if self.eat(Kind::LeftBracket) {
                let mut parts = vec![path];
                parts.extend(self.list(Self::expr)?);
                self.expect(Kind::RightBracket, "`]`")?;
                self.node(Form::Index, parts, start)?
            } else {
                return Ok(path);
            };
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let (token, next) = (self.peek(0), self.peek(1));
        let form = match token.kind {
            Kind::Number => self.quantity()?,
            Kind::Text => Form::Literal(Value::Text(self.advance().word().text)),
            _ if self.eat(Kind::Star) => Form::Star,
            _ if self.eat(Kind::Dollar) => Form::Meta(self.name("a name after `$`")?),
            _ if self.eat(Kind::LeftParen) => return self.parenthesized(token.span),
            _ if self.eat_keywords("NULL") => Form::Literal(Value::Null),
            _ if self.eat_keywords("TRUE") => Form::Literal(true.into()),
            _ if self.eat_keywords("FALSE") => Form::Literal(false.into()),
            _ if token.is("CASE") && (next.is("WHEN") || self.operand_follows()) => {
                return self.case();
            }
            _ if self.at_any(&CLAUSE_WORDS) && self.operand_follows() => {
                return Err(self.expected("an expression"));
            }
            _ if token.is("INTERVAL") && matches!(next.kind, Kind::Text | Kind::Number) => {
                return Err(token
                    .span
                    .error("a duration needs no INTERVAL")
                    .help("write `5 MINUTES`"));
            }
            _ if token.is("DISTINCT") && self.operand_follows() => {
                let help = "to drop repeats, use ON CHANGE, or DISTINCT on the STREAM";
                return Err(token.span.error("only `count` takes DISTINCT").help(help));
            }
            Kind::Word if next.kind == Kind::LeftParen => return self.call(),
            _ if token.is("TIME") && next.kind == Kind::Dot => return self.time_call(),
            _ => Form::Name(self.name("an expression")?),
        };
        self.node(form, Vec::new(), token.span)
    }

    /// Whether the token after this one begins an operand, so that this one cannot be a name.
    fn operand_follows(&self) -> bool {
        let next = self.peek(1);
        match next.kind {
            Kind::Number | Kind::Text | Kind::QuotedName | Kind::Dollar | Kind::LeftParen => true,
            Kind::Word => !CONTINUATIONS.iter().any(|w| next.is(w)) && !self.clause_begins(1),
            _ => false,
        }
    }

    fn parenthesized(&mut self, start: Span) -> Result<Expr> {
        let inner = self.expr()?;
        self.expect(Kind::RightParen, "`)`")?;
        Ok(Expr { span: start.to(self.previous()), ..inner })
    }

    fn call(&mut self) -> Result<Expr> {
        let name = self.name("a function")?;
        let start = name.span;
        self.advance();
        let (form, parts) = if name.is("CAST") {
            let value = self.expr()?;
            self.expect_keywords("AS")?;
            (Form::Cast(self.type_name()?), vec![value])
        } else {
            let distinct = self.operand_follows() && self.eat_keywords("DISTINCT");
            let parts = if self.at(Kind::RightParen) { Vec::new() } else { self.list(Self::expr)? };
            (Form::Call { name, distinct }, parts)
        };
        self.expect(Kind::RightParen, "`,` or `)`")?;
        self.node(form, parts, start)
    }

    /// `TIME.MINUTES(30)`; or else the first step of a path such as `time.utc`.
    fn time_call(&mut self) -> Result<Expr> {
        let unit = self.peek(2).unit().filter(|_| self.peek(3).kind == Kind::LeftParen);
        let name = self.advance().word();
        let start = name.span;
        let Some(unit) = unit else { return self.node(Form::Name(name), Vec::new(), start) };
        self.advance();
        self.advance();
        let count = self.primary()?;
        self.scaled(count, unit, start)
    }

    fn case(&mut self) -> Result<Expr> {
        let start = self.advance().span;
        let has_subject = !self.at_keywords("WHEN");
        let mut parts = if has_subject { vec![self.expr()?] } else { Vec::new() };
        self.expect_keywords("WHEN")?;
        loop {
            parts.push(self.expr()?);
            self.expect_keywords("THEN")?;
            parts.push(self.expr()?);
            if !self.eat_keywords("WHEN") {
                break;
            }
        }
        parts.push(match self.after("ELSE", Self::expr)? {
            Some(otherwise) => otherwise,
            None => self.node(Form::Literal(Value::Null), Vec::new(), start)?,
        });
        self.expect_keywords("END")?;
        self.node(Form::Case { has_subject }, parts, start)
    }
}
