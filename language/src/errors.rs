//! What the compiler says about text that it refuses.

use std::fmt;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};

use crate::SourceFile;

/// How much of a line is shown on either side of a mistake, and how much of the mistake itself.
const EXCERPT_BYTES: usize = 400;

/// A stretch of one of the source files, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) file: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub(crate) fn to(self, later: Self) -> Self {
        Self { end: later.end, ..self }
    }

    pub(crate) fn error(self, message: impl Into<String>) -> Problem {
        Problem { span: self, message: message.into(), help: None }
    }
}

/// One mistake, and perhaps a way out.
#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) span: Span,
    message: String,
    help: Option<String>,
}

impl Problem {
    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the known name that is most like `wrong`; or, if none is close, lists them.
    pub(crate) fn suggest<'a>(
        mut self,
        wrong: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 32;
        /// More is no slip, but another name: `Asia/Beijing` is not `Asia/Beirut`.
        const MAX_EDITS: usize = 2;
        let known: Vec<&str> = known.into_iter().collect();
        let wrong = wrong.to_lowercase();
        let distance = |name: &str| strsim::osa_distance(&wrong, &name.to_lowercase());
        let closest = known.iter().map(|name| (distance(name), name)).min_by_key(|pair| pair.0);
        match closest {
            Some((edits, name)) if edits <= MAX_EDITS.min((wrong.chars().count() + 1) / 3) => {
                self.message += &format!("; did you mean `{name}`?");
            }
            Some(_) if self.help.is_none() => {
                let names: Vec<_> = known.iter().take(LISTED).map(|n| format!("`{n}`")).collect();
                let more = if known.len() > LISTED { ", …" } else { "" };
                self.help = Some(format!("choose from {}{more}", names.join(", ")));
            }
            _ => {}
        }
        self
    }
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

/// Why rules were refused: one or more mistakes, each with its place.
///
/// `Display` gives one `file:line:column: message` line for each. As a [`Diagnostic`] it also
/// marks them in their text.
#[derive(Debug)]
pub struct Errors(Vec<Mistake>);

impl Errors {
    pub(crate) fn new(mut problems: Vec<Problem>, files: &[SourceFile]) -> Self {
        problems.sort_by_key(|problem| problem.span);
        problems.truncate(crate::limits::ERRORS);
        Self(problems.into_iter().map(|problem| Mistake::new(problem, files)).collect())
    }

    /// All the mistakes, in the order of the text.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.0
    }

    /// The mistake, if there is just one: it then stands for the whole.
    fn only(&self) -> Option<&Mistake> {
        self.0.first().filter(|_| self.0.len() == 1)
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, error) in self.0.iter().enumerate() {
            write!(f, "{}{error}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Errors {}

impl Diagnostic for Errors {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.only()?.help()
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.only()?.source_code()
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        self.only()?.labels()
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn Diagnostic> + '_>> {
        let each = self.0.iter().map(|error| error as &dyn Diagnostic);
        self.only().is_none().then(|| Box::new(each) as _)
    }
}

/// A place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// From 1.
    pub line: usize,
    /// The column in characters, counted from 1.
    pub column: usize,
}

impl Location {
    fn after(text: &str) -> Self {
        let column = text.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Self { line: text.matches('\n').count() + 1, column }
    }
}

/// One mistake, with the text that it is about.
#[derive(Debug, thiserror::Error)]
#[error("{}:{}:{}: {message}", self.file(), start.line, start.column)]
pub struct Mistake {
    /// What is wrong.
    pub message: String,
    /// A way out.
    pub help: Option<String>,
    /// Where it begins.
    pub start: Location,
    /// Just past it.
    pub end: Location,
    /// The lines around the mistake, after as many empty ones as keep their numbers right.
    excerpt: NamedSource<String>,
    marked: std::ops::Range<usize>,
}

impl Mistake {
    fn new(Problem { span, message, help }: Problem, files: &[SourceFile]) -> Self {
        let SourceFile { name, text } = &files[span.file];
        let end = text.floor_char_boundary(span.end.min(span.start + EXCERPT_BYTES));
        let from = text.floor_char_boundary(span.start.saturating_sub(EXCERPT_BYTES));
        let to = text.floor_char_boundary(end + EXCERPT_BYTES);
        let skipped = "\n".repeat(text[..from].matches('\n').count());
        let in_excerpt = |offset| offset - from + skipped.len();
        Self {
            message,
            help,
            start: Location::after(&text[..span.start]),
            end: Location::after(&text[..end]),
            marked: in_excerpt(span.start)..in_excerpt(end),
            excerpt: NamedSource::new(name, skipped + &text[from..to]),
        }
    }

    /// The name of its file.
    pub fn file(&self) -> &str {
        self.excerpt.name()
    }
}

impl Diagnostic for Mistake {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.help.as_ref().map(|help| Box::new(help) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.excerpt)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(std::iter::once(LabeledSpan::underline(self.marked.clone()))))
    }
}
