//! Rule text, as the compiler is given it.

/// The text of one `.cep` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// What errors call it, usually its path.
    pub name: String,
    /// Its statements.
    pub text: String,
}
