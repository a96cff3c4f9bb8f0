//! `RULE`, the clauses of every rule, and those of alarms.

use super::ast::{Expr, Item, OnChange, Rule, RuleClauses, Send, Trigger, Word};
use super::lexer::Kind;
use super::parser::Parser;
use crate::errors::{Result, Span};
use fogcep_model::rules::{At, Delivery, Write};

#[rustfmt::skip]
const CLAUSES: [&str; 31] = [
    "PATTERN", "SELECT", "ALARM ON", "WHERE", "PARTITION BY", "HAVING", "RETURN",
    "WITHIN", "MATCH", "KEEP", "AFTER MATCH SKIP",
    "FROM", "JOIN", "LEFT", "WINDOW", "FILL", "GROUP BY",
    "RAISE WHEN", "CLEAR WHEN", "REMIND EVERY", "EXPECT",
    "ON CHANGE", "SUPPRESS", "SEND", "UPSERT INTO", "DELETE FROM",
    "AT EACH", "PATIENCE", "GIVE UP AFTER", "ESTIMATE", "DELAY",
];
const REPEATABLE: [&str; 6] = ["JOIN", "LEFT", "SEND", "UPSERT INTO", "DELETE FROM", "ESTIMATE"];

impl Parser<'_> {
    pub(super) fn rule(&mut self) -> Result<Rule> {
        let name = self.name("the rule's name")?;
        self.eat_keywords("AS");
        let (mut clauses, mut with) = (Vec::new(), RuleClauses::default());
        while !self.statement_ends()? {
            if self.at_any(&["ORDER BY", "LIMIT"]) {
                let problem = self.here().error("a rule has no ORDER BY or LIMIT");
                return Err(problem.help("its results never end, and come in order of time"));
            }
            if self.at_keywords("INNER JOIN") {
                self.advance();
            }
            let keywords = self.clause(&CLAUSES, &REPEATABLE, &mut clauses)?;
            self.rule_clause(keywords, &mut with)?;
        }
        Ok(Rule { name, clauses, with })
    }

    /// Whether the token that many ahead may begin a clause, and so is no alias or variable.
    pub(super) fn clause_begins(&self, ahead: usize) -> bool {
        let others = ["UNION", "INNER", "ORDER", "LIMIT", "CONST", "STREAM", "TABLE", "RULE"];
        let clauses = CLAUSES.iter().chain(&others);
        clauses.filter_map(|c| c.split(' ').next()).any(|word| self.peek(ahead).is(word))
    }

    fn rule_clause(&mut self, keywords: &str, with: &mut RuleClauses) -> Result<()> {
        match keywords {
            "PATTERN" => with.pattern = Some(self.pattern()?),
            "WITHIN" => with.within = Some(self.duration()?),
            "MATCH" => with.policy = Some(self.policy()?),
            "KEEP" => with.keep = Some(self.keep()?),
            "AFTER MATCH SKIP" => with.skip = Some(self.skip()?),
            "SELECT" | "RETURN" => with.items = self.list(Self::item)?,
            "FROM" | "ALARM ON" => with.input = self.union()?,
            "JOIN" | "LEFT" => with.joins.push(self.join(keywords == "LEFT")?),
            "WINDOW" => with.window = Some(self.window()?),
            "FILL" => with.fill = Some(self.fill()?),
            "WHERE" => with.filter = Some(self.expr()?),
            "PARTITION BY" | "GROUP BY" => with.keys = self.list(Self::operand)?,
            "HAVING" => with.having = Some(self.expr()?),
            "RAISE WHEN" => with.raise = Some(self.trigger()?),
            "CLEAR WHEN" => with.clear = Some(self.trigger()?),
            "REMIND EVERY" => with.remind = Some(self.duration()?),
            "EXPECT" => with.expect = Some(self.name("a table")?),
            "ON CHANGE" => with.on_change = Some(self.on_change()?),
            "SUPPRESS" => with.suppress = Some(self.duration()?),
            "SEND" => with.sends.push(self.send()?),
            "AT EACH" => with.at = Some(self.scope()?),
            "PATIENCE" => with.patience = Some(self.duration()?),
            "GIVE UP AFTER" => with.give_up = Some(self.duration()?),
            "DELAY" => with.delay = Some(self.duration()?),
            "ESTIMATE" => with.estimates.push(self.estimate()?),
            "UPSERT INTO" => with.writes.push((Write::Upsert, self.name("a table")?)),
            _ => with.writes.push((Write::Delete, self.name("a table")?)),
        }
        Ok(())
    }

    fn item(&mut self) -> Result<Item> {
        // A `*` is taken alone, so that nothing after it is read as a product.
        let value = if self.at(Kind::Star) { self.path()? } else { self.expr()? };
        let lacks_as = self.peek(1).kind == Kind::Comma || self.peek(1).is("FROM");
        if lacks_as && self.peek(0).is_name() && !self.clause_begins(0) {
            return Err(self.expected("`,` or AS").help("a column is named by `expr AS name`"));
        }
        Ok(Item { value, name: self.after("AS", |parser| parser.name("the column's name"))? })
    }

    fn trigger(&mut self) -> Result<Trigger> {
        let silent = self.at_keywords("SILENT FOR") && self.eat_keywords("SILENT");
        let condition = if silent { None } else { Some(self.expr()?) };
        Ok(Trigger { condition, hold: self.after("FOR", Self::duration)? })
    }

    fn on_change(&mut self) -> Result<OnChange> {
        let column = |parser: &mut Self| {
            Ok((parser.name("a column of the result")?, parser.after("BY", Self::operand)?))
        };
        Ok(OnChange {
            columns: self.list(column)?,
            or_every: self.after("OR EVERY", Self::duration)?,
        })
    }

    fn scope(&mut self) -> Result<(At, Span)> {
        let span = self.here();
        if self.eat_keywords("NODE") {
            return Ok((At::EachNode, span));
        }
        Ok((At::EachLabel(self.name("NODE, or the name of a label")?.text), span))
    }

    fn estimate(&mut self) -> Result<(Word, Expr)> {
        let stream = self.name("a stream")?;
        self.expect_keywords("WITHIN")?;
        let distance = self.operand()?;
        self.one_of(&["METERS", "METRES"], "METERS")?;
        Ok((stream, distance))
    }

    fn send(&mut self) -> Result<Send> {
        let delivery = match self.one_of(&["TO", "FINAL TO", "ALL TO"], "TO")? {
            "TO" => Delivery::First,
            "FINAL TO" => Delivery::Final,
            _ => Delivery::All,
        };
        let sink = self.name("a sink's name")?;
        let mut topic = self.after("TOPIC", Self::operand)?;
        let body = self.after("BODY", Self::operand)?;
        if topic.is_none() {
            topic = self.after("TOPIC", Self::operand)?;
        }
        Ok(Send { sink, delivery, topic, body })
    }
}
