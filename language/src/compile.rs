//! The compiler's entry points.

use std::io;

use serde::{Deserialize, Serialize};

use crate::rules::Program;
use crate::{Errors, Name, check, syntax};

/// The text of one `.cep` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// What errors call it, usually its path.
    pub name: String,
    /// Its statements.
    pub text: String,
}

/// Checks rules that need no other file.
///
/// ```
/// let program = fogcep_language::compile(
///     "STREAM air (room TEXT, deg FLOAT);
///      RULE warm ALARM ON air PARTITION BY room RAISE WHEN deg > 30 FOR 5 MINUTES;",
/// )?;
/// assert_eq!(&*program.rules[0].name, "warm");
/// # Ok::<(), fogcep_language::Errors>(())
/// ```
pub fn compile(text: &str) -> Result<Program, Errors> {
    let file = SourceFile { name: "rules".into(), text: text.into() };
    compile_sources(&[file], &mut |_, _| Err(io::Error::other("these rules came without files")))
}

/// Checks the statements of several files as one program.
///
/// For each `TABLE … FROM 'path'`, `read_table` is given the file that says so, and the path.
pub fn compile_sources(
    files: &[SourceFile],
    read_table: &mut dyn FnMut(&SourceFile, &str) -> io::Result<Vec<u8>>,
) -> Result<Program, Errors> {
    let (mut tree, mut problems) = (syntax::ast::Tree::default(), Vec::new());
    for (number, file) in files.iter().enumerate() {
        syntax::parse(number, &file.text, &mut tree, &mut problems);
    }
    // What a broken statement declares would be missed by the others, so they are not checked.
    if !problems.is_empty() {
        return Err(Errors::new(problems, files));
    }
    check::program(&tree, &mut |path| read_table(&files[path.span.file], &path.text))
        .map_err(|problems| Errors::new(problems, files))
}

/// One statement of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// What it declares.
    pub kind: DeclarationKind,
    /// By which name.
    pub name: Name,
    /// From its first keyword to its `;`.
    pub text: String,
}

/// The four kinds of statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeclarationKind {
    /// `CONST`.
    Const,
    /// `STREAM`.
    Stream,
    /// `TABLE`.
    Table,
    /// `RULE`.
    Rule,
}

/// Cuts a file into its statements, so that they can be merged with those of others.
/// Only the syntax is checked.
pub fn declarations(file: &SourceFile) -> Result<Vec<Declaration>, Errors> {
    let (mut tree, mut problems) = (syntax::ast::Tree::default(), Vec::new());
    syntax::parse(0, &file.text, &mut tree, &mut problems);
    if !problems.is_empty() {
        return Err(Errors::new(problems, std::slice::from_ref(file)));
    }
    let statements = tree.statements.into_iter().map(|(kind, name, span)| {
        // A file's last statement may lack its `;`.
        let text = file.text[span.start..span.end].trim_end_matches(';');
        Declaration { kind, name, text: format!("{text};") }
    });
    Ok(statements.collect())
}
