//! Text to tokens. Keywords are plain words: only the parser knows where one is meant.

use logos::{Lexer, Logos};

use crate::errors::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
pub(super) enum Kind {
    // A token and not a `skip`, because logos skips by recursion.
    #[regex(r"[ \t\r\n\f]+")]
    #[token("\u{feff}")]
    #[token("\u{a0}")]
    #[token("--", rest_of_line)]
    Blank,
    #[regex(r"[A-Za-z_]|[^\x00-\x7f]", rest_of_word, priority = 1)]
    Word,
    /// `"PM2.5"`.
    #[token("\"", |lexer| closing(lexer, '"'))]
    QuotedName,
    #[token("'", |lexer| closing(lexer, '\''))]
    Text,
    #[regex(r"\.?[0-9]", rest_of_number)]
    Number,
    #[token("$")]
    Dollar,
    #[token("(")]
    LeftParen,
    #[token(")")]
    RightParen,
    #[token("[")]
    LeftBracket,
    #[token("]")]
    RightBracket,
    #[token("{")]
    LeftBrace,
    #[token("}")]
    RightBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(".")]
    Dot,
    #[token("?")]
    Question,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("||")]
    Bars,
    #[token("=")]
    #[token("==")]
    Equal,
    #[token("!=")]
    #[token("<>")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessOrEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterOrEqual,
    /// A stray character, or a quote that is never closed.
    Invalid,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) span: Span,
}

/// The tokens of a file. The last is [`Kind::End`].
pub(super) fn tokens(file: usize, text: &str) -> Vec<Token<'_>> {
    let token = |(kind, range): (Result<Kind, ()>, std::ops::Range<usize>)| {
        let start = text.floor_char_boundary(range.start);
        let end = text.ceil_char_boundary(range.end);
        let kind = kind.unwrap_or(Kind::Invalid);
        Token { kind, text: &text[start..end], span: Span { file, start, end } }
    };
    let mut tokens: Vec<_> =
        Kind::lexer(text).spanned().map(token).filter(|t| t.kind != Kind::Blank).collect();
    let span = tokens.last().map_or(Span { file, start: 0, end: 0 }, |last| last.span);
    tokens.push(Token { kind: Kind::End, text: "", span });
    tokens
}

fn take_while(lexer: &mut Lexer<Kind>, wanted: impl Fn(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
}

fn rest_of_line(lexer: &mut Lexer<Kind>) {
    take_while(lexer, |c| c != '\n' && c != '\r');
}

fn rest_of_word(lexer: &mut Lexer<Kind>) -> bool {
    let is_word = lexer.slice().starts_with(|c: char| c.is_alphabetic() || c == '_');
    if is_word {
        take_while(lexer, |c| c.is_alphanumeric() || c == '_');
    }
    is_word
}

/// `0xFF`, `1_000`, `2.5`, `1e-3`. A unit that follows, as in `500ms`, is a word of its own.
fn rest_of_number(lexer: &mut Lexer<Kind>) {
    let digits_after = |lexer: &mut Lexer<Kind>, marks: &[&str], radix| {
        let rest = lexer.remainder();
        let leads = |mark: &&&str| {
            rest.strip_prefix(**mark).is_some_and(|r| r.starts_with(|c: char| c.is_digit(radix)))
        };
        let Some(mark) = marks.iter().find(leads) else { return false };
        lexer.bump(mark.len());
        take_while(lexer, |c| c.is_digit(radix) || c == '_');
        true
    };
    if lexer.slice() == "0" && digits_after(lexer, &["x", "X"], 16) {
        return;
    }
    digits_after(lexer, &["", "_"], 10);
    digits_after(lexer, &["."], 10);
    digits_after(lexer, &["e", "E", "e+", "E+", "e-", "E-"], 10);
}

/// Moves past the closing quote. A doubled quote stands for itself.
fn closing(lexer: &mut Lexer<Kind>, quote: char) -> bool {
    loop {
        take_while(lexer, |c| c != quote);
        if lexer.remainder().is_empty() {
            return false;
        }
        lexer.bump(1);
        if !lexer.remainder().starts_with(quote) {
            return true;
        }
        lexer.bump(1);
    }
}
