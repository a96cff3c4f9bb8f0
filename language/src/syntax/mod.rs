//! Text to a syntax tree. No name is resolved here.

pub(crate) mod ast;
mod declaration;
mod expr;
mod lexer;
mod literal;
mod parser;
mod pattern;
mod query;
mod rule;

use lexer::Kind;
use parser::Parser;

use crate::errors::{Problem, Result, Span};
use crate::{DeclarationKind, limits};

/// Adds a file's statements to `tree`. After a mistake it goes on with the next statement.
pub(crate) fn parse(file: usize, text: &str, tree: &mut ast::Tree, problems: &mut Vec<Problem>) {
    if text.len() > limits::FILE_BYTES {
        let message = format!("a rule file is limited to {} MiB", limits::FILE_BYTES >> 20);
        let start = Span { file, start: 0, end: 0 };
        return problems.push(start.error(message).help("split it into a folder of files"));
    }
    let mut parser = Parser::new(file, text);
    while !parser.at(Kind::End) && problems.len() < limits::ERRORS {
        if let Err(problem) = parser.statement(tree) {
            problems.push(problem);
            parser.skip_statement();
        }
    }
}

const STATEMENTS: [&str; 4] = ["CONST", "STREAM", "TABLE", "RULE"];

impl Parser<'_> {
    fn statement(&mut self, tree: &mut ast::Tree) -> Result<()> {
        if self.eat(Kind::Semicolon) {
            return Ok(());
        }
        let (start, name) = (self.here(), self.peek(1));
        let kind = match self.one_of(&STATEMENTS, "a statement")? {
            "CONST" => DeclarationKind::Const,
            "STREAM" => DeclarationKind::Stream,
            "TABLE" => DeclarationKind::Table,
            _ => DeclarationKind::Rule,
        };
        match kind {
            DeclarationKind::Const => tree.constants.push(self.constant()?),
            DeclarationKind::Stream => tree.streams.push(self.stream()?),
            DeclarationKind::Table => tree.tables.push(self.table()?),
            DeclarationKind::Rule => tree.rules.push(self.rule()?),
        }
        tree.statements.push((kind, name.word().text, start.to(self.previous())));
        Ok(())
    }

    /// Takes the `;` that ends a statement, if it comes next. The last may be left out.
    fn statement_ends(&mut self) -> Result<bool> {
        if self.at_any(&STATEMENTS) {
            return Err(self.previous().error("expected `;` after this"));
        }
        Ok(self.eat(Kind::Semicolon) || self.at(Kind::End))
    }

    fn end_of_statement(&mut self) -> Result<()> {
        if self.statement_ends()? { Ok(()) } else { Err(self.expected("`;`")) }
    }
}
