//! The compiler's entry points.

use std::io;

use crate::rules::Program;
use crate::{Errors, check, syntax};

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
