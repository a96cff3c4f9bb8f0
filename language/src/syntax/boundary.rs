//! Where statements and clauses begin and end, which tells a keyword from a name.

use super::lexer::Kind;
use super::parser::Parser;
use crate::errors::Result;

pub(super) const STATEMENTS: [&str; 4] = ["CONST", "STREAM", "TABLE", "RULE"];

#[rustfmt::skip]
pub(super) const CLAUSES: [&str; 31] = [
    "PATTERN", "SELECT", "ALARM ON", "WHERE", "PARTITION BY", "HAVING", "RETURN",
    "WITHIN", "MATCH", "KEEP", "AFTER MATCH SKIP",
    "FROM", "JOIN", "LEFT", "WINDOW", "FILL", "GROUP BY",
    "RAISE WHEN", "CLEAR WHEN", "REMIND EVERY", "EXPECT",
    "ON CHANGE", "SUPPRESS", "SEND", "UPSERT INTO", "DELETE FROM",
    "AT EACH", "PATIENCE", "GIVE UP AFTER", "ESTIMATE", "DELAY",
];

impl Parser<'_> {
    /// Whether the token that many ahead may begin a clause, and so is no alias or variable.
    pub(super) fn clause_begins(&self, ahead: usize) -> bool {
        let others = ["UNION", "INNER", "ORDER", "LIMIT", "CONST", "STREAM", "TABLE", "RULE"];
        let clauses = CLAUSES.iter().chain(&others);
        clauses.filter_map(|c| c.split(' ').next()).any(|word| self.peek(ahead).is(word))
    }

    /// Takes the `;` that ends a statement, if it comes next. The last may be left out.
    pub(super) fn statement_ends(&mut self) -> Result<bool> {
        if self.at_any(&STATEMENTS) {
            return Err(self.previous().error("expected `;` after this"));
        }
        Ok(self.eat(Kind::Semicolon) || self.at(Kind::End))
    }

    pub(super) fn end_of_statement(&mut self) -> Result<()> {
        if self.statement_ends()? { Ok(()) } else { Err(self.expected("`;`")) }
    }
}
